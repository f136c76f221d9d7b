"""Pages of a node's children."""

import base64
import heapq
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar, get_args

from .._errors import InvalidArgument
from .._names import AGGREGATES, check_text, parent_of
from .._ndb.snapshots import Scan, Snapshot
from .._ndb.tasklets import Task
from .._storage import totals
from .._storage.totals import PAST_ALL, Total
from .branches import Branch

Order = Literal["count", "name"]
ORDERS: tuple[Order, ...] = get_args(Order)
MAX_LIMIT = 1000


@dataclass(frozen=True, slots=True)
class Child:
    """A counter one level below another name."""

    name: str
    count: int
    has_children: bool


@dataclass(frozen=True, slots=True)
class Page:
    """Some of a name's children, and figures for all of them."""

    items: list[Child]
    cursor: str | None
    """Continues at the same snapshot, for up to an hour. None on the last page."""
    bookmark: str | None
    """A cursor for the same position that never expires, and reads the values of its own time."""
    total: int
    """How many children there are, on all pages and whatever the prefix."""
    sum: int
    """The sum of those children's counts."""
    count: int
    """The parent's own value."""


Node = TypeVar("Node", Child, Total)


class Listing(NamedTuple):
    """Which children are wanted, and in what order."""

    parent: str
    order: str
    prefix: str = ""
    reverse: bool = False

    @property
    def start(self) -> str:
        """What the names of the wanted children start with."""
        return f"{self.parent}:{self.prefix}" if self.parent else self.prefix

    @property
    def is_indexed(self) -> bool:
        """No index has the matches of a prefix in order of count, so all must be read."""
        return self.order == "name" or not self.prefix

    def position(self, child: Child | Total) -> bytes:
        return totals.position(self.order, child.name, child.count)

    def bounds(self, after: Child | None) -> tuple[bytes, bytes]:
        """The positions that follow a child: from the first to just before the second."""
        if after is None:
            return b"", PAST_ALL
        end = self.position(after)
        return (b"", end) if self.reverse else (end + b"\0", PAST_ALL)

    def first(self, children: Iterable[Node], number: int, after: Child | None) -> list[Node]:
        """The first few of these children that follow another, in order."""
        low, high = self.bounds(after)
        following = (child for child in children if low <= self.position(child) < high)
        select = heapq.nlargest if self.reverse else heapq.nsmallest
        return select(number, following, key=self.position)


def check_limit(limit: int) -> None:
    if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
        raise InvalidArgument(f"limit must be an int from 1 to {MAX_LIMIT:,}.")


def read_at(
    snapshot: Snapshot, listing: Listing, limit: int, last: Child | None = None
) -> Task[Page]:
    """The page that follows the child `last`."""
    branch = yield from Branch.read(snapshot, listing.parent)
    top, changed = yield from branch.family()

    def best(candidates: list[Total]) -> list[Total]:
        wanted = [
            total
            for total in candidates
            if total.is_listed and total.name.startswith(listing.start) and total.name != AGGREGATES
        ]
        return listing.first(wanted, limit + 1, after=last)

    found = best(list(changed.values()))
    if top.children:
        # The index may also give the changed children in their old places, and the hidden one.
        spare = sum(bool(total.version) for total in changed.values()) + (not listing.parent)
        scan = _scan(snapshot, listing, *listing.bounds(last), limit + 1 + spare)
        while scan.has_more:
            stored = map(Total.read, (yield from scan.next_batch()))
            found = best(found + [total for total in stored if total.name not in changed])

    children = [Child(total.name, total.count, bool(total.children)) for total in found]
    cursor, bookmark = cursors(snapshot, listing, children, limit)
    return Page(
        items=children[:limit],
        cursor=cursor,
        bookmark=bookmark,
        total=top.children,
        sum=top.below.value,
        count=top.count,
    )


def _scan(snapshot: Snapshot, listing: Listing, low: bytes, high: bytes, rows: int) -> Scan:
    """The stored children between two positions, in the listing's order if an index has it."""
    by_count = listing.order == "count" and listing.is_indexed
    first = totals.first_position(listing.parent) + (b"" if by_count else listing.start.encode())
    if not listing.is_indexed:
        return snapshot.query(totals.in_range("by_name", first, first + PAST_ALL), math.inf)
    low, high = max(low, first), min(high, first + PAST_ALL)
    index = "by_count" if by_count else "by_name"
    return snapshot.query(totals.in_range(index, low, high, reverse=listing.reverse), rows)


def cursors(
    snapshot: Snapshot, listing: Listing, found: list[Child], limit: int
) -> tuple[str | None, str | None]:
    """The cursor and the bookmark of a page, if more children were found than fit on it."""
    if len(found) <= limit:
        return None, None
    last = found[limit - 1]
    time = None if snapshot.unstored else snapshot.time  # By then a build may have been stored.
    return encode_cursor(time, listing, last), encode_cursor(None, listing, last)


def encode_cursor(time: int | None, listing: Listing, last: Child) -> str:
    text = json.dumps([time, _order_of(listing), last.name, last.count], ensure_ascii=False)
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def decode_cursor(cursor: str, listing: Listing) -> tuple[int | None, Child]:
    """The time of a cursor's snapshot, and the last child before it."""
    try:
        time, order, name, count = json.loads(base64.urlsafe_b64decode(cursor + "=="))
        check_text(name, "A name")
        plausible = type(count) is int and abs(count) < 10**400
        plausible &= time is None or (type(time) is int and 0 < time < 2**57)
    except (RecursionError, TypeError, ValueError):
        plausible = False
    if not plausible:
        raise InvalidArgument("This cursor is damaged, or did not come from a page of children.")
    if (order, parent_of(name)) != (_order_of(listing), listing.parent):
        raise InvalidArgument("This cursor came from a page with another parent or order.")
    return time, Child(name, count, False)


def _order_of(listing: Listing) -> str:
    return "-" * listing.reverse + listing.order
