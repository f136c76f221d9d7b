"""Running a job to its end in the caller's thread."""

import contextlib
import secrets
import time
from collections.abc import Callable

from google.api_core.exceptions import GoogleAPIError

from .._catalog import catalog as catalogs
from .._catalog.catalog import Order
from .._errors import Contention, ModelTrackingError, SnapshotExpired
from .._jobs import claims
from .._jobs.findings import Drift, Findings
from .._jobs.state import State
from .._jobs.steps import Outcome, Worker
from .._ndb import blocks
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Partition
from .._progress import Report
from .._ready.watch import Watch

WORKERS = 8
POLL_SECONDS = 0.2
_ATTEMPTS = 5


def run(
    partition: Partition,
    order: Order,
    *,
    workers: int = WORKERS,
    on_progress: Report = lambda _: None,
    on_drift: Callable[[dict[str, Drift]], object] = lambda _: None,
) -> Findings:
    """Take up the same job if it was left unfinished, or else start one."""
    name = secrets.token_hex(8)
    try:
        for _ in range(_ATTEMPTS):
            resumed = _abandoned(partition, order)
            job_id = resumed or claims.start(partition, order, worker=name)
            worker = Worker(
                partition,
                job_id or "",
                name,
                ranges_at_once=workers,
                on_progress=on_progress,
                on_drift=on_drift,
            )
            try:
                _work(worker)
            except SnapshotExpired:
                if not resumed:
                    raise
            if worker.result and worker.result.stage == "done":
                return worker.result.findings
    finally:
        Watch.forget(partition)
    raise Contention(f"Other jobs took this one's place, {_ATTEMPTS} times running.")


def _abandoned(partition: Partition, order: Order) -> str | None:
    for job_id, claimed in catalogs.read(Snapshot(partition)).value.claims.items():
        state = State.read(partition, job_id) if claimed == order else None
        if state and (state.is_abandoned or not state.job.value.lease.worker):
            return job_id
    return None


def _work(worker: Worker) -> None:
    try:
        while (outcome := worker.step()) is not Outcome.ENDED:
            if outcome is Outcome.BUSY:
                time.sleep(POLL_SECONDS)
    except BaseException:
        with contextlib.suppress(GoogleAPIError, ModelTrackingError), blocks.time_limit(2):
            worker.release()
        raise
