"""The last part of a purge: removing what is left of counters once they are at 0.

That is their retired history, and the reports that name them.
"""

from collections.abc import Iterable

from .._catalog import leases, upgrade
from .._catalog.catalog import Catalog, JobSpec
from .._names import AGGREGATES, ROOT, is_within, parent_of
from .._ndb import queries, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Key, Partition, Query
from .._process import process
from .._rules.subtrees import Subtree, family_of
from .._storage import records, retired
from . import lifecycle
from .job import History
from .tallies import Tally


def history_of(spec: JobSpec, catalog: Catalog) -> History | None:
    """The branch whose history a purge removes. None if another declaration still feeds it."""
    family = family_of(spec.families[0])
    is_subtree = isinstance(family, Subtree)
    top = family.prefix if is_subtree or family.text == family.prefix else parent_of(family.prefix)
    if not spec.cleared and (top == ROOT or catalog.feeding([Subtree(top).text])):
        return None
    query = queries.project(retired.at_or_below(top), "lineage")
    return History(query.SerializeToString(), None if is_subtree else family.text.count(":") + 1)


def delete_some(partition: Partition, history: History) -> History | None:
    """Delete a bounded number of its rows. Returns the history that is left, if any is."""
    query, most = Query.FromString(history.query), process.timings.sweep_step_rows
    rows = list(Snapshot(partition).query(query, most))
    levels = history.levels
    _delete(row.entity.key for row in rows if levels is None or retired.levels_of(row) <= levels)
    if len(rows) < most:
        return None
    return History(queries.after(query, rows[-1]).SerializeToString(), levels)


def delete_history_by_name(partition: Partition, tally: Tally) -> None:
    """For a template that shares its branch: the history of the counters that it has cleared."""
    cleared = tally.stored.keys() - tally.actual.keys() - set(tally.manual)
    _delete(retired.key(partition, name) for name in cleared if not is_within(name, AGGREGATES))


def _delete(keys: Iterable[Key]) -> None:
    tasklets.run(records.delete(list(keys)))


def forget_reports(partition: Partition) -> None:
    """Purged names may remain in the latest report, in a dead job, or in an older release's."""
    for job_id in leases.latest(partition).catalog.jobs:
        lifecycle.stop_if_stalled(partition, job_id)
    stored = tasklets.run(leases.update(partition, lifecycle.discard_report)).stored
    snapshot = Snapshot(partition, time=stored.time)
    tasklets.run(upgrade.forget_names(snapshot, stored.catalog, stored.legacy))
