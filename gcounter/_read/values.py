"""The values of counters that are asked for by name."""

from collections.abc import Iterable, Sequence

from .._names import common_ancestor
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._process import process
from .._storage import retired
from .._storage.history import Point
from .._storage.layout import NAMES_PER_QUERY
from .branches import Branch, read_nodes, read_totals

_MOST_QUERIES = 10
"""A shard is read again by each query that it matches. Past this, one query for all is cheaper."""


def exact_counts(snapshot: Snapshot, names: Iterable[str]) -> Task[dict[str, int]]:
    names = list(dict.fromkeys(names))
    parts = [names[i : i + NAMES_PER_QUERY] for i in range(0, len(names), NAMES_PER_QUERY)]
    # A transaction conflicts with whatever it reads, so it must never read beyond the names.
    if len(parts) > _MOST_QUERIES and not snapshot.transaction:
        branch = yield from Branch.read(snapshot, common_ancestor(names))
        return (yield from branch.counts(names))
    found = yield from snapshot.together([_read_few(snapshot, part) for part in parts])
    return {name: count for counts in found for name, count in counts.items()}


def _read_few(snapshot: Snapshot, names: Sequence[str]) -> Task[dict[str, int]]:
    totals, shards = yield from read_nodes(snapshot, names)
    return {
        name: totals[name].count + sum(shard.deltas.get(name, 0) for shard in shards)
        for name in names
    }


def folded_counts(snapshot: Snapshot, names: Iterable[str]) -> Task[dict[str, int]]:
    totals = yield from read_totals(snapshot, names)
    return {name: total.count for name, total in totals.items()}


def history(snapshot: Snapshot, name: str, period: str, of: str) -> Task[list[Point]]:
    total = (yield from Branch.read(snapshot, name)).top_values()
    yield from retired.restore_history(snapshot, [total])
    return (total.own if of == "count" else total.below).points(period, process.clock())
