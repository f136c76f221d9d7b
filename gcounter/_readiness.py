"""The entry point of every exact read. It returns the right number, or raises `NotReady`.

A read's *feeders* are the declarations that count into the counters it asks for. Each has a hidden
*miss counter*, which a writer changes when it cannot count an entity by that declaration. The read
fetches its feeders' miss counters in the same query as its own counters. If they are all 0, the
answer is right at that snapshot, however old the process's copy of the catalog is. If a feeder is
not ready and its kind is small, the read has it built at once, or counts it in memory.
"""

import contextlib
import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from google.api_core.exceptions import Aborted

from ._catalog import leases, registration
from ._catalog.catalog import Catalog, JobSpec
from ._catalog.entries import Entry, State
from ._catalog.leases import Lease
from ._errors import NotReady
from ._jobs import automatic, lifecycle, planning, status
from ._jobs.findings import Findings
from ._jobs.runner import compare_in_memory
from ._jobs.scanning import CannotCount, InJob
from ._maintenance import scheduler
from ._names import ROOT, Actions
from ._ndb import blocks, contexts, ordering, tasklets
from ._ndb.snapshots import Snapshot
from ._ndb.tasklets import T, Task
from ._process import process
from ._read import values
from ._read.branches import Incomplete
from ._rules import held as models
from ._rules.definitions import Definition
from ._rules.subtrees import family_of

_IN_MEMORY_BYTES = 8 * 2**20


class Wanted(NamedTuple):
    """Which declarations bear on a read's answer."""

    depends_on: Callable[[Entry], bool]
    is_covered_by: Callable[[Collection[Entry]], bool]
    """Whether these catalog entries account for every counter that the read asks for.

    If they do not, a newly registered entry might feed the read, so the process's copy of the
    catalog must be fresh.
    """


def names(wanted: Collection[str]) -> Wanted:
    def feeds(entry: Entry, name: str) -> bool:
        return not entry.is_aggregate and family_of(entry.family).owns(name)

    return Wanted(
        lambda entry: any(feeds(entry, name) for name in wanted),
        lambda entries: all(any(feeds(entry, name) for entry in entries) for name in wanted),
    )


def branch(top: str) -> Wanted:
    """The declarations that a read of the counters at or below `top` depends on.

    A read of the root depends on none, because listing the root is how a user finds the counters
    that are ready.
    """
    return Wanted(
        lambda entry: (
            top != ROOT and not entry.is_aggregate and family_of(entry.family).reaches(top)
        ),
        lambda _: top == ROOT,
    )


def read(
    wanted: Wanted, question: Callable[[Snapshot], Task[T]], time: int | None = None
) -> Task[T]:
    """Run the read `question` at one snapshot: that of `time`, or by default the present."""
    return _read(wanted, lambda snapshot, _: question(snapshot), time)


def read_aggregate(
    definition: Definition,
    question: Callable[[Snapshot, Definition], Task[T]],
    *,
    exact: bool = True,
    time: int | None = None,
) -> Task[T]:
    """Run the read `question` on an aggregate.

    `question` is passed the definition with `rows` set from the catalog, which says where the
    aggregate's counters are stored.
    """
    name, version = definition.name, definition.fingerprint
    wanted = Wanted(lambda e: e.name == name and version in (e.fingerprint, e.rows), bool)

    def ask(snapshot: Snapshot, catalog: Catalog) -> Task[T]:
        entries = list(filter(wanted.depends_on, catalog.entries.values()))
        if exact and not any(entry.is_counted for entry in entries):
            problem = f"{definition.name!r} is not declared in this namespace, or no longer is."
            raise NotReady(problem, definition.name)
        return question(snapshot, definition.at(entries[0].rows) if entries else definition)

    if exact:
        return (yield from _read(wanted, ask, time))
    partition = contexts.current_partition()
    lease = leases.cached(partition) or (yield from leases.look_up(partition))
    return (yield from ask(Snapshot(partition), lease.view))


Question = Callable[[Snapshot, Catalog], Task[T]]


