"""A job's stored state: one row for the job, and one for each part of its scan.

A worker takes a row by writing its name into it. That *lease* only saves repeated work: every
commit of a job is guarded by the version of its row, so no step can take effect twice.
"""

import os
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, field

from .._catalog.catalog import JobSpec
from .._errors import InvalidArgument
from .._names import Actions
from .._ndb import tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Key, Partition
from .._process import process
from .._progress import Progress
from .._storage import records
from .._storage.records import Record
from . import tallies
from .findings import Findings

KIND = "GCounterJob"
MOST_PARTS = 128
_DEFAULT_WORKERS = 8


class Range(Struct):
    """A serialized query, with its cursor, that has yet to be read to its end."""

    query: bytes
    shards_only: bool = False


class Part(Struct):
    """A share of a job's scan."""

    ranges: list[Range]
    findings: Findings = field(default_factory=Findings)
    worker: str = ""


class History(Struct):
    """The retired history that a purge has yet to delete."""

    query: bytes
    levels: int | None
    """Names with more levels than this are not the purged template's, and keep theirs."""


class Plan(Struct, kw_only=True):
    """What a job settles from the catalog, at the snapshot that it will scan."""

    time: int
    """Of that snapshot, in microseconds."""
    families: list[str]
    """Those of its spec that it can work on."""
    feeders: list[str]
    """The ids of the declarations that count entities in those families."""
    misses: Actions = {}
    """The miss counters that it clears when it has finished."""
    ready: list[str] = []
    """The families that were ready, so that a difference in them is drift."""
    once_plain: list[str] = []
    """The families that a plain `Model` has fed, by way of `change_counter`."""
    recounted: list[str] = []
    """The families that a user has recounted with code that may differ from this worker's."""
    spared: list[str] = []
    """The families within its own that cannot be rebuilt, and that it leaves alone."""
    last_mender: str | None = None
    """The last job that had repaired parents. None if that job was still running."""
    rows: int | None = None
    """How many rows there are to read. None if there were too many to count."""
    parts: int = 0
    """0 if the job is done in one step, in memory."""


class Job(Struct):
    """A job's own row."""

    spec: JobSpec
    started: float
    worker: str = ""
    stage: Literal["waiting", "scanning", "correcting", "forgetting", "done", "failed"] = "waiting"
    snapshot: int = 0
    """The whole minute that a very large job is waiting for, in microseconds."""
    plan: Plan | None = None
    bucket: str = ""
    """The bucket of partial sums that it has come to."""
    after: str | None = None
    """The last name in that bucket which it has dealt with."""
    history: History | None = None
    findings: Findings = field(default_factory=Findings)
    problem: str = ""

    @property
    def has_ended(self) -> bool:
        return self.stage in ("done", "failed")


def key_of(partition: Partition, job_id: str) -> Key:
    return partition.key(KIND, job_id)


def id_of(job: Record[Job]) -> str:
    return job.key.path[-1].name


def part_keys(job: Record[Job]) -> list[Key]:
    number = job.value.plan.parts if job.value.plan else 0
    return [key_of(job.partition, f"{id_of(job)}-part-{index}") for index in range(number)]


def most_workers() -> int:
    """The maximum number of workers for one job."""
    setting = os.environ.get("GCOUNTER_WORKERS", "").strip() or str(_DEFAULT_WORKERS)
    if not (setting.isdecimal() and 1 <= int(setting) <= MOST_PARTS):
        raise InvalidArgument(f"GCOUNTER_WORKERS must be from 1 to {MOST_PARTS}, not {setting!r}.")
    return int(setting)


def is_free(row: Record[Any], worker: str = "") -> bool:
    """Whether a worker may take a row. The age of a lease goes by Datastore's clock."""
    return row.value.worker in ("", worker) or row.read_at - row.updated > process.timings.job_lease


class JobState:
    """A job as it was just read, with its parts while they are being scanned."""

    def __init__(self, job: Record[Job], parts: list[Record[Part]]) -> None:
        self.job, self.parts = job, parts

    @classmethod
    def read(cls, partition: Partition, job_id: str) -> "JobState | None":
        return tasklets.run(cls.fetch(partition, job_id))

    @classmethod
    def fetch(cls, partition: Partition, job_id: str) -> "Task[JobState | None]":
        snapshot = Snapshot(partition)
        for job in (yield from records.read(snapshot, [key_of(partition, job_id)], Job)):
            keys = part_keys(job) if job.value.stage == "scanning" else []
            return cls(job, (yield from records.read(snapshot, keys, Part)))
        return None

    @property
    def unscanned(self) -> list[Record[Part]]:
        return [part for part in self.parts if part.value.ranges]

    @property
    def idle_seconds(self) -> float:
        return self.job.read_at - max([self.job.updated, *(part.updated for part in self.parts)])

    @property
    def is_abandoned(self) -> bool:
        """Whether all its leases have run out, so that any worker may go on with it."""
        return self.idle_seconds > process.timings.job_lease

    @property
    def is_running(self) -> bool:
        return not (self.job.value.has_ended or self.is_abandoned)

    @property
    def is_stalled(self) -> bool:
        """Whether a job that waits for it may end it."""
        has_died_early = self.job.value.stage == "waiting" and self.job.value.worker
        return self.is_abandoned if has_died_early else self.idle_seconds > process.timings.stall

    def open_parts(self, at_least: int = 1) -> list[Record[Part]]:
        """The first few unscanned parts. No others may be taken, which limits the workers.

        Their number doubles as the scan goes on, to spare Datastore, up to `most_workers`.
        """
        seconds = self.job.read_at - self.job.value.plan.time / 1e6 if self.job.value.plan else 0
        doublings = int(min(max(seconds // process.timings.job_lease, 0), 8))
        return self.unscanned[: max(min(most_workers(), 2 << doublings), at_least)]

    @property
    def workers_wanted(self) -> int:
        """How many more it can use."""
        return sum(map(is_free, self.open_parts())) if self.unscanned else int(is_free(self.job))

    @property
    def progress(self) -> Progress:
        job = self.job.value
        if job.plan is None or job.stage == "waiting":
            return Progress("Starting", 0, None)
        if job.stage == "scanning":
            return scan_progress(job.plan, [part.value for part in self.parts])
        if job.stage == "forgetting":
            return Progress("Removing history", 0, None)
        verb = "Correcting" if job.spec.fix else "Comparing"
        return Progress(f"{verb} counters", tallies.percent_before(job.bucket), 100)


def scan_progress(plan: Plan, parts: Sequence[Part]) -> Progress:
    if plan.rows is None:
        return Progress("Scanning ranges", sum(not part.ranges for part in parts), len(parts))
    return Progress("Scanning", sum(part.findings.read for part in parts), plan.rows)
