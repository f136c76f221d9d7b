"""A name in the tree of counters, as a `Node`."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, cast

import gcounter
from gcounter import Child, Counter, Matches

from . import files
from .addresses import View, url_with_name
from .charts import Chart, LineChart
from .dated_names import DatedCounters, DatedName, are_dates
from .history import history_chart
from .matching import Search
from .names import Name
from .nodes import Heading, Link, Listing, Node, Report, Row, Stat, Summary, peak_stats
from .states import States
from .tables import Figure, Paging
from .timelines import CARD_BARS, PAGE_BARS

COLUMNS = "name", "count", "has_children"

Order = Literal["count", "name"]


def figure_of(top: gcounter.Page) -> Figure:
    """A name's main number, from the first page of its children by count.

    A name that is only a prefix, such as `loc`, stands for the sum of its children. If those are
    only prefixes too, there is nothing to add up.
    """
    if top.count or not top.total:
        return top.count
    return top.sum if top.sum or any(child.count for child in top.items) else None


class CounterNode(Node):
    """A counter, or a name that is only a prefix of counters. Its rows are its children."""

    plural, columns = "children", COLUMNS

    @property
    def name(self) -> Name:
        return Name(self.view.name)

    @functools.cached_property
    def top(self) -> gcounter.Page:
        """The name's own figures, and its first children by count."""
        view = self.view
        is_listed = view.order != "name" and not (view.cursor or view.is_search)
        return Counter.children(view.name, limit=self.size if is_listed else 1)

    @property
    def is_prefix(self) -> bool:
        return self.top.total > 0 and not self.top.count

    @functools.cached_property
    def dated(self) -> DatedCounters | None:
        name, choice = self.view.name, self.view.dates
        if not self.top.total:
            return DatedCounters.at(name, choice) if choice.has_range else None
        return DatedCounters.below(name, choice) if name and are_dates(self.top.items) else None

    @property
    def ranged(self) -> DatedCounters | None:
        """The same as `dated` if the viewer has chosen a date range, and otherwise None."""
        return self.dated if self.view.dates.has_range else None

    @functools.cached_property
    def figure(self) -> Figure:
        return self.ranged.read_total() if self.ranged else figure_of(self.top)

    def select_states(self, states: States) -> States:
        return states.of_counter(self.view.name)

    # The page

    def read_heading(self) -> Heading:
        crumbs = [Link(name.label, self._link(name)) for name in [*self.name.ancestors, self.name]]
        return Heading(self.name.full_label, crumbs)

    def read_report(self) -> Report:
        listing, chart, name = self.read_listing(), self.read_chart(), self.name
        is_unknown = not (self.top.count or self.top.total or self.view.is_search)
        if is_unknown and (meant := Name("").find(name.text)):
            near_miss = Link(meant.full_label, self._link(meant))
            listing = dataclasses.replace(listing, near_miss=near_miss)
        has_parts = (
            self.top.count and self._children_sum and not (self.ranged or self.view.is_search)
        )
        remainder = max(self.top.count - self.top.sum, 0) if has_parts else 0
        hint = "This name and its children are only prefixes. The counters are further down."
        dates_read = len(self.dated.children) + len(chart.dots) if self.dated and chart else 0
        return Report(
            stats=list(self._stats(chart, remainder)),
            chart=chart,
            dated=self.dated,
            hint="" if chart or self.dated else hint,
            listing=listing,
            list_title="Children",
            legend=("Name", "Count"),
            order_labels=("By count", "By date" if self._lists_dates else "By name"),
            nouns=("child", "children"),
            remainder=remainder,
            snippets={"Name": name.text, "Python": self._python},
            api_url=url_with_name("gcounter.api.counter", name.text),
            scanned=listing.scanned + dates_read,
        )

    def read_chart(self, bars: int = PAGE_BARS) -> Chart | None:
        return self.dated.read_timeline(bars) if self.dated else self._read_history()

    def read_summary(self, *, with_chart: bool = False) -> Summary:
        """The largest children, or if none has a figure, the first counters further down."""
        children, order = self.top.items, "count"
        if self.figure is None:
            below = Counter.descendants(self.view.name, limit=self.size)
            children = [Child(name, count, False) for name, count in below.items()]
        elif self._lists_dates and self.top.total <= self.size:
            order = "name"
        chart = None
        # A chart of dates reads every child, which is too costly if there is a child for each day.
        if with_chart:
            is_small = self.top.total <= CARD_BARS
            chart = self.read_chart(CARD_BARS) if is_small else self._read_history()
        rows = self._rows(children if self.figure is None else _in_order(children, order))
        more = "{} child" if self.top.total == 1 else "{} children"
        if self.is_prefix:
            more = ("Counted further down, below " if self.figure is None else "Sum of ") + more
        listing = Listing(self.view, order, rows, Paging(total=self.top.total))
        return Summary(self.view, self.name.label, self.figure, listing, more, chart=chart)

    def _read_history(self) -> LineChart | None:
        if self.figure is None:
            return None
        period = self.view.period or "minute"
        of: Literal["sum", "count"] = "sum" if self.is_prefix else "count"
        return history_chart(period, Counter.history(self.view.name, period, of=of))

    def _stats(self, chart: Chart | None, remainder: int) -> Iterator[Stat]:
        if self.dated:
            figure = self.dated.read_total() if self.figure is None else self.figure
            yield Stat("value", "Count", figure, self.dated.words)
            yield from peak_stats(chart)
        else:
            title = "Sum of children" if self.is_prefix else "Count"
            yield Stat("value", "No figure" if self.figure is None else title, self.figure)
            if isinstance(chart, LineChart):
                yield Stat("change", f"In {chart.phrase}", chart.change)
            yield Stat("size", "Children", self.top.total)
            if self.top.total and not self.is_prefix:
                yield Stat("sum", "Sum of children", self._children_sum)
        if remainder:
            yield Stat("rest", "Remainder", remainder)

    @property
    def _children_sum(self) -> Figure:
        return figure_of(dataclasses.replace(self.top, count=0))

    @property
    def _python(self) -> str:
        """The line of Python that reads the figure, or if there is none, what is below."""
        if self.ranged:
            return self.ranged.python
        if self.figure is None:
            return f"gcounter.Counter.descendants({self.name.literal})"
        if self.is_prefix:
            return f"gcounter.Counter.children({self.name.literal}).sum"
        return f"gcounter.Counter.get_count({self.name.literal})"

    # The list

    @property
    def _lists_dates(self) -> bool:
        return are_dates(self.top.items)

    @property
    def order(self) -> Order:
        return cast(Order, self.view.order or ("name" if self._lists_dates else "count"))

    @property
    def whole(self) -> Figure:
        # With a repeated property the children can add up to more than their parent.
        return self.figure if self.ranged else max(self.top.count, self.top.sum)

    @property
    def is_read_whole(self) -> bool:
        return super().is_read_whole or bool(self.ranged)

    def read_page(self) -> tuple[list[Row], int, str | None]:
        name, cursor, page = self.view.name, self.view.cursor, self.top
        if self.order == "name" or cursor:
            page = Counter.children(name, order=self.order, limit=self.size, cursor=cursor)
        return self._rows(page.items), page.total, page.bookmark

    def locate(self) -> gcounter.Location:
        return Counter.locate(self.view.name, self.view.cursor, order=self.order, limit=self.size)

    def read_all(self) -> list[Row]:
        if self.ranged:
            return self._arranged(self.ranged.children)
        files.refuse_if_too_long(self.top.total)
        return self._rows(Counter.iter_children(self.view.name, order=self.order))

    def scan(self, wanted: Search, *, deep: bool, limit: int, scan_limit: int) -> Matches[Row]:
        def test(text: str) -> bool:
            parent = gcounter.parent_of(text)
            return wanted.matches(text[len(parent) + 1 :] if parent else text, context=parent)

        found = Counter.search(self.view.name, test, deep=deep, limit=limit, scan_limit=scan_limit)
        return Matches(
            self._arranged(found.items), found.has_more, found.scanned, found.is_complete
        )

    def spelled(self) -> Link | None:
        name = self.name.find(self.view.prefix)
        return Link(name.full_label, self._link(name)) if name else None

    def _arranged(self, children: Sequence[Child]) -> list[Row]:
        in_range = self.ranged.cut_to_range(children) if self.ranged else children
        return self._rows(_in_order(in_range, self.order))

    def _rows(self, children: Iterable[Child]) -> list[Row]:
        return [self._row(child) for child in children]

    def _row(self, child: Child) -> Row:
        name = Name(child.name)
        figure = child.count or None  # A name at 0 is listed only because it has children.
        dated = self.ranged and DatedName.parse(child.name)
        return Row(
            self._link(name),
            name.label_below(self.name),
            figure,
            child.has_children,
            detail=self.ranged.cut_words(dated.dates) if self.ranged and dated else "",
            is_unset=name.parent == self.name and not name.segment,
            cells=(child.name, figure, child.has_children),
        )

    def _link(self, name: Name) -> View:
        return View(name.text, dates=self.view.dates, period=self.view.period)


def _in_order(children: Iterable[Child], order: str) -> list[Child]:
    return sorted(children, key=lambda child: (order == "count" and -child.count, child.name))
