"""The sweep: deleting rows that are no longer needed, rarely and in bounded steps.

Each task of the sweep makes a pass over one kind in order of key, so it needs no index by date.
Every fold takes one step of a pass that is due. A step stores its deletes and its position in one
guarded commit. Ages and due times go by Datastore's clock.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from .._errors import UnreadableRow
from .._ndb import queries, rpc, tasklets
from .._ndb.queries import Operator
from .._ndb.retries import RETRIABLE
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Entity, EntityResult, Mutation, Partition, identity
from .._process import process
from .._storage import layout, receipts, retired
from .._storage.history import PERIODS
from .._storage.totals import Total

KIND = "GCounterSweep"
STEP_ROWS = 1000
_STEP_BYTES = 2**20
"""Limits the rows of one step, so that its commit is light whatever they hold."""
_POLL_SECONDS = 3600
"""How often a process checks whether a pass is due."""
_SCRATCH_DAYS = 8
"""No snapshot lasts this long, so no job does. Older partial sums were left by a killed job."""
_DAY = 86_400_000_000  # Datastore's times are in microseconds.

Clear = Callable[[Partition, list[EntityResult], int], list[Mutation]]
"""Given some rows and the present time, returns the mutations that remove the obsolete ones."""


class SweepTask(NamedTuple):
    """A kind, and how often to make a pass over it. A pass bills one read for each row."""

    kind: str
    every_days: int
    clear: Clear


def _older_than(days: int) -> Clear:
    def clear(_: Partition, rows: list[EntityResult], now: int) -> list[Mutation]:
        return [
            rpc.guard(Mutation(delete=row.entity.key), row.version)
            for row in rows
            if 0 < row.update_time.ToMicroseconds() < now - days * _DAY
        ]

    return clear


def _retire_empty_totals(partition: Partition, rows: list[EntityResult], _: int) -> list[Mutation]:
    """A fold deletes the totals that it brings to 0, but the folds of 1.0.0 left them."""
    totals = []
    for row in rows:
        if not layout.is_shard(row.entity.key):
            with contextlib.suppress(UnreadableRow):
                totals.append(Total.read(row))
    return tasklets.run(retired.retire(partition, [total for total in totals if total.is_empty]))


TASKS = [
    SweepTask(receipts.KIND, receipts.KEPT_DAYS, _older_than(receipts.KEPT_DAYS)),
    SweepTask(retired.KIND, 30, _older_than(PERIODS["day"].kept)),
    SweepTask(layout.SCRATCH_KIND, 30, _older_than(_SCRATCH_DAYS)),
    SweepTask(layout.KIND, 30, _retire_empty_totals),
]


class _Pass(NamedTuple):
    """When a pass is due, and the last key name that it has reached."""

    due: int
    after: str = ""


class _Schedule(msgspec.Struct):
    """The stored form of the sweep's one row: a pass for each kind."""

    passes: dict[str, _Pass]


class _LastPoll:
    """When this process last found that no pass was due."""

    time = 0.0


def step(partition: Partition) -> None:
    """Take one step of a pass, if one is due. Most calls make no RPC."""
    last_poll = process.kept(_LastPoll, partition)
    if abs(process.clock() - last_poll.time) < _POLL_SECONDS:
        return
    snapshot, key = Snapshot(partition), partition.key(KIND, "passes")
    stored = tasklets.run(snapshot.lookup([key])).get(identity(key))
    now, known = snapshot.time or 0, _passes_in(stored)
    # The first passes wait for a day, by when the previous release's instances should be gone.
    passes = {task.kind: _Pass(now + _DAY) for task in TASKS} | known

    mutations: list[Mutation] = []
    if task := next((task for task in TASKS if passes[task.kind].due <= now), None):
        rows, is_last = _read_step(snapshot, task.kind, passes[task.kind].after)
        mutations = task.clear(partition, rows, now)
        passes[task.kind] = (
            _Pass(now + task.every_days * _DAY)
            if is_last
            else _Pass(now, rows[-1].entity.key.path[-1].name)
        )
    else:
        last_poll.time = process.clock()

    if passes != known:
        row = Entity(key=key)
        layout.set_data(row, _Schedule(passes))
        mutations.append(rpc.guard(Mutation(upsert=row), stored.version if stored else 0))
        with contextlib.suppress(*RETRIABLE):  # Another fold has taken this step, or the next will.
            tasklets.run(rpc.commit(partition, mutations))


def _passes_in(stored: EntityResult | None) -> dict[str, _Pass]:
    if stored is None:
        return {}
    schedule = layout.read_data_or_log(stored.entity, _Schedule, "The sweep starts afresh.")
    return schedule.passes if schedule else {}


def _read_step(snapshot: Snapshot, kind: str, after: str) -> tuple[list[EntityResult], bool]:
    """The next rows of a kind, and whether they are its last."""
    query = queries.of_kind(kind)
    if after:
        last_key = snapshot.partition.key(kind, after)
        query = queries.where(query, queries.KEY, Operator.GREATER_THAN, last_key)
    rows, size = [], 0
    for row in list(snapshot.query(query, STEP_ROWS)):
        rows.append(row)
        size += row.ByteSize()
        if size > _STEP_BYTES:
            return rows, False
    return rows, len(rows) < STEP_ROWS
