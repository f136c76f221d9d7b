"""What a namespace's jobs need from whoever runs upkeep."""

from typing import NamedTuple

from .._catalog import catalog as catalogs
from .._catalog.catalog import Catalog
from .._catalog.entries import DAY
from .._catalog.held import Held, held
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Partition
from .._process import process
from . import automatic, claims
from .scopes import can_run
from .state import LEASE_SECONDS, State

LOOK_AHEAD_SECONDS = 3600
"""No wake-up is set for later. It would start a version that has been out of use for long."""


class Agenda(NamedTuple):
    workers: dict[str, int]
    """How many more each job could use, by its id."""
    again_in: float | None
    """When to look again, in seconds. While a job runs, that replaces any step that is lost."""


def running(catalog: Catalog, ours: Held) -> list[str]:
    """The ids of the jobs that this process may work on."""
    return [
        job_id
        for job_id, order in catalog.claims.items()
        if can_run(order, ours) and (order.purpose != "automatic" or automatic.is_on())
    ]


def seconds_to_work(catalog: Catalog, ours: Held) -> float | None:
    """0 if there is a job to start or to go on with now. None if there is none in sight."""
    if running(catalog, ours):
        return 0
    soonest = min(automatic.due_times(catalog, ours).values(), default=None)
    wait = None if soonest is None else max(soonest - process.clock(), 0)
    return wait if wait is not None and wait <= LOOK_AHEAD_SECONDS else None


def tend(partition: Partition) -> Agenda:
    """Start the jobs that are due. It does not count as a use of this process's declarations."""
    ours, catalog = held(), catalogs.read(Snapshot(partition)).value
    if orders := automatic.due_orders(catalog, ours):
        for order in orders:
            automatic.start(partition, order, ours)
        catalog = catalogs.read(Snapshot(partition)).value
    states = {job_id: State.read(partition, job_id) for job_id in running(catalog, ours)}
    workers = {job_id: state.workers_wanted for job_id, state in states.items() if state}
    for job_id in catalog.claims.keys() - workers.keys():
        claims.end_if(partition, job_id, lambda state: state.idle_seconds > DAY)
    return Agenda(workers, LEASE_SECONDS if workers else seconds_to_work(catalog, ours))
