"""The repairs that no shard can make: unreadable rows, and parents that misstate their children.

A fold changes a parent and its children alike. So the amount by which they disagreed at the job's
snapshot still holds later, and can be taken off the parent.
"""

from collections.abc import Callable

from .._catalog import catalog as catalogs
from .._catalog.catalog import Catalog
from .._errors import DamagedRow
from .._names import ROOT, parent_of
from .._ndb import rpc, tasklets
from .._ndb.queries import of_kind
from .._ndb.snapshots import Snapshot
from .._ndb.wire import EntityResult, Mutation, Partition
from .._process import process
from .._read.branches import read_totals
from .._rules.rules import Family
from .._storage import layout, retired, tree
from .._storage.records import Record
from .._storage.shards import Shard
from .._storage.totals import Total
from .state import Job, id_of
from .tallies import Tally

_DELETES_PER_COMMIT = 20


def take_turn(job: Record[Job]) -> bool:
    """Whether a job may mend parents. It may not if another has since its snapshot.

    Every recount reads the whole tree, so two of unrelated kinds would each take off one amount.
    """
    job_id, plan = id_of(job), job.value.plan

    def take(catalog: Catalog) -> None:
        if plan and catalog.mender == plan.sharing.last_mender:
            catalog.mender = job_id

    return catalogs.update(job.partition, take).mender == job_id


def mend_parents(partition: Partition, tally: Tally, parents: list[str]) -> list[Mutation]:
    """The guarded writes that make these totals agree with their children."""
    totals = tasklets.run(read_totals(Snapshot(partition), tree.nodes_of(parents)))
    was_listed = {name: total.is_listed for name, total in totals.items()}
    for name in parents:
        totals[name].below.value -= tally.extra_sum.get(name, 0)
        totals[name].children -= tally.extra_children.get(name, 0)
    for name in sorted(totals.keys() - {ROOT}, key=len, reverse=True):  # Children before parents.
        totals[parent_of(name)].children += totals[name].is_listed - was_listed[name]

    now, empty = process.clock(), [total for total in totals.values() if total.is_empty]
    return tasklets.run(retired.retire(partition, empty)) + [
        rpc.guard(Mutation(upsert=total.entity(partition, now)), total.version)
        for total in totals.values()
        if not total.is_empty
    ]


def remove_damage(job: Record[Job], snapshot: Snapshot, keep_lease: Callable[[], object]) -> None:
    """Delete the rows that the job could not read, and have whatever they held built again.

    It has tallied them as absent, and no fold can have changed them since.
    """
    keys = []
    for result in snapshot.query(of_kind(layout.KIND), first_batch=16):
        keep_lease()
        if _is_damaged(result):
            keys.append(job.partition.key(layout.KIND, result.entity.key.path[-1].name))
    for start in range(0, len(keys), _DELETES_PER_COMMIT):
        found = tasklets.run(Snapshot(job.partition).lookup(keys[start:][:_DELETES_PER_COMMIT]))
        _delete(job, [row for row in found.values() if _is_damaged(row)])


def _delete(job: Record[Job], rows: list[EntityResult]) -> None:
    def mark_unbuilt(catalog: Catalog) -> None:
        for entry in catalog.declared():
            if any(_may_hold(row, entry.declaration.family) for row in rows):
                entry.is_built, entry.due = False, process.clock()
                entry.older_jobs = tuple(other for other in catalog.claims if other != id_of(job))

    deletes = [rpc.guard(Mutation(delete=row.entity.key), row.version) for row in rows]
    catalogs.update(job.partition, mark_unbuilt, beside=[job], others=lambda: deletes)


def _is_damaged(row: EntityResult) -> bool:
    try:
        (Shard if layout.is_shard(row.entity.key) else Total).read(row)
    except DamagedRow:
        return True
    return False


def _may_hold(row: EntityResult, family: Family) -> bool:
    """A total's index of paths tells its name, unless that is damaged too. The root has none."""
    path = row.entity.properties.get("path")
    name = path.blob_value.decode(errors="replace") if path else ROOT
    is_named = row.entity.key == Total.key(Partition.of(row.entity.key), name)
    return (name != ROOT and family.owns(name)) if is_named else True
