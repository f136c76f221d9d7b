"""The start and the end of a job. Its claim in the catalog comes and goes with its row."""

import contextlib
import logging
import secrets
from collections.abc import Callable

from .._catalog import catalog as catalogs
from .._catalog.catalog import Catalog, Order
from .._catalog.entries import Entry
from .._ndb import queries
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Mutation, Partition
from .._process import process
from .._rules.subtrees import Subtree, family_of
from .._storage.layout import SCRATCH_KIND
from .._storage.records import Overtaken, Record
from .state import Job, Lease, State, id_of, job_key, part_keys
from .tallies import Scratch

log = logging.getLogger("gcounter.jobs")

_MANUAL = (
    "change_counter may have changed some of its counters, so no automatic job will overwrite "
    "them. `gcounter recount` lists them, and --fix corrects them."
)


class _Needless(Exception):
    """The catalog has changed, and the job is no longer wanted."""


def start(
    partition: Partition,
    order: Order,
    *,
    worker: str = "",
    is_wanted: Callable[[Catalog], bool] = lambda _: True,
) -> str | None:
    """Put a job at the end of the line, and give its id."""
    job_id = secrets.token_hex(12)
    job = Record(job_key(partition, job_id), Job(order, process.clock(), Lease.now(worker)))
    replaced: list[Mutation] = []

    def claim(catalog: Catalog) -> None:
        if not is_wanted(catalog):
            raise _Needless
        catalog.claims[job_id] = order
        if order.is_kept:
            has_ended = catalog.latest and catalog.latest not in catalog.claims
            earlier = [job_key(partition, catalog.latest)] if has_ended else []
            replaced[:], catalog.latest = [Mutation(delete=key) for key in earlier], job_id

    with contextlib.suppress(_Needless):
        catalogs.update(partition, claim, beside=[job], others=lambda: replaced)
        return job_id
    return None


def has_turn(partition: Partition, catalog: Catalog, job_id: str, order: Order) -> bool:
    """Whether no earlier job excludes this one. One that has stalled is ended, for next time."""
    for other_id, other in catalog.claims.items():
        if other_id == job_id:
            break
        if order.excludes(other):
            end_if(partition, other_id, lambda state: state.is_stalled)
            return False
    return True


def end_if(partition: Partition, job_id: str, condition: Callable[[State], bool]) -> None:
    """End someone else's job. It cannot correct anything afterwards, as its row has changed."""
    state = State.read(partition, job_id)
    if state is None:
        catalogs.update(partition, lambda catalog: catalog.claims.pop(job_id, None))
    elif condition(state):
        with contextlib.suppress(Overtaken):
            fail(state.job, "It stopped, and nothing took it up again.", is_to_blame=False)


def finish(job: Record[Job]) -> None:
    job.value.stage = "done"
    _end(job, lambda catalog: _note_result(catalog, job))
    _log_result(job)


def fail(job: Record[Job], problem: str, *, is_to_blame: bool = True) -> None:
    """If the job's declarations are to blame, their next automatic job is put off."""
    job.value.stage, job.value.problem = "failed", problem[:2000]

    def note(catalog: Catalog) -> None:
        if is_to_blame and job.value.order.purpose == "automatic":
            for entry in _entries_of(catalog, job):
                entry.note_failure(process.clock(), job.value.problem)

    _end(job, note)


def _end(job: Record[Job], note: Callable[[Catalog], None]) -> None:
    job_id, plan = id_of(job), job.value.plan
    job.value.lease = Lease.now()

    def release(catalog: Catalog) -> None:
        note(catalog)
        catalog.claims.pop(job_id, None)
        job.is_wanted = catalog.latest == job_id

    deletes = [Mutation(delete=key) for key in part_keys(job)]
    catalogs.update(job.partition, release, beside=[job], others=lambda: deletes)
    if plan and plan.parts:
        clear_leftovers(job.partition)


def clear_leftovers(partition: Partition) -> None:
    """Delete the partial sums of jobs that have ended: one that failed, or was killed just then."""
    snapshot, query = Snapshot(partition), queries.of_kind(SCRATCH_KIND)
    query = queries.keys_only(query)
    running = catalogs.read(snapshot).value.claims
    owners = {row.entity.key.path[-1].name.partition("-")[0] for row in snapshot.query(query)}
    for job_id in owners - running.keys():
        Scratch(partition, job_id, buckets=1).clear()


def _entries_of(catalog: Catalog, job: Record[Job]) -> list[Entry]:
    """The entries whose counters a job counts, or whose rows it clears."""
    order = job.value.order
    return [
        entry
        for name, entry in catalog.entries.items()
        if id_of(job) not in entry.older_jobs
        and (
            _is_cleared(order, entry.declaration.text)
            if entry.undeclared_at
            else name in order.feeders and entry.declaration.text in order.counted
        )
    ]


def _is_cleared(order: Order, text: str) -> bool:
    subtrees = [family for family in map(family_of, order.cleared) if isinstance(family, Subtree)]
    return text in order.cleared or any(each.holds(family_of(text)) for each in subtrees)


def _note_result(catalog: Catalog, row: Record[Job]) -> None:
    job = row.value
    order, findings, now = job.order, job.findings, process.clock()
    if order.fix:
        # The counters no longer follow a declaration that the job did not count by.
        for entry in catalog.declared():
            if job.plan and entry.declaration.id in job.plan.sharing.displaced:
                for rival in catalog.rivals(entry):
                    rival.rivals_displaced += 1
                catalog.retire(entry, now)
    for entry in _entries_of(catalog, row):
        text = entry.declaration.text
        wrong, doubtful = findings.wrong_in.get(text, 0), findings.doubtful_in.get(text, 0)
        if entry.undeclared_at:
            if order.fix:
                del catalog.entries[entry.declaration.id]
            continue
        entry.note_checked(job.started, doubtful + (0 if order.fix else wrong))
        if order.fix and text in findings.incomplete and not entry.is_built:
            entry.problem, entry.due = _MANUAL, None
        elif order.fix:
            entry.note_corrected(now, found_drift=bool(wrong))


def _log_result(job: Record[Job]) -> None:
    """Drift that stays is an error with the field `event="drift"`, for an alert to match."""
    order, findings = job.value.order, job.value.findings
    for key, problem in findings.uncountable.examples.items():
        log.warning("In %s, %s. It counts as unset.", key, problem)
    left = findings.left(fix=order.fix, refresh=order.refresh)
    fields = {
        "event": "drift" if left else "checked",
        "database": job.partition.database,
        "namespace": job.partition.namespace,
        "purpose": order.purpose,
        "entities": sum(findings.scanned.values()),
        "corrected": findings.wrong.count * order.fix,
        "left": left,
    }
    message = (
        f"{'Counter drift' if left else 'Counters checked'} in namespace %(namespace)r: "
        "entities read %(entities)d, counters corrected %(corrected)d, problems left %(left)d"
    )
    log.log(logging.ERROR if left else logging.INFO, message, fields, extra={"json_fields": fields})
