"""The jobs that a process does without upkeep: small ones, while it is using the namespace."""

import contextlib
import functools
import logging
import threading
import time
from concurrent import futures

from google.api_core.exceptions import GoogleAPIError

from .._catalog import catalog as catalogs
from .._catalog.catalog import Catalog, Order
from .._catalog.held import Held
from .._errors import Contention
from .._jobs import agenda, automatic, ranges
from .._jobs.automatic import Runner
from .._jobs.scopes import Scope, can_run
from .._jobs.state import State
from .._jobs.steps import Outcome, Worker
from .._maintenance import scheduler
from .._maintenance.folding import Fold
from .._ndb import blocks, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Partition
from .._process import process

log = logging.getLogger("gcounter.jobs")

SECONDS = 5.0
"""After this, an errand takes no further step. The next goes on from there."""
WAIT_SECONDS = 10.0
"""After this, a read that waits for a build counts the kind in memory."""
_POLL_SECONDS = 0.1
_FOLD_SECONDS = 2.0


def see_to_due_work(
    partition: Partition, catalog: Catalog, ours: Held, runner: Runner | None
) -> None:
    """Hand it to upkeep. With none, do the small checks, and leave builds to the first read."""
    seconds = agenda.seconds_to_work(catalog, ours)
    if runner and seconds is not None:
        runner(seconds)
    elif seconds == 0:
        unbuilt = [entry.declaration.text for entry in catalog.declared() if not entry.is_built]
        for order in _orders(catalog, ours):
            if order.cleared or not set(order.counted) <= set(unbuilt):
                work = functools.partial(run_if_small, partition, order, ours)
                scheduler.submit_in(partition, ("catalog", order), work, lane=scheduler.Lane.SLOW)


def build(partition: Partition, catalog: Catalog, ours: Held, texts: list[str]) -> bool:
    """Run the small jobs that these families wait for, or wait a while for the threads that do.

    The caller's own thread could not: a job's commit may wait for its transaction's locks.
    False if there is none to try.
    """
    orders = [order for order in _orders(catalog, ours) if any(map(order.overlaps, texts))]
    builds = [
        scheduler.submit_in(
            partition, ("build", each), functools.partial(run_if_small, partition, each, ours)
        )
        for each in orders
    ]
    futures.wait(builds, max(min(WAIT_SECONDS, blocks.seconds_left() / 2), 0))
    return bool(orders)


def _orders(catalog: Catalog, ours: Held) -> list[Order]:
    """The automatic jobs that are due, or have begun."""
    begun = [o for o in catalog.claims.values() if o.purpose == "automatic" and can_run(o, ours)]
    return [*begun, *automatic.due_orders(catalog, ours)] if automatic.is_on() else []


def run_if_small(partition: Partition, order: Order, ours: Held) -> None:
    try:
        if tasklets.run(ranges.is_small(Snapshot(partition), Scope(order))):
            _run(partition, order, ours)
    except Exception as error:  # The job keeps the problem, or a later errand goes on with it.
        log.warning("Could not build or check %s: %s", ", ".join(order.texts), error)


def _run(partition: Partition, order: Order, ours: Held) -> None:
    deadline, name = time.monotonic() + SECONDS, f"{process.name}-{threading.get_ident()}"
    if job_id := automatic.start(partition, order, ours, name) or _claimed(partition, order):
        worker = Worker(partition, job_id, name, folds=False)
        while (outcome := worker.step()) is not Outcome.ENDED and time.monotonic() < deadline:
            if outcome is Outcome.BUSY:
                if not _may_end_soon(worker):
                    break
                time.sleep(_POLL_SECONDS)
        if outcome is not Outcome.ENDED:
            worker.release()
        elif worker.result and worker.result.findings.wrong:
            _fold_briefly(partition)


def _claimed(partition: Partition, order: Order) -> str | None:
    claims = catalogs.read(Snapshot(partition)).value.claims
    return next((job_id for job_id, claimed in claims.items() if claimed == order), None)


def _may_end_soon(worker: Worker) -> bool:
    """Whether another worker has just been at its job. To wait is cheaper than to count as well."""
    state = State.read(worker.partition, worker.job_id)
    return not state or (
        state.job.value.lease.worker != worker.name and state.idle_seconds < SECONDS
    )


def _fold_briefly(partition: Partition) -> None:
    with contextlib.suppress(GoogleAPIError, Contention), blocks.time_limit(_FOLD_SECONDS):
        Fold(partition, None).run(spare_young=True)
