"""The jobs that start by themselves: builds, checks after a first deploy, and removing old rows.

Saves and reads only request them. Upkeep runs them at any size. A process that has no upkeep runs
the small ones on the scheduler, while it is using the namespace.
"""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from .._catalog import leases
from .._catalog.catalog import Catalog, JobSpec
from .._catalog.entries import Entry, State
from .._catalog.leases import Lease, Stopwatch
from .._catalog.rows import Edit, Stored
from .._maintenance import scheduler
from .._ndb import tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Partition
from .._process import Hooks, process
from .._storage import drafts
from . import lifecycle, planning
from .job import JobState
from .runner import Runner

log = logging.getLogger("gcounter.jobs")

Request = Callable[[float], object]
"""Has upkeep call `start_due_jobs` in so many seconds."""

upkeep_hooks: Hooks[Callable[[Partition], Request | None]] = Hooks()
"""Each is asked, in a caller's thread, whether it looks after a namespace."""


def is_on() -> bool:
    return os.environ.get("GCOUNTER_JOBS", "").strip().lower() not in ("off", "0", "false", "no")


def upkeep_for(partition: Partition) -> Request | None:
    return next(filter(None, (hook(partition) for hook in upkeep_hooks)), None)


# What is due


def due_specs(stored: Stored) -> list[JobSpec]:
    """The jobs that this process should start now."""
    catalog = stored.catalog
    due = [e for e in catalog.entries.values() if _start_time(catalog, e, stored.now) <= stored.now]
    running = [catalog.jobs[job_id] for job_id in _runnable_jobs(catalog)]
    return [spec for spec in specs_for(catalog, due) if not any(map(spec.excludes, running))]


def specs_for(catalog: Catalog, entries: Iterable[Entry]) -> list[JobSpec]:
    """Entries that need the same kinds share one job, and so one scan."""
    by_kinds = defaultdict[frozenset[str], set[str]](set)
    for entry in entries:
        kinds = frozenset(feeder.kind for feeder in catalog.feeding([entry.family]).values())
        by_kinds[kinds].add(entry.family)
    return [JobSpec(purpose="automatic", families=tuple(sorted(f))) for f in by_kinds.values()]


def _start_time(catalog: Catalog, entry: Entry, latest: float) -> float:
    """When this process may start a job for an entry. Infinite if that is after `latest`."""
    start = planning.next_job_at(catalog, entry, latest) if is_on() else math.inf
    if start == math.inf or planning.why_cannot_count(catalog.feeding([entry.family]).values()):
        return math.inf
    return start


def _runnable_jobs(catalog: Catalog) -> list[str]:
    """The ids of the jobs that this process may work on."""
    return [
        job_id
        for job_id, spec in catalog.jobs.items()
        if spec.purpose != "automatic"
        or (is_on() and not planning.why_cannot_count(catalog.feeding(spec.families).values()))
    ]


def _next_work(stored: Stored) -> float:
    """When there is next a job to start or to work on. Infinite if none is within sight."""
    if _runnable_jobs(stored.catalog):
        return 0
    soonest, horizon = math.inf, stored.now + process.timings.job_horizon
    for entry in stored.catalog.entries.values():
        soonest = min(soonest, _start_time(stored.catalog, entry, min(soonest - 1, horizon)))
    return soonest


def review_misses(partition: Partition) -> Task[Lease]:
    """Have the catalog show which declarations have been missed by writers that lack their code."""

    def review(edit: Edit) -> Task[None]:
        catalog, snapshot = edit.catalog, Snapshot(partition, time=edit.stored.time)
        misses = yield from planning.read_misses(snapshot, catalog.counted().values())
        for entry in catalog.counted().values():
            count = misses[entry.miss_counter]
            if entry.is_final:  # Its misses, as from an earlier purge, only slow its reads.
                stale = {entry.miss_counter: -count} if count else {}
                edit.writes += drafts.inserts(partition, stale)
            elif (count or entry.writer_misses) and not catalog.plain_feeders(entry):
                entry.note_misses(count, edit.now)

    return leases.update(partition, review)


# Requests from saves and reads


class _LastRequest:
    """Keeps a busy process from requesting the same work with every renewal of its lease."""

    def __init__(self) -> None:
        self.work: object = None
        self.age = Stopwatch()


