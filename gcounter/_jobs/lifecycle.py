"""Starting and ending a job. Its row and its place in the catalog change in the same commit."""

import contextlib
import logging
import secrets
from collections.abc import Callable

from .._catalog import leases, upgrade
from .._catalog.catalog import Catalog, JobSpec
from .._catalog.entries import Entry, State
from .._catalog.rows import Edit
from .._ndb import tasklets
from .._ndb.wire import Mutation, Partition
from .._rules.subtrees import Subtree, family_of
from .._storage import drafts
from .._storage.records import Overtaken, Record
from .job import Job, JobState, Plan, id_of, key_of, part_keys

log = logging.getLogger("gcounter.jobs")

CLEANUP = JobSpec(purpose="cleanup")
"""What becomes of a job that was stopped: all it has left to do is delete its scratch rows."""

_CANCELLATIONS_KEPT = 20
MANUAL = (
    "change_counter has changed some of its counters, so no automatic job will overwrite them. "
    "`gcounter recount --fix` does."
)


class _NotWanted(Exception):
    """The catalog has changed, and the job is no longer needed."""


def start(
    partition: Partition,
    spec: JobSpec,
    *,
    worker: str = "",
    is_wanted: Callable[[Edit], bool] = lambda _: True,
) -> str | None:
    """Put a job at the end of the catalog's list, and return its id."""
    job_id = secrets.token_hex(12)
    job = Record(key_of(partition, job_id), Job(spec, 0, worker))

    def add_job(edit: Edit) -> None:
        if not is_wanted(edit):
            raise _NotWanted
        job.value.started, edit.catalog.jobs[job_id] = edit.now, spec
        if spec.keeps_report:
            discard_report(edit)
            edit.catalog.latest_check = job_id

    with contextlib.suppress(_NotWanted):
        tasklets.run(leases.update(partition, add_job, beside=[job]))
        return job_id
    return None


def discard_report(edit: Edit) -> None:
    """Delete the report of the latest check, unless that check is still running."""
    catalog = edit.catalog
    if catalog.jobs.get(catalog.latest_check) == CLEANUP:  # Its row goes when that ends.
        catalog.latest_check = ""
    elif catalog.latest_check and catalog.latest_check not in catalog.jobs:
        edit.writes.append(Mutation(delete=key_of(edit.stored.partition, catalog.latest_check)))
        catalog.latest_check = ""


def may_begin(partition: Partition, catalog: Catalog, job_id: str) -> bool:
    """Whether no earlier job excludes this one. It stops a stalled one, so a later call passes."""
    for other_id, other in catalog.jobs.items():
        if other_id == job_id:
            break
        if catalog.jobs[job_id].excludes(other):
            stop_if_stalled(partition, other_id)
            return False
    return True


# Stopping a job early. Its row changes, so no worker can correct anything for it afterwards.


def stop_if_stalled(partition: Partition, job_id: str) -> None:
    def forget(edit: Edit) -> None:
        edit.catalog.jobs.pop(job_id, None)

    state = JobState.read(partition, job_id)
    if state is None:
        tasklets.run(leases.update(partition, forget))
    elif not state.job.value.has_ended and state.is_stalled:
        with contextlib.suppress(Overtaken):
            stop(state.job, "Its worker stopped, and no other took it up.")


def fail(job: Record[Job], problem: str) -> None:
    """Stop a job that has met an error, and put off the next automatic job for its declarations."""

    def put_off(edit: Edit) -> None:
        for entry in edit.catalog.entries.values():
            is_purged = spec.purpose == "purge" and entry.state is State.UNDECLARED
            if entry.family in spec.families and (spec.purpose == "automatic" or is_purged):
                entry.note_failure(job.value.problem, edit.now)

    spec = job.value.spec
    stop(job, problem, put_off)


def cancel(job: Record[Job]) -> None:
    def hold_back(edit: Edit) -> None:
        catalog = edit.catalog
        catalog.cancelled = (*catalog.cancelled, id_of(job))[-_CANCELLATIONS_KEPT:]
        for entry in catalog.entries.values():
            if entry.family in spec.families:
                entry.is_cancelled |= spec.purpose == "automatic" or entry.state is not State.READY

    spec = job.value.spec
    stop(job, "It was cancelled.", hold_back)


def stop(job: Record[Job], problem: str, note: Callable[[Edit], None] = lambda _: None) -> None:
    job.value.stage, job.value.problem = "failed", problem[:2000]
    _end(job, note, needs_cleanup=bool(job.value.plan and job.value.plan.parts))


def end_cleanup(job: Record[Job]) -> None:
    _end(job, lambda _: None, needs_cleanup=False)


