"""The queue away from App Engine: threads of this process, which run the tasks directly."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from ._queue import QueueStatus, Task

LABEL = "Local worker"
FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 15.0

log = logging.getLogger("gcounter.queue")


@dataclass(eq=False)
class _Entry:
    """A task that is waiting or running."""

    task: Task
    due: float
    retry_pause: float
    problem: str | None = None  # Why its last attempt failed.
    has_started: bool = False


class ThreadQueue:
    """Runs each task until it succeeds, so that upkeep outlasts an outage of any length.

    Tasks of one name share a thread, so a long check holds up no fold. A thread lives only while it
    has tasks, and those that are waiting end with the process.
    """

    def __init__(self, run: Callable[[Task], object]) -> None:
        self._run = run
        self._entries: dict[str, list[_Entry]] = {}  # By task name. Each list has a thread.
        self._changed = threading.Condition()
        self._closed = False

    def push(self, task: Task) -> bool:
        self.push_later(task, 0)
        return not self._closed

    def push_later(
        self, task: Task, delay: float, otherwise: Callable[[], object] = lambda: None
    ) -> None:
        """It refuses no task, so it has no use for `otherwise`."""
        with self._changed:
            if not delay and self._is_in_line(task):
                return
            if task.name not in self._entries:
                name = f"gcounter-{task.name}"
                threading.Thread(
                    target=self._work, args=[task.name], name=name, daemon=True
                ).start()
            entry = _Entry(task, time.monotonic() + delay, FIRST_RETRY_SECONDS)
            self._entries.setdefault(task.name, []).append(entry)
            self._changed.notify_all()

    def status(self) -> QueueStatus:
        with self._changed:
            problems = (entry.problem for entries in self._entries.values() for entry in entries)
            return QueueStatus(LABEL, next(filter(None, problems), None))

    def remedy_for_silence(self) -> list[str]:
        return []

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _is_in_line(self, task: Task) -> bool:
        """Whether an equal task is due and yet to start. It stands in for this one."""
        entries, now = self._entries.get(task.name, []), time.monotonic()
        return any(e.task == task and e.due <= now and not e.has_started for e in entries)

    def _work(self, name: str) -> None:
        while entry := self._wait_for_next(name):
            try:
                self._run(entry.task)
            except Exception as error:
                self._retry_later(entry, error)
            else:
                with self._changed:
                    self._entries[name].remove(entry)

    def _wait_for_next(self, name: str) -> _Entry | None:
        """The next entry to fall due, or None when the thread should end."""
        with self._changed:
            while self._entries[name] and not self._closed:
                entry = min(self._entries[name], key=lambda entry: entry.due)
                if entry.due <= time.monotonic():
                    entry.has_started = True
                    return entry
                self._changed.wait(entry.due - time.monotonic())
            del self._entries[name]
            return None

    def _retry_later(self, failed: _Entry, error: Exception) -> None:
        problem = f"The task {failed.task.name} failed, and will be tried again: {error}"
        log.warning(problem, exc_info=failed.problem is None)  # One traceback is enough.
        with self._changed:
            # The retry stands in for equal tasks, which would otherwise pile up during an outage.
            entries = self._entries[failed.task.name]
            last_due = max(entry.due for entry in entries if entry.task == failed.task)
            entries[:] = [entry for entry in entries if entry.task != failed.task]
            due = max(last_due, time.monotonic() + failed.retry_pause)
            next_pause = min(2 * failed.retry_pause, LONGEST_RETRY_SECONDS)
            entries.append(_Entry(failed.task, due, next_pause, problem))
