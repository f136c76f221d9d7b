"""Scanning a node's children with projection queries, which are billed per batch, not per row.

The index `by_count` holds each child's name and count. `by_name` holds only its name.
"""

import math
from collections.abc import Callable, Collection

from .._names import Actions, is_within
from .._ndb import queries
from .._ndb.snapshots import Scan, Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult
from .._storage import totals, tree
from .._storage.totals import PAST_ALL, Total
from .branches import Branches

FEW_NAMES = 2
"""Up to this many children, looking them up costs no more than a scan."""
_ROWS_PER_BATCH = 300
_ROWS_PER_NAME = 30
"""How many siblings a scan may pass over for each child that it is looking for."""

OnCounts = Callable[[Actions], None]
"""Takes a scan's results one batch at a time, so that they are never all in memory."""


def project(
    snapshot: Snapshot,
    index: str,
    low: bytes,
    high: bytes,
    *,
    reverse: bool = False,
    limit: float = math.inf,
) -> Scan:
    """Start a query for the entries of an index in `[low, high)`."""
    query = totals.in_range(index, low, high, reverse=reverse)
    return snapshot.query(queries.project(query, index), limit)


def read_entry(result: EntityResult) -> tuple[str, int]:
    """The name and the stored count in a projection of `by_count`."""
    return totals.name_and_count_at(projected(result, "by_count"))


def projected(result: EntityResult, index: str) -> str:
    """Google's emulator gives an indexed blob as text. The API would allow it as a blob too."""
    value = result.entity.properties[index]
    return value.string_value or value.blob_value.decode()


def children(branches: Branches, parent: str, on_counts: OnCounts) -> Task[None]:
    """Report the exact count of every listed child."""
    scan, changed = _by_count(branches, parent), branches.changed_children(parent)
    return _add_pending(branches, scan, read_entry, changed, on_counts)


def named_children(
    branches: Branches, parent: str, names: Collection[str], on_counts: OnCounts
) -> Task[None]:
    """Pass `on_counts` the exact count of each child in `names` that is listed.

    It scans while that promises to be cheaper than a lookup of each, and looks up the rest.
    """
    missing = set(names)
    if len(missing) > FEW_NAMES:
        changed = set(branches.changed_children(parent))
        limit = max(len(missing) * _ROWS_PER_NAME, _ROWS_PER_BATCH)
        scan, rows = _by_count(branches, parent, limit), 0
        while scan.has_more and missing:
            stored = dict(map(read_entry, (yield from scan.next_batch())))
            rows += len(stored)
            found = {n: count for n, count in stored.items() if n in missing and n not in changed}
            missing.difference_update(found)
            on_counts(found)
        if rows < limit:  # Every stored child has been seen.
            missing &= changed
    on_counts((yield from branches.counts(missing, only_listed=True)))


def child_names(
    branches: Branches,
    parent: str,
    low: str,
    high: str | None,
    on_names: Callable[[list[str]], None],
    *,
    reverse: bool = False,
    limit: float = math.inf,
) -> Task[None]:
    """Report the children whose last segment is in `[low, high)`.

    It reports up to `limit` names from the index. It also reports every child in the range that has
    pending deltas, even if that child is no longer listed.
    """
    start = totals.position("name", f"{parent}:{low}")
    end = totals.position("name", f"{parent}:{high or ''}") + (PAST_ALL if high is None else b"")
    changed = {
        name
        for name in branches.changed_children(parent)
        if start <= totals.position("name", name) < end
    }
    scan = project(branches.snapshot, "by_name", start, end, reverse=reverse, limit=limit)
    while scan.has_more:
        batch = yield from scan.next_batch()
        stored = (totals.name_at(projected(result, "by_name")) for result in batch)
        on_names([name for name in stored if name not in changed])
    on_names(list(changed))


def descendants(branches: Branches, top: str, on_counts: OnCounts) -> Task[None]:
    """Report the exact count of every listed node below `top`, at any depth.

    This takes one query, but it bills each row, because the index `path` holds no counts.
    """
    pending = (name for name in branches.deltas if is_within(name, top))
    changed = tree.nodes_of(pending, top) - {top}
    scan = branches.snapshot.query(totals.starting_with(f"{top}:"))
    return _add_pending(
        branches, scan, lambda result: Total.read_count(result).popitem(), changed, on_counts
    )


def _add_pending(
    branches: Branches,
    scan: Scan,
    parse: Callable[[EntityResult], tuple[str, int]],
    changed: Collection[str],
    on_counts: OnCounts,
) -> Task[None]:
    """Pass a scan's counts to `on_counts`.

    The `changed` nodes have pending deltas, and may be missing from the scan. They are reported
    last, with their deltas added.
    """
    exact = {name: branches.deltas.get(name, 0) for name in changed}
    while scan.has_more:
        stored = dict(map(parse, (yield from scan.next_batch())))
        for name in exact.keys() & stored.keys():
            exact[name] += stored.pop(name)
        on_counts(stored)
    on_counts((yield from branches.listed(exact)))


def _by_count(branches: Branches, parent: str, limit: float = math.inf) -> Scan:
    first = totals.first_position(parent)
    return project(branches.snapshot, "by_count", first, first + PAST_ALL, limit=limit)
