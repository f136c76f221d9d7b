"""A writer's look at the pending shards: it learns which keys are free, and does overdue upkeep."""

import atexit
import logging
import threading
import time
from collections.abc import Iterable

from .._names import ROOT
from .._ndb import background
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Partition
from .._process import process
from .._storage.drafts import KeyPool
from .._storage.shards import find_shards
from .._storage.totals import FoldLease
from . import sweeping
from .folding import Fold

log = logging.getLogger("gcounter.fold")

FOLD_FROM = 50
WAIT_SECONDS = 1.0
_TURN_SECONDS = 1
"""Short, because this process may never save again."""


def look_in_background(partition: Partition) -> threading.Thread:
    """Have a thread look at a partition's pending shards. One does so at a time."""
    with process.lock:
        thread = process.fold_threads.get(partition)
        if thread is None:
            thread = background.start("writer-fold", partition, lambda: _look(partition))
            process.fold_threads[partition] = thread
    return thread


def wait_briefly(threads: Iterable[threading.Thread]) -> None:
    """Give folds a moment. App Engine may starve a thread once its request has been answered."""
    deadline = time.monotonic() + WAIT_SECONDS
    for thread in threads:
        thread.join(deadline - time.monotonic())


def _look(partition: Partition) -> None:
    def list_pending() -> set[str]:
        shards = find_shards(Snapshot(partition), ROOT, keys_only=True)
        return {row.entity.key.path[-1].name for row in shards}

    try:
        if len(KeyPool.of(partition).poll(list_pending)) >= FOLD_FROM:
            fold = Fold(partition, FoldLease(process.name, _TURN_SECONDS))
            if taken := fold.run(spare_young=True):
                log.info("A writer folded %d shards that no task had taken.", taken)
        else:
            sweeping.step(partition)
    except Exception:
        log.exception("The save has landed, but its writer could not fold the backlog.")
    finally:
        with process.lock:
            process.fold_threads.pop(partition, None)


atexit.register(lambda: wait_briefly(list(process.threads)))
