"""What is left of a counter that is back at 0 with nothing below it: its history, but no name.

If the counter returns, its new total starts from 0. Reading its history adds the two together.
"""

from collections.abc import Sequence
from typing import Any

from .._names import lineage
from .._ndb import rpc
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Key, Message, Partition, identity, new_entity, new_mutation
from .._process import process
from . import layout
from .totals import PAST_ALL, Total, in_range

KIND = "GCounterHistory"

_DIGITS_PER_LEVEL = 12
_MOST_LEVELS = 120
"""This many fit in an indexed value's 1,500 bytes. A deeper name is filed with its ancestor."""


def key(partition: Partition, name: str) -> Key:
    return partition.key(KIND, layout.digest(name))


def at_or_below(name: str) -> Message:
    """The query for the retired history of a name, and of everything below it."""
    return in_range("lineage", _lineage(name), _lineage(name) + PAST_ALL, kind=KIND)


def _lineage(name: str) -> bytes:
    """The digests of a name's ancestors and its own, from the root down: a branch is one range."""
    from_root = list(lineage(name))[::-1][:_MOST_LEVELS]
    return "".join(layout.digest(node)[:_DIGITS_PER_LEVEL] for node in from_root).encode()


def restore_history(snapshot: Snapshot, totals: Sequence[Total]) -> Task[dict[str, int]]:
    """Add its retired history to each total that has one, and give the versions of those rows."""
    keys = [key(snapshot.partition, total.name) for total in totals]
    found = yield from snapshot.lookup(keys)
    versions = {}
    for total, row in zip(totals, map(found.get, map(identity, keys)), strict=True):
        if row is not None:
            _merge(row, total)
            versions[total.name] = row.version
    return versions


def _merge(row: Message, total: Total) -> None:
    def merge(data: Any) -> None:
        total.own.add_history(data["count"])
        total.below.add_history(data["sum"])

    layout.read_data_or_log(row.entity, merge, "That history is left out.")


def retire(partition: Partition, totals: Sequence[Total]) -> Task[list[Message]]:
    """The guarded mutations that delete these totals and keep their history."""
    now = process.clock()
    with_history = [t for t in totals if t.own.has_history(now) or t.below.has_history(now)]
    versions = yield from restore_history(Snapshot(partition), with_history)
    mutations = [
        rpc.guard(new_mutation(delete=Total.key(partition, total.name)), total.version)
        for total in totals
        if total.version
    ]
    for total in with_history:
        row, version = new_entity(key=key(partition, total.name)), versions.get(total.name, 0)
        row.properties["lineage"].blob_value = _lineage(total.name)
        layout.set_data(row, count=total.own.dump(now), sum=total.below.dump(now), follows=version)
        mutations.append(rpc.guard(new_mutation(upsert=row), version))
    return mutations