def request_due_jobs(lease: Lease) -> None:
    """Have the jobs run that a lease shows to be due. It makes no RPC."""
    if lease.has_requested_jobs or not (lease.is_reconciled and leases.may_register()):
        return
    lease.has_requested_jobs, partition = True, lease.stored.partition
    if (start := _next_work(lease.stored)) == math.inf:
        return
    delay, upkeep = max(start - lease.now, 0), upkeep_for(partition)
    last = process.namespace_state(_LastRequest, partition)
    work = start, not delay, tuple(lease.stored.catalog.jobs), upkeep is None
    if last.work == work and last.age.seconds < process.timings.note / 2:
        return
    last.work, last.age = work, Stopwatch()
    if upkeep:
        upkeep(delay)
    elif not delay and _has_work_besides_builds(lease.stored):
        lane = scheduler.Lane.SLOW
        scheduler.submit_in(partition, "jobs", lambda: run_small_jobs(partition), lane=lane)


def _has_work_besides_builds(stored: Stored) -> bool:
    """Without upkeep, a build is left to the first read that needs it."""
    specs = [*due_specs(stored), *stored.catalog.jobs.values()]
    return not all(_can_wait_for_a_reader(spec, stored.catalog) for spec in specs)


def _can_wait_for_a_reader(spec: JobSpec, catalog: Catalog) -> bool:
    """Only a build can. That of a permanent entry cannot: it would miss what is deleted first."""
    entries = (entry for entry in catalog.entries.values() if not entry.is_permanent)
    building = {entry.family for entry in entries if entry.state is State.BUILDING}
    return spec.purpose == "automatic" and building.issuperset(spec.families)


def request_review(partition: Partition) -> None:
    """Tell the catalog soon that this process has added misses, or only a reader would notice."""
    delay = process.timings.job_lease
    scheduler.submit_in(
        partition, "misses", lambda: tasklets.run(review_misses(partition)), delay=delay
    )


def run_small_jobs(partition: Partition, families: Collection[str] | None = None) -> None:
    """Work briefly on the small jobs for a read's families, or with None, on the small checks."""
    stored = tasklets.run(review_misses(partition)).stored
    # A command that was killed leaves its job listed, which would hold these back for ever.
    if commands := [i for i, s in stored.catalog.jobs.items() if s.purpose in ("recount", "purge")]:
        for job_id in commands:
            lifecycle.stop_if_stalled(partition, job_id)
        stored = leases.latest(partition)
    catalog = stored.catalog
    for spec in [*(catalog.jobs[job_id] for job_id in _runnable_jobs(catalog)), *due_specs(stored)]:
        if spec.purpose not in ("automatic", "cleanup"):
            continue
        if not spec.overlaps(families) if families else _can_wait_for_a_reader(spec, catalog):
            continue
        kinds = [entry.kind for entry in catalog.feeding(spec.families).values()]
        try:
            if tasklets.run(planning.is_small(Snapshot(partition), kinds)):
                _run_briefly(partition, spec)
        except Exception as error:  # The catalog has the problem, or a later request goes on.
            log.warning("Could not build or check %s: %s", ", ".join(spec.families), error)


def _run_briefly(partition: Partition, spec: JobSpec) -> None:
    """If another process has the job, this waits for it, which is cheaper than to count as well."""
    _start_if_due(partition, spec)
    for job_id, listed in leases.latest(partition).catalog.jobs.items():
        if listed == spec:
            Runner(partition, job_id).run(process.timings.small_job, waits=True)


def _start_if_due(partition: Partition, spec: JobSpec) -> None:
    lifecycle.start(partition, spec, is_wanted=lambda edit: spec in due_specs(edit.stored))


# For upkeep


class Schedule(NamedTuple):
    """What a namespace's jobs need from upkeep."""

    workers: dict[str, int]
    """How many more workers each job can use, by its id."""
    again_in: float | None
    """In how many seconds to ask again. While a job runs, that replaces any step that is lost."""


def start_due_jobs(partition: Partition) -> Schedule:
    """Start the due jobs, and say how many workers each needs. It registers no declaration."""
    stored = tasklets.run(review_misses(partition)).stored
    if specs := due_specs(stored):
        for spec in specs:
            _start_if_due(partition, spec)
        stored = leases.latest(partition)
    workers = {}
    for job_id in stored.catalog.jobs:
        state = JobState.read(partition, job_id)
        if state is None or state.idle_seconds > process.timings.longest_pause:
            lifecycle.stop_if_stalled(partition, job_id)
        if state and job_id in _runnable_jobs(stored.catalog):
            workers[job_id] = state.workers_wanted
    if workers:
        return Schedule(workers, process.timings.job_lease)
    start = _next_work(stored)
    return Schedule({}, None if start == math.inf else max(start - stored.now, 0))
