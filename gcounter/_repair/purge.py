"""`purge`: remove counters with their history."""

from itertools import islice

from .._catalog import catalog as catalogs
from .._catalog import sync
from .._catalog.catalog import Catalog, Order
from .._catalog.held import held
from .._errors import ModelTrackingError
from .._jobs import claims, state
from .._jobs.scopes import feeders_of
from .._maintenance.folding import fold
from .._ndb import contexts, queries, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Mutation, Partition
from .._read.branches import read_nodes
from .._rules.rules import Family
from .._rules.subtrees import Subtree
from .._storage import records, retired
from . import driving

_DELETES_PER_COMMIT = 500


def purge(family: Family) -> None:
    if contexts.live_transaction():
        raise ModelTrackingError("A purge takes many commits, so it cannot join a transaction.")
    partition = contexts.current_partition()
    with contexts.separate_context(partition.namespace):
        fold()
        catalog = sync.register(partition)
        if not _is_plainly_empty(partition, catalog, family):
            feeders = tuple(feeders_of([family.text], held()))
            driving.run(partition, Order(purpose="purge", cleared=(family.text,), feeders=feeders))
            fold()
        if isinstance(family, Subtree):
            _delete_history(partition, family.prefix)
        _forget_report(partition)
        _forget_dead_jobs(partition, catalog)


def _is_plainly_empty(partition: Partition, catalog: Catalog, family: Family) -> bool:
    """Then no kind need be scanned, as when a customer's entities have just been deleted."""
    overlapping = [
        e for e in catalog.entries.values() if e.declaration.family.reaches(family.prefix)
    ]
    if not isinstance(family, Subtree) or not all(entry.is_built for entry in overlapping):
        return False
    totals, shards = tasklets.run(read_nodes(Snapshot(partition), [family.prefix]))
    return not (shards or totals[family.prefix].is_listed)


def _delete_history(partition: Partition, top: str) -> None:
    query = retired.at_or_below(top)
    query = queries.keys_only(query)
    results = iter(Snapshot(partition).query(query))
    while some := list(islice(results, _DELETES_PER_COMMIT)):
        tasklets.run(records.delete([row.entity.key for row in some]))


def _forget_dead_jobs(partition: Partition, catalog: Catalog) -> None:
    """Their partial sums may hold the names."""
    for job_id in catalog.claims:
        claims.end_if(partition, job_id, lambda job: job.is_stalled)
    claims.clear_leftovers(partition)


def _forget_report(partition: Partition) -> None:
    """The latest check's report may list the names, as may the one that 1.0.0 has left."""
    tasklets.run(records.delete([partition.key("GCounterCheck", "latest")]))
    gone: list[Mutation] = []

    def forget(catalog: Catalog) -> None:
        gone.clear()
        if catalog.latest and catalog.latest not in catalog.claims:
            gone.append(Mutation(delete=state.job_key(partition, catalog.latest)))
            catalog.latest = ""

    catalogs.update(partition, forget, others=lambda: gone)
