"""Clearing out rows that are no longer needed: rarely, in bounded steps, by Datastore's clock.

Each chore is a pass over some rows in order of key, so it needs no index by date. A fold takes one
step of a pass that is due. The step's deletes and its cursor are one guarded commit.
"""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from .._errors import UnreadableRow
from .._ndb import rpc, tasklets
from .._ndb.retries import RETRIABLE
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Message, Partition, identity, new_entity, new_mutation, new_query
from .._process import process
from .._storage import layout, receipts, retired
from .._storage.history import PERIODS
from .._storage.totals import Total

KIND = "GCounterSweep"
STEP_ROWS = 1000
_STEP_BYTES = 2**20
"""Of the rows that a step reads, so that its commit is light whatever they hold."""
_LOOK_SECONDS = 3600
"""How often a process looks whether a pass is due."""
_SNAPSHOT_DAYS = 8
"""No job outlives this, so older partial sums were left by one that was killed as it ended."""
_DAY = 86_400_000_000  # Datastore's times are in microseconds.

Clear = Callable[[Partition, list[Message], int], list[Message]]
"""Gives the mutations that clear out what can go of some rows, at a time."""


class Chore(NamedTuple):
    """A kind of row, and how often to go through it. A pass bills a read for each row."""

    kind: str
    every_days: int
    clear: Clear


def _older_than(days: int) -> Clear:
    def clear(_: Partition, rows: list[Message], now: int) -> list[Message]:
        return [
            rpc.guard(new_mutation(delete=row.entity.key), row.version)
            for row in rows
            if 0 < row.update_time.ToMicroseconds() < now - days * _DAY
        ]

    return clear


def _retire_totals_at_zero(partition: Partition, rows: list[Message], _: int) -> list[Message]:
    """A fold deletes the totals that it brings to 0, but a fold of 1.0.0 leaves them."""
    totals = []
    for row in rows:
        if not layout.is_shard(row.entity.key):
            with contextlib.suppress(UnreadableRow):
                totals.append(Total.read(row))
    gone = [total for total in totals if total.is_empty]
    return tasklets.run(retired.retire(partition, gone))


CHORES = [
    Chore(receipts.KIND, receipts.KEPT_DAYS, _older_than(receipts.KEPT_DAYS)),
    Chore(retired.KIND, 30, _older_than(PERIODS["day"].kept)),
    Chore(layout.SCRATCH_KIND, 30, _older_than(_SNAPSHOT_DAYS)),
    Chore(layout.KIND, 30, _retire_totals_at_zero),
]


class _Pass(NamedTuple):
    """When a chore's pass is due, and the key name that it has come to."""

    due: int
    after: str = ""


class _LastLook:
    """When this process last found that no pass was due."""

    time = 0.0


def step(partition: Partition) -> None:
    """Take one step of a pass, if one is due. Mostly this makes no RPC."""
    last_look = process.kept(_LastLook, partition)
    if abs(process.clock() - last_look.time) < _LOOK_SECONDS:
        return
    snapshot, key = Snapshot(partition), partition.key(KIND, "passes")
    stored = tasklets.run(snapshot.lookup([key])).get(identity(key))
    now = snapshot.time or 0
    known = stored and layout.read_data_or_log(stored.entity, _parse, "The sweep starts afresh.")
    # The first passes wait a day, by when the instances that ran 1.0.0 should have gone.
    passes = {chore.kind: _Pass(now + _DAY) for chore in CHORES} | (known or {})

    mutations: list[Message] = []
    if chore := next((chore for chore in CHORES if passes[chore.kind].due <= now), None):
        rows, is_last = _read_step(snapshot, chore.kind, passes[chore.kind].after)
        mutations = chore.clear(partition, rows, now)
        passes[chore.kind] = (
            _Pass(now + chore.every_days * _DAY)
            if is_last
            else _Pass(now, rows[-1].entity.key.path[-1].name)
        )
    else:
        last_look.time = process.clock()

    if passes != known:
        row = new_entity(key=key)
        layout.set_data(row, passes=passes)
        mutations.append(rpc.guard(new_mutation(upsert=row), stored.version if stored else 0))
        with contextlib.suppress(*RETRIABLE):  # Another fold has taken this step, or the next will.
            tasklets.run(rpc.commit(partition, mutations))


def _parse(data: Any) -> dict[str, _Pass]:
    return {
        kind: _Pass(layout.integer(due), str(after))
        for kind, (due, after) in data["passes"].items()
    }


def _read_step(snapshot: Snapshot, kind: str, after: str) -> tuple[list[Message], bool]:
    """The next rows of a kind, and whether they are its last."""
    query = new_query(kind=[{"name": kind}])
    if after:
        bound = layout.compare(query.filter, "__key__", layout.Operator.GREATER_THAN)
        bound.key_value.CopyFrom(snapshot.partition.key(kind, after))
    rows, size = [], 0
    for row in list(snapshot.query(query, STEP_ROWS)):
        rows.append(row)
        size += row.ByteSize()
        if size > _STEP_BYTES:
            return rows, False
    return rows, len(rows) < STEP_ROWS
