"""Exact, live counts for Google Cloud Datastore, declared on NDB models."""

from ._counter import Counter
from ._declaring.counts import tracked_models
from ._declaring.slugs import slugify
from ._errors import (
    Contention,
    InvalidArgument,
    ModelTrackingError,
    ModelTrackingNotSaved,
    OutcomeUnknown,
    SnapshotExpired,
    StoreUnavailable,
    UnreadableRow,
)
from ._models import CountedModel, Model
from ._progress import Progress
from ._properties import (
    BooleanProperty,
    ComputedProperty,
    DateProperty,
    DateTimeProperty,
    IntegerProperty,
    KeyProperty,
    StringProperty,
    SumProperty,
)
from ._recount import Drift, recount
from ._storing import interception
from ._storing.attempts import record_actions
from ._storing.backlog import Backlog, backlog, on_shard
from ._storing.folding import fold
from ._storing.history import Point
from ._storing.pages import Child, Page
from ._storing.retries import time_limit
from ._storing.rows import REUSE_SECONDS
from ._wire import Partition

__all__ = [  # noqa: RUF022
    # Declaring
    "CountedModel", "Model", "slugify", "tracked_models",
    "BooleanProperty", "IntegerProperty", "SumProperty", "StringProperty", "KeyProperty",
    "DateProperty", "DateTimeProperty", "ComputedProperty",
    # Reading and changing
    "Counter", "Page", "Child", "Point", "record_actions", "time_limit",
    # Upkeep
    "fold", "backlog", "Backlog", "on_shard", "Partition", "REUSE_SECONDS",
    "recount", "Drift", "Progress",
    # Errors
    "ModelTrackingError", "ModelTrackingNotSaved", "InvalidArgument", "SnapshotExpired",
    "StoreUnavailable", "Contention", "OutcomeUnknown", "UnreadableRow",
]  # fmt: skip

interception.install()
