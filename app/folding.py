"""Push a fold task after a save. The task only tidies: counts are exact without it."""

import threading
import time
import weakref

from flask import Flask, current_app, has_app_context

import gcounter

from .queues import Queue

FOLD_TASK = "counter-actions"
WINDOW_SECONDS = 2.0
# By then every shard that was opened in the window is too old for its writer to reuse.
DELAY_SECONDS = WINDOW_SECONDS + gcounter.REUSE_SECONDS + 0.25


class FoldScheduler:
    """Pushes at most one task a window for each database and namespace."""

    def __init__(self, app: Flask, queue: Queue, home: gcounter.Partition) -> None:
        self.home = home
        self._app = app
        self._queue = queue
        self._windows: dict[gcounter.Partition, float] = {}  # When each open one ends.
        with _lock:
            _schedulers.add(self)

    def schedule(self, partition: gcounter.Partition) -> None:
        if self._open_window(partition):
            payload = {"database": partition.database, "namespace": partition.namespace}
            self._queue.push_later(FOLD_TASK, payload, DELAY_SECONDS)

    def close(self) -> None:
        with _lock:
            _schedulers.discard(self)

    def _open_window(self, partition: gcounter.Partition) -> bool:
        with _lock:
            now = time.monotonic()
            self._windows = {place: end for place, end in self._windows.items() if end > now}
            if partition in self._windows:
                return False
            self._windows[partition] = now + WINDOW_SECONDS
            return True

    def _looks_after(self, partition: gcounter.Partition) -> bool:
        """The site's own namespace, and any other that its app's requests write to."""
        in_app = has_app_context() and current_app.extensions is self._app.extensions
        return partition == self.home or (in_app and partition.project == self.home.project)


# One hook serves every app of the process, and keeps none of them alive.
_schedulers: weakref.WeakSet[FoldScheduler] = weakref.WeakSet()
_lock = threading.Lock()


def _on_shard(partition: gcounter.Partition) -> None:
    with _lock:
        schedulers = [each for each in _schedulers if each._looks_after(partition)]
    for scheduler in schedulers:
        scheduler.schedule(partition)


gcounter.on_shard(_on_shard)
