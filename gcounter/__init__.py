"""Exact, live counts for Google Cloud Datastore, declared on NDB models."""

from ._aggregates.dimensions import Dimension
from ._aggregates.directory import aggregate, aggregates
from ._aggregates.groups import Group, GroupItem, GroupPage
from ._catalog.leases import read_only
from ._counter import Counter
from ._declare import models as _base_classes
from ._declare.aggregates import Average, Count, Sum, define
from ._declare.dimensions import Ancestor, Bands, Day, Hour, Month, Slug, Week
from ._declare.models import CountedModel, Event, Model, record_multi, record_multi_async
from ._declare.properties import (
    BooleanProperty,
    ComputedProperty,
    DateProperty,
    DateTimeProperty,
    IntegerProperty,
    KeyProperty,
    StringProperty,
    SumProperty,
)
from ._declare.proposals import Proposal
from ._doctor.findings import Finding, doctor
from ._errors import (
    Contention,
    InvalidArgument,
    ModelTrackingError,
    ModelTrackingNotSaved,
    NotReady,
    OutcomeUnknown,
    SnapshotExpired,
    StoreUnavailable,
    UnreadableRow,
    UnsupportedDatabase,
)
from ._jobs.commands import build, cancel
from ._jobs.findings import Drift, Findings, Sample
from ._jobs.recount import Recount, recount
from ._jobs.status import Status, status
from ._maintenance.backlog import Backlog, backlog, count_shards
from ._maintenance.folding import fold
from ._names import lineage, parent_of
from ._namespaces import has_data, namespaces
from ._ndb.blocks import record_actions, time_limit
from ._ndb.wire import Partition
from ._progress import Progress
from ._read.branches import Child
from ._read.children import Children
from ._read.locations import Location
from ._read.pages import Page
from ._read.searches import Matches
from ._rules.dates import DateRange
from ._rules.definitions import Definition
from ._rules.held import tracked_models
from ._rules.levels import Level
from ._rules.slugs import slugify
from ._storage.history import Point
from ._storage.shards import REUSE_SECONDS
from ._write import interception as _interception
from ._write.aftercare import on_shard

__version__ = "3.0.0"

__all__ = [  # noqa: RUF022
    # Declaring
    "CountedModel", "Model", "Event", "slugify", "tracked_models",
    "BooleanProperty", "IntegerProperty", "SumProperty", "StringProperty", "KeyProperty",
    "DateProperty", "DateTimeProperty", "ComputedProperty",
    "Count", "Sum", "Average", "Month", "Week", "Day", "Hour", "Bands", "Slug", "Ancestor",
    # Reading and changing
    "aggregate", "aggregates", "Group", "GroupPage", "GroupItem", "Definition", "Level",
    "Dimension", "DateRange", "Matches",
    "Counter", "Page", "Child", "Children", "Location", "Point", "parent_of", "lineage",
    "record_multi", "record_multi_async", "record_actions", "time_limit",
    # Upkeep
    "fold", "backlog", "Backlog", "count_shards", "on_shard", "Partition", "REUSE_SECONDS",
    "recount", "Recount", "Drift", "Findings", "Sample", "Progress",
    "build", "define", "Proposal", "cancel", "status", "Status",
    "read_only", "namespaces", "has_data", "doctor", "Finding",
    # Errors
    "NotReady", "ModelTrackingError", "ModelTrackingNotSaved", "InvalidArgument", "SnapshotExpired",
    "StoreUnavailable", "Contention", "OutcomeUnknown", "UnreadableRow", "UnsupportedDatabase",
]  # fmt: skip

_interception.install()
_base_classes.install()
