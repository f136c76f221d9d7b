"""The fold task, and when a backlog needs one. Folds keep reads cheap: no count depends on them."""

import logging
from datetime import UTC, datetime

import gcounter

from .._maintenance import folding
from .._process import process
from ._queue import FOLD_TASK, IDLE, Queue, Task

MOST_IDLE_TASKS = 3
"""After this many tasks in a row have folded nothing, and no other instance is folding, the shards
that remain are damaged. More tasks would only cost money."""

log = logging.getLogger("gcounter.tasks")


def run_fold(task: Task, queue: Queue) -> dict[str, int]:
    """Fold the context's namespace, and schedule another fold for the shards that remain."""
    started, timings, idle = process.monotonic(), process.timings, _idle_before(task)
    # A different holder from this process's writers, who take shorter leases.
    holder = f"{process.name}-task"
    with gcounter.time_limit(timings.fold_task_timeout):
        # The last task must outlast another instance's lease: that instance may have stopped
        # folding before the newest shard was opened.
        must_wait = idle + 1 == MOST_IDLE_TASKS and folding.must_yield(holder)
        folded = 0 if must_wait else gcounter.fold(spare_young=True, turn=holder)
        pending = gcounter.count_shards()
    result = {"folded": folded, "pending": pending}
    fields = {
        **result,
        "database": task.partition.database,
        "namespace": task.partition.namespace,
        "milliseconds": round((process.monotonic() - started) * 1000),
    }
    message = "Fold in namespace %(namespace)r: shards folded %(folded)d, pending %(pending)d"
    log.info(message, fields, extra={"json_fields": fields})

    if not must_wait:
        idle = 0 if folded else idle + 1
    if pending and idle < MOST_IDLE_TASKS:
        following = Task(FOLD_TASK, task.partition, {IDLE: str(idle)} if idle else {})
        queue.schedule(following, timings.fold_lease if must_wait else timings.fold_delay)
    return result


def _idle_before(task: Task) -> int:
    """The argument comes from an HTTP form, so any value that no task would send counts as 0."""
    text = task.arguments.get(IDLE, "")
    return int(text) if text in map(str, range(MOST_IDLE_TASKS)) else 0


def fold_if_overdue(partition: gcounter.Partition, backlog: gcounter.Backlog, queue: Queue) -> None:
    """Schedule a fold if a shard has missed its own, as when its writer's process has died."""
    if backlog.oldest is None:
        return
    age = (datetime.now(UTC) - backlog.oldest).total_seconds()
    back_off = process.namespace_state(_BackOff, partition)
    if age >= process.timings.shard_overdue and back_off.allows(backlog.stamp):
        queue.schedule(Task(FOLD_TASK, partition), process.timings.fold_delay)


class _BackOff:
    """Doubles the pause between folds of a namespace for as long as its backlog stays the same.

    No fold can take a damaged shard, and a task a minute would keep an idle instance running.
    """

    def __init__(self) -> None:
        self._stamp = ""
        self._until = self._pause = 0.0

    def allows(self, stamp: str) -> bool:
        now = process.monotonic()
        if stamp != self._stamp:
            self._stamp, self._pause = stamp, process.timings.backlog_poll / 2
        elif now < self._until:
            return False
        self._until = now + self._pause
        self._pause *= 2
        return True