def _end(job: Record[Job], note: Callable[[Edit], None], *, needs_cleanup: bool) -> None:
    job_id, job.value.worker = id_of(job), ""

    def remove_job(edit: Edit) -> None:
        note(edit)
        if needs_cleanup:
            edit.catalog.jobs[job_id] = CLEANUP
        else:
            edit.catalog.jobs.pop(job_id, None)
        job.is_wanted = needs_cleanup or edit.catalog.latest_check == job_id
        edit.writes += [Mutation(delete=key) for key in part_keys(job)]

    tasklets.run(leases.update(job.partition, remove_job, beside=[job]))


# Finishing


def finish(job: Record[Job], plan: Plan) -> None:
    """Make the job's declarations ready. The commit that says so also clears their misses."""
    job.value.stage = "done"
    _end(job, lambda edit: _note_result(edit, job, plan), needs_cleanup=False)
    if plan.families:
        _log_result(job, plan)


def _note_result(edit: Edit, row: Record[Job], plan: Plan) -> None:
    catalog, job, snapshot = edit.catalog, row.value, plan.time / 1e6
    findings, misses = job.findings, {}
    has_repaired = bool(findings.damaged or findings.miscounted)
    for name, entry in list(catalog.entries.items()):
        is_unchanged = entry.changed_at <= snapshot
        if entry.state is State.UNDECLARED:
            if job.spec.fix and is_unchanged and _covers(plan, entry):
                del catalog.entries[name]
        elif entry.miss_counter in plan.misses and entry.is_counted:
            has_repaired |= bool(entry.drift)
            if job.spec.fix or entry.checked_at <= snapshot:
                _note_check(entry, job, plan)
            if not job.spec.fix:
                continue
            if entry.family in findings.incomplete and entry.family not in plan.ready:
                entry.note_failure(MANUAL, edit.now)
                entry.state, entry.is_cancelled = State.BUILDING, True
                continue
            misses[entry.miss_counter] = -plan.misses[entry.miss_counter] - findings.removals
            if is_unchanged:
                has_drifted = entry.family in findings.wrong_in
                check_again = has_drifted or upgrade.is_running(catalog, snapshot)
                entry.note_corrected(snapshot, check_again=check_again)

    misses = {name: delta for name, delta in misses.items() if delta}
    edit.writes += drafts.inserts(row.partition, misses)
    if job.spec.fix and has_repaired:  # The kept report lists what this job has just corrected.
        discard_report(edit)


def _covers(plan: Plan, entry: Entry) -> bool:
    subtrees = [family for family in map(family_of, plan.families) if isinstance(family, Subtree)]
    return entry.family in plan.families or any(s.holds(family_of(entry.family)) for s in subtrees)


def _note_check(entry: Entry, job: Job, plan: Plan) -> None:
    findings, fix = job.findings, job.spec.fix
    wrong = findings.wrong_in.get(entry.family, 0)
    entry.checked_at = plan.time / 1e6
    entry.corrected = wrong if fix and entry.family in plan.ready else 0  # A build corrects none.
    entry.corrected_at = entry.checked_at if entry.corrected else entry.corrected_at
    entry.drift = findings.doubtful_in.get(entry.family, 0) + (0 if fix else wrong)
    if declaration := entry.declaration:
        has_changed = bool(entry.corrected) and job.spec.purpose == "recount"
        entry.is_recounted |= has_changed and bool(declaration.needs)
        is_build = fix and entry.family not in plan.ready and findings.scanned.get(entry.kind)
        names = declaration.stored_names if is_build else entry.unseen
        entry.unseen = tuple(n for n in names if f"{entry.kind}.{n}" not in findings.properties)
        if is_build and entry.unseen:
            log.warning(describe_unseen(entry))


def describe_unseen(entry: Entry) -> str:
    return (
        f"No {entry.kind} entity has the property {' or '.join(map(repr, entry.unseen))}, "
        f"which {entry.name!r} reads. Was it renamed?"
    )


def _log_result(job: Record[Job], plan: Plan) -> None:
    """Drift that stays is an error with the field `event="drift"`, for an alert to match."""
    spec, findings = job.value.spec, job.value.findings
    for key, problem in findings.uncountable.examples.items():
        log.warning("In %s, %s. It counts as unset.", key, problem)
    left = findings.left(fix=spec.fix, refresh=spec.refresh)
    fields = {
        "event": "drift" if left else "checked",
        "database": job.partition.database,
        "namespace": job.partition.namespace,
        "purpose": spec.purpose,
        "entities": sum(findings.scanned.values()),
        "corrected": findings.wrong.count if spec.fix else 0,
        "left": left,
    }
    message = (
        f"{'Counter drift' if left else 'Counters checked'} in namespace %(namespace)r: "
        "entities read %(entities)d, counters corrected %(corrected)d, problems left %(left)d"
    )
    log.log(logging.ERROR if left else logging.INFO, message, fields, extra={"json_fields": fields})

    if spec.fix and findings.drifted:
        log.warning(
            "Corrected %d counters in namespace %r, such as %s. Something writes past the library.",
            findings.drifted,
            job.partition.namespace,
            ", ".join(findings.drift_examples),
        )
