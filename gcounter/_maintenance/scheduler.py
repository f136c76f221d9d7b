"""The scheduler runs all background work. Nothing else in the library starts a thread.

Saves, reads and timers request work under a key. Requests with the same key are merged while they
wait, and the work of one key never runs twice at once. Each lane has a bounded pool of daemon
threads, which start on demand and end when their lane has nothing left for them.
"""

import atexit
import contextlib
import contextvars
import enum
import heapq
import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from google.cloud import ndb

from .._ndb import blocks
from .._ndb.tasklets import Task
from .._ndb.wire import Partition
from .._process import process

T = TypeVar("T")

log = logging.getLogger("gcounter.upkeep")


@enum.unique
class Lane(enum.Enum):
    """A pool of threads. The value is the most threads that it has."""

    QUICK = 4
    """For work that a caller may be waiting for: leases, folds, queue pushes and small builds."""
    SLOW = 2
    """For jobs."""


def submit(
    key: Hashable, work: Callable[[], T], *, lane: Lane = Lane.QUICK, delay: float = 0.0
) -> Future[T]:
    """Have `work` run on a thread in `delay` seconds, free of the caller's context variables.

    If a request with this key has not started yet, it stands in for this one: its future is
    returned, and it is due at the earlier of the two times. If the key's work is running, this
    request runs afterwards. An error is logged and set on the future, and never raised here.
    The thread is named after the key, or after its first item if the key is a tuple.
    """
    return process.state(_Scheduler).submit(key, work, lane, process.monotonic() + delay)


def submit_in(
    partition: Partition,
    key: Hashable,
    work: Callable[[], T],
    *,
    lane: Lane = Lane.QUICK,
    delay: float = 0.0,
) -> Future[T]:
    """Like `submit`, but the work runs in a new NDB context of the caller's client."""
    client = ndb.get_context().client

    def work_in_context() -> T:
        with client.context(namespace=partition.namespace or None):
            return work()

    return submit((key, partition), work_in_context, lane=lane, delay=delay)


def wait(future: Future[Any], seconds: float) -> Task[bool]:
    """Wait for a future without blocking NDB's event loop, and return whether it is done."""
    return wait_until(future.done, seconds)


def wait_until(condition: Callable[[], bool], seconds: float) -> Task[bool]:
    """Wait for something that another thread will do, and return whether it has happened.

    The wait ends after `seconds`, or sooner if the `time_limit` runs out. It has to poll, because
    another thread cannot wake the event loop.
    """
    deadline = time.monotonic() + min(seconds, blocks.seconds_left())
    pause = process.timings.first_poll
    while not condition() and (left := deadline - time.monotonic()) > 0:
        yield ndb.sleep(min(pause, left))
        pause = min(1.5 * pause, process.timings.longest_poll)
    return condition()


def is_due_within(key: Hashable, seconds: float) -> bool:
    """Whether a request with this key is waiting, and will fall due in the next `seconds`."""
    due = process.state(_Scheduler).due_time(key)
    return due is not None and 0 < due - process.monotonic() <= seconds


def drain(seconds: float | None = None) -> bool:
    """Block until no work is running or due. Returns False if `seconds` pass first."""
    return process.state(_Scheduler).drain(seconds)


def cancel(is_unwanted: Callable[[Hashable], bool]) -> None:
    """Cancel the requests that have not started, and whose keys pass a test."""
    process.state(_Scheduler).cancel(is_unwanted)


def finish() -> None:
    """Wait for the work that is running or due, and cancel the delayed work."""
    scheduler = process.state(_Scheduler)
    with scheduler.changed:
        scheduler.drain(None)
        scheduler.cancel(lambda key: True)


def resume() -> None:
    """Continue the work of a process that a test had swapped out, which had paused it."""
    process.state(_Scheduler).resume()


@dataclass(eq=False)
class _Request:
    key: Hashable
    work: Callable[[], Any]
    lane: Lane
    due: float
    future: Future[Any] = field(default_factory=Future)

    def __lt__(self, other: "_Request") -> bool:
        return self.due < other.due

    def run(self) -> None:
        name = self.key
        while isinstance(name, tuple):
            name = name[0]
        threading.current_thread().name = f"gcounter-{name}"
        if self.future.set_running_or_notify_cancel():
            try:
                result = contextvars.Context().run(self.work)
            except BaseException as error:
                log.exception("Background work failed: %s", self.key)
                self.future.set_exception(error)
            else:
                self.future.set_result(result)


@dataclass
class _Pool:
    """A lane's threads, and the requests that they may take."""

    heap: list[_Request] = field(default_factory=list)
    """By due time. A request joins it only when no work of its key is running."""
    threads: int = 0
    has_free_thread: bool = False
    """At most one thread waits for the next request. The others are working."""


