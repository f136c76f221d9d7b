"""The values of counters that are asked for by name."""

from collections.abc import Iterable

from .._names import Actions, parent_of
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._process import process
from .._storage import retired, tree
from .._storage.history import Point
from .._storage.totals import Total
from .branches import Branches, read_nodes


def exact_counts(snapshot: Snapshot, names: Iterable[str]) -> Task[Actions]:
    names = list(names)
    branches = yield from Branches.read(snapshot, names)
    return (yield from branches.counts(names))


def folded_counts(snapshot: Snapshot, names: Iterable[str]) -> Task[Actions]:
    """The values as of the last fold."""
    return Branches(snapshot).counts(list(names))


def history(snapshot: Snapshot, name: str, period: str, of: str) -> Task[list[Point]]:
    """The history of a counter's own value, or of the sum of its children."""
    stored, shards = yield from read_nodes(snapshot, [name])
    below = tree.gather(shards, name)
    pending = {each: below[each] for each in below if name in (each, parent_of(each))}
    tree.absorb({each: Total(each) for each in pending} | stored, pending, name)
    total = stored[name]
    yield from retired.restore_history(snapshot, [total])
    return (total.own if of == "count" else total.below).points(period, process.clock())
