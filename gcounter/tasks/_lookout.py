"""Finding the shards that no fold is coming for: a script's, or those of a process that died."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

import gcounter

# An older shard has missed the fold that its writer would have scheduled.
OVERDUE_SECONDS = 5.0
LOOK_EVERY_SECONDS = 60.0

log = logging.getLogger("gcounter.tasks")


class Lookout:
    """Reads one namespace's backlog now and then, and schedules a fold if a shard is overdue."""

    def __init__(
        self, read_backlog: Callable[[], gcounter.Backlog], schedule_fold: Callable[[], None]
    ) -> None:
        self._read_backlog = read_backlog
        self._schedule_fold = schedule_fold
        self._lock = threading.Lock()
        self._started = False
        self._closed = threading.Event()
        # The backlog that the last fold was scheduled for, and when it may have another.
        self._stamp = ""
        self._retry_at = self._retry_pause = 0.0

    def start(self) -> None:
        with self._lock:
            if not self._started:
                threading.Thread(target=self._watch, name="gcounter-lookout", daemon=True).start()
                self._started = True

    def close(self) -> None:
        self._closed.set()

    def notice(self, backlog: gcounter.Backlog) -> None:
        if _is_overdue(backlog) and self._take_turn(backlog.stamp):
            self._schedule_fold()

    def _watch(self) -> None:
        pause = OVERDUE_SECONDS  # Long enough for whatever the last process left to be overdue.
        while not self._closed.wait(pause):
            try:
                self.notice(self._read_backlog())
            except Exception as error:
                log.warning("Could not look for pending shards, and will look again: %s", error)
            pause = LOOK_EVERY_SECONDS

    def _take_turn(self, stamp: str) -> bool:
        """Whether to schedule a fold. While the backlog stays the same, each pause is doubled.

        No fold can take a damaged shard, and a task a minute would keep an idle instance running.
        """
        with self._lock:
            now = time.monotonic()
            if stamp != self._stamp:
                self._stamp, self._retry_pause = stamp, LOOK_EVERY_SECONDS / 2
            elif now < self._retry_at:
                return False
            self._retry_at = now + self._retry_pause
            self._retry_pause *= 2
            return True


def _is_overdue(backlog: gcounter.Backlog) -> bool:
    oldest = backlog.oldest
    return oldest is not None and (datetime.now(UTC) - oldest).total_seconds() >= OVERDUE_SECONDS
