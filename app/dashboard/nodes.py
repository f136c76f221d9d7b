"""One node of the tree, read and arranged for a page."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import gcounter
from gcounter import Child, Counter

from .addresses import View
from .charts import LineChart
from .dated_names import DatedCounters, are_dates
from .history import history_chart
from .names import Name
from .search import Matches, search
from .tables import Figure, Paging, Row, Table
from .timelines import PAGE_BARS, Timeline


def figure_of(top: gcounter.Page) -> Figure:
    """A name's main number, from the first page of its children by count.

    A name that is only a prefix, such as `loc`, stands for the sum of its children. If those are
    only prefixes too, there is nothing to add up.
    """
    if top.count or not top.total:
        return top.count
    return top.sum if top.sum or any(child.count for child in top.items) else None


def in_order(children: Iterable[Child], order: gcounter.Order) -> list[Child]:
    return sorted(children, key=lambda child: (order == "count" and -child.count, child.name))


@dataclass(frozen=True)
class Node:
    """A name with some of its children. Its properties make no RPC, so templates may use them."""

    view: View
    top: gcounter.Page  # The first children by count, and the name's own figures.
    order: gcounter.Order
    listed: list[Child]
    paging: Paging
    matches: Matches[Child] | None = None

    @classmethod
    def read(cls, view: View, limit: int) -> "Node":
        """The page of children or matches that the view asks for. Dates go in order of name."""
        if view.is_search:
            return cls._read_matches(view, limit)
        is_top = view.order != "name" and not view.cursor
        top = Counter.children(view.name.text, limit=limit if is_top else 1)
        order = view.order or ("name" if is_top and are_dates(top.items) else "count")
        page = top
        if order == "name" or view.cursor:
            page = Counter.children(view.name.text, order=order, limit=limit, cursor=view.cursor)
        return cls(view, top, order, page.items, _paging(view, page, order, limit))

    @classmethod
    def summary(cls, view: View, limit: int) -> "Node":
        """The largest children: by date, if they are dates and none is left out.

        If no child has a figure, the first counters further down take their place.
        """
        top = Counter.children(view.name.text, limit=limit)
        listed = top.items
        if figure_of(top) is None:
            below = Counter.descendants(view.name.text, limit=limit)
            listed = [Child(name, count, False) for name, count in below.items()]
        elif are_dates(listed) and top.total <= limit:
            listed = in_order(listed, "name")
        return cls(view, top, "count", listed, Paging(total=top.total))

    @classmethod
    def leaf(cls, view: View, count: int) -> "Node":
        top = gcounter.Page(items=[], cursor=None, bookmark=None, total=0, sum=0, count=count)
        return cls(view, top, "count", [], Paging(total=0))

    @classmethod
    def _read_matches(cls, view: View, limit: int) -> "Node":
        top = Counter.children(view.name.text, limit=1)
        matches = search(view.name, view.prefix)
        order = view.order or ("name" if are_dates(matches.found) else "count")
        listed = in_order(matches.found, order)[view.offset : view.offset + limit]
        paging = Paging.by_offset(
            view.offset, limit, len(matches.found), lambda offset: view.url(offset=offset)
        )
        return cls(view, top, order, listed, paging, matches)

    @property
    def name(self) -> Name:
        return self.view.name

    @property
    def scanned(self) -> int:
        return self.matches.scanned if self.matches else 0

    @property
    def lists_dates(self) -> bool:
        return are_dates(self.listed)

    @property
    def has_children(self) -> bool:
        return self.top.total > 0

    @property
    def is_family(self) -> bool:
        """Whether the name is only a prefix."""
        return self.top.count == 0 and self.has_children

    @property
    def figure(self) -> Figure:
        return figure_of(self.top)

    @property
    def children_sum(self) -> Figure:
        return figure_of(dataclasses.replace(self.top, count=0))

    @property
    def remainder(self) -> int:
        """How much of the name's count is in none of its children."""
        has_parts = self.has_children and not self.is_family and self.children_sum is not None
        return max(self.top.count - self.top.sum, 0) if has_parts else 0

    @property
    def table(self) -> Table:
        return Table([self._row(child) for child in self.listed], self.paging)

    def share(self, count: int) -> float | None:
        # With a repeated property the children can add up to more than their parent.
        whole = max(self.top.count, self.top.sum)
        return count / whole if 0 < count <= whole else None

    @property
    def python(self) -> str:
        """The line of Python that reads the figure, or if there is none, what is below."""
        if self.figure is None:
            return f"gcounter.Counter.descendants({self.name.literal})"
        if self.is_family:
            return f"gcounter.Counter.children({self.name.literal}).sum"
        return f"gcounter.Counter.get_count({self.name.literal})"

    def find_near_miss(self) -> Name | None:
        """If there is nothing to list, the name that was probably meant: `loc:us` for `loc:US`."""
        if self.matches:
            return None if self.matches.found else self.name.find(self.view.prefix)
        is_unknown = self.name.text and not self.figure and not self.has_children
        return Name("").find(self.name.text) if is_unknown else None

    def read_timeline(self, bars: int = PAGE_BARS) -> Timeline | None:
        """The children over their dates, if that is what they are."""
        counters = DatedCounters.find(self.name.text) if are_dates(self.top.items) else None
        return Timeline.read(counters, self.view.dates, bars) if counters else None

    def read_chart(self) -> LineChart | None:
        if self.figure is None:
            return None
        period = self.view.period or "minute"
        of: Literal["sum", "count"] = "sum" if self.is_family else "count"
        return history_chart(period, Counter.history(self.name.text, period, of=of))

    def _row(self, child: Child) -> Row:
        name = Name(child.name)
        is_child = name.parent == self.name
        return Row(
            key=name.text,
            label=name.label_below(self.name),
            figure=child.count or None,  # A name at 0 is listed only for what is below it.
            url=self.view.link(name),
            has_children=child.has_children,
            share=self.share(child.count) if is_child else None,
            is_unset=is_child and not name.segment,
        )


def _paging(view: View, page: gcounter.Page, order: gcounter.Order, limit: int) -> Paging:
    next_url = page.bookmark and view.url(order=order, cursor=page.bookmark)
    if not view.cursor:
        return Paging(total=page.total, next_url=next_url)
    offset, previous = Counter.locate(view.name.text, view.cursor, order=order, limit=limit)
    first_url = view.first_url() if previous else None
    return Paging(offset, page.total, first_url, view.url(cursor=previous), next_url)
