"""Retired history: what is kept of a counter that is back at 0 and has nothing below it.

Its total is deleted, and its history moves to a row that does not hold its name. If the counter
returns, its new total starts from 0, and a read of its history adds the two together.
"""

from collections.abc import Sequence

import msgspec

from .._names import lineage
from .._ndb import queries, rpc
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Entity, EntityResult, Key, Mutation, Partition, Query, identity
from .._process import process
from . import layout
from .history import Series
from .totals import PAST_ALL, Total

KIND = "GCounterHistory"

_DIGITS_PER_LEVEL = 12
_MAX_LEVELS = 120
"""This many fit in an indexed value's 1,500 bytes. A deeper name is indexed as its ancestor."""


class _Body(msgspec.Struct):
    """The stored form of a retired history. The fields mean what they do in a total."""

    count: Series
    sum: Series
    follows: int = 0


def key(partition: Partition, name: str) -> Key:
    return partition.key(KIND, layout.digest(name))


def at_or_below(name: str) -> Query:
    """The query for the retired history of a name, and of every name below it."""
    return queries.in_range(KIND, "lineage", _lineage(name), _lineage(name) + PAST_ALL)


def levels_of(projected: EntityResult) -> int:
    """The number of segments in a name, from a projection of its row's `lineage`."""
    value = projected.entity.properties["lineage"]
    return len(value.blob_value or value.string_value) // _DIGITS_PER_LEVEL - 1


def _lineage(name: str) -> bytes:
    """The digests of a name's ancestors and its own, root first, so that a branch is one range."""
    from_root = list(lineage(name))[::-1][:_MAX_LEVELS]
    return "".join(layout.digest(node)[:_DIGITS_PER_LEVEL] for node in from_root).encode()


def restore_history(snapshot: Snapshot, totals: Sequence[Total]) -> Task[dict[str, int]]:
    """Add its retired history to each total that has one. Returns those rows' versions, by name."""
    keys = [key(snapshot.partition, total.name) for total in totals]
    found = yield from snapshot.lookup(keys)
    versions = {}
    for total, row in zip(totals, map(found.get, map(identity, keys)), strict=True):
        if row is None:
            continue
        versions[total.name] = row.version
        if body := layout.read_data_or_log(row.entity, _Body, "That history is left out."):
            total.own.add_history(body.count)
            total.below.add_history(body.sum)
    return versions


def retire(partition: Partition, totals: Sequence[Total]) -> Task[list[Mutation]]:
    """The guarded mutations that delete these totals and keep their history."""
    now = process.clock()
    with_history = [t for t in totals if t.own.has_history(now) or t.below.has_history(now)]
    versions = yield from restore_history(Snapshot(partition), with_history)
    mutations = [
        rpc.guard(Mutation(delete=Total.key(partition, total.name)), total.version)
        for total in totals
        if total.version
    ]
    for total in with_history:
        row, version = Entity(key=key(partition, total.name)), versions.get(total.name, 0)
        row.properties["lineage"].blob_value = _lineage(total.name)
        layout.set_data(row, _Body(total.own.trimmed(now), total.below.trimmed(now), version))
        mutations.append(rpc.guard(Mutation(upsert=row), version))
    return mutations
