"""`status`: each declaration that a namespace knows, and its state."""

import contextlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from .._catalog import leases, registration, upgrade
from .._catalog.catalog import Catalog
from .._catalog.entries import Entry, State
from .._catalog.rows import Edit, Stored
from .._errors import UnreadableRow
from .._names import Actions
from .._ndb import contexts, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Partition
from .._progress import Progress, Report
from .._read import values
from .._rules import held as models
from .._rules.subtrees import family_of
from . import commands, lifecycle, planning
from .findings import Findings
from .job import JobState


@dataclass(frozen=True, kw_only=True)
class Status:
    """One version of a declaration, in one namespace."""

    kind: str
    name: str
    """The template, or the aggregate's name."""
    is_aggregate: bool
    fingerprint: str
    """Tells two versions apart."""
    state: Literal["building", "ready", "conflict", "undeclared"]
    held: datetime | None
    """When a process last had it in its models, to within five minutes. None if none has."""
    is_held: bool
    """Whether this process has it, or any other did in the last 15 minutes."""
    is_defined: bool
    """Whether `define` stored it."""
    source: str | None
    """If so, the line of Python that declares the same."""
    is_cancelled: bool
    """Whether its automatic jobs are off until `build` is run."""
    is_purging: bool
    is_permanent: bool
    """Whether it counts events or keeps deleted entities, and so cannot be rebuilt."""
    since: datetime | None
    """For a permanent aggregate that has been built: the moment from which it is complete."""
    uncounted: int
    """For a permanent aggregate: how many writes it has lost, because they could not be counted."""
    progress: Progress | None
    """Of the job that is building or checking it, if one is."""
    checked: datetime | None
    """The moment that its last scan saw. None if it has had none."""
    drift: int
    """How many of its counters that scan left wrong."""
    corrected: int
    """How many had drifted, and were corrected by that scan."""
    last_corrected: datetime | None
    """When a scan last had to correct any, even if later scans have found nothing."""
    problem: str | None
    """Why it is not ready, or what else its owner should know."""
    _id: str = field(repr=False, compare=False)
    _family: str = field(repr=False, compare=False)

    @property
    def may_purge(self) -> bool:
        """Whether `purge` needs no force."""
        return self.state == "undeclared" or not self.is_held

    def feeds(self, name: str) -> bool:
        """Whether it can feed this counter, or one below it."""
        return family_of(self._family).reaches(name)

    def purge(
        self, *, force: bool = False, irreversible: bool = False, progress: Report | None = None
    ) -> Findings:
        """Drop it, wait until every writer knows, and clear its counters with their history.

        Manual counters are kept, and the result's `manual` lists them. It is refused if the
        declaration was held in the last 15 minutes, unless `force` is set. Purging a permanent
        aggregate cannot be undone, which the caller has to confirm with `irreversible=True`.
        """
        return commands.purge_declaration(
            self._id, force=force, irreversible=irreversible, progress=progress
        )


def status() -> list[Status]:
    """The declarations of this process and of any other, by kind and name. It writes nothing."""
    partition = contexts.current_partition()
    with contexts.separate_context(partition.namespace):
        stored = tasklets.run(leases.look_up(partition, thorough=True)).stored
        edit = Edit(stored)
        refused = registration.admit(edit, models.held())
        if not edit.catalog.other_writers(edit.now):
            tasklets.run(registration.skip_needless_builds(edit))
        misses: Actions = {}
        with contextlib.suppress(UnreadableRow):  # A read, or a recount, reports that row.
            snapshot = Snapshot(partition, time=stored.time)
            entries = stored.catalog.counted().values()
            names = [entry.miss_counter for entry in entries]
            names += [entry.uncounted_counter for entry in entries if entry.is_permanent]
            misses = tasklets.run(values.exact_counts(snapshot, names))
        progress = tasklets.run(progress_by_family(partition, stored.catalog))

    edit.catalog.entries |= upgrade.listed(edit.catalog, stored.legacy)
    for name, entry in refused.items():
        entry.state, entry.problem = State.UNDECLARED, registration.does_not_fit(entry.name)
        edit.catalog.entries[name] = entry
    found = [_status(name, edit, misses, progress) for name in edit.catalog.entries]
    return sorted(found, key=lambda each: (each.kind, each.name, each.fingerprint))


def progress_by_family(partition: Partition, catalog: Catalog) -> Task[dict[str, Progress]]:
    """The progress of the jobs that a worker is running. A check leaves out what is building."""
    building = {e.family for e in catalog.entries.values() if e.state is State.BUILDING}
    reads = [JobState.fetch(partition, job_id) for job_id in reversed(catalog.jobs)]
    states = yield from tasklets.together(*reads)
    return {
        family: state.progress
        for state in states
        if state and state.is_running
        for family in state.job.value.spec.families
        if state.job.value.spec.fix or family not in building
    }


def _status(name: str, edit: Edit, misses: Actions, progress: dict[str, Progress]) -> Status:
    entry, is_ours = edit.catalog.entries[name], name in models.held()
    state = entry.state
    if entry.is_counted:
        state = State.READY if planning.is_ready(edit.catalog, entry, misses) else State.BUILDING
    problem = entry.problem or (lifecycle.describe_unseen(entry) if entry.unseen else None)
    if state in (State.BUILDING, State.CONFLICT):
        problem = why_not_ready(entry, edit.stored) or problem
    if reason := planning.describe_predecessor(edit.catalog, entry):
        state, problem = State.CONFLICT, reason
    return Status(
        kind=entry.kind,
        name=entry.name,
        is_aggregate=entry.is_aggregate,
        fingerprint=entry.fingerprint,
        state=state.value,
        held=_time(entry.held_at) if name in edit.stored.catalog.entries or not is_ours else None,
        is_held=is_ours or entry.is_in_use(edit.now),
        is_defined=entry.is_defined,
        source=entry.source or None,
        is_cancelled=entry.is_cancelled,
        is_purging=commands.purge_spec(entry) in edit.catalog.jobs.values()
        and not entry.is_counted,
        is_permanent=entry.is_permanent,
        since=_time(entry.since) if entry.is_final else None,
        uncounted=misses.get(entry.uncounted_counter, 0),
        progress=progress.get(entry.family),
        checked=_time(entry.checked_at),
        drift=entry.drift,
        corrected=entry.corrected,
        last_corrected=_time(entry.corrected_at),
        problem=problem,
        _id=name,
        _family=entry.family,
    )


def why_not_ready(entry: Entry, stored: Stored) -> str | None:
    """What keeps an entry from being built, if anything does besides the job's own work."""
    if entry.state is State.CONFLICT:
        return planning.CONFLICT
    if entry.problem:
        return f"Its last job failed: {entry.problem}"
    if entry.is_cancelled:
        return "Its job was cancelled. `gcounter build` starts it again."
    if entry.writer_misses or entry.state is State.READY:
        return planning.describe_misses(entry)
    if stored.catalog.is_plain(entry):
        return "It is built once no process has had it on a plain Model for 15 minutes."
    return None


def _time(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
