"""A counter or a group, as pages show it: its figure, its chart and the list below it.

`Node` implements the paging, search and download of that list. Its subclasses, `CounterNode` and
`GroupNode`, supply the reads. They hand only plain values to templates, so that no template makes
an RPC.
"""

import abc
import dataclasses
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import ClassVar, NamedTuple

from flask import abort
from google.api_core.exceptions import GoogleAPIError

import gcounter
from gcounter import Matches

from . import files, limits
from .addresses import View
from .charts import Chart
from .matching import Search
from .states import States
from .tables import ROWS, Figure, Paging
from .timelines import Dated, Timeline

MOST_SCANNED = 100_000
MOST_MATCHES = 500
_NARROW_IT = "Search from a page further down, or type an exact name and press Enter."


@dataclass(frozen=True)
class Row:
    """One line of a list."""

    view: View
    """The page that the row links to."""
    label: str
    figure: Figure
    has_children: bool = False
    detail: str = ""
    """Small print after the label."""
    is_unset: bool = False
    """Whether the label is a placeholder for a missing value."""
    running_total: Figure = None
    cells: Sequence[object] = ()
    """The row's cells in a downloaded file."""


class Link(NamedTuple):
    """Some text, and the page that it leads to."""

    label: str
    view: View


@dataclass(frozen=True)
class Listing:
    """A page of the rows below a node, or of those that match its search."""

    view: View
    order: str
    rows: list[Row]
    paging: Paging
    whole: Figure = None
    """The total against which each row's percentage is computed, if there is one."""
    scanned: int = 0
    """About how many rows were read beyond those of the page."""
    are_deeper: bool = False
    """Whether the matches are from deeper levels, because nothing matched one level down."""
    warning: str = ""
    """What a search has left out."""
    near_miss: Link | None = None
    refusal: str = ""
    """The library's error message, if it refused to read the list."""

    @property
    def has_shares(self) -> bool:
        """Whether percentages make sense: every row lies between 0 and the total.

        That may not be so for a sum with negative values.
        """
        whole = self.whole
        return bool(whole and all(0 <= (row.figure or 0) <= whole for row in self.rows))

    def share(self, figure: Figure) -> float | None:
        return float(figure / self.whole) if figure and self.whole else None

    @property
    def bars(self) -> list[tuple[Row, float]]:
        """Each row, with the length of its bar as a percentage of the longest."""
        sizes = [abs(Fraction(row.figure or 0)) for row in self.rows]
        longest = max(sizes, default=0) or 1
        lengths = (round(float(100 * size / longest), 2) for size in sizes)
        return list(zip(self.rows, lengths, strict=True))


class Stat(NamedTuple):
    """A figure at the top of a page."""

    id: str
    title: str
    value: Figure | str
    detail: str = ""


class Heading(NamedTuple):
    """A page's title and breadcrumbs, which are shown even while its figures are not ready."""

    title: str
    crumbs: list[Link]
    """From the top level down to the node itself."""
    about: str = ""
    filters: Sequence[Link] = ()
    """A link for each active filter, which leads to the same page without that filter."""


@dataclass(kw_only=True)
class Report:
    """Everything on a node's page below its heading."""

    stats: list[Stat]
    """The figures at the top of the page. The first is the node's own."""
    chart: Chart | None
    dated: Dated | None
    hint: str = ""
    """Why a figure or the chart is missing."""
    listing: Listing | None
    list_title: str
    list_choices: list[Link] = field(default_factory=list)
    """A link for each dimension by which the list can be grouped."""
    list_hint: str = ""
    legend: tuple[str, str]
    order_labels: tuple[str, str]
    nouns: tuple[str, str]
    remainder: int = 0
    snippets: dict[str, str]
    api_url: str
    scanned: int


class Summary(NamedTuple):
    """A node's figure and first rows, for a card."""

    view: View
    label: str
    figure: Figure
    listing: Listing
    more: str
    """The text of the link to the whole list, with `{}` for the number of rows."""
    about: str = ""
    chart: Chart | None = None

    @property
    def has_rows(self) -> bool:
        return bool(self.listing.rows)


