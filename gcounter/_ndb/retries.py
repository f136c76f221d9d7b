"""Deadlines for RPCs, and the retry loop that all of the library's operations share."""

import math
import time
from collections.abc import Callable

from google.api_core import exceptions as api
from google.cloud import ndb

from .._errors import Contention, StoreUnavailable
from .._process import process
from .blocks import seconds_left
from .tasklets import T, Task

DEFAULT_RETRIES = 3
MAX_CONFLICTS = 30
_DEFAULT_TIMEOUTS = 2
"""By default, an operation gives up after this many RPC timeouts, which is about a minute."""
_INTERNAL_RETRIES = 1
"""Google advises against retrying an `INTERNAL` error more than once."""

RESENT_BY_NDB = (api.ServiceUnavailable, api.InternalServerError, api.Unknown, api.TooManyRequests)
UNCERTAIN = (*RESENT_BY_NDB, api.DeadlineExceeded, api.Cancelled)
"""After one of these errors, a commit may have landed. After `Aborted`, it has not."""
RETRIABLE = (*UNCERTAIN, api.Aborted)


def rpc_timeout(asked: float | None) -> float:
    """The timeout for an RPC that is about to be sent. Raises if the `time_limit` has run out."""
    left = seconds_left()
    if left <= 0:
        raise api.DeadlineExceeded("The time_limit has run out, so the call was not sent.")
    return min(asked or process.timings.rpc_timeout, left)


def retry(
    goal: str,
    attempt: Callable[["Failures"], Task[T]],
    *,
    on: tuple[type[Exception], ...] = RETRIABLE,
    retries: int | None = None,
    timeout: float | None = None,
) -> Task[T]:
    """Run `attempt` until it succeeds, with a random and growing pause after each failure.

    Args:
        goal: Completes "Could not ..." in the error that is raised when no attempt is left.
        attempt: Makes one attempt. It is given the failures so far, which are falsy at first.
        on: The errors to retry. `Aborted` is a conflict with another writer.
        retries: How many errors other than conflicts to retry. With 0, they are raised unchanged.
        timeout: For how many seconds to keep retrying conflicts.

    Raises:
        Contention: There were too many conflicts.
        StoreUnavailable: There were too many other errors.
    """
    failures = Failures(goal, retries, timeout)
    while True:
        try:
            return (yield from attempt(failures))
        except on as error:
            yield ndb.sleep(failures.pause_after(error))


class Failures:
    """The failed attempts of one operation.

    Conflicts are the normal price of writing without locks, so they have a limit of their own.
    """

    def __init__(self, goal: str, retries: int | None, timeout: float | None) -> None:
        self.conflicts = self.errors = 0
        self._goal = goal
        self._retries = DEFAULT_RETRIES if retries is None else retries
        self._timeouts_left = _DEFAULT_TIMEOUTS if retries is None else math.inf
        self._internal_errors = 0
        self._conflict_deadline = time.monotonic() + (timeout or math.inf)

    def __bool__(self) -> bool:
        return bool(self.conflicts or self.errors)

    def pause_after(self, error: Exception) -> float:
        """Count a failure, and return the pause before the next attempt. Raises if none is left."""
        if isinstance(error, api.Aborted):
            return self._pause_after_conflict(error)
        if not self._retries:
            raise error
        self.errors += 1
        if isinstance(error, api.DeadlineExceeded):
            self._timeouts_left -= 1
        if isinstance(error, api.InternalServerError):
            self._internal_errors += 1
        longest = process.timings.failure_pause * 4**self.errors
        pause = process.random.uniform(0, min(longest, process.timings.longest_failure_pause))
        is_hopeless = not self._timeouts_left or self._internal_errors > _INTERNAL_RETRIES
        if self.errors <= self._retries and not is_hopeless and pause < seconds_left():
            return pause
        message = f"Could not {self._goal}: Datastore failed ({self.errors} attempts)"
        raise StoreUnavailable(message, error) from error

    def _pause_after_conflict(self, error: api.Aborted) -> float:
        self.conflicts += 1
        longest = process.timings.conflict_pause * 2**self.conflicts
        pause = process.random.uniform(0, min(longest, process.timings.longest_conflict_pause))
        left = min(self._conflict_deadline - time.monotonic(), seconds_left())
        if self.conflicts < MAX_CONFLICTS and pause < left:
            return pause
        raise Contention(
            f"Could not {self._goal}: other writers changed the same rows first "
            f"({self.conflicts} attempts). {error}"
        ) from error
