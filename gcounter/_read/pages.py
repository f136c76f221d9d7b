"""Pages of a node's children, and the cursors that lead from one page to the next."""

import base64
import heapq
import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from .._errors import InvalidArgument
from .._names import check_text, parent_of
from .._ndb.snapshots import Scan, Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult
from .._storage import totals
from .._storage.totals import PAST_ALL, Total
from . import scans
from .branches import Branches, Child

Order = Literal["count", "name"]
ORDERS: tuple[Order, ...] = get_args(Order)
MAX_LIMIT = 1000


@dataclass(frozen=True, slots=True)
class Page:
    """Some of a name's children, and figures for all of them."""

    items: list[Child]
    cursor: str | None
    """Continues at the same snapshot, for up to an hour. None on the last page."""
    bookmark: str | None
    """A cursor for the same position that never expires. It reads the values current when used."""
    total: int
    """How many children there are, on all pages and whatever the prefix."""
    sum: int
    """The sum of those children's counts."""
    count: int
    """The parent's own value."""


class Listing(NamedTuple):
    """Which children are wanted, and in what order."""

    parent: str
    order: str
    prefix: str = ""
    reverse: bool = False
    variant: str = ""
    """Tells apart lists that have the same parent and order, so that cursors cannot be mixed up."""
    counts_only: bool = False
    """Nobody will read `has_children`, so a page by count can come from a projection."""

    @property
    def start(self) -> str:
        """What the names of the wanted children start with."""
        return f"{self.parent}:{self.prefix}" if self.parent else self.prefix

    @property
    def is_indexed(self) -> bool:
        """Whether an index has this order. None has the matches of a prefix in order of count."""
        return self.order == "name" or not self.prefix

    @property
    def order_tag(self) -> str:
        """How a cursor records the order."""
        direction = "-" if self.reverse else ""
        return direction + self.order + self.variant

    def sort_key(self, child: Child) -> tuple[int, str]:
        """Sorts children as their index does."""
        return -child.count if self.order == "count" else 0, child.name

    def position(self, child: Child) -> bytes:
        """A child's value in the index."""
        return totals.position(self.order, child.name, child.count)

    def first(self, children: Iterable[Child], number: int, after: Child | None) -> list[Child]:
        """The first `number` of these children that come after `after`, in the listing's order."""
        key = self.sort_key
        if after is not None:
            follows = key(after).__gt__ if self.reverse else key(after).__lt__
            children = (child for child in children if follows(key(child)))
        return (heapq.nlargest if self.reverse else heapq.nsmallest)(number, children, key=key)


def check_limit(limit: int) -> None:
    if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
        raise InvalidArgument(f"limit must be an int from 1 to {MAX_LIMIT:,}.")


def read_at(
    snapshot: Snapshot, listing: Listing, limit: int, last: Child | None = None
) -> Task[Page]:
    """The page that follows the child `last`."""
    branches = yield from Branches.read(snapshot, [listing.parent])
    family = yield from branches.family(listing.parent)

    def best(candidates: list[Child]) -> list[Child]:
        wanted = (child for child in candidates if child.name.startswith(listing.start))
        return listing.first(wanted, limit + 1, after=last)

    found = best(family.changed)
    if family.size:
        scan, parse = _scan(snapshot, listing, last, limit + 1 + len(family.stale))
        while scan.has_more:
            stored = map(parse, (yield from scan.next_batch()))
            found += (child for child in stored if child.name not in family.stale)
            if len(found) > 2 * limit or not scan.has_more:
                found = best(found)

    cursor, bookmark = cursors(snapshot, listing, found, limit)
    count = (yield from branches.counts([listing.parent]))[listing.parent]
    return Page(found[:limit], cursor, bookmark, family.size, family.sum, count)


def _scan(
    snapshot: Snapshot, listing: Listing, last: Child | None, rows: float
) -> tuple[Scan, Callable[[EntityResult], Child]]:
    """Start the query for the stored children after `last`. Also gives the parser of its rows."""
    by_count = listing.order == "count" and listing.is_indexed
    low = totals.first_position(listing.parent) + (b"" if by_count else listing.start.encode())
    high = low + PAST_ALL
    if not listing.is_indexed:
        rows = math.inf
    elif last and listing.reverse:
        high = min(high, listing.position(last))
    elif last:
        low = max(low, listing.position(last) + b"\0")
    if by_count and listing.counts_only:
        scan = scans.project(snapshot, "by_count", low, high, reverse=listing.reverse, limit=rows)
        return scan, lambda result: Child(*scans.read_entry(result), False)
    index = "by_count" if by_count else "by_name"
    return snapshot.query(totals.in_range(index, low, high, reverse=listing.reverse), rows), _child


def _child(result: EntityResult) -> Child:
    total = Total.read(result)
    return Child(total.name, total.count, bool(total.children))


def rank(snapshot: Snapshot, name: str) -> Task[int]:
    """1, plus the number of listed siblings with a greater count."""
    parent = parent_of(name)
    branches = yield from Branches.read(snapshot, [parent, name])
    own = (yield from branches.counts([name]))[name]
    end = totals.first_position(parent, own)
    return 1 + (yield from count_before(branches, Listing(parent, "count"), end))


def count_before(branches: Branches, listing: Listing, end: bytes) -> Task[int]:
    """How many listed children come before a position in their index."""
    family = yield from branches.family(listing.parent)
    start = totals.first_position(listing.parent)
    indexed = yield from branches.snapshot.count(totals.in_range(f"by_{listing.order}", start, end))
    stale = (Child(name, count, False) for name, count in family.stale.items())
    indexed -= sum(listing.position(child) < end for child in stale)
    return indexed + sum(listing.position(child) < end for child in family.changed)


class Cursor(NamedTuple):
    """Where a page ended."""

    time: int | None
    """The time of the page's snapshot, in microseconds. None for a bookmark."""
    order_tag: str
    last: Child

    def encode(self) -> str:
        fields = [self.time, self.order_tag, self.last.name, self.last.count]
        text = json.dumps(fields, ensure_ascii=False)
        return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> "Cursor":
        try:
            time, order_tag, name, count = json.loads(base64.urlsafe_b64decode(text + "=="))
            check_text(name, "A name")
            is_time = time is None or (type(time) is int and 0 < time < 2**57)
            if is_time and type(count) is int and abs(count) < 10**400:
                return cls(time, order_tag, Child(name, count, False))
        except (RecursionError, TypeError, ValueError):
            pass
        raise InvalidArgument("This cursor is damaged, or did not come from a page of children.")

    def last_in(self, listing: Listing) -> Child:
        """The child that the page ended with. It refuses a cursor from another list."""
        if (self.order_tag, parent_of(self.last.name)) != (listing.order_tag, listing.parent):
            raise InvalidArgument("This cursor came from a page with another parent or order.")
        return self.last


def cursors(
    snapshot: Snapshot, listing: Listing, found: list[Child], limit: int
) -> tuple[str | None, str | None]:
    """The cursor and the bookmark of a page, if more children were found than fit on it."""
    if len(found) <= limit:
        return None, None
    bookmark = Cursor(None, listing.order_tag, found[limit - 1])
    return bookmark._replace(time=snapshot.time).encode(), bookmark.encode()
