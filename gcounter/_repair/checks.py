"""A check: a recount of every imported model that runs in the background, and keeps its report."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from .._catalog import catalog as catalogs
from .._catalog import sync
from .._catalog.held import held
from .._jobs import claims
from .._jobs.findings import Findings
from .._jobs.scopes import can_run
from .._jobs.state import State
from .._ndb import contexts
from .._ndb.snapshots import Snapshot
from .._progress import Progress
from .recount import order_for

_ORPHANED = "It began under other declarations, and no process that has them is running it."


@dataclass(frozen=True, kw_only=True)
class Check:
    """A namespace's latest check."""

    job_id: str
    fix: bool
    state: Literal["running", "done", "failed"]
    started: datetime
    progress: Progress
    findings: Findings
    """Whole only once it is done."""
    problem: str | None
    is_abandoned: bool
    """Whether it is running, but nothing has worked on it for a while."""


def latest_check() -> Check | None:
    """The latest check of the context's namespace, if it has had one."""
    partition = contexts.current_partition()
    job_id = catalogs.read(Snapshot(partition)).value.latest
    state = State.read(partition, job_id) if job_id else None
    if state is None:
        return None
    job = state.job.value
    is_orphan = not job.has_ended and state.is_abandoned and not can_run(job.order, held())
    has_failed = is_orphan or job.stage == "failed"
    return Check(
        job_id=job_id,
        fix=job.order.fix,
        state="failed" if has_failed else "done" if job.has_ended else "running",
        started=datetime.fromtimestamp(job.started, UTC),
        progress=state.progress,
        findings=job.findings,
        problem=_ORPHANED if is_orphan else job.problem or None,
        is_abandoned=not (job.has_ended or is_orphan) and state.is_abandoned,
    )


def start_check(*, fix: bool, refresh: bool = False) -> str | None:
    """Give the new job's id. None if a running check does as much, or there is nothing to check."""
    partition, latest = contexts.current_partition(), latest_check()
    order = order_for(fix=fix, refresh=refresh, is_kept=True)
    if not order.counted or (latest and latest.state == "running" and latest.fix >= fix):
        return None
    if fix or refresh:
        sync.register(partition)
    seen = {latest.job_id if latest else ""}
    return claims.start(
        partition, order, is_wanted=lambda now: now.latest in seen or now.latest not in now.claims
    )
