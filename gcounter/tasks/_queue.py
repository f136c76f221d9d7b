"""Tasks, and the queue that takes each one to Cloud Tasks or to the scheduler's threads."""

import logging
from collections.abc import Callable, Hashable, Mapping
from concurrent import futures
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from .._maintenance import scheduler
from .._maintenance.scheduler import Lane
from .._ndb.wire import Partition
from .._process import process

# A task's name is also the end of its route's path. Tasks from an earlier release use these too.
FOLD_TASK = "counter-actions"
JOB_TASK = "recount"
CHECK_TASK = "check"
DELIVERY_TASK = "round"

IDLE = "idle"
"""The argument that says how many fold tasks in a row have folded nothing before this one."""

log = logging.getLogger("gcounter.queue")


@dataclass(frozen=True)
class Task:
    """A piece of upkeep in one namespace. It must be safe to run early, late, twice or never."""

    name: str
    partition: Partition
    arguments: Mapping[str, str] = field(default_factory=dict)

    @property
    def identity(self) -> Hashable:
        """Equal for tasks that do the same work, so that one can stand in for the others."""
        arguments = frozenset(item for item in self.arguments.items() if item[0] != IDLE)
        return self.name, self.partition, arguments


@dataclass(frozen=True)
class QueueStatus:
    """Whether the queue works, for the dashboard's status line."""

    label: str
    problem: str | None = None
    remedy: list[str] = field(default_factory=list)
    """The commands that fix the problem."""

    @property
    def working(self) -> bool:
        return self.problem is None


class TaskService(Protocol):
    """A service that takes tasks, and delivers each to `Upkeep.run` in some process."""

    status: QueueStatus

    def push(self, task: Task, delay: float) -> bool:
        """Return whether the service has taken the task. If not, `status` says why."""

    def explain_silence(self) -> tuple[str, list[str]]:
        """The likely causes of a task that was taken and not delivered, and commands to run."""


class _Key(NamedTuple):
    """The scheduler's key for a request of one queue."""

    purpose: str
    queue: "Queue"
    subject: Hashable


class _Failure(NamedTuple):
    problem: str
    pause: float
    """The seconds to wait before the next attempt."""


class _Failures(dict[_Key, _Failure]):
    """The tasks whose latest attempt in this process has failed."""


class Queue:
    """Runs tasks through `service` if there is one and it works, and otherwise on threads."""

    def __init__(self, run: Callable[[Task], object], service: TaskService | None = None) -> None:
        self._run, self.service = run, service
        self._is_closed = False

    def push(self, task: Task) -> bool:
        """Have a task run now. False means that it was refused, and may be given to `run_here`."""
        if self._is_closed:
            return False
        if self.service:
            return self.service.push(task, 0)
        self.run_here(task)
        return True

    def push_later(self, task: Task, delay: float) -> futures.Future[None] | None:
        """Have a task run in `delay` seconds, unless an equal one is due by about then.

        It does not block. If it returns a future, a push to the service is under way, and the
        caller should wait briefly: App Engine may starve a thread once its request is answered.
        """
        if (service := self.service) is None:
            self.run_here(task, delay)
            return None

        # A task that the service holds has a marker in the scheduler, which expires when it is due.
        marker, window = _Key("marker", self, task.identity), process.timings.task_merge_window
        if self._is_closed or scheduler.is_due_within(marker, delay + window):
            return None
        scheduler.submit(marker, lambda: None, delay=max(delay, window))

        def push() -> None:
            if not service.push(task, delay):
                self.run_here(task, delay)

        is_worth_waiting = service.status.working
        future = scheduler.submit(_Key("push", self, (task.identity, delay)), push)
        return future if is_worth_waiting else None

    def schedule(self, task: Task, delay: float) -> None:
        """`push_later`, followed by the brief wait, for a caller that may block."""
        if future := self.push_later(task, delay):
            futures.wait([future], process.timings.push_wait)

    def note_delivery(self, task: Task) -> None:
        """Remove a task's marker if it is nearly due. The service's clock may be ahead of ours."""
        marker = _Key("marker", self, task.identity)
        if scheduler.is_due_within(marker, process.timings.task_merge_window):
            scheduler.cancel(lambda key: key == marker)

    def run_here(self, task: Task, delay: float = 0) -> None:
        """Run a task on the scheduler's threads, and retry it until it succeeds."""
        lane = Lane.SLOW if task.name in (JOB_TASK, CHECK_TASK) else Lane.QUICK
        key = _Key(task.name, self, task.identity)
        self._submit(key, lambda: self._attempt(key, task), delay, lane)

    def repeat(self, name: str, work: Callable[[], object], delay: float, every: float) -> None:
        """Run `work` in this process after `delay` and then regularly, unless already scheduled."""
        key = _Key(name, self, None)

        def run_and_repeat() -> None:
            self._submit(key, run_and_repeat, every)
            work()

        if not scheduler.is_due_within(key, max(delay, every)):
            self._submit(key, run_and_repeat, delay)

    def status(self) -> QueueStatus:
        """What is wrong, if anything. It makes no RPC."""
        if self.service:
            return self.service.status
        failures = process.state(_Failures).copy()
        problems = (failure.problem for key, failure in failures.items() if key.queue is self)
        return QueueStatus("Local worker", next(problems, None))

    def close(self) -> None:
        """Take no more tasks, and cancel those that are waiting in this process."""
        self._is_closed = True
        scheduler.cancel(lambda key: isinstance(key, _Key) and key.queue is self)
        failures = process.state(_Failures)
        for key in failures.copy():
            if key.queue is self:
                failures.pop(key, None)

    def _submit(
        self, key: _Key, work: Callable[[], object], delay: float, lane: Lane = Lane.QUICK
    ) -> None:
        if not self._is_closed:
            scheduler.submit(key, lambda: self._is_closed or work(), lane=lane, delay=delay)

    def _attempt(self, key: _Key, task: Task) -> None:
        failures, timings = process.state(_Failures), process.timings
        try:
            self._run(task)
        except Exception as error:
            earlier = failures.get(key)
            problem = f"The task {task.name} failed, and will be tried again: {error}"
            log.warning(problem, exc_info=earlier is None)  # One traceback is enough.
            pause = 2 * earlier.pause if earlier else timings.task_retry_pause
            failures[key] = _Failure(problem, min(pause, timings.longest_task_retry_pause))
            self.run_here(task, min(pause, timings.longest_task_retry_pause))
        else:
            failures.pop(key, None)
