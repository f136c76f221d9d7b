"""One node of the tree, read and arranged for a page."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from flask import abort, request

import gcounter

from .charts import PERIODS, Chart, Period
from .names import Name, spellings

Option = TypeVar("Option", bound=str)


def choice(parameter: str, options: tuple[Option, ...]) -> Option | None:
    """The option that the query string picks, if it picks one."""
    given = request.args.get(parameter)
    if not given:
        return None
    if given not in options:
        abort(400, f"{parameter} must be {' or '.join(options)}, not {given!r}.")
    return given


def requested_name(path: str) -> Name:
    return Name(path or request.args.get("name", ""))


@dataclass(frozen=True)
class View:
    """How a node is being looked at: all of a page's state, kept in its URL."""

    name: Name
    order: gcounter.Order | None = None
    prefix: str = ""
    period: Period | None = None
    cursor: str | None = None

    @classmethod
    def from_request(cls, name: Name) -> "View":
        return cls(
            name,
            order=choice("order", gcounter.Counter.ORDERS),
            prefix=request.args.get("prefix", ""),
            period=choice("period", tuple(PERIODS)),
            cursor=request.args.get("cursor") or None,
        )

    def url(self, **changes: Any) -> str:
        view = dataclasses.replace(self, **changes)
        return view.name.url(
            order=view.order, prefix=view.prefix or None, period=view.period, cursor=view.cursor
        )

    def link(self, name: Name) -> str:
        """The address of another node, with the same period."""
        return name.url(period=self.period)


@dataclass(frozen=True)
class Row:
    """One child in a list."""

    name: Name
    count: int
    has_children: bool
    bar: float  # Percent of the longest bar on the page.
    share: float | None  # Fraction of the node's figure.


@dataclass(frozen=True)
class Node:
    """A name with a page of its children. Its properties make no RPC, so templates may use them."""

    view: View
    page: gcounter.Page
    order: gcounter.Order
    prefix: str  # The spelling of the typed prefix that matched.

    @classmethod
    def read(cls, view: View, limit: int) -> "Node":
        """Try each spelling of the view's prefix until one matches. Dates go in order of name."""

        def listing(order: gcounter.Order, prefix: str) -> "Node":
            page = gcounter.Counter.children(
                view.name.text, order=order, prefix=prefix, limit=limit, cursor=view.cursor
            )
            return cls(view, page, order, prefix)

        for prefix in list(spellings(view.prefix)) or [""]:
            node = listing(view.order or "count", prefix)
            if node.page.items or view.cursor:
                break
        if view.order is None and node.lists_dates:
            return listing("name", node.prefix)
        return node

    @classmethod
    def summary(cls, view: View, limit: int) -> "Node":
        """The largest children. If they are dates and none is left out, they are sorted by date."""
        node = cls.read(dataclasses.replace(view, order="count"), limit)
        if node.lists_dates and node.page.total <= limit:
            node.page.items.sort(key=lambda child: child.name)
        return node

    @property
    def name(self) -> Name:
        return self.view.name

    @property
    def lists_dates(self) -> bool:
        items = self.page.items
        return bool(items) and all(Name(child.name).is_date for child in items)

    @property
    def has_children(self) -> bool:
        return self.page.total > 0

    @property
    def is_family(self) -> bool:
        """A name that is only a prefix, such as `loc`, stands for the sum of its children."""
        return self.page.count == 0 and self.has_children

    @property
    def figure(self) -> int:
        """The main number on the node's page or card."""
        return self.page.sum if self.is_family else self.page.count

    @property
    def remainder(self) -> int:
        """How much of the figure is in none of the children."""
        return max(self.figure - self.page.sum, 0) if self.has_children else 0

    @property
    def rows(self) -> list[Row]:
        items = self.page.items
        longest = max((abs(child.count) for child in items), default=0) or 1
        return [
            Row(
                Name(child.name),
                child.count,
                child.has_children,
                bar=100 * abs(child.count) / longest,
                share=self.share(child.count),
            )
            for child in items
        ]

    def share(self, count: int) -> float | None:
        # With a repeated property the children can add up to more than their parent.
        whole = max(self.figure, self.page.sum)
        return count / whole if 0 < count <= whole else None

    @property
    def next_url(self) -> str | None:
        if self.page.bookmark is None:
            return None
        return self.view.url(order=self.order, prefix=self.prefix, cursor=self.page.bookmark)

    @property
    def python(self) -> str:
        """The line of Python that reads the figure."""
        if self.is_family:
            return f"gcounter.Counter.children({self.name.literal}).sum"
        return f"gcounter.Counter.get_count({self.name.literal})"

    def find_near_miss(self) -> Name | None:
        """If nothing is counted here, the name that was probably meant: `loc:us` for `loc:US`."""
        return None if self.figure or self.has_children else Name("").find(self.name.text)

    def read_chart(self) -> Chart:
        period = self.view.period or "minute"
        of: Literal["sum", "count"] = "sum" if self.is_family else "count"
        return Chart(period, gcounter.Counter.history(self.name.text, period, of=of))
