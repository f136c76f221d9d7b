"""Searches of names by any test. A projection lists the names, and only matches are looked up."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from .._errors import InvalidArgument, quote
from .._names import AGGREGATES, ROOT, is_within
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult
from .._storage.totals import PAST_ALL, first_position
from . import descendants, scans
from .branches import Branches, Child, is_listed
from .pages import Listing

Item = TypeVar("Item")


@dataclass(frozen=True)
class Matches(Generic[Item]):
    """What a search has found."""

    items: list[Item]
    has_more: bool
    """Whether it met more matches than its `limit`."""
    scanned: int
    is_complete: bool
    """False if it stopped at its `scan_limit`."""


def check_arguments(test: object, limit: int, scan_limit: int) -> None:
    if not callable(test):
        raise InvalidArgument(f"A search takes a function that tests a match, not {quote(test)}.")
    if not all(type(number) is int and number > 0 for number in (limit, scan_limit)):
        raise InvalidArgument("limit and scan_limit must be ints of 1 or more.")


def search(
    snapshot: Snapshot,
    parent: str,
    test: Callable[[str], object],
    *,
    deep: bool,
    limit: int,
    scan_limit: int,
) -> Task[Matches[Child]]:
    """The largest children that pass, or if `deep`, the first descendants by name."""
    branches = yield from Branches.read(snapshot, [parent])
    pending = set((branches.changed_descendants if deep else branches.changed_children)(parent))

    def passes(name: str) -> bool:
        return not (parent == ROOT and is_within(name, AGGREGATES)) and bool(test(name))

    stored: list[str] = []
    scanned = 0
    for index, low, high in _ranges(parent, deep):
        if scanned > scan_limit:
            break
        scan = scans.project(snapshot, index, low, high, limit=scan_limit + 1 - scanned)
        while scan.has_more:
            batch = yield from scan.next_batch()
            names = (_name(result, index) for result in batch[: scan_limit - scanned])
            stored += (name for name in names if name not in pending and passes(name))
            scanned += len(batch)

    nodes = yield from branches.nodes([*stored[: limit + 1], *filter(passes, pending)])
    listed = list(filter(is_listed, nodes))
    items = Listing(parent, "name" if deep else "count").first(listed, limit, after=None)
    return Matches(items, len(listed) > limit, min(scanned, scan_limit), scanned <= scan_limit)


def _ranges(parent: str, deep: bool) -> Iterator[tuple[str, bytes, bytes]]:
    if deep:
        yield from (("path", low, high) for low, high in descendants.ranges(parent))
    else:
        yield "by_count", first_position(parent), first_position(parent) + PAST_ALL


def _name(result: EntityResult, index: str) -> str:
    return scans.projected(result, index) if index == "path" else scans.read_entry(result)[0]
