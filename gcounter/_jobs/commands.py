"""What an operator asks of jobs: `build`, `cancel` and `purge`. Each waits until it is done."""

import contextlib
import secrets
from collections.abc import Callable, Iterator

from .._catalog import leases, registration, upgrade
from .._catalog.catalog import Catalog, JobSpec
from .._catalog.entries import Entry, State
from .._catalog.rows import Edit
from .._errors import Contention, InvalidArgument, ModelTrackingError, NotReady, SnapshotExpired
from .._maintenance.folding import fold
from .._ndb import blocks, contexts, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Partition
from .._progress import Report
from .._read.branches import read_nodes
from .._rules import held as models
from .._rules.declarations import Declaration
from .._rules.subtrees import Subtree, family_of
from .._storage.records import Overtaken
from . import automatic, forgetting, lifecycle, planning
from .findings import Drift, Findings
from .job import JobState, most_workers
from .runner import Runner

_ATTEMPTS = 5


@contextlib.contextmanager
def own_context(command: str) -> Iterator[Partition]:
    """A command makes many commits of its own, so it stays apart from the caller's batches."""
    if contexts.live_transaction():
        raise ModelTrackingError(f"{command} takes many commits, so it cannot join a transaction.")
    if not leases.may_register():
        raise ModelTrackingError(f"{command} has to write, so it cannot run inside read_only().")
    partition = contexts.current_partition()
    with contexts.separate_context(partition.namespace):
        yield partition


def change_catalog(partition: Partition, change: Callable[[Edit], object]) -> Catalog:
    """Register this process's declarations, and make a change in the same commit."""

    def register_and_change(edit: Edit) -> None:
        registration.reconcile(edit)
        change(edit)

    lease = tasklets.run(leases.look_up(partition, thorough=True))
    return tasklets.run(leases.update(partition, register_and_change, start=lease)).stored.catalog


def run_job(
    partition: Partition,
    spec: JobSpec,
    *,
    workers: int | None = None,
    on_progress: Report = lambda _: None,
    on_drift: Callable[[dict[str, Drift]], object] = lambda _: None,
) -> Findings:
    """Run a job to its end in this thread. If the same job is unfinished, go on with that."""
    name, parts = secrets.token_hex(8), workers or most_workers()
    for _ in range(_ATTEMPTS):
        resumed = _unfinished(partition, spec)
        job_id = resumed or lifecycle.start(partition, spec, worker=name) or ""
        runner = Runner(
            partition, job_id, name, parts_at_once=parts, on_progress=on_progress, on_drift=on_drift
        )
        try:
            runner.run(waits=True)
        except SnapshotExpired:
            if not resumed:  # Otherwise the next attempt takes a new snapshot.
                raise
        if runner.result and runner.result.stage == "done":
            return runner.result.findings
        if job_id in leases.latest(partition).catalog.cancelled:
            raise ModelTrackingError("The job was cancelled.")
    raise Contention(f"Other jobs took this one's place, {_ATTEMPTS} times in a row.")


def _unfinished(partition: Partition, spec: JobSpec) -> str | None:
    """Anyone may help with a build. A recount's result belongs to its caller, while that lives."""
    for job_id, listed in leases.latest(partition).catalog.jobs.items():
        state = JobState.read(partition, job_id) if listed == spec else None
        is_shared = spec.purpose == "automatic"
        if state and (is_shared or state.is_abandoned or not state.job.value.worker):
            return job_id
    return None


# Building


def build(take_over: bool = False, progress: Report | None = None) -> None:
    """Register the imported declarations, build those that are not ready, and return when all are.

    Args:
        take_over: End a conflict in favour of this process's version of a template.
        progress: Called with a `Progress` as the work goes on.

    Raises:
        NotReady: A declaration cannot be built. The message says why.
    """
    with own_context("A build") as partition:
        catalog = change_catalog(partition, lambda edit: _prepare_build(edit, take_over=take_over))
        for name, declaration in models.held().items():
            if name not in catalog.entries or catalog.entries[name].state is State.UNDECLARED:
                raise NotReady(registration.does_not_fit(declaration.name), declaration.name)
        # A job that was already running may have a snapshot from before the latest miss.
        for _ in range(2 if catalog.jobs else 1):
            for spec in automatic.specs_for(catalog, _unready(partition)):
                run_job(partition, spec, on_progress=progress or (lambda _: None))
        if entry := next(iter(_unready(partition)), None):
            reason = entry.problem or planning.describe_misses(entry)
            raise NotReady(f"{entry.name!r} could not be built. {reason}", entry.name)


