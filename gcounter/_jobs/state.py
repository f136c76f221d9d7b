"""A job's stored state: one row for the job, and one for each part that is scanned on its own."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from .._catalog.catalog import Order
from .._ndb import tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Key, Partition
from .._process import process
from .._progress import Progress
from .._storage import records
from .._storage.records import Record
from .findings import Findings

KIND = "GCounterJob"

LEASE_SECONDS = 15.0
STALL_SECONDS = 60.0
"""After so long without a step, a job may be ended by one that waits for it."""
MOST_WORKERS = 8
"""That upkeep puts on a job. One that is too large to count gets a worker for each part."""


class Lease(Struct, frozen=True):
    """Who is at work on a row. It only saves repeated work: the guards keep the job exact."""

    worker: str = ""
    at: float = 0

    @classmethod
    def now(cls, worker: str = "") -> "Lease":
        return cls(worker, process.clock())

    @property
    def age(self) -> float:
        return abs(process.clock() - self.at)

    def is_free_for(self, worker: str) -> bool:
        return self.worker in ("", worker) or self.age > LEASE_SECONDS


class Range(Struct):
    """A query that is yet to be read to its end, with its cursor."""

    query: bytes
    shards_only: bool = False


class Part(Struct):
    """A share of a job's scan."""

    ranges: list[Range]
    findings: Findings = field(default_factory=Findings)
    lease: Lease = field(default_factory=Lease.now)
    names: int = 0
    """How many its partial sums hold, with repeats."""


class Sharing(Struct):
    """What the catalog said of a job's counters at its snapshot."""

    inherited: list[str]
    """The templates that had counters before they were declared."""
    displaced: list[str] = []
    """The ids of the other versions' declarations, whose counts a correction overwrites."""
    shared: dict[str, str] = {}
    """The families that another model also feeds, with its name. The job cannot count it."""
    last_mender: str | None = None
    """The last job that had mended parents. None if it was still at work."""


class Plan(Struct):
    """What is settled when a job's scan begins."""

    time: int
    """Of its snapshot, in microseconds."""
    rows: int | None
    """How many there are to read. None if they were too many to count."""
    sharing: Sharing
    parts: int = 0
    """Their partial sums go into as many buckets. A job that is done in memory has none."""


class Job(Struct):
    """A job's own row. Every correction rewrites it, guarded by its version."""

    order: Order
    started: float
    lease: Lease
    stage: Literal["waiting", "scanning", "correcting", "done", "failed"] = "waiting"
    """A job that is small enough to do in memory goes straight from waiting to its end."""
    plan: Plan | None = None
    bucket: int = 0
    stride: int = 1
    """How many buckets, from that one on, are corrected together."""
    after: str | None = None
    """The last name in them that has been dealt with."""
    findings: Findings = field(default_factory=Findings)
    problem: str = ""

    @property
    def has_ended(self) -> bool:
        return self.stage in ("done", "failed")


def job_key(partition: Partition, job_id: str) -> Key:
    return partition.key(KIND, job_id)


def id_of(job: Record[Job]) -> str:
    return str(job.key.path[-1].name)


def part_keys(job: Record[Job]) -> list[Key]:
    number = job.value.plan.parts if job.value.plan else 0
    return [job.partition.key(KIND, f"{id_of(job)}-part-{index}") for index in range(number)]


class State:
    """A job, with its parts while they are being scanned."""

    def __init__(self, job: Record[Job], parts: list[Record[Part]]) -> None:
        self.job, self.parts = job, parts

    @classmethod
    def read(cls, partition: Partition, job_id: str) -> "State | None":
        snapshot = Snapshot(partition)
        for job in tasklets.run(records.read(snapshot, [job_key(partition, job_id)], Job)):
            keys = part_keys(job) if job.value.stage == "scanning" else []
            return cls(job, tasklets.run(records.read(snapshot, keys, Part)))
        return None

    @property
    def unscanned(self) -> list[Record[Part]]:
        return [part for part in self.parts if part.value.ranges]

    def free_parts(self, worker: str = "") -> list[Record[Part]]:
        return [part for part in self.unscanned if part.value.lease.is_free_for(worker)]

    @property
    def idle_seconds(self) -> float:
        return min([self.job.value.lease.age, *(part.value.lease.age for part in self.parts)])

    @property
    def is_abandoned(self) -> bool:
        return self.idle_seconds > LEASE_SECONDS

    @property
    def is_stalled(self) -> bool:
        job = self.job.value
        has_died_early = job.stage == "waiting" and job.lease.worker  # So no work would be lost.
        return self.idle_seconds > (LEASE_SECONDS if has_died_early else STALL_SECONDS)

    @property
    def workers(self) -> set[str]:
        """Those that are scanning a part."""
        leases = (part.value.lease for part in self.parts)
        return {lease.worker for lease in leases if not lease.is_free_for("")}

    @property
    def workers_wanted(self) -> int:
        job = self.job.value
        if not (job.plan and self.unscanned):
            return int(job.lease.is_free_for(""))
        most = len(self.parts) if job.plan.rows is None else MOST_WORKERS
        return max(min(len(self.free_parts()), most - len(self.workers)), 0)

    @property
    def progress(self) -> Progress:
        job = self.job.value
        if job.plan is None or job.stage == "waiting":
            return Progress("Starting", 0, None)
        if job.stage == "scanning":
            return scan_progress(job.plan, [part.value for part in self.parts])
        verb = "Correcting" if job.order.fix else "Comparing"
        return Progress(f"{verb} counters", job.bucket, job.plan.parts)


def scan_progress(plan: Plan, parts: Sequence[Part]) -> Progress:
    if plan.rows is None:
        return Progress("Scanning ranges", sum(not part.ranges for part in parts), len(parts))
    return Progress("Scanning", sum(part.findings.read for part in parts), plan.rows)
