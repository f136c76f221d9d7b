"""Committing the manual changes of `Counter.apply`. They are batched in the same way as puts."""

from typing import Any

from google.cloud import ndb

from .._ndb import ordering, tasklets
from .._ndb.tasklets import Task
from . import transactions
from .batches import Batch, Change
from .commits import Save

_NAMES_PER_COMMIT = 500


def apply(change: Change) -> ndb.Future:
    """Add a change to the current transaction, or else to the next commit of changes."""
    if transaction := transactions.current():
        transaction.changes.append(change)
        return tasklets.finished()
    # A commit cannot be resent if any change in it lacks an idempotency key, so the changes that
    # have one go in a separate commit.
    keyed = change.idempotency_key is not None
    return tasklets.open_batch(_PendingChanges, partition=change.partition, keyed=keyed).add(change)


class _PendingChanges:
    """The changes that will be committed when the event loop is next idle.

    `full` and `idle_callback` are the interface that NDB expects of a batch.
    """

    def __init__(self, options: dict[str, Any]) -> None:
        self._partition = options["partition"]
        self._waiting: dict[ndb.Future, Change] = {}
        self._names = 0

    def add(self, change: Change) -> ndb.Future:
        future = ndb.Future("Counter.apply")
        self._waiting[future] = change
        self._names += len(change.actions)
        return future

    def full(self) -> bool:
        return self._names >= _NAMES_PER_COMMIT

    def idle_callback(self) -> None:
        batch = Batch(self._partition, [], self._waiting.values())
        commit: Task[object] = Save(batch).commit()
        footprint = ordering.Footprint.of_writes(batch.keys.values())
        ordering.enqueue(footprint, commit).add_done_callback(self._resolve_futures)

    def _resolve_futures(self, commit: ndb.Future) -> None:
        for future in self._waiting:
            if future.done():
                continue  # Its caller has cancelled it.
            if error := commit.exception():
                future.set_exception(error)
            else:
                future.set_result(None)
