"""The overview's cards. They take a few calls each, so they are kept until something changes."""

import dataclasses
from typing import NamedTuple

import gcounter

from ..answers import Group
from ..site import site
from .addresses import View
from .counters import CounterNode
from .groups import GroupNode
from .history import current_point
from .matching import Search
from .nodes import Listing, Node, Row, Summary
from .sharing import SharedReads
from .states import States, Unready
from .tables import Figure

CARDS = 24
CARD_ROWS = 5


class Overview(NamedTuple):
    """The root, with a card for each child on this page. The first page has the aggregates too."""

    listing: Listing
    states: States
    cards: list[Summary | Unready]
    aggregates: list[Summary | Unready]
    other_aggregates: list[View]  # Those that are empty, or that there is no room for.

    @property
    def is_empty(self) -> bool:
        shown = self.listing.paging.total or self.aggregates or self.states.statuses
        return not (shown or self.listing.view.is_search)


_overviews: SharedReads[Overview] = SharedReads(size=8)


def read_overview(view: View) -> Overview:
    # The overview does not show the permanent ones, and their times would make each key new.
    states = dataclasses.replace(States.read(), permanent=())

    def read() -> Overview:
        # By name, because a name that is only a prefix has no count of its own to be ranked by.
        root = CounterNode(view.replace(order="name"), CARDS).read_listing()
        root = dataclasses.replace(root, rows=without_partial_counts(root.rows, states))
        listed = [] if root.are_deeper else root.rows
        tops = [] if view.cursor or view.offset else matching_aggregates(view.prefix)
        carded = list(in_use(tops))[:CARDS]
        return Overview(
            root,
            states,
            [read_card(CounterNode(row.view, CARD_ROWS)) for row in listed],
            [read_card(GroupNode(View.of(top), CARD_ROWS, top)) for top in carded],
            [View.of(top) for top in tops if top not in carded],
        )

    # Only an admin's cards name entities. Links are kept too, and a site may have several paths.
    key = view.url(), site.read_only, states, gcounter.backlog().stamp, current_point(view.period)
    return _overviews.get(key, read)


def without_partial_counts(rows: list[Row], states: States) -> list[Row]:
    """A read from the root never waits for a build, so its counts may leave out older entities."""
    return [
        dataclasses.replace(row, figure=None)
        if states.of_counter(row.view.name).is_building
        else row
        for row in rows
    ]


def read_card(node: Node) -> Summary | Unready:
    try:
        return node.read_summary(with_chart=True)
    except gcounter.NotReady as error:
        return Unready(node.view.name, node.view.url(), error.progress)


def in_use(tops: list[Group]) -> dict[Group, Figure]:
    """The results of those that are not known to be empty. The reads run side by side."""
    results = [top.get_async() for top in tops]
    pages = [top.groups_async(order="value", limit=1) if top.levels else None for top in tops]
    found: dict[Group, Figure] = {}
    for top, result, page in zip(tops, results, pages, strict=True):
        try:
            if (page and page.result().total) or result.result():
                found[top] = result.result()
        except gcounter.NotReady:
            found[top] = None
    return found


def find_aggregate(typed: str) -> View | None:
    """The one aggregate whose name matches."""
    wanted = Search(typed)
    found = [top for top in gcounter.aggregates() if wanted.matches(top.definition.name)]
    best = [top for top in found if wanted.spells(top.definition.name)] or found
    return View.of(best[0]) if wanted.typed and len(best) == 1 else None


def matching_aggregates(typed: str) -> list[Group]:
    """Those whose name, or else what they count, matches. With no text, that is all of them."""
    wanted = Search(typed)
    return [
        top
        for top in gcounter.aggregates()
        if wanted.matches(top.definition.name) or wanted.matches(top.definition.title)
    ]