def _prepare_build(edit: Edit, *, take_over: bool) -> None:
    """If this raises, nothing is registered."""
    catalog, held, before = edit.catalog, models.held(), edit.stored.catalog.entries
    for name, entry in catalog.entries.items():
        if name in held and (reason := planning.describe_predecessor(catalog, entry)):
            raise NotReady(f"{entry.name!r} cannot be built. {reason}", entry.name)
        if name in held and entry.state is State.CONFLICT:
            if not take_over:
                raise NotReady(f"{entry.name!r} cannot be built. {planning.CONFLICT}", entry.name)
            catalog.take_over(entry, held)
        if name not in before or before[name].state is not State.READY:
            _check_writers_have_code(edit, entry)
        if entry.is_cancelled or entry.state is State.BUILDING:
            entry.is_cancelled, entry.retry_at = False, 0


def _check_writers_have_code(edit: Edit, entry: Entry) -> None:
    is_ours = entry.declaration and (entry.is_defined or entry.declaration.id in models.held())
    if not (entry.declaration and is_ours) or edit.catalog.is_plain(entry):
        return
    for writer in edit.catalog.other_writers(edit.now):
        for need in entry.declaration.needs:
            if entry.kind in writer.code and need not in writer.code[entry.kind]:
                raise NotReady(
                    f"{entry.name!r} cannot be built. A release that has written here in the last "
                    f"six minutes lacks {need}. Deploy that code first.",
                    entry.name,
                )


def _unready(partition: Partition) -> list[Entry]:
    """What `build` has to do. It skips other programs' declarations whose code it lacks."""
    stored, held = leases.latest(partition), models.held()
    catalog, snapshot = stored.catalog, Snapshot(partition, time=stored.time)
    misses = tasklets.run(planning.read_misses(snapshot, catalog.counted().values()))
    unready = []
    for name, entry in catalog.counted().items():
        if not planning.is_ready(catalog, entry, misses):
            if not (reason := planning.why_cannot_count(catalog.feeding([entry.family]).values())):
                unready.append(entry)
            elif name in held or entry.is_defined or not held:
                raise NotReady(f"{entry.name!r} cannot be built. {reason}", entry.name)
    return unready


def store_definition(declaration: Declaration, source: str) -> None:
    """Put an aggregate in the catalog to stay. `gcounter.define` describes it."""

    def add_it(edit: Edit) -> None:
        refuse_namesake(edit.catalog, declaration)
        if registration.admit(edit, {declaration.id: declaration}):
            raise ModelTrackingError(registration.does_not_fit(declaration.name))
        entry = edit.catalog.entries[declaration.id]
        entry.is_defined, entry.source = True, source

    with own_context("define") as partition:
        change_catalog(partition, add_it)
        automatic.request_due_jobs(tasklets.run(leases.for_reading(partition)))


def refuse_namesake(catalog: Catalog, declaration: Declaration) -> None:
    counted = catalog.counted()
    for other in () if declaration.id in counted else counted.values():
        is_namesake = other.is_aggregate and other.name == declaration.name
        if is_namesake and other.fingerprint != declaration.fingerprint:
            raise InvalidArgument(
                f"A different aggregate of {other.model} has the name {other.name!r}. "
                "Choose another name, or purge that one."
            )


# Cancelling


def cancel(name: str | None = None) -> list[str]:
    """End the namespace's jobs, or those for one declaration. Returns the names that it affected.

    A build that is cancelled, or has yet to start, stays off until `build` is run.
    """
    affected: dict[str, str] = {}

    def hold_back(edit: Edit) -> None:
        affected.clear()
        entries = [e for e in edit.catalog.entries.values() if name in (None, e.name)]
        if name is not None and not entries:
            raise InvalidArgument(
                f"No declaration is named {name!r}. `gcounter status` lists them."
            )
        in_jobs = {family for spec in edit.catalog.jobs.values() for family in spec.families}
        for entry in entries:
            if entry.state is State.BUILDING and not entry.is_cancelled:
                entry.is_cancelled, affected[entry.family] = True, entry.name
            elif entry.family in in_jobs:
                affected[entry.family] = entry.name

    with own_context("Cancelling") as partition:
        catalog = tasklets.run(leases.update(partition, hold_back)).stored.catalog
        names = {entry.family: entry.name for entry in catalog.entries.values()}
        for job_id, spec in catalog.jobs.items():
            if spec.families and (name is None or affected.keys() & set(spec.families)):
                affected |= {f: names.get(f) or family_of(f).prefix for f in spec.families}
                cancel_job(partition, job_id)
    return sorted(set(affected.values()))


def cancel_job(partition: Partition, job_id: str) -> None:
    while (state := JobState.read(partition, job_id)) and not state.job.value.has_ended:
        with contextlib.suppress(Overtaken):
            lifecycle.cancel(state.job)
    # A caller with a time limit leaves the rest of the scratch rows to upkeep.
    Runner(partition, job_id).run(blocks.seconds_left() / 4)


