"""Where a cursor stands among its siblings, for a list that shows positions and pages backwards."""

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
