"""Committing events, and the changes of `Counter.apply`. They are batched as puts are."""

from collections.abc import Sequence
from typing import Any

from google.cloud import ndb

from .._ndb import contexts, ordering, tasklets
from .._ndb.tasklets import Task
from .._ndb.wire import Entity, is_complete
from . import transactions
from .batches import Batch, Change, check_database
from .commits import Save
from .memory import Memory

_FULL_AT = 500
"""Later calls go in the next commit once one has this many names, or this many events."""


def apply(change: Change) -> ndb.Future:
    """Add a change to the current transaction, or else to the next commit of changes."""
    if transaction := transactions.current():
        transaction.changes.append(change)
        return tasklets.finished()
    # A commit cannot be resent if any change in it lacks an idempotency key, so the changes that
    # have one go in a separate commit.
    keyed = change.idempotency_key is not None
    return tasklets.open_batch(_PendingChanges, partition=change.partition, keyed=keyed).add(change)


def record(events: Sequence[Entity]) -> ndb.Future:
    """Add events to the current transaction, or else to the next commit of events."""
    partition = contexts.current_partition()
    for event in events:
        check_database(event.key, partition)
    if transaction := transactions.current():
        transaction.events += events
        return tasklets.finished()
    keyed = all(is_complete(event.key) for event in events)
    pending = tasklets.open_batch(_PendingChanges, partition=partition, keyed=keyed, events=True)
    return pending.add_events(events)


class _PendingChanges:
    """The changes, or the events, that will be committed when the event loop is next idle.

    `full` and `idle_callback` are the interface that NDB expects of a batch.
    """

    def __init__(self, options: dict[str, Any]) -> None:
        self._partition = options["partition"]
        self._changes: list[Change] = []
        self._events: list[Entity] = []
        self._waiting: list[ndb.Future] = []
        self._names = 0

    def add(self, change: Change) -> ndb.Future:
        self._changes.append(change)
        self._names += len(change.actions)
        self._waiting.append(future := ndb.Future("Counter.apply"))
        return future

    def add_events(self, events: Sequence[Entity]) -> ndb.Future:
        self._events += events
        self._waiting.append(future := ndb.Future("Event.record"))
        return future

    def full(self) -> bool:
        return self._names + len(self._events) >= _FULL_AT

    def idle_callback(self) -> None:
        batch = Batch(self._partition, [], self._changes, self._events)

        def commit() -> Task[object]:
            save = Save(batch)
            yield from save.prepare(Memory())
            return (yield from save.commit())

        footprint = ordering.Footprint.of_writes(batch.keys.values())
        ordering.enqueue(footprint, commit()).add_done_callback(self._resolve_futures)

    def _resolve_futures(self, commit: ndb.Future) -> None:
        for future in self._waiting:
            if future.done():
                continue  # Its caller has cancelled it.
            if error := commit.exception():
                future.set_exception(error)
            else:
                future.set_result(None)