def resume(name: str) -> None:
    """Let the automatic jobs of a declaration start again, as `build` does, but do not wait."""

    def release(edit: Edit) -> None:
        for entry in edit.catalog.entries.values():
            if entry.name == name:
                entry.is_cancelled, entry.retry_at = False, 0

    with own_context("A build") as partition:
        change_catalog(partition, release)


# Purging


def purge_name(name: str) -> None:
    """Remove a counter and all below it. `Counter.purge` describes it."""
    with own_context("A purge") as partition:
        fold()
        catalog, branch = change_catalog(partition, lambda _: None), Subtree(name)
        spec = JobSpec(purpose="purge", families=(branch.text,), cleared=(branch.text,))
        if _is_known_to_be_empty(partition, catalog, branch):  # Only the job's last part is needed.
            history = forgetting.history_of(spec, catalog)
            while history:
                history = forgetting.delete_some(partition, history)
            forgetting.forget_reports(partition)
        else:
            view = tasklets.run(leases.look_up(partition)).view  # It also has what 2.0.0 counts.
            planning.check_purge(
                [e for e in view.feeding([branch.text]).values() if not e.is_final]
            )
            run_job(partition, spec)
        _clean_up_stopped_jobs(partition)


def _is_known_to_be_empty(partition: Partition, catalog: Catalog, branch: Subtree) -> bool:
    """Then no kind need be scanned, as when a customer's entities have just been deleted."""
    snapshot, top = Snapshot(partition), branch.prefix
    entries = [entry for entry in catalog.entries.values() if family_of(entry.family).reaches(top)]
    misses = tasklets.run(planning.read_misses(snapshot, entries))
    if any(entry.state is not State.READY or misses[entry.miss_counter] for entry in entries):
        return False
    totals, shards = tasklets.run(read_nodes(snapshot, [top]))
    return not (shards or totals[top].is_listed)


def purge_spec(entry: Entry) -> JobSpec:
    return JobSpec(purpose="purge", families=(entry.family,))


def _drop_to_purge(
    partition: Partition, name: str, *, force: bool, irreversible: bool
) -> JobSpec | None:
    """Drop the entry with this id. Returns the job that clears its counters, if it has any."""
    spec: JobSpec | None = None

    def drop(edit: Edit) -> None:
        nonlocal spec
        is_held = upgrade.list_for_purge(edit.catalog, edit.stored.legacy, name, edit.now)
        if (entry := edit.catalog.entries.get(name)) is None:
            return
        purged = {name: entry}
        if entry.is_permanent and entry.is_counted:
            if not irreversible:
                raise InvalidArgument(
                    f"The totals of {entry.name!r} cannot be rebuilt, so purging it cannot be "
                    "undone. Confirm that with irreversible=True."
                )
            purged = edit.catalog.feeding([entry.family])  # No model's share can be told apart.
        if entry.state is not State.UNDECLARED:
            is_held = any(n in models.held() or e.is_in_use(edit.now) for n, e in purged.items())
        if is_held and not force:
            raise InvalidArgument(
                f"{entry.name!r} has been held by a process in the last 15 minutes, which would "
                "build it again. Remove it from your models first, or force the purge."
            )
        if entry.state is State.CONFLICT:  # It has no counters of its own.
            del edit.catalog.entries[name]
        else:
            spec = purge_spec(entry)
            for each in purged.values():
                if each.is_counted:
                    edit.catalog.drop(each)

    lease = tasklets.run(leases.look_up(partition, thorough=True))
    tasklets.run(leases.update(partition, drop, start=lease))
    return spec


def purge_declaration(
    name: str, *, force: bool, irreversible: bool, progress: Report | None = None
) -> Findings:
    """Purge the entry with this id, in this thread. `Status.purge` describes it."""
    with own_context("A purge") as partition:
        if (
            spec := _drop_to_purge(partition, name, force=force, irreversible=irreversible)
        ) is None:
            return Findings()
        findings = run_job(partition, spec, on_progress=progress or (lambda _: None))
        _clean_up_stopped_jobs(partition)
        return findings


def start_purge(name: str, *, irreversible: bool) -> None:
    """List the job that `purge_declaration` would run, and leave it to upkeep."""
    with own_context("A purge") as partition:
        if spec := _drop_to_purge(partition, name, force=False, irreversible=irreversible):
            lifecycle.start(
                partition, spec, is_wanted=lambda edit: spec not in edit.catalog.jobs.values()
            )


def _clean_up_stopped_jobs(partition: Partition) -> None:
    """Their scratch rows may hold purged names, and there may be no upkeep to delete those."""
    for job_id, spec in leases.latest(partition).catalog.jobs.items():
        if spec == lifecycle.CLEANUP:
            Runner(partition, job_id).run()
