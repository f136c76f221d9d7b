"""The counters at every depth below a node."""

import heapq

from .._names import AGGREGATES, ROOT, Actions, add, is_within
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._storage.totals import PAST_ALL, Total, in_range
from .branches import read_nodes

_FEWEST_ROWS = 200


def read(snapshot: Snapshot, parent: str, limit: int) -> Task[Actions]:
    """The exact values of the first `limit` nonzero counters below `parent`, in name order."""
    pending: Actions = {}
    _, shards = yield from read_nodes(snapshot, [parent])
    for shard in shards:
        add(pending, {name: n for name, n in shard.deltas.items() if _is_below(name, parent)})

    counts: Actions = {}
    for low, high in ranges(parent):
        while len(counts) < limit:
            # Some rows are only prefixes, so it may take a few queries to find enough counters.
            wanted = max(limit - len(counts), min(limit, _FEWEST_ROWS))
            stored = yield from _read_stored(snapshot, low, high, wanted)
            add(counts, {name: count + pending.pop(name, 0) for name, count in stored.items()})
            if len(stored) < wanted:
                break
            low = max(stored).encode() + b"\0"
    # A name that is still pending has no row, or else comes after all that are returned.
    counts |= pending
    return {name: counts[name] for name in heapq.nsmallest(limit, counts)}


def _is_below(name: str, parent: str) -> bool:
    return name != parent and is_within(name, parent) and not is_within(name, AGGREGATES)


def ranges(parent: str) -> list[tuple[bytes, bytes]]:
    """Where the names below `parent` lie in the index `path`."""
    if parent != ROOT:
        start = f"{parent}:".encode()
        return [(start, start + PAST_ALL)]
    hidden = f"{AGGREGATES}:".encode()
    return [(b"", hidden), (hidden + PAST_ALL, PAST_ALL)]


def _read_stored(snapshot: Snapshot, low: bytes, high: bytes, rows: int) -> Task[Actions]:
    stored: Actions = {}
    scan = snapshot.query(in_range("path", low, high), rows)
    while scan.has_more:
        for result in (yield from scan.next_batch()):
            stored |= Total.read_count(result)
    return stored
