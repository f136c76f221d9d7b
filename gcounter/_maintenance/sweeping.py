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
from .._timings import DAY

KIND = "GCounterSweep"
_STEP_BYTES = 2**20
"""Limits the rows of one step, so that its commit is light whatever they hold."""
_SECOND = 1_000_000  # Datastore's times are in microseconds.

Clear = Callable[[Partition, list[EntityResult], int], list[Mutation]]
"""Given some rows and the present time, returns the mutations that remove the obsolete ones."""


class SweepTask(NamedTuple):
    """A kind, and how often to make a pass over it. A pass bills one read for each row."""

    kind: str
    interval: float
    clear: Clear


def _older_than(seconds: float) -> Clear:
    def clear(_: Partition, rows: list[EntityResult], now: int) -> list[Mutation]:
        return [
            rpc.guard(Mutation(delete=row.entity.key), row.version)
            for row in rows
            if 0 < row.update_time.ToMicroseconds() < now - seconds * _SECOND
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


def all_tasks() -> list[SweepTask]:
    timings = process.timings
    return [
        SweepTask(receipts.KIND, timings.receipts_kept, _older_than(timings.receipts_kept)),
        SweepTask(retired.KIND, timings.sweep_interval, _older_than(PERIODS["day"].kept * DAY)),
        SweepTask(layout.SCRATCH_KIND, timings.sweep_interval, _older_than(timings.scratch_kept)),
        SweepTask(layout.KIND, timings.sweep_interval, _retire_empty_totals),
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
    last_poll = process.namespace_state(_LastPoll, partition)
    if abs(process.clock() - last_poll.time) < process.timings.sweep_poll:
        return
    snapshot, key = Snapshot(partition), partition.key(KIND, "passes")
    stored = tasklets.run(snapshot.lookup([key])).get(identity(key))
    now, known = snapshot.time or 0, _passes_in(stored)
    # The first passes wait for a day, by when the previous release's instances should be gone.
    tasks, first = all_tasks(), _Pass(now + int(process.timings.first_sweep * _SECOND))
    passes = {task.kind: first for task in tasks} | known

    mutations: list[Mutation] = []
    if task := next((task for task in tasks if passes[task.kind].due <= now), None):
        rows, is_last = _read_step(snapshot, task.kind, passes[task.kind].after)
        mutations = task.clear(partition, rows, now)
        passes[task.kind] = (
            _Pass(now + int(task.interval * _SECOND))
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
    for row in list(snapshot.query(query, process.timings.sweep_step_rows)):
        rows.append(row)
        size += row.ByteSize()
        if size > _STEP_BYTES:
            return rows, False
    return rows, len(rows) < process.timings.sweep_step_rows
