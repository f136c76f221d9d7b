"""All the children of a node, a page at a time."""

import sys
from collections import deque

from google.cloud import ndb

from .._ndb import tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from . import pages
from .branches import Child
from .pages import Listing, Page


class Children:
    """An iterator over a name's children, all at one snapshot, with the figures of a `Page`."""

    total: int
    """How many children there are, whatever the prefix and the limit."""
    sum: int
    """The sum of those children's counts."""
    count: int
    """The parent's own value."""

    def __init__(self, snapshot: Snapshot, listing: Listing, limit: int | None) -> None:
        self._snapshot, self._listing = snapshot, listing
        self._left = sys.maxsize if limit is None else limit
        self._ready: deque[Child] = deque()
        self._last: Child | None = None

    @classmethod
    def read(cls, snapshot: Snapshot, listing: Listing, limit: int | None) -> Task["Children"]:
        children = cls(snapshot, listing, limit)
        first = yield from children._read_page()
        children.total, children.sum, children.count = first.total, first.sum, first.count
        return children

    def __iter__(self) -> "Children":
        return self

    def __next__(self) -> Child:
        if not (self._ready or self.has_next_async().result()):
            raise StopIteration
        return self._ready.popleft()

    def has_next_async(self) -> ndb.Future:
        """Whether there is another child. Once that is True, `next()` gives it without blocking."""
        return tasklets.start(self._has_next())

    def _has_next(self) -> Task[bool]:
        if self._left and not self._ready:
            yield from self._read_page()
        return bool(self._ready)

    def _read_page(self) -> Task[Page]:
        # Without an index, each page would read all the matches, so read them all as one page.
        size = min(self._left, pages.MAX_LIMIT) if self._listing.is_indexed else self._left
        page = yield from pages.read_at(self._snapshot, self._listing, size, self._last)
        self._ready += page.items
        self._left = self._left - len(page.items) if page.cursor else 0
        self._last = page.items[-1] if page.items else None
        return page