def _read(wanted: Wanted, question: Question[T], time: int | None) -> Task[T]:
    partition = contexts.current_partition()
    lease = leases.cached(partition)
    feeders = _feeders(lease, wanted) if lease and lease.is_registered else None
    if lease is None or feeders is None or not (lease.is_fresh or wanted.is_covered_by(feeders)):
        lease = yield from leases.for_reading(partition)
        feeders = _feeders(lease, wanted)
    if blocks.is_inside(InJob):
        return (yield from question(Snapshot.for_exact_read(time), lease.view))
    automatic.request_due_jobs(lease)

    has_queried = all(entry.state is State.READY for entry in feeders)
    with contextlib.suppress(Incomplete):
        return (yield from _ask_if_ready(lease, feeders, question, time))

    earlier, lease = lease, (yield from leases.renew(partition))
    automatic.request_due_jobs(lease)
    # A build would have to wait for the locks that a transaction's own query has taken.
    if not (has_queried and contexts.live_transaction()):
        lease = yield from _wait_for_build(lease, _feeders(lease, wanted))
    feeders = _feeders(lease, wanted)
    if lease.stored.version != earlier.stored.version:
        with contextlib.suppress(Incomplete):
            return (yield from _ask_if_ready(lease, feeders, question, time))
    return (yield from _ask_in_memory(lease, feeders, question, time))


def _feeders(lease: Lease, wanted: Wanted) -> list[Entry]:
    """The catalog entries that must be ready before the read can be answered.

    They include the version that this process's models declare, even if its entry is in the state
    `CONFLICT`.
    """
    catalog = lease.view
    if refused := next(filter(wanted.depends_on, lease.refused), None):
        raise NotReady(registration.does_not_fit(refused.name), refused.name)
    return [
        entry
        for name, entry in catalog.entries.items()
        if wanted.depends_on(entry)
        and (entry.is_counted or (entry.state is State.CONFLICT and name in models.held()))
        and not planning.is_read_unchecked(catalog, entry)
    ]


def _ask_if_ready(
    lease: Lease, feeders: list[Entry], question: Question[T], time: int | None
) -> Task[T]:
    snapshot = Snapshot.for_exact_read(time)
    if not all(_may_be_ready(entry, lease, snapshot) for entry in feeders):
        raise Incomplete
    return (yield from _ask(snapshot, lease, feeders, question))


def _ask(snapshot: Snapshot, lease: Lease, ready: list[Entry], question: Question[T]) -> Task[T]:
    """Raises `Incomplete` if one of the entries has misses at the snapshot."""
    # The question's first query fetches these counters too, and takes them off the list.
    snapshot.unchecked = [entry.miss_counter for entry in ready]
    answer = yield from question(snapshot, lease.view)
    unchecked, snapshot.unchecked = snapshot.unchecked, []
    if unchecked and any((yield from values.exact_counts(snapshot, unchecked)).values()):
        raise Incomplete
    return answer


def _may_be_ready(entry: Entry, lease: Lease, snapshot: Snapshot) -> bool:
    """Whether an entry is ready in the catalog, and has been since before the snapshot.

    A snapshot from before the entry's last change shows no misses, yet its counters are incomplete.
    """
    if entry.state is not State.READY or lease.view.predecessor(entry):
        return False
    # Compare the earliest time at which the transaction can have begun, by Datastore's clock.
    if snapshot.transaction:
        began = contexts.began_at(snapshot.transaction)
        return lease.stored.now + began - lease.received >= entry.changed_at
    return snapshot.time is None or snapshot.time >= entry.changed_at * 1e6


def _wait_for_build(lease: Lease, feeders: list[Entry]) -> Task[Lease]:
    """Give a small build a few seconds, if one is due or running. Returns the lease after that."""
    partition, catalog = lease.stored.partition, lease.stored.catalog
    families = frozenset(
        entry.family
        for entry in feeders
        if entry.changed_at
        and (
            entry.state is State.READY or planning.next_job_at(catalog, entry, lease.now) < math.inf
        )
    )
    if not (families and automatic.is_on() and leases.may_register()):
        return lease
    job = scheduler.submit_in(
        partition, ("build", families), lambda: automatic.run_small_jobs(partition, families)
    )
    yield from scheduler.wait(job, min(2 * process.timings.small_job, blocks.seconds_left() / 2))
    return (yield from leases.for_reading(partition))


# Counting in memory


