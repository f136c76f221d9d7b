"""Aggregates that cannot be rebuilt: those of events, and those that keep deleted entities.

Such an entry is *permanent*, and once it is ready it is *final*: see `Entry.is_final`. If the
catalog forgot that, a build would start the aggregate again. So each final entry is also stored in
a row of its own, which outlives a catalog that is deleted, or replaced by importing an older one.
"""

from collections.abc import Iterator

from .._ndb import queries
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Mutation, Partition
from .._rules import held as models
from .._storage import layout
from .._storage.records import Record
from .catalog import Catalog
from .entries import Entry, State

KIND = "GCounterDeclaration"


def may_be_forgotten(catalog: Catalog, earlier: Catalog) -> bool:
    """Whether this process knows of a permanent entry that a catalog does not list as final."""
    known = {name for name, declaration in models.held().items() if declaration.is_permanent}
    for each in catalog, earlier:
        known.update(name for name, entry in each.entries.items() if entry.is_permanent)
    return not known <= catalog.final().keys()


def restore(snapshot: Snapshot, catalog: Catalog) -> Task[bool]:
    """Put the final entries that a catalog has forgotten back in it. True if there were any."""
    forgotten, listed = {}, catalog.final()
    for row in (yield from snapshot.fetch(queries.of_kind(KIND), lambda row: row)):
        name = row.entity.key.path[-1].name
        if name not in listed and (
            entry := layout.read_data_or_log(row.entity, Entry, "It cannot be restored.")
        ):
            entry.changed_at = entry.changed_at or row.update_time.ToMicroseconds() / 1e6
            forgotten[name] = entry
    catalog.entries |= forgotten
    return bool(forgotten)


def writes(partition: Partition, before: Catalog, after: Catalog) -> Iterator[Mutation]:
    """The mutations that keep the backup rows in step with the catalog's final entries.

    Whenever any entry changes, all the rows are written again, which restores a lost one.
    """
    final = after.final()
    for name in before.final().keys() - final.keys():
        yield Mutation(delete=partition.key(KIND, name))
    if after.changed():
        for name, entry in final.items():
            yield Mutation(upsert=Record(partition.key(KIND, name), entry).entity())


def admit_empty_kinds(snapshot: Snapshot, catalog: Catalog, before: Catalog) -> Task[None]:
    """Let a model that has no entities yet join a final aggregate that it inherits.

    A model that has entities stays in conflict, because no build can separate its share of the
    counts from the other models' shares.
    """
    for name, entry in catalog.entries.items():
        is_joining = entry.is_permanent and entry.state is State.CONFLICT
        if is_joining and name not in before.entries:
            has_entities = yield from snapshot.exists(queries.of_kind(entry.kind))
            entry.state = State.CONFLICT if has_entities else State.READY
