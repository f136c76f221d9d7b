"""Finding a cursor's offset and previous page, for lists that number rows and page backwards."""

from collections.abc import Iterable
from typing import NamedTuple

from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from . import pages
from .branches import Branches, Child
from .pages import Cursor, Listing


class Location(NamedTuple):
    """The place of the page that a cursor leads to."""

    offset: int
    """How many children come before the page."""
    previous: str | None
    """The bookmark of the page before it. None if that is the first, which needs no cursor."""


def locate(snapshot: Snapshot, listing: Listing, limit: int, last: Child | None) -> Task[Location]:
    if last is None:
        return Location(0, None)
    branches = yield from Branches.read(snapshot, [listing.parent])
    offset = yield from pages.count_before(branches, listing, listing.position(last) + b"\0")
    if offset <= limit:
        return Location(offset, None)
    just_after = Child(last.name + "\0", last.count, False)
    before = yield from pages.read_at(
        snapshot, listing._replace(reverse=True), limit + 1, just_after
    )
    return Location(offset, Cursor(None, listing.order_tag, before.items[-1]).encode())


def among(children: Iterable[Child], listing: Listing, limit: int, last: Child) -> Location:
    """As `locate`, for a list that is in memory."""
    end = listing.sort_key(last)
    before = [child for child in children if listing.sort_key(child) <= end]
    if len(before) <= limit:
        return Location(len(before), None)
    previous = listing._replace(reverse=True).first(before, limit + 1, after=None)[-1]
    return Location(len(before), Cursor(None, listing.order_tag, previous).encode())
