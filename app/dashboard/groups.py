"""A group of an aggregate, as a `Node`. It needs only what the library describes, and no model."""

import functools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any, Literal, TypeVar, cast

from flask import abort
from google.cloud import ndb

import gcounter
from gcounter import Matches

from ..answers import Group, find_group, plain_value
from . import files, labels, nodes
from .addresses import View
from .charts import Chart, Histogram, Reading, abbreviate
from .dated_groups import DatedGroups, time_dimension
from .labels import Names, Steps, band_label, label, level_title, read_names, shown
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
"""Ranking averages reads them all, so a summary of more lists the first by value."""
MOST_NAMED = 2000
"""Each entity's name takes a read, so a search by name covers only the largest groups of keys."""
MOST_MERGED = 30
"""A chart merges the dates of each group above them. Of more groups, it waits to be asked for."""
_TICKS = 8


class GroupNode(Node):
    """Its rows are the groups of its next level, or of the dimension that the view is `by`."""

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
        """What every figure on the page is of."""

        below = {each.name: each for each in reversed(self.group.dimensions)}
        if view.by and view.by not in below:
            abort(400, f"by must be a dimension below this group, not {view.by!r}.")
        self.dimension = below[view.by] if view.by else next(iter(self.group.dimensions), None)
        """The one that the list is by."""
        self.columns = "value", "label", "result", *["running_total"] * self._has_running_totals
        self._refusals: list[str] = []

    @functools.cached_property
    def figure(self) -> Figure:
        return self._unless_refused(self.group.get)

    @property
    def level(self) -> gcounter.Level | None:
        """The level of the rows."""
        return (
            self.dimension.levels[-1] if self.dimension and self.view.by else self.group.next_level
        )

    def select_states(self, states: States) -> States:
        return states.of_aggregate(self.view.name)

    def _unless_refused(self, read: Callable[[], T]) -> T | None:
        """The library refuses a read that is too large, or that would count an entity twice."""
        try:
            return read()
        except gcounter.InvalidArgument as refusal:
            self._refusals.append(str(refusal))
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
        chart = self._unless_refused(self.read_chart) if self._charts_unasked() else None
        peaks = peak_stats(chart, "Highest" if measure == "Average" else "Busiest")
        spread = self._unless_refused(lambda: list(self._spread(listing))) or []

        hints = dict.fromkeys(self._refusals)
        if not self._charts_unasked():
            hints["Choose a step or some dates to see a chart."] = None
        title = level_title(level) if level else ""
        overlap = "An entity can be in several of these groups, so they need not add up."
        by_label = "By date" if self.dimension and self.dimension.periods else "By value"
        return Report(
            stats=[value, *peaks, *spread],
            chart=chart,
            dated=self.dated,
            hint=" ".join(hints),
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
            scanned=(len(chart.dots) if chart else 0) + self._scanned(listing),
        )

    def read_summary(self, *, with_chart: bool = False) -> Summary:
        """All the groups in their usual order if they fit, and else the largest."""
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

    def _scanned(self, listing: Listing | None) -> int:
        """About how many groups the list and its statistics have read."""
        if listing is None:
            return 0
        is_ranked_average = self.definition.function == "average" and self.order == "result"
        reads_all = self.view.by or self.group.conditions or is_ranked_average or self._is_numeric
        return listing.scanned + (self._length if reads_all and not listing.refusal else 0)

    @property
    def _list_choices(self) -> list[Link]:
        """The next level, and each dimension further down that has a name of its own."""
        view, dimensions = self.view.replace(prefix="", order=None), self.group.dimensions
        names = [each.name for each in dimensions]
        further = [name for name in names[1:] if names.count(name) == 1]
        choices = [Link(name, view.replace(by=name)) for name in further]
        return [Link(names[0], view.replace(by=None)), *choices] if choices else []

    # Statistics of the listed dimension

    @property
    def _is_bands(self) -> bool:
        return bool(self.level and self.level.role == "band")

    @property
    def _is_numeric(self) -> bool:
        """A computed property may hold anything, so it takes a look at its first values."""
        if not (self.dimension and self.dimension.is_numeric and self._is_named):
            return False
        return self.dimension.levels[0].type != "any" or self._has_numbers

    @functools.cached_property
    def _has_numbers(self) -> bool:
        first = self.group.groups(by=self.view.by, order="value", limit=3).items
        return any(type(item.value) in (int, float) for item in first)

    @property
    def _is_named(self) -> bool:
        """Whether a read can ask for the listed dimension by its name."""
        names = [each.name for each in self.group.dimensions]
        return bool(self.dimension and names.count(self.dimension.name) == 1)

    @functools.cached_property
    def _length(self) -> int:
        return self.group.groups(by=self.view.by, order="value", limit=1).total

    def _spread(self, listing: Listing | None) -> Iterator[Stat]:
        if not (listing and self.dimension and self.level and self._is_named):
            return
        if listing.refusal or self.dimension.periods:
            return
        name, edges = self.dimension.name, self.level.edges
        title = f"Bands of {name} in use" if self._is_bands else f"Distinct values of {name}"
        yield Stat("distinct", title, self.group.count_distinct(name))
        is_count = self.definition.function == "count"
        if not (is_count and self._is_numeric and self._length <= nodes.MOST_SCANNED):
            return
        found = self.group.percentile([50, 95], name)
        for (id, title), number in zip(
            {"median": f"Median {name}", "p95": "95th percentile"}.items(), found, strict=True
        ):
            if number is not None:
                yield Stat(id, title, band_label(edges, number) if edges else f"{number:,}")

    @property
    def _has_running_totals(self) -> bool:
        dimension, adds_up = self.dimension, self.definition.function != "average"
        if not (dimension and dimension.is_numeric and adds_up and self._is_named):
            return False
        return not dimension.levels[0].overlaps and dimension.name != "result"

    @functools.cached_property
    def _running_totals(self) -> dict[object, Figure]:
        """For each number, the result of all the groups up to and including its own."""
        is_wanted = self._has_running_totals and self.order == "value" and self._is_numeric
        if not (is_wanted and self.dimension and self._length <= nodes.MOST_SCANNED):
            return {}
        name = self.dimension.name
        rows = [row for row in self.group.rows(name) if type(row[name]) in (int, float)]
        results = {row[name]: row["result"] for row in rows if not math.isnan(row[name])}
        return dict(zip(results, accumulate(results.values()), strict=True))

    # The chart

    def read_chart(self, bars: int = PAGE_BARS) -> Chart | None:
        if self._is_bands:
            return self._read_histogram()
        return self.dated.read_timeline(bars) if self.dated else None

    def _charts_unasked(self) -> bool:
        """False if the dates lie below so many groups that nobody should pay for them unasked."""
        dated, below = self.dated, list(self.group.dimensions)
        if self._is_bands or not (dated and dated.steps) or self.view.dates != ALL_DATES:
            return True
        return math.prod(self._sizes_above(below[: below.index(dated.dimension)])) <= MOST_MERGED

    def _sizes_above(self, dimensions: Sequence[gcounter.Dimension]) -> Iterator[float]:
        """The next level says how many groups it has. Only a scan could count the others."""
        if dimensions:
            yield self.top.at(*self.view.path).groups(order="value", limit=1).total
        yield from (MOST_MERGED + 1 for _ in dimensions[1:])

    def _read_histogram(self) -> Histogram:
        """Every band has its place, even while it is empty."""
        assert self.level
        edges, empty = self.level.edges, None if self.definition.function == "average" else 0
        found = {item.value: item.result for item in self._read_all_items()}
        bands = [-math.inf, *edges] if -math.inf in found else edges
        every = -(-len(bands) // _TICKS)
        readings = [
            Reading(
                band_label(edges, band),
                shown(self.definition, found.get(band, empty)),
                tick="" if index % every or band == -math.inf else abbreviate(Decimal(str(band))),
                cells=(
                    plain_value(band, str(band)),
                    band_label(edges, band),
                    found.get(band, empty),
                ),
            )
            for index, band in enumerate(bands)
        ]
        return Histogram(readings, phrase=f"by {self.level.title}", heading=self.level.name)

    # The list

    @property
    def order(self) -> Order:
        """Dates, bands and a count's numbers go in their own order, unless another is asked for."""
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
            if wanted.is_date:  # Its numbers are the values of several levels.
                *way, own = (str(value) for _, value in steps)
                return wanted.matches(own, ":".join(way))
            above = (labels.searched_text(steps[:end], names) for end in range(1, len(steps)))
            return wanted.matches(labels.searched_text(steps, names), " ".join(above))

        found = self.group.search(
            test, by=by, deep=deep, order=self.order, limit=limit, scan_limit=scan_limit
        )
        rows = self._rows(found.items, {} if deep else self._running_totals)
        return Matches(rows, found.has_more, found.scanned, found.is_complete)

    @functools.cached_property
    def _names_to_search(self) -> Names:
        if not (self.level and self.level.type in ("key", "any")):
            return {}
        largest = self.group.search(bool, by=self.view.by, limit=MOST_NAMED, scan_limit=MOST_NAMED)
        return read_names(item.value for item in largest.items)

    def spelled(self) -> Link | None:
        typed, by = self.view.prefix.strip(), self.view.by
        try:
            group = self.group.filter_text(f"{by} = {typed}") if by else self.group.at(typed)
            return Link(typed, self._link(group)) if group.get() else None
        except gcounter.InvalidArgument:
            return None

    def _rows(self, items: list[Item], running: dict[object, Figure] | None = None) -> list[Row]:
        names = read_names(v for item in items for v in (item.value, *item.group.values))
        return [self._row(item, names, (running or {}).get(item.value)) for item in items]

    def _row(self, item: Item, names: Names, running_total: Figure) -> Row:
        assert self.level
        group, value = item.group, item.value
        if self.view.by:
            steps, texts = [(self.level, value)], [label([(self.level, value)], names, item.text)]
        else:
            steps, depth = group.steps, len(self.group.steps)
            texts = [self._label(each, names) for each in _way_to(group)[depth + 1 :]]
        is_ranged = self.dated and steps[-1][0] in self.dated.dimension.levels
        detail = self.dated.cut_words(labels.period_of(steps)) if self.dated and is_ranged else ""
        text = " › ".join(texts)
        # A number is written as a number, also where it is its own label.
        cell = plain_value(value, item.text) if type(value) in (int, float) else item.text
        cells = cell, cell if text == item.text else text, item.result, running_total
        return Row(
            self._link(group),
            text,
            shown(self.definition, item.result),
            has_children=bool(group.levels),
            detail=item.text if isinstance(value, ndb.Key) and names.get(value) else detail,
            is_unset=value is None,
            running_total=running_total,
            cells=cells[: len(self.columns)],
        )

    def _label(self, group: Group, names: Names) -> str:
        return label(group.steps, names, group.path[-1])

    def _link(self, group: Group) -> View:
        """The range goes along, for as long as it applies to the same dimension."""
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
