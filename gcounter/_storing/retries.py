"""Deadlines, and bounded retries that end in an error which says what happened."""

import contextlib
import math
import random
import time
from collections.abc import Iterator
from contextvars import ContextVar

from google.api_core import exceptions as api

from .._errors import Contention, StoreUnavailable

RPC_SECONDS = 30.0
DEFAULT_RETRIES = 3
MAX_CONFLICTS = 30

RESENT_BY_NDB = (api.ServiceUnavailable, api.InternalServerError, api.Unknown, api.TooManyRequests)
UNCERTAIN = (*RESENT_BY_NDB, api.DeadlineExceeded, api.Cancelled)
"""After these, a commit may have landed. After `Aborted`, it has not."""
RETRIABLE = (*UNCERTAIN, api.Aborted)

_deadline = ContextVar("gcounter_deadline", default=math.inf)
_jitter = random.SystemRandom()


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Give the library's RPCs and retries inside the block this long in all."""
    token = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


def rpc_timeout(asked: float | None) -> float:
    return max(min(asked or RPC_SECONDS, _deadline.get() - time.monotonic()), 0.001)


class Retries:
    """The failures of one operation so far.

    A conflict is the price of writing without a lock, so it does not use up `retries`.
    """

    def __init__(self, goal: str, retries: int | None = None, timeout: float | None = None) -> None:
        self.goal = goal
        self.allowed = DEFAULT_RETRIES if retries is None else retries
        self.conflicts = self.failures = 0
        self._conflict_deadline = time.monotonic() + (timeout or math.inf)

    def pause_after(self, error: Exception) -> float:
        """How long to wait before the next attempt. Raises if there should be none."""
        if isinstance(error, api.Aborted):
            self.conflicts += 1
            pause = _jitter.uniform(0, min(0.004 * 2**self.conflicts, 1.0))
            deadline = min(self._conflict_deadline, _deadline.get())
            if self.conflicts < MAX_CONFLICTS and time.monotonic() + pause < deadline:
                return pause
            raise Contention(
                f"Could not {self.goal}: other writers changed the same rows first "
                f"({self.conflicts} attempts). {error}"
            ) from error

        if not self.allowed:
            raise error
        self.failures += 1
        pause = _jitter.uniform(0, min(0.025 * 4**self.failures, 30.0))
        if self.failures <= self.allowed and time.monotonic() + pause < _deadline.get():
            return pause
        message = f"Could not {self.goal}: Datastore failed ({self.failures} attempts)"
        raise StoreUnavailable(message, error) from error
