"""The fold task, and when to push one. It only tidies: counts are exact without it."""

import logging
import secrets
import threading
import time

import gcounter

from ._queue import Queue, Task

FOLD_TASK = "counter-actions"
FOLD_SECONDS = 60
WINDOW_SECONDS = 2.0
# By then every shard that was opened in the window is too old for its writer to reuse.
DELAY_SECONDS = WINDOW_SECONDS + gcounter.REUSE_SECONDS + 0.25
# After so many tasks in a row have folded nothing, the shards that remain are another instance's
# to fold, or are damaged. More tasks would only cost money.
IDLE_TASKS = 3

log = logging.getLogger("gcounter.tasks")


class FoldScheduler:
    """Pushes fold tasks. One task covers all that a namespace asks for in a short window."""

    def __init__(self, queue: Queue) -> None:
        self.name = secrets.token_hex(8)
        """Its tasks take turns with those of other instances under this name."""
        self._queue = queue
        self._window_ends: dict[gcounter.Partition, float] = {}
        self._lock = threading.Lock()

    def schedule(self, partition: gcounter.Partition, idle: int = 0) -> None:
        """`idle` is how many tasks in a row have folded nothing before this one."""
        if self._open_window(partition):
            arguments = {"idle": str(idle)} if idle else {}
            self._queue.push_later(Task(FOLD_TASK, partition, arguments), DELAY_SECONDS)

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
        folded = gcounter.fold(spare_young=True, turn=scheduler.name)
        pending = gcounter.count_shards()
    result = {"folded": folded, "pending": pending}
    fields = {
        **result,
        "database": task.partition.database,
        "namespace": task.partition.namespace,
        "milliseconds": round((time.monotonic() - started) * 1000),
    }
    message = "Fold in namespace %(namespace)r: shards folded %(folded)d, pending %(pending)d"
    log.info(message, fields, extra={"json_fields": fields})

    earlier = task.arguments.get("idle", "")
    idle = 0 if folded else 1 + (int(earlier) if earlier in map(str, range(IDLE_TASKS)) else 0)
    if pending and idle < IDLE_TASKS:
        scheduler.schedule(task.partition, idle)
    return result
