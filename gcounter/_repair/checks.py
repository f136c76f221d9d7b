"""A check: a recount of every imported model that runs in the background, and keeps its report."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from .._catalog import catalog as catalogs
from .._catalog import sync
from .._catalog.catalog import Catalog, Order
from .._catalog.held import held
from .._jobs import automatic, claims
from .._jobs.findings import Findings
from .._jobs.scopes import can_run
from .._jobs.state import State
from .._ndb import contexts
from .._ndb.snapshots import Snapshot
from .._progress import Progress
from .recount import order_for

_ORPHANED = "It began under other declarations, and no process that has them is running it."


class LeftOut(NamedTuple):
    """A declaration that a check did not cover."""

    model: str
    name: str
    is_imported: bool
    """Whether this process has it, so that a new check would cover it."""


@dataclass(frozen=True, kw_only=True)
class Check:
    """A namespace's latest check."""

    job_id: str
    fix: bool
    refresh: bool
    state: Literal["running", "done", "failed"]
    started: datetime
    progress: Progress
    findings: Findings
    """Whole only once it is done."""
    left_out: list[LeftOut]
    problem: str | None
    is_abandoned: bool
    """Whether it is running, but nothing has worked on it for a while."""


def latest_check() -> Check | None:
    """The latest check of the context's namespace, if it has had one."""
    partition = contexts.current_partition()
    catalog = catalogs.read(Snapshot(partition)).value
    job_id = catalog.latest
    state = State.read(partition, job_id) if job_id else None
    if state is None:
        return None
    job = state.job.value
    is_orphan = not job.has_ended and state.is_abandoned and not can_run(job.order, held())
    has_failed = is_orphan or job.stage == "failed"
    return Check(
        job_id=job_id,
        fix=job.order.fix,
        refresh=job.order.refresh,
        state="failed" if has_failed else "done" if job.has_ended else "running",
        started=datetime.fromtimestamp(job.started, UTC),
        progress=state.progress,
        findings=job.findings,
        left_out=_left_out(catalog, job.order),
        problem=_ORPHANED if is_orphan else job.problem or None,
        is_abandoned=not (job.has_ended or is_orphan) and state.is_abandoned,
    )


def _left_out(catalog: Catalog, order: Order) -> list[LeftOut]:
    ours = [each for each in held().values() if each.id not in order.feeders]
    known = (entry.declaration for entry in catalog.declared())
    others = [each for each in known if not each.is_imported and each.id not in order.feeders]
    return sorted({LeftOut(each.model, each.name, each.is_imported) for each in ours + others})


def start_check(*, fix: bool, refresh: bool = False) -> str | None:
    """Give the new job's id. None if there is nothing to check, or a running one has to do.

    Only a repair takes the place of a running check, and nothing takes a repair's.
    """
    sync.register(contexts.current_partition())  # Or its result would be noted on no declaration.
    return _start(fix=fix, refresh=refresh)


def start_routine_check() -> str | None:
    """A check for an alert. What a job is yet to build has not drifted, so it is left out."""
    catalog = sync.register(contexts.current_partition())
    due = (catalog.entries[name] for name in automatic.due_times(catalog, held()))
    return _start(leaving_out=[e.declaration.text for e in due if catalog.is_building(e)])


def _start(
    *, fix: bool = False, refresh: bool = False, leaving_out: Iterable[str] = ()
) -> str | None:
    order = order_for(fix=fix, refresh=refresh, is_kept=True, leaving_out=leaving_out)
    latest = latest_check()
    running = latest if latest and latest.state == "running" else None
    if not order.counted or (running and (running.fix or running.refresh or not (fix or refresh))):
        return None
    seen = latest.job_id if latest else ""
    return claims.start(
        contexts.current_partition(),
        order,
        is_wanted=lambda now: now.latest == seen or now.latest not in now.claims,
    )
