"""A group of an aggregate, as a `Node`. It needs only what the library describes, and no model."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, cast

from flask import abort
from google.cloud import ndb

import gcounter
from gcounter import Matches

from ..answers import Group, find_group, plain_value
from . import distributions, files, labels, nodes
from .addresses import View
from .charts import Chart
from .dated_groups import DatedGroups, has_own_name, time_dimension
from .labels import Names, Steps, label, level_title, read_names, shown
from .matching import Search
from .nodes import Heading, Link, Listing, Node, Report, Row, Stat, Summary, peak_stats
from .rendering import url_for
from .states import States
from .tables import ROWS, Figure, Paging
from .timelines import ALL_DATES, CARD_BARS, PAGE_BARS

T = TypeVar("T")
Item = gcounter.GroupItem[Any]
Order = Literal["result", "value"]

MOST_RANKED = 200
"""The most groups that a card ranks by average.

Ranking reads every group, so if there are more, the card lists the first groups by value.
"""
MOST_NAMED = 2000
"""How many of the largest groups of keys are searched by entity name. Each name costs a read."""
MOST_MERGED = 30
"""The most groups whose dates are merged into a chart by default.

With more groups above the time dimension, the chart is read only after the viewer picks a step or
some dates.
"""


class GroupNode(Node):
    """A group of an aggregate. Its rows are the groups of the next level, or of `view.by`."""

    plural = "groups"

    def __init__(self, view: View, size: int = ROWS, top: Group | None = None) -> None:
        super().__init__(view, size)
        try:
            self.top = top or gcounter.aggregate(view.name)
        except gcounter.InvalidArgument as error:
            abort(404, str(error))
        self.definition = self.top.definition
        self.undated = find_group(self.top, view.path, view.filters)
        self.dated = DatedGroups.find(self.top, self.undated, view.dates)
        self._range = self.dated.conditions if self.dated else []
        self.group = find_group(self.top, view.path, [*self._range, *view.filters])
        """The group with the date range and filters applied. Every figure on the page uses it."""

        below = self.group.dimensions
        self.dimension = next((each for each in below if view.by in (None, each.name)), None)
        """The dimension by which the list is grouped."""
        if view.by and not self.dimension:
            abort(400, f"by must be a dimension below this group, not {view.by!r}.")
        self.level = (
            self.dimension.levels[-1] if self.dimension and view.by else self.group.next_level
        )
        """The level of the groups that the list shows."""
        self._hints: list[str] = []

    @functools.cached_property
    def figure(self) -> Figure:
        return self._unless_refused(self.group.get)

    def select_states(self, states: States) -> States:
        return states.of_aggregate(self.view.name)

    def _unless_refused(self, read: Callable[[], T]) -> T | None:
        """The result of `read`, or None if the library refuses it. The reason becomes a hint.

        The library refuses a read that is too large, or that would count an entity twice.
        """
        try:
            return read()
        except gcounter.InvalidArgument as refusal:
            self._hints.append(str(refusal))
            return None

    # The page

    def read_heading(self) -> Heading:
        view, way = self.view, _way_to(self.group)
        names = read_names(self.group.values)
        crumbs = [Link(self._label(g, names) if g.steps else view.name, self._link(g)) for g in way]
        filters = [
            Link(text, view.replace(filters=tuple(f for f in view.filters if f != text)))
            for text in view.filters
        ]
        title = " › ".join(crumb.label for crumb in crumbs)
        return Heading(title, crumbs, labels.about(self.definition), filters)

    def read_report(self) -> Report:
        view, level, measure = self.view, self.level, self.definition.function.capitalize()
        dates = self.dated.words if self.dated else ""
        value = Stat("value", measure, shown(self.definition, self.figure), dates)
        listing = self._read_listing_or_refusal() if level else None
        chart = self._unless_refused(self._read_chart_if_cheap)
        peaks = peak_stats(chart, "Highest" if measure == "Average" else "Busiest")
        is_listed = listing and not listing.refusal
        spread = self._unless_refused(self._read_spread) if is_listed else None
        title = level_title(level) if level else ""
        overlap = "An entity can be in several of these groups, so they need not add up."
        by_label = "By date" if self.dimension and self.dimension.periods else "By value"
        return Report(
            stats=[value, *peaks, *(spread or [])],
            chart=chart,
            dated=self.dated,
            hint=" ".join(dict.fromkeys(self._hints)),
            listing=listing,
            list_title=f"By {title}",
            list_choices=self._list_choices,
            list_hint=overlap if level and level.overlaps else "",
            legend=(title, measure),
            order_labels=(f"By {self.definition.function}", by_label),
            nouns=("group", "groups"),
            snippets={"Python": _python(self.group)},
            api_url=url_for(
                "gcounter.aggregate_api.answer",
                name=view.name,
                at=self.group.path,
                filter=self.group.conditions,
            ),
            scanned=(len(chart.dots) if chart else 0)
            + (self._scanned(listing) if listing and is_listed else 0),
        )

    def read_summary(self, *, with_chart: bool = False) -> Summary:
        """A card with all the groups in their usual order if they fit, or else the largest ones."""
        listing = Listing(self.view, "result", [], Paging(total=0))
        if self.level:
            is_average = self.definition.function == "average"
            listing = self._in_order("value" if is_average else self.order)
            total = listing.paging.total or 0
            order = "result" if total > self.size else self.order
            if order != listing.order and not (is_average and total > MOST_RANKED):
                listing = self._in_order(order)
        is_charted = with_chart and self.dimension and (self.dimension.periods or self._is_bands)
        return Summary(
            self.view,
            self.view.name,
            shown(self.definition, self.figure),
            listing,
            more="{} group" if listing.paging.total == 1 else "{} groups",
            about=labels.about(self.definition),
            chart=self.read_chart(CARD_BARS) if is_charted else None,
        )

    def _in_order(self, order: Order) -> Listing:
        node = GroupNode(self.view.replace(order=order), self.size, self.top)
        items = node._read_page()
        return Listing(self.view, order, node._rows(items.items), Paging(total=items.total))

    def _read_listing_or_refusal(self) -> Listing:
        try:
            return self.read_listing()
        except gcounter.InvalidArgument as refusal:
            return Listing(self.view, self.order, [], Paging(total=0), refusal=str(refusal))

    def _scanned(self, listing: Listing) -> int:
        """About how many groups the list and its statistics have read."""
        is_ranked_average = self.definition.function == "average" and self.order == "result"
        reads_all = self.view.by or self.group.conditions or is_ranked_average or self._is_numeric
        return listing.scanned + (self._length if reads_all else 0)

    @property
    def _list_choices(self) -> list[Link]:
        """Links that group the list by the next level, or by a deeper, uniquely named dimension."""
        view, dimensions = self.view.replace(prefix="", order=None), self.group.dimensions
        further = [each.name for each in dimensions[1:] if has_own_name(each, self.group)]
        choices = [Link(name, view.replace(by=name)) for name in further]
        return [Link(dimensions[0].name, view.replace(by=None)), *choices] if choices else []

    # Statistics and charts

    @functools.cached_property
    def _length(self) -> int:
        return self.group.groups(by=self.view.by, order="value", limit=1).total

    @property
    def _is_bands(self) -> bool:
        return bool(self.level and self.level.role == "band")

    @functools.cached_property
    def _is_numeric(self) -> bool:
        """Whether the rows are numbers, and few enough for statistics that scan them all."""
        is_numeric = self.dimension and distributions.holds_numbers(self.group, self.dimension)
        return bool(is_numeric) and self._length <= nodes.MOST_SCANNED

    def _read_spread(self) -> list[Stat]:
        assert self.dimension and self.level
        name, stats = self.dimension.name, []
        if not self.dimension.periods and has_own_name(self.dimension, self.group):
            title = "Bands in use" if self._is_bands else f"Distinct values of {name}"
            stats.append(Stat("distinct", title, self.group.count_distinct(name)))
        if self._is_numeric:
            stats += distributions.read_percentiles(self.group, self.level, self.view.by)
        return stats

    @functools.cached_property
    def _running_totals(self) -> dict[object, Figure]:
        if self.level and self.order == "value" and self._is_numeric:
            return distributions.read_running_totals(self.group, self.level)
        return {}

    def read_chart(self, bars: int = PAGE_BARS) -> Chart | None:
        if self.level and self._is_bands:
            results = {item.value: item.result for item in self._read_all_items()}
            return distributions.histogram(self.group, self.level, results)
        return self.dated.read_timeline(bars) if self.dated else None

    def _read_chart_if_cheap(self) -> Chart | None:
        """Read the chart, unless it would be costly and the viewer has picked no step or dates.

        A chart of dates takes a few queries for each group above the time dimension.
        """
        dated = self.dated
        if dated and dated.steps and self.view.dates == ALL_DATES and not self._is_bands:
            above = self.group.dimensions.index(dated.dimension)
            unfiltered = self.top.at(*self.view.path)
            if above > 1 or (
                above and unfiltered.groups(limit=1, order="value").total > MOST_MERGED
            ):
                self._hints.append("Choose a step or some dates to see a chart.")
                return None
        return self.read_chart()

    # The list

    @property
    def columns(self) -> Sequence[str]:
        return "value", "label", "result", *["running_total"] * bool(self._running_totals)

    @property
    def order(self) -> Order:
        """The order that the view asks for, or else the default.

        Dates, bands and the numeric values of a `Count` are listed by value, and the rest by
        result.
        """
        level, dimension = self.level, self.dimension
        if self.view.order or not (level and dimension):
            return cast(Order, self.view.order or "result")
        counts_numbers = self.definition.function == "count" and level.type in ("integer", "float")
        has_own = dimension.periods or self._is_bands or level.type == "date" or counts_numbers
        return "value" if has_own else "result"

    @property
    def whole(self) -> Figure:
        return None if self.definition.function == "average" else self.figure

    def _read_page(self) -> gcounter.GroupPage[Any]:
        by, cursor = self.view.by, self.view.cursor
        page = self.group.groups(by=by, order=self.order, limit=self.size, cursor=cursor)
        self._length = page.total
        return page

    def read_page(self) -> tuple[list[Row], int, str | None]:
        page = self._read_page()
        return self._rows(page.items, self._running_totals), page.total, page.bookmark

    def locate(self) -> gcounter.Location:
        by, cursor = self.view.by, self.view.cursor
        return self.group.locate(cursor, by=by, order=self.order, limit=self.size)

    def read_all(self) -> list[Row]:
        return self._rows(self._read_all_items(), self._running_totals) if self.level else []

    def _read_all_items(self) -> list[Item]:
        files.refuse_if_too_long(self._length)
        most, by = files.MOST_ROWS, self.view.by
        return self.group.search(bool, by=by, order=self.order, limit=most, scan_limit=most).items

    def scan(self, wanted: Search, *, deep: bool, limit: int, scan_limit: int) -> Matches[Row]:
        by = self.view.by
        if not self.level or (deep and (by or len(self.group.levels) == 1)):
            return Matches([], False, 0, True)
        names = self._names_to_search

        def test(steps: Steps) -> bool:
            if wanted.is_date:  # A date's year, month and day are the values of separate levels.
                *way, own = (str(value) for _, value in steps)
                return wanted.matches(own, ":".join(way))
            above = (labels.searched_text(steps[:end], names) for end in range(1, len(steps)))
            return wanted.matches(labels.searched_text(steps, names), " ".join(above))

        found = self.group.search(
            test, by=by, deep=deep, order=self.order, limit=limit, scan_limit=scan_limit
        )
        rows = self._rows(found.items, self._running_totals)
        return Matches(rows, found.has_more, found.scanned, found.is_complete)

    @functools.cached_property
    def _names_to_search(self) -> Names:
        if not (self.level and self.level.type in ("key", "any")):
            return {}
        largest = self.group.search(bool, by=self.view.by, limit=MOST_NAMED, scan_limit=MOST_NAMED)
        names = read_names(item.value for item in largest.items)
        if names and not largest.is_complete:
            self.unsearched = (
                f"Only the {MOST_NAMED:,} largest were searched by name, and the rest by key."
            )
        return names

    def spelled(self) -> Link | None:
        typed, by = self.view.prefix.strip(), self.view.by
        try:
            group = self.group.filter_text(f"{by} = {typed}") if by else self.group.at(typed)
            return Link(typed, self._link(group)) if group.get() else None
        except gcounter.InvalidArgument:
            return None

    def _rows(self, items: list[Item], running: dict[object, Figure] | None = None) -> list[Row]:
        names = read_names(v for item in items for v in (item.value, *item.group.values))
        return [self._row(item, names, running or {}) for item in items]

    def _row(self, item: Item, names: Names, running: dict[object, Figure]) -> Row:
        assert self.level
        group, value = item.group, item.value
        if self.view.by:
            steps, texts = [(self.level, value)], [label([(self.level, value)], names, item.text)]
        else:
            steps, depth = group.steps, len(self.group.steps)
            texts = [self._label(each, names) for each in _way_to(group)[depth + 1 :]]
        is_ranged = self.dated and steps[-1][0] in self.dated.dimension.levels
        detail = self.dated.cut_words(labels.period_of(steps)) if self.dated and is_ranged else ""
        text, running_total = " › ".join(texts), running.get(value) if len(texts) == 1 else None
        # In a file, a number stays numeric, also in the label column if it is its own label.
        cell = plain_value(value, item.text) if type(value) in (int, float) else item.text
        cells = cell, cell if text == item.text else text, item.result
        return Row(
            self._link(group),
            text,
            shown(self.definition, item.result),
            has_children=bool(group.levels),
            detail=item.text if isinstance(value, ndb.Key) and names.get(value) else detail,
            is_unset=value is None,
            running_total=running_total,
            cells=(*cells, running_total) if running else cells,
        )

    def _label(self, group: Group, names: Names) -> str:
        return label(group.steps, names, group.path[-1])

    def _link(self, group: Group) -> View:
        """The view of a group. It keeps the date range if that applies to the same dimension."""
        keeps_dates = self.dated and time_dimension(self.top, group) is self.dated.dimension
        filters = tuple(group.conditions[len(self._range) :])
        dates = self.view.dates if keeps_dates else ALL_DATES
        return View(self.view.name, True, tuple(group.path), filters, dates)


def _way_to(group: Group) -> list[Group]:
    """The groups from the top down to this one."""
    parent = group.parent
    return [*_way_to(parent), group] if parent else [group]


def _python(group: Group) -> str:
    def call(method: str, texts: Sequence[str]) -> str:
        arguments = ", ".join(json.dumps(text, ensure_ascii=False) for text in texts)
        return f".{method}({arguments})" if texts else ""

    top = call("aggregate", [group.definition.name])
    return f"gcounter{top}{call('filter_text', group.conditions)}{call('at', group.path)}.get()"
