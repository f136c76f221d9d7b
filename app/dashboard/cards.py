"""The overview's cards. Each takes a few Datastore calls, so they are cached until a change."""

import dataclasses
import functools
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
    other_aggregates: list[View]  # Those with no card: empty, or beyond the first CARDS.

    @property
    def is_empty(self) -> bool:
        shown = self.listing.paging.total or self.aggregates or self.states.statuses
        return not (shown or self.listing.view.is_search)


_overviews: SharedReads[Overview] = SharedReads(size=8)


def read_overview(view: View) -> Overview:
    # The overview does not show `permanent`, whose timestamps would keep changing the cache key.
    states = dataclasses.replace(States.read(), permanent=())

    def read() -> Overview:
        # By name, because a name that is only a prefix has no count of its own to be ranked by.
        root = CounterNode(view.replace(order="name"), CARDS).read_listing()
        root = dataclasses.replace(root, rows=without_partial_counts(root.rows, states))
        listed = [] if root.are_deeper else root.rows
        tops = [] if view.cursor or view.offset else matching_aggregates(view.prefix)
        carded = list(in_use(tops))[:CARDS]
        nodes = [
            *(CounterNode(row.view, CARD_ROWS) for row in listed),
            *(GroupNode(View.of(top), CARD_ROWS, top) for top in carded),
        ]
        cards = site.run_concurrently(functools.partial(read_card, node) for node in nodes)
        others = [View.of(top) for top in tops if top not in carded]
        return Overview(root, states, cards[: len(listed)], cards[len(listed) :], others)

    # The key has `read_only` because only an admin's cards name entities. It has the URL because
    # cards hold links, and a site may be served at several paths.
    key = view.url(), site.read_only, states, gcounter.backlog().stamp, current_point(view.period)
    return _overviews.get(key, read)


def without_partial_counts(rows: list[Row], states: States) -> list[Row]:
    """Blank the figures of counters that are building, which a read of the root leaves too low."""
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
    """The result of each aggregate that is not known to be empty. The reads run concurrently."""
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
    """The aggregates whose name or title matches. Empty text matches all."""
    wanted = Search(typed)
    return [
        top
        for top in gcounter.aggregates()
        if wanted.matches(top.definition.name) or wanted.matches(top.definition.title)
    ]
