"""Where a cursor stands among its siblings, for a list that shows positions and pages backwards."""

from typing import NamedTuple

from .._names import AGGREGATES, ROOT
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._storage import totals
from . import pages
from .branches import Branch, read_totals
from .pages import Child, Listing


class Location(NamedTuple):
    """The place of the page that a cursor leads to."""

    offset: int
    """How many children come before the page."""
    previous: str | None
    """The bookmark of the page before it. None if that is the first, which needs no cursor."""


def locate(snapshot: Snapshot, listing: Listing, limit: int, last: Child | None) -> Task[Location]:
    if last is None:
        return Location(0, None)
    offset = yield from _count_through(snapshot, listing, last)
    if offset <= limit:
        return Location(offset, None)
    just_after = Child(last.name + "\0", last.count, False)
    before = yield from pages.read_at(
        snapshot, listing._replace(reverse=True), limit + 1, just_after
    )
    return Location(offset, pages.encode_cursor(None, listing, before.items[-1]))


def _count_through(snapshot: Snapshot, listing: Listing, last: Child) -> Task[int]:
    """How many children there are from the first to `last`."""
    branch = yield from Branch.read(snapshot, listing.parent)
    _, changed = yield from branch.family()
    start, end = totals.first_position(listing.parent), listing.position(last) + b"\0"
    indexed = yield from snapshot.count(totals.in_range(f"by_{listing.order}", start, end))

    def among(children: dict[str, totals.Total]) -> int:
        return sum(each.is_listed and listing.position(each) < end for each in children.values())

    # The index has the changed children where the last fold left them, and the hidden one too.
    hidden = [AGGREGATES] if listing.parent == ROOT else []
    misplaced = yield from read_totals(snapshot, [*changed, *hidden])
    return indexed - among(misplaced) + among(changed)