def _ask_in_memory(
    lease: Lease, feeders: list[Entry], question: Question[T], time: int | None
) -> Task[T]:
    """Answer without waiting for a build: compute its corrections in memory, and add them."""
    snapshot, partition = Snapshot.for_exact_read(time), lease.stored.partition
    for entry in feeders:
        if reason := planning.describe_predecessor(lease.view, entry):
            raise NotReady(f"{entry.name!r} cannot be read. {reason}", entry.name)
    misses = yield from planning.read_misses(snapshot, feeders)
    ready = [
        entry
        for entry in feeders
        if _may_be_ready(entry, lease, snapshot) and planning.is_ready(lease.view, entry, misses)
    ]
    if not (unready := [entry for entry in feeders if entry not in ready]):
        return (yield from question(snapshot, lease.view))

    unready.sort(key=lambda entry: -entry.registered_at)  # The newest is the likely cause.
    scope = _own_scope(lease, unready)
    if reason := planning.why_cannot_count(scope.feeders.values()):
        raise (yield from _not_ready(lease, unready[0], reason))
    if any(e.is_final or e.is_of_events or e.problem == lifecycle.MANUAL for e in unready):
        counted = None  # These counters cannot be recomputed from the stored entities.
    elif snapshot.transaction or time:
        counted = yield from _count(snapshot, scope)
    else:  # Reads that arrive while a scan is running all share the next scan.
        yield from ordering.after_commits()
        scan = scheduler.submit_in(
            partition,
            ("count", tuple(scope.plan.families), tuple(scope.feeders)),
            lambda: tasklets.run(_count(Snapshot(partition), scope)),
        )
        is_done = yield from scheduler.wait(scan, process.timings.rpc_timeout)
        counted = scan.result() if is_done else None

    if counted is not None:
        snapshot = Snapshot.for_exact_read(counted.time)
        snapshot.unstored = counted.corrections
        with contextlib.suppress(Incomplete):
            return (yield from _ask(snapshot, lease, ready, question))
    if snapshot.transaction and not (yield from _unready_now(lease, unready)):
        raise Aborted(
            f"{unready[0].name!r} became ready after this transaction began, so the transaction "
            "cannot see it. Run it again, as NDB does unless retries=0."
        )
    raise (yield from _not_ready(lease, unready[0]))


def _own_scope(lease: Lease, unready: list[Entry]) -> planning.Scope:
    """The scope of a build of the `unready` entries.

    Where versions of a template conflict, it assumes that this process's version has taken over.
    """
    catalog, held = lease.view.copy(), models.held()
    for name, entry in catalog.entries.items():
        if name in held and entry.state is State.CONFLICT:
            catalog.take_over(entry, held)
    spec = JobSpec(purpose="automatic").with_families(entry.family for entry in unready)
    plan = planning.make_plan(spec.families, catalog, lease.stored.time, {})
    plan.recounted = []
    return planning.Scope(spec, plan, catalog.feeding(spec.families))


class _Counted(NamedTuple):
    time: int | None
    corrections: Actions


def _count(snapshot: Snapshot, scope: planning.Scope) -> Task[_Counted | None]:
    """Scan the entities, and compute the corrections that a build would store.

    Returns None if a kind is not small, or if manual changes make some of the counters uncertain.
    """
    if not (yield from planning.is_small(snapshot, scope.kinds)):
        return None
    findings, seconds = Findings(), process.timings.small_job
    try:
        found = yield from compare_in_memory(
            snapshot, scope, findings, seconds=seconds, room=_IN_MEMORY_BYTES
        )
    except CannotCount:
        return None
    return _Counted(snapshot.time, found.corrections) if found and not findings.incomplete else None


def _unready_now(lease: Lease, entries: list[Entry]) -> Task[bool]:
    misses = yield from planning.read_misses(Snapshot(lease.stored.partition), entries)
    return not all(planning.is_ready(lease.view, entry, misses) for entry in entries)


def _not_ready(lease: Lease, entry: Entry, obstacle: str | None = None) -> Task[NotReady]:
    partition = lease.stored.partition
    running = yield from status.progress_by_family(partition, lease.stored.catalog)
    progress = running.get(entry.family)
    reasons = [status.why_not_ready(entry, lease.stored), obstacle]
    if progress:
        reasons.append(f"A job is counting them. {progress}.")
    elif not any(reasons) and automatic.is_on() and automatic.upkeep_for(partition):
        reasons.append("Upkeep starts its job within a minute.")
    elif not any(reasons):
        reasons.append("Nothing here is running its job. Run `gcounter build`, or start upkeep.")
    return NotReady(
        f"{entry.name!r} does not count all of {entry.model}'s entities. "
        + " ".join(filter(None, reasons)),
        entry.name,
        progress,
    )
