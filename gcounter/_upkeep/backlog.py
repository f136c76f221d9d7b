"""The shards that wait for a fold: describing them, and folding them when nobody else has."""

import atexit
import contextvars
import logging
import threading
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from google.cloud import ndb

from .._names import ROOT, check_name
from .._ndb import contexts, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Message, Partition
from .._process import process
from .._rows import layout
from .._rows.shards import ShardId, find_shards
from .._rows.totals import Total
from .folding import fold

log = logging.getLogger("gcounter.fold")

FOLD_FROM = 50
WAIT_SECONDS = 1.0


class Backlog(NamedTuple):
    """The shards that wait for a fold."""

    shards: int
    oldest: datetime | None
    stamp: str
    """Changes whenever a counter at or below the name does, and with each fold that touches one."""


def backlog(name: str = ROOT) -> Backlog:
    """The pending shards at or below a name, for the price of two reads."""
    check_name(name, shortest=0)
    snapshot = Snapshot(contexts.current_partition())
    shards = list(find_shards(snapshot, name, keys_only=True))
    total = tasklets.run(snapshot.lookup([Total.key(snapshot.partition, name)]))
    state = [_revision(row) for row in [*shards, *total.values()]]
    opened = min((ShardId.of(row.entity.key).opened_ms for row in shards), default=None)
    oldest = None if opened is None else datetime.fromtimestamp(opened / 1000, UTC)
    return Backlog(len(shards), oldest, layout.digest(repr(state)))


def _revision(row: Message) -> tuple[str, float]:
    """Datastore promises no version for a keys-only result, and a young shard can still change."""
    key = row.entity.key
    return key.path[-1].name, row.version or (ShardId.of(key).is_young and process.clock())


def fold_in_background(partition: Partition) -> threading.Thread:
    """Have a thread fold a partition's backlog if it has grown. One does so at a time."""
    with process.lock:
        thread = process.fold_threads.get(partition)
        if thread is None:
            thread = process.fold_threads[partition] = threading.Thread(
                target=contextvars.Context().run,  # Free of the caller's NDB context and blocks.
                args=[_fold_if_behind, ndb.get_context().client, partition],
                name="gcounter-writer-fold",
                daemon=True,
            )
            thread.start()
    return thread


def wait_briefly(threads: Iterable[threading.Thread]) -> None:
    """Give folds a moment. App Engine may starve a thread once its request has been answered."""
    deadline = time.monotonic() + WAIT_SECONDS
    for thread in threads:
        thread.join(deadline - time.monotonic())


def _fold_if_behind(client: ndb.Client, partition: Partition) -> None:
    try:
        with client.context(namespace=partition.namespace or None):
            shards = find_shards(Snapshot(partition), ROOT, keys_only=True)
            if sum(not ShardId.of(row.entity.key).is_young for row in shards) >= FOLD_FROM:
                taken = fold(spare_young=True)
                log.info("A writer folded %d shards that no task had taken.", taken)
    except Exception:
        log.exception("The save has landed, but its writer could not fold the backlog.")
    finally:
        with process.lock:
            process.fold_threads.pop(partition, None)


atexit.register(lambda: wait_briefly(list(process.fold_threads.values())))
