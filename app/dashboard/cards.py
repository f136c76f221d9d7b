"""The overview's cards. They take a few calls each, so they are kept until something changes."""

import dataclasses
from typing import NamedTuple

import gcounter

from ..site import site
from .addresses import View
from .aggregates.addresses import GroupView
from .aggregates.cards import AggregateCard, in_use, matching_aggregates, read_card
from .charts import Chart
from .history import current_point
from .names import Name
from .nodes import Node
from .sharing import SharedReads
from .states import States, Unready
from .timelines import CARD_BARS

CARDS = 24
CARD_ROWS = 5


class Card(NamedTuple):
    """One top-level name on the overview."""

    node: Node
    chart: Chart | None


class Overview(NamedTuple):
    """The root, with a card for each child on this page. The first page has the aggregates too."""

    node: Node
    states: States
    cards: list[Card | Unready]
    aggregates: list[AggregateCard | Unready]
    other_aggregates: list[GroupView]  # Those that are empty, or that there is no room for.

    @property
    def is_empty(self) -> bool:
        shown = self.node.has_children or self.aggregates or self.states.statuses
        return not (shown or self.node.view.is_search)


_overviews: SharedReads[Overview] = SharedReads(size=8)


def read_overview(view: View) -> Overview:
    states = States.read()

    def read() -> Overview:
        # By name, because a name that is only a prefix has no count of its own to be ranked by.
        root = Node.read(dataclasses.replace(view, order="name"), CARDS)
        root = _without_partial_counts(root, states)
        listed = [] if root.matches and root.matches.are_deeper else root.listed
        tops = [] if view.cursor or view.offset else matching_aggregates(view.prefix)
        carded = list(in_use(tops))[:CARDS]
        return Overview(
            root,
            states,
            [_card(child, view) for child in listed],
            [read_card(top, CARD_ROWS) for top in carded],
            [GroupView(top) for top in tops if top not in carded],
        )

    # Its links are kept too, and middleware may serve one site at several paths.
    # Only an admin's cards name entities.
    key = view.url(), site.read_only, states, gcounter.backlog().stamp, current_point(view.period)
    return _overviews.get(key, read)


def _without_partial_counts(root: Node, states: States) -> Node:
    """A read from the root never waits for a build, so its counts may leave out older entities."""
    listed = [
        dataclasses.replace(child, count=0) if states.of_counter(child.name).is_building else child
        for child in root.listed
    ]
    return dataclasses.replace(root, listed=listed)


def _card(child: gcounter.Child, overview: View) -> Card | Unready:
    view = View(Name(child.name), period=overview.period)
    is_known = child.count and not child.has_children
    try:
        node = Node.leaf(view, child.count) if is_known else Node.summary(view, CARD_ROWS)
        # A chart of dates reads every child, which is too much for a card if each day is one.
        timeline = node.read_timeline(CARD_BARS) if node.top.total <= CARD_BARS else None
        return Card(node, timeline.chart if timeline else node.read_chart())
    except gcounter.NotReady as error:
        return Unready(child.name, view.url(), error.progress)
