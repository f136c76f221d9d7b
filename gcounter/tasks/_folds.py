"""The fold task, and when to push one. It only tidies: counts are exact without it."""

import logging
import threading
import time
from datetime import UTC, datetime, timedelta

import gcounter

from ._queue import Queue, Task

FOLD_TASK = "counter-actions"
FOLD_SECONDS = 60
WINDOW_SECONDS = 2.0
# By then every shard that was opened in the window is too old for its writer to reuse.
DELAY_SECONDS = WINDOW_SECONDS + gcounter.REUSE_SECONDS + 0.25
# A shard of this age that a fold cannot take is damaged. More tasks would only cost money.
STUCK = timedelta(minutes=5)

log = logging.getLogger("gcounter.tasks")


class FoldScheduler:
    """Pushes fold tasks. One task covers all that a namespace asks for in a short window."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._window_ends: dict[gcounter.Partition, float] = {}
        self._lock = threading.Lock()

    def schedule(self, partition: gcounter.Partition) -> None:
        if self._open_window(partition):
            self._queue.push_later(Task(FOLD_TASK, partition), DELAY_SECONDS)

    def _open_window(self, partition: gcounter.Partition) -> bool:
        """False if the partition has an open window already."""
        with self._lock:
            now = time.monotonic()
            self._window_ends = {each: end for each, end in self._window_ends.items() if end > now}
            if partition in self._window_ends:
                return False
            self._window_ends[partition] = now + WINDOW_SECONDS
            return True


def run_fold(task: Task, scheduler: FoldScheduler) -> dict[str, int]:
    """Fold the context's namespace, and schedule another fold for the shards that remain."""
    started = time.monotonic()
    with gcounter.time_limit(FOLD_SECONDS):
        folded = gcounter.fold(spare_young=True)
        backlog = gcounter.backlog()
    result = {"folded": folded, "pending": backlog.shards}
    fields = {
        **result,
        "database": task.partition.database,
        "namespace": task.partition.namespace,
        "milliseconds": round((time.monotonic() - started) * 1000),
    }
    message = "Fold in namespace %(namespace)r: shards folded %(folded)d, pending %(pending)d"
    log.info(message, fields, extra={"json_fields": fields})

    if backlog.oldest and (folded or datetime.now(UTC) - backlog.oldest < STUCK):
        scheduler.schedule(task.partition)
    return result