class _Scheduler:
    """One process's requests and threads. The condition `changed` guards all of it."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self._waiting: dict[Hashable, _Request] = {}
        self._running: set[Hashable] = set()
        self._pools = {lane: _Pool() for lane in Lane}
        self._has_cancelled = False

    def submit(self, key: Hashable, work: Callable[[], T], lane: Lane, due: float) -> Future[T]:
        with self.changed:
            self._remove_cancelled()
            request = self._waiting.get(key)
            if request is None:
                request = self._waiting[key] = _Request(key, work, lane, due)
                request.future.add_done_callback(self._note_if_cancelled)
                if key not in self._running:
                    self._enqueue(request)
            elif due < request.due:
                request.due = due
                heapq.heapify(self._pools[request.lane].heap)
                self._ensure_thread(request.lane)
            return request.future

    def due_time(self, key: Hashable) -> float | None:
        with self.changed:
            request = self._waiting.get(key)
            return request.due if request and not request.future.cancelled() else None

    def cancel(self, is_unwanted: Callable[[Hashable], bool]) -> None:
        with self.changed:
            for request in list(self._waiting.values()):
                if is_unwanted(request.key):
                    request.future.cancel()

    def drain(self, seconds: float | None) -> bool:
        def is_idle() -> bool:
            now = process.monotonic()
            heaps = (pool.heap for pool in self._pools.values())
            return not (self._running or any(heap and heap[0].due <= now for heap in heaps))

        self.resume()  # A test may have moved the clock on.
        with self.changed:
            return self.changed.wait_for(is_idle, seconds)

    def resume(self) -> None:
        with self.changed:
            for lane in Lane:
                self._ensure_thread(lane)

    def _enqueue(self, request: _Request) -> None:
        heapq.heappush(self._pools[request.lane].heap, request)
        self._ensure_thread(request.lane)

    def _note_if_cancelled(self, future: Future[Any]) -> None:
        """It only sets a flag, because a finalizer may cancel in the middle of another method."""
        if future.cancelled():
            with self.changed:
                self._has_cancelled = True
                self.changed.notify_all()

    def _remove_cancelled(self) -> None:
        if self._has_cancelled:
            self._has_cancelled = False
            self._remove(lambda request: request.future.cancelled())

    def _remove(self, is_removed: Callable[[_Request], bool]) -> list[_Request]:
        removed = list(filter(is_removed, self._waiting.values()))
        for request in removed:
            del self._waiting[request.key]
        for pool in self._pools.values():
            pool.heap = sorted(request for request in pool.heap if request.key in self._waiting)
        self.changed.notify_all()
        return removed

    def _ensure_thread(self, lane: Lane) -> None:
        """Have a free thread attend to the lane's next request, if the pool has room for one."""
        pool = self._pools[lane]
        self.changed.notify_all()
        if not pool.heap or pool.has_free_thread or pool.threads == lane.value:
            return
        name = f"gcounter-{lane.name.lower()}"
        pool.threads += 1
        pool.has_free_thread = True
        try:
            # `start` waits for the thread, where the garbage collector may run a `cancel` first.
            with self._unlocked():
                threading.Thread(target=self._serve, args=[lane], name=name, daemon=True).start()
        except RuntimeError as error:
            pool.threads -= 1
            pool.has_free_thread = False
            if not pool.threads:  # Otherwise a working thread will take the requests in time.
                log.error("Could not start a thread for background work: %s", error)
                for request in self._remove(lambda request: request.lane is lane):
                    if request.future.set_running_or_notify_cancel():
                        request.future.set_exception(error)

    @contextlib.contextmanager
    def _unlocked(self) -> Iterator[None]:
        self.changed.release()
        try:
            yield
        finally:
            self.changed.acquire()

    def _serve(self, lane: Lane) -> None:
        """The life of a thread. It starts as its pool's free thread."""
        pool = self._pools[lane]
        with self.changed:
            while self._run_next(lane) and not pool.has_free_thread:
                pool.has_free_thread = True
            pool.threads -= 1

    def _take_next(self, pool: _Pool) -> _Request | None:
        """Wait until a request is due. None if there is no request to wait for."""
        self._remove_cancelled()
        request = None
        while not request and pool.heap and process.state(_Scheduler) is self:
            if (pause := pool.heap[0].due - process.monotonic()) > 0:
                self.changed.wait(min(pause, threading.TIMEOUT_MAX))
                self._remove_cancelled()
            else:
                request = self._waiting.pop(heapq.heappop(pool.heap).key)
                self._running.add(request.key)
        pool.has_free_thread = False
        return request

    def _run_next(self, lane: Lane) -> bool:
        """Run one request, with the lock released. False if the lane has none left."""
        if (request := self._take_next(self._pools[lane])) is None:
            return False
        self._ensure_thread(lane)
        with self._unlocked():
            request.run()
        self._running.remove(request.key)
        self.changed.notify_all()
        if following := self._waiting.get(request.key):
            self._enqueue(following)
        return True


# Daemon threads die with the process, so a script's last fold gets a moment to end.
atexit.register(lambda: drain(process.timings.brief_wait))