class Node(abc.ABC):
    """Reads what one view shows. `size` is the number of rows on a page."""

    plural: ClassVar[str]
    unsearched = ""
    """A warning that the search was partial, for any reason but MOST_SCANNED or MOST_MATCHES."""

    def __init__(self, view: View, size: int = ROWS) -> None:
        self.view, self.size = view, size

    # Methods that each subclass implements

    @abc.abstractmethod
    def read_heading(self) -> Heading: ...

    @abc.abstractmethod
    def read_report(self) -> Report: ...

    @abc.abstractmethod
    def read_summary(self, *, with_chart: bool = False) -> Summary: ...

    @abc.abstractmethod
    def read_chart(self) -> Chart | None: ...

    @abc.abstractmethod
    def select_states(self, states: States) -> States:
        """Narrow `states` to the declarations that affect this node's figures."""

    @property
    @abc.abstractmethod
    def columns(self) -> Sequence[str]:
        """The column names for a download of the list."""

    @property
    @abc.abstractmethod
    def order(self) -> str:
        """The view's order, or the one that suits the list."""

    @property
    @abc.abstractmethod
    def whole(self) -> Figure:
        """The total against which each row's percentage is computed."""

    @abc.abstractmethod
    def read_page(self) -> tuple[list[Row], int, str | None]:
        """The rows after the view's cursor, the length of the list, and the next bookmark."""

    @abc.abstractmethod
    def locate(self) -> gcounter.Location:
        """The offset of the page at the view's cursor, and the previous page's bookmark."""

    @abc.abstractmethod
    def read_all(self) -> list[Row]:
        """The whole list. Aborts with 400 if it has too many rows for a download."""

    @abc.abstractmethod
    def scan(self, wanted: Search, *, deep: bool, limit: int, scan_limit: int) -> Matches[Row]:
        """The rows that match, one level down or at any depth."""

    @abc.abstractmethod
    def spelled(self) -> Link | None:
        """The existing node whose exact name or value is in the search box."""

    @property
    def is_read_whole(self) -> bool:
        """Whether the list is read in full and paged by offset, instead of by cursor."""
        return bool(self.view.offset)

    # Methods that the subclasses share

    def read_listing(self) -> Listing:
        view = self.view
        if view.is_search:
            return self._read_matches()
        if self.is_read_whole:
            rows = self.read_all()
            return self._page_of(rows, scanned=len(rows))
        rows, total, bookmark = self.read_page()
        paging = Paging(0, total, next_url=bookmark and view.url(order=self.order, cursor=bookmark))
        if view.cursor:
            offset, previous = self.locate()
            first_url = view.first_url() if previous else None
            paging = Paging(offset, total, first_url, view.url(cursor=previous), paging.next_url)
        return Listing(view, self.order, rows, paging, self.whole)

    def find(self) -> View | None:
        """The one node that the text in the search box stands for, if there is only one."""
        if not self.view.is_search:
            return None
        if spelled := self.spelled():
            return spelled.view
        matches, _ = self._search_in_time()
        wanted = Search(self.view.prefix)
        best = [row for row in matches.items if wanted.spells(row.label.rpartition("›")[2])]
        best = best or matches.items
        is_sure = (
            len(best) == 1 and matches.is_complete and not (matches.has_more or self.unsearched)
        )
        return best[0].view if is_sure else None

    def read_file(self) -> list[Row]:
        """All the rows of the list or the search. Too many give a 400, never a partial file."""
        if not self.view.is_search:
            return self.read_all()
        matches, _ = self._search(files.MOST_ROWS, files.MOST_ROWS)
        if not matches.is_complete:
            abort(400, f"A file can cover {files.MOST_ROWS:,} names. Search from further down.")
        return matches.items

    def _search(self, limit: int, scan_limit: int) -> tuple[Matches[Row], bool]:
        """Search one level down, and if nothing matches there, search the deeper levels.

        Returns the matches, and whether they come from the deeper levels.
        """
        wanted = Search(self.view.prefix)
        near = self.scan(wanted, deep=False, limit=limit, scan_limit=scan_limit)
        if near.items or not near.is_complete:
            return near, False
        deep = self.scan(wanted, deep=True, limit=limit, scan_limit=scan_limit)
        return dataclasses.replace(deep, scanned=near.scanned + deep.scanned), bool(deep.items)

    def _search_in_time(self) -> tuple[Matches[Row], bool]:
        """Search under a time limit. Running out of time gives a warning, not an outage page."""
        deadline = time.monotonic() + limits.SEARCH_SECONDS
        try:
            with gcounter.time_limit(limits.SEARCH_SECONDS):
                return self._search(MOST_MATCHES, MOST_SCANNED)
        except GoogleAPIError:
            # Retries stop just before the deadline, so an error in the last second is a timeout.
            if time.monotonic() < deadline - 1:
                raise
            self.unsearched = f"This search ran out of time. {_NARROW_IT}"
            return Matches([], False, MOST_SCANNED, True), False

    def _read_matches(self) -> Listing:
        matches, are_deeper = self._search_in_time()
        warning = self.unsearched
        if not matches.is_complete:
            warning = f"This search stopped after {MOST_SCANNED:,} names. {_NARROW_IT}"
        elif matches.has_more:
            warning = f"These are only {MOST_MATCHES:,} of the matches. Type more, or download all."
        return dataclasses.replace(
            self._page_of(matches.items, scanned=matches.scanned),
            whole=None if are_deeper else self.whole,
            are_deeper=are_deeper,
            warning=warning,
            near_miss=None if matches.items and not warning else self.spelled(),
        )

    def _page_of(self, rows: list[Row], scanned: int) -> Listing:
        view, start = self.view, self.view.offset
        paging = Paging.by_offset(start, self.size, len(rows), lambda at: view.url(offset=at))
        return Listing(view, self.order, rows[start:][: self.size], paging, self.whole, scanned)


def peak_stats(chart: Chart | None, superlative: str = "Busiest") -> Iterable[Stat]:
    if isinstance(chart, Timeline) and (peaks := chart.peaks):
        others = len(peaks) - 1
        detail = f" and {others:,} other{'s' * (others > 1)}" if others else ""
        yield Stat("peak", f"{superlative} {chart.step}", peaks[0].value, peaks[0].label + detail)
