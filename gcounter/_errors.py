"""The library's errors."""

import reprlib
from typing import TYPE_CHECKING

from google.api_core.exceptions import RetryError

if TYPE_CHECKING:
    from ._progress import Progress

_QUOTER = reprlib.Repr()
_QUOTER.maxother = 150  # The default cuts a datetime to "datetime.date...", which reads as a date.


def quote(value: object) -> str:
    """A user's value for a message: its `repr`, shortened if it is long."""
    return _QUOTER.repr(value)


class ModelTrackingError(Exception):
    """The base class of all the library's errors. A bad declaration raises it directly."""


class ModelTrackingNotSaved(ModelTrackingError):
    """`get_counter_actions` was called on an entity that is new or has unsaved edits."""


class InvalidArgument(ModelTrackingError, ValueError, TypeError):
    """A name, delta, option or new value cannot be used. Nothing was written."""


class NotReady(ModelTrackingError):
    """An exact read needs a declaration whose older entities have not been counted yet."""

    def __init__(self, message: str, name: str = "", progress: "Progress | None" = None) -> None:
        super().__init__(message)
        self.name = name
        """The template, or the aggregate's name."""
        self.progress = progress
        """How far the job that is counting them has come, or None if no job is."""


class SnapshotExpired(ModelTrackingError):
    """A cursor or a recount is older than the hour for which Datastore keeps a snapshot."""


class StoreUnavailable(ModelTrackingError, RetryError):
    """Datastore kept failing. This is also a `RetryError`, which is what NDB itself raises."""

    def __init__(self, message: str, cause: Exception) -> None:
        RetryError.__init__(self, message, cause)


class Contention(ModelTrackingError):
    """Other writers kept changing the same rows first."""


class OutcomeUnknown(ModelTrackingError):
    """A commit may or may not have landed, and sending it again could count it twice."""


class UnsupportedDatabase(ModelTrackingError):
    """The database is in the legacy concurrency mode, ignores a guard, or lists no namespaces."""


class UnreadableRow(ModelTrackingError):
    """A shard or total was damaged, or was written by a later release."""


class DamagedRow(UnreadableRow):
    """A row that no release can read, and that a repair may therefore remove."""
