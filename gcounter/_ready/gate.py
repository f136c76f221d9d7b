"""The way in for every exact read. None gives a number that leaves out older entities."""

from collections.abc import Callable, Iterable

from google.api_core.exceptions import Aborted

from .._catalog.entries import Entry
from .._errors import NotReady
from .._jobs import agenda, automatic, in_memory, ranges, sharing
from .._jobs.scopes import InJob, Scope
from .._jobs.state import Sharing, State
from .._names import ROOT, Actions
from .._ndb import blocks, contexts, ordering, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import T, Task
from .._ndb.wire import Partition
from .._rules.rules import Family
from . import errands
from .watch import View, Watch

Wanted = Callable[[Family], bool]
"""Whether a family of counters bears on a read's answer."""

_IN_MEMORY_BYTES = 8 * 2**20


def names(wanted: Iterable[str]) -> Wanted:
    return lambda family: any(map(family.owns, wanted))


def branch(top: str) -> Wanted:
    """The root's page is exempt, as it is how anyone finds the counters that are ready."""
    return lambda family: top != ROOT and family.reaches(top)


def read(
    wanted: Wanted, question: Callable[[Snapshot], Task[T]], time: int | None = None
) -> Task[T]:
    """Ask a question at an exact snapshot, by default of now, once its counters are built."""
    snapshot = Snapshot.for_exact_read(time)
    if not blocks.is_inside(InJob):
        watch = Watch.of(snapshot.partition)
        view = watch.view(snapshot.partition)
        if _unready(view, wanted):
            view = _build(watch, snapshot.partition, wanted)
        if snapshot.transaction and view.just_built:
            _check_not_too_early(view, wanted, snapshot.transaction)
        if entries := _unready(view, wanted):
            yield from ordering.after_commits()
            with contexts.separate_context(snapshot.partition.namespace):
                snapshot.unstored = _count_in_memory(watch, view, entries, snapshot)
    return (yield from question(snapshot))


def _unready(view: View, wanted: Wanted) -> list[Entry]:
    return [entry for entry in view.unready if wanted(entry.declaration.family)]


def _build(watch: Watch, partition: Partition, wanted: Wanted) -> View:
    with contexts.separate_context(partition.namespace):
        view = watch.refresh(partition)
        texts = [entry.declaration.text for entry in _unready(view, wanted)]
        if watch.registers and texts and errands.build(partition, view.catalog, view.ours, texts):
            return watch.refresh(partition)
        return view


def _check_not_too_early(view: View, wanted: Wanted, transaction: bytes) -> None:
    for (name, _), learned in view.just_built.items():
        declaration = view.catalog.entries[name].declaration
        if contexts.began_at(transaction) < learned and wanted(declaration.family):
            raise Aborted(
                f"{declaration.name!r} was built after this transaction began, so it cannot see "
                "the result. Run it again, as NDB does unless retries=0."
            )


def _count_in_memory(watch: Watch, view: View, entries: list[Entry], snapshot: Snapshot) -> Actions:
    """What a build would correct at the read's own snapshot. Raises `NotReady` if it is large."""
    first, order = entries[0], automatic.order_for(entries, view.ours)
    job = next(
        (
            State.read(snapshot.partition, job_id)
            for job_id, claimed in view.catalog.claims.items()
            if claimed.fix and first.declaration.text in claimed.counted
        ),
        None,
    )
    for entry in entries:
        if obstacle := _obstacle(view, entry):
            raise _not_ready(entry, job if entry is first else None, obstacle)
    scope = Scope(order)
    if not (job and job.parts) and tasklets.run(ranges.is_small(snapshot, scope)):
        alone = Sharing(inherited=view.catalog.inherited())  # Other versions have no say here.
        found = in_memory.compare(
            snapshot, scope, alone, seconds=errands.SECONDS, room=_IN_MEMORY_BYTES
        )
        if found and not found.findings.incomplete:
            return found.corrections
    if watch.registers and automatic.is_on() and (run := automatic.runner_for(snapshot.partition)):
        seconds = agenda.seconds_to_work(view.catalog, view.ours)
        if seconds is not None and (job is None or job.is_abandoned):
            run(seconds)
        raise _not_ready(first, job, "Upkeep will start the job as soon as it may.")
    raise _not_ready(first, job, f"Nothing here is running its job. {_BY_HAND}")


_BY_HAND = "Run `gcounter recount --fix`, or start upkeep in a process that has its model."


def _obstacle(view: View, entry: Entry) -> str | None:
    """Why this process cannot count an entry, however small its kind."""
    if entry.undeclared_at:
        return "It is no longer declared, so saves have stopped counting it."
    if entry.problem:
        return f"Its job could not build it: {entry.problem}"
    if entry.declaration.id not in view.ours:
        return f"This process has not imported its model. {_BY_HAND}"
    others = view.catalog.foreign([entry.declaration.text], view.ours)
    return next((sharing.describe(e) for e in others if not e.declaration.is_imported), None)


def _not_ready(entry: Entry, job: State | None, otherwise: str) -> NotReady:
    declaration, progress = entry.declaration, job.progress if job and not job.is_stalled else None
    why = f"A job is counting them. {progress}." if progress else otherwise
    return NotReady(
        f"{declaration.name!r} does not count all of {declaration.model}'s entities. {why}",
        declaration.name,
        progress,
    )
