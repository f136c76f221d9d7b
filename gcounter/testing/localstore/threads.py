"""The server's threads."""

import functools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any


class DaemonThreads(Executor):
    """A pool that neither delays the interpreter's exit nor stops early.

    ThreadPoolExecutor refuses work once the main thread ends, while other threads and atexit
    handlers may still need the store.
    """

    def __init__(self, count: int) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._jobs = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=self._work, name="localstore", daemon=True)
            for _ in range(count)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, functools.partial(function, *args, **kwargs)))
        return future

    def close(self) -> None:
        """Finish the jobs in hand, and end the threads."""
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
