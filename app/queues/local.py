"""The queue away from App Engine: worker threads that call the app's own task route."""

import logging
import threading
import time
from collections import deque
from typing import NamedTuple

from flask import Flask

from .base import QueueStatus

# Marks the worker's requests in the WSGI environment, where no HTTP client can put it.
FROM_WORKER = "gcounter.from_worker"

LABEL = "Local worker"
ATTEMPTS = 5
RETRY_SECONDS = 4.0

log = logging.getLogger("gcounter.queue")


class _Delivery(NamedTuple):
    payload: dict[str, str]
    due: float
    attempt: int = 1


class LocalQueue:
    """Each kind of task has a worker of its own, so a long recount holds up no fold.

    A worker lives only while it has tasks. Those that are waiting end with the process.
    """

    def __init__(self, app: Flask, path: str) -> None:
        self._app = app
        self._path = path
        self._lanes: dict[str, deque[_Delivery]] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._status = QueueStatus(LABEL)

    def push(self, task: str, payload: dict[str, str]) -> bool:
        working = self._status.working and not self._closed.is_set()
        if working:
            self.push_later(task, payload, 0)
        return working

    def push_later(self, task: str, payload: dict[str, str], delay: float) -> None:
        self._add(task, _Delivery(payload, time.monotonic() + delay))

    def status(self) -> QueueStatus:
        return self._status

    def close(self) -> None:
        self._closed.set()

    def _add(self, task: str, delivery: _Delivery) -> None:
        with self._lock:
            if task not in self._lanes:
                self._lanes[task] = deque()
                name = f"gcounter-{task}"
                threading.Thread(target=self._work, args=[task], name=name, daemon=True).start()
            self._lanes[task].append(delivery)

    def _work(self, task: str) -> None:
        while delivery := self._take(task):
            if self._closed.wait(delivery.due - time.monotonic()):
                continue
            problem = self._deliver(task, delivery.payload)
            self._status = QueueStatus(LABEL, working=not problem, problem=problem)
            if problem:
                log.warning("%s That was attempt %d of %d.", problem, delivery.attempt, ATTEMPTS)
                if delivery.attempt < ATTEMPTS:
                    due = time.monotonic() + RETRY_SECONDS
                    self._add(task, _Delivery(delivery.payload, due, delivery.attempt + 1))

    def _take(self, task: str) -> _Delivery | None:
        with self._lock:
            if self._lanes[task]:
                return self._lanes[task].popleft()
            del self._lanes[task]
            return None

    def _deliver(self, task: str, payload: dict[str, str]) -> str | None:
        """Call the task route, and return what went wrong."""
        path = f"{self._path}/{task}"
        try:
            response = self._app.test_client().post(
                path, data=payload, environ_base={FROM_WORKER: True}, buffered=True
            )
        except Exception as error:  # An app in debug mode lets its errors out.
            return f"{path} raised {error!r}."
        return None if response.status_code < 300 else f"{path} answered {response.status}."
