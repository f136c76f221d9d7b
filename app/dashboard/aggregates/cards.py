"""Aggregates on the overview."""

from typing import NamedTuple

import gcounter

from ...answers import Group
from ..charts import BarChart
from ..matching import Search
from ..states import Unready
from ..tables import Figure
from ..timelines import CARD_BARS
from .addresses import GroupView
from .charts import read_histogram, read_timeline
from .lists import GroupList


class AggregateCard(NamedTuple):
    """An aggregate's result, with its first groups."""

    groups: GroupList
    chart: BarChart | None


def read_card(top: Group, rows: int) -> AggregateCard | Unready:
    view = GroupView(top)
    try:
        groups, timeline = GroupList.summary(top, rows), read_timeline(view, CARD_BARS)
        return AggregateCard(groups, timeline.chart if timeline else read_histogram(top))
    except gcounter.NotReady as error:
        return Unready(top.definition.name, view.url(), error.progress)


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


def find_aggregate(typed: str) -> str | None:
    """The address of the one aggregate whose name matches."""
    wanted = Search(typed)
    found = [top for top in gcounter.aggregates() if wanted.matches(top.definition.name)]
    best = [top for top in found if wanted.spells(top.definition.name)] or found
    return GroupView(best[0]).url() if wanted.typed and len(best) == 1 else None


def matching_aggregates(typed: str) -> list[Group]:
    """Those whose name, or else what they count, matches. With no text, that is all of them."""
    wanted = Search(typed)
    return [
        top
        for top in gcounter.aggregates()
        if wanted.matches(top.definition.name) or wanted.matches(top.definition.title)
    ]
