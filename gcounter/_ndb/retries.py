"""Deadlines, and bounded retries that end in an error which says what happened."""

import math
import time

from google.api_core import exceptions as api

from .._errors import Contention, StoreUnavailable
from .._process import process
from .blocks import seconds_left

RPC_SECONDS = 30.0
DEFAULT_RETRIES = 3
MAX_CONFLICTS = 30
_DEFAULT_TIMEOUTS = 2
"""Unless the caller asks for more retries, a store that hangs costs two deadlines: a minute."""
_INTERNAL_RETRIES = 1
"""Google asks for no more."""

RESENT_BY_NDB = (api.ServiceUnavailable, api.InternalServerError, api.Unknown, api.TooManyRequests)
UNCERTAIN = (*RESENT_BY_NDB, api.DeadlineExceeded, api.Cancelled)
"""After these, a commit may have landed. After `Aborted`, it has not."""
RETRIABLE = (*UNCERTAIN, api.Aborted)


def rpc_timeout(asked: float | None) -> float:
    """The deadline for an RPC that is about to be sent. Raises if no time is left for one."""
    left = seconds_left()
    if left <= 0:
        raise api.DeadlineExceeded("The time_limit has run out, so the call was not sent.")
    return min(asked or RPC_SECONDS, left)


class Retries:
    """The failures of one operation so far.

    A conflict is the price of writing without a lock, so it does not use up `retries`.
    """

    def __init__(self, goal: str, retries: int | None = None, timeout: float | None = None) -> None:
        self.goal = goal
        self.allowed = DEFAULT_RETRIES if retries is None else retries
        self.conflicts = self.failures = 0
        self._timeouts_left = _DEFAULT_TIMEOUTS if retries is None else math.inf
        self._internal_errors = 0
        self._conflict_deadline = time.monotonic() + (timeout or math.inf)

    def pause_after(self, error: Exception) -> float:
        """How long to wait before the next attempt. Raises if there should be none."""
        if isinstance(error, api.Aborted):
            self.conflicts += 1
            pause = process.random.uniform(0, min(0.004 * 2**self.conflicts, 1.0))
            left = min(self._conflict_deadline - time.monotonic(), seconds_left())
            if self.conflicts < MAX_CONFLICTS and pause < left:
                return pause
            raise Contention(
                f"Could not {self.goal}: other writers changed the same rows first "
                f"({self.conflicts} attempts). {error}"
            ) from error

        if not self.allowed:
            raise error
        self.failures += 1
        self._timeouts_left -= isinstance(error, api.DeadlineExceeded)
        self._internal_errors += isinstance(error, api.InternalServerError)
        pause = process.random.uniform(0, min(0.025 * 4**self.failures, 30.0))
        is_hopeless = not self._timeouts_left or self._internal_errors > _INTERNAL_RETRIES
        if self.failures <= self.allowed and not is_hopeless and pause < seconds_left():
            return pause
        message = f"Could not {self.goal}: Datastore failed ({self.failures} attempts)"
        raise StoreUnavailable(message, error) from error
