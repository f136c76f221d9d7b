"""The job task, and when to push one. With a job's id it takes steps; without, it finds work."""

import logging
import math
import threading
import time
from collections.abc import Callable

import gcounter

from .._jobs import agenda
from .._jobs.state import LEASE_SECONDS
from .._jobs.steps import Outcome, Worker, may_pass
from ._queue import Queue, Task
from ._thread_queue import ThreadQueue

JOB_TASK = "recount"
TASK_SECONDS = 20.0
"""After this a task leaves the rest to a new one, so that no thread is taken for long."""
WINDOW_SECONDS = 2.0
"""One task that finds work stands in for all that would come within this of it."""
_RANGES_AT_ONCE = 2

log = logging.getLogger("gcounter.tasks")


class JobRunner:
    """Spreads jobs' steps over a queue, or over threads of its own while that does not work."""

    def __init__(self, queue: Queue, run: Callable[[Task], object]) -> None:
        self._queue, self._threads = queue, ThreadQueue(run)
        self._looks: dict[gcounter.Partition, float] = {}
        """When the next task that finds work is due."""
        self._lock = threading.Lock()

    def look_in(self, partition: gcounter.Partition, seconds: float) -> None:
        """Have a task look for work, unless one will sooner."""
        with self._lock:
            now = time.monotonic()
            self._looks = {p: due for p, due in self._looks.items() if due + WINDOW_SECONDS > now}
            if self._looks.get(partition, math.inf) <= now + seconds + WINDOW_SECONDS:
                return
            self._looks[partition] = now + seconds
        task = _task(partition)
        self._queue.push_later(task, seconds, lambda: self._threads.push_later(task, seconds))

    def push_step(self, partition: gcounter.Partition, job_id: str, *, here: bool = False) -> None:
        self.push(_task(partition, job=job_id), here=here)

    def run(self, task: Task) -> None:
        if job_id := task.arguments.get("job"):
            self.take_steps(task.partition, job_id)
        else:
            self._look(task.partition)

    def close(self) -> None:
        self._threads.close()

    def push(self, task: Task, *, here: bool = False) -> None:
        if here or not self._queue.push(task):
            self._threads.push(task)

    def take_steps(self, partition: gcounter.Partition, job_id: str) -> None:
        worker = Worker(partition, job_id, ranges_at_once=_RANGES_AT_ONCE)
        deadline = time.monotonic() + TASK_SECONDS
        try:
            while (outcome := worker.step()) is Outcome.WORKED and time.monotonic() < deadline:
                pass
        except Exception as error:
            if may_pass(error):
                # A look replaces the step. If the queue also tried it again, they would pile up.
                log.warning("A job in namespace %r is held up: %s", partition.namespace, error)
                self.look_in(partition, LEASE_SECONDS)
                return
            fields = {"event": "failed", **partition._asdict()}
            message = "A job in namespace %(namespace)r has failed."
            log.exception(message, fields, extra={"json_fields": fields})
            return
        if outcome is not Outcome.ENDED:
            worker.release()
        if outcome is Outcome.WORKED:
            self.push_step(partition, job_id)
        elif outcome is not Outcome.BUSY:  # There are new parts to share out, or a job was waiting.
            self.push(_task(partition))

    def _look(self, partition: gcounter.Partition) -> None:
        with self._lock:  # The queue's clock is not ours, so the task may have come a little early.
            if self._looks.get(partition, math.inf) <= time.monotonic() + WINDOW_SECONDS:
                del self._looks[partition]
        work = agenda.tend(partition)
        for job_id, wanted in work.workers.items():
            for _ in range(wanted):
                self.push_step(partition, job_id)
        if work.again_in is not None:
            self.look_in(partition, max(work.again_in, WINDOW_SECONDS))


def _task(partition: gcounter.Partition, **arguments: str) -> Task:
    return Task(JOB_TASK, partition, arguments, needs_this_version=True)
