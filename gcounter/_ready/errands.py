"""The jobs that a process does without upkeep: small ones, while it is using the namespace."""

import contextlib
import logging
import threading
import time

from google.api_core.exceptions import GoogleAPIError

from .._catalog import catalog as catalogs
from .._catalog.catalog import Catalog, Order
from .._catalog.held import Held
from .._errors import Contention
from .._jobs import agenda, automatic, ranges
from .._jobs.automatic import Runner
from .._jobs.scopes import Scope, can_run
from .._jobs.steps import Outcome, Worker
from .._ndb import blocks, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Partition
from .._process import process
from .._upkeep.folding import Fold

log = logging.getLogger("gcounter.jobs")

SECONDS = 5.0
"""After this, an errand takes no further step. The next goes on from there."""
_FOLD_SECONDS = 2.0
_GOING = (Outcome.WORKED, Outcome.PLANNED)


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
            if not set(order.counted) <= set(unbuilt):
                run_if_small(partition, order, ours)


def build(partition: Partition, catalog: Catalog, ours: Held, texts: list[str]) -> bool:
    """Run the small jobs that these families wait for. False if there is none to try."""
    orders = [order for order in _orders(catalog, ours) if any(map(order.overlaps, texts))]
    for order in orders:
        run_if_small(partition, order, ours)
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
    claims = catalogs.read(Snapshot(partition)).value.claims
    job_id = next((each for each in claims if claims[each] == order), None)
    if job_id := job_id or automatic.start(partition, order, ours, name):
        worker = Worker(partition, job_id, name, folds=False)
        while (outcome := worker.step()) in _GOING and time.monotonic() < deadline:
            pass
        if outcome is not Outcome.ENDED:
            worker.release()
        elif worker.result and worker.result.findings.wrong:
            _fold_briefly(partition)


def _fold_briefly(partition: Partition) -> None:
    seconds = min(_FOLD_SECONDS, blocks.seconds_left() / 4)
    with contextlib.suppress(GoogleAPIError, Contention), blocks.time_limit(seconds):
        Fold(partition, None).run(spare_young=True)
