"""Questions about many siblings at once: those in a range of names, or above a count."""

from .._names import Actions, add, parent_of
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._storage import totals
from .._storage.totals import PAST_ALL, Total
from .branches import Branch


def children_between(
    snapshot: Snapshot, parent: str, low: str = "", high: str | None = None
) -> Task[Actions]:
    """The exact counts, other than 0, of the children whose last segment is from low to high."""
    branch = yield from Branch.read(snapshot, parent)
    start = totals.position("name", f"{parent}:{low}")
    end = totals.position("name", f"{parent}:{high or ''}") + (PAST_ALL if high is None else b"\0")
    counts = {
        name: delta
        for name, delta in branch.pending_children().items()
        if delta and start <= totals.position("name", name) < end
    }
    if start < end:
        scan = snapshot.query(totals.in_range("by_name", start, end))
        while scan.has_more:
            for result in (yield from scan.next_batch()):
                add(counts, Total.read_count(result))
    return counts


def rank(snapshot: Snapshot, name: str) -> Task[int]:
    """1, plus the number of listed siblings with a greater count."""
    parent = parent_of(name)
    branch = yield from Branch.read(snapshot, parent)
    own = (yield from branch.counts([name]))[name]
    _, changed = yield from branch.family()
    low, high = totals.first_position(parent), totals.first_position(parent, own)
    above = yield from snapshot.count(totals.in_range("by_count", low, high))
    # The index has the changed siblings where the last fold left them.
    above -= sum(branch.indexed.get(sibling, own) > own for sibling in changed)
    above += sum(total.is_listed and total.count > own for total in changed.values())
    return above + 1
