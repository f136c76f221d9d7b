"""Reading and storing the catalog: its row, a backup of that row, and its time zone rules."""

import functools
import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._errors import DamagedRow
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Entity, EntityResult, Key, Mutation, Partition, identity
from .._process import process
from .._rules import zones
from .._rules.counts import Rules
from .._rules.declarations import Declaration
from .._storage import drafts, records
from .._storage.records import Record
from . import permanent, upgrade
from .catalog import Catalog, Writer
from .entries import Entry, State

log = logging.getLogger("gcounter.catalog")

KIND = "GCounterCatalog"
_MAIN, _BACKUP = "declarations", "declarations-backup"


@dataclass(frozen=True)
class Stored:
    """A catalog as Datastore had it at one moment. Change it through an `Edit`."""

    partition: Partition
    catalog: Catalog
    now: float
    """That moment, by Datastore's clock."""
    version: int
    """Of the main row. It is 0 if there is none."""
    needs_repair: bool
    """Whether the main row was damaged or deleted, or has forgotten a final entry."""
    legacy: upgrade.Legacy | None

    @property
    def time(self) -> int:
        """The same moment in microseconds, for a snapshot."""
        return round(self.now * 1e6)

    @property
    def exists(self) -> bool:
        return bool(self.version or self.needs_repair)


@dataclass
class Edit:
    """A change to a stored catalog, with the other writes that belong in its commit."""

    stored: Stored
    catalog: Catalog = field(init=False)
    writes: list[Mutation] = field(default_factory=list)
    transaction: bytes = b""
    """The one to commit in, if the change depends on other rows than the catalog's."""

    def __post_init__(self) -> None:
        self.catalog = self.stored.catalog.copy()

    @property
    def now(self) -> float:
        return self.stored.now

    @property
    def is_empty(self) -> bool:
        return self.catalog == self.stored.catalog and not (self.writes or self.stored.needs_repair)


def read(
    snapshot: Snapshot, earlier: Stored | None = None, *, thorough: bool = False
) -> Task[Stored]:
    """With an `earlier` copy, this can usually skip the backup and 2.0.0's row, and bill one read.

    If it is `thorough`, it looks for forgotten entries even if nothing hints that there are any.
    """
    partition = snapshot.partition
    keys = {name: partition.key(KIND, name) for name in (_MAIN, _BACKUP, upgrade.ROW)}
    known = earlier.legacy if earlier else None
    wanted = list(keys)
    if earlier and earlier.version:
        wanted = [_MAIN, upgrade.ROW] if known else [_MAIN]
    found = yield from snapshot.lookup(keys[name] for name in wanted)
    main, backup, legacy_row = (found.get(identity(key)) for key in keys.values())

    catalog = _parse(main, snapshot)
    needs_repair = catalog is None and bool(main or backup)
    if catalog is None and _BACKUP not in wanted:
        return (yield from read(snapshot, thorough=True))
    if catalog and catalog.legacy_version and upgrade.ROW not in wanted:
        legacy_row = next(iter((yield from snapshot.lookup([keys[upgrade.ROW]])).values()), None)
    now, version = (snapshot.time or 0) / 1e6, main.version if main else 0
    # With both rows lost, so are the notes of the writers.
    unknown_writers = {"unknown": Writer(now, {})} if needs_repair else {}
    catalog = catalog or _parse(backup, snapshot) or Catalog(writers=unknown_writers)
    before = earlier.catalog if earlier else catalog
    if thorough or needs_repair or permanent.may_be_forgotten(catalog, before):
        needs_repair |= yield from permanent.restore(snapshot, catalog)
    yield from _load_zone_rules(snapshot, catalog)
    legacy = (yield from upgrade.read(snapshot, legacy_row, catalog, known)) if legacy_row else None
    return Stored(partition, catalog, now, version, needs_repair, legacy)


def _parse(result: EntityResult | None, snapshot: Snapshot) -> Catalog | None:
    if result is None:
        return None
    try:
        record = Record.parse(result, Catalog, snapshot)
    except DamagedRow as error:
        log.error("%s It is restored from its backup, or else made again from the models.", error)
        return None
    for entry in record.value.entries.values():
        entry.share_memory()
    return _stamp_changes(record)


def _stamp_changes(record: Record[Catalog]) -> Catalog:
    """A commit does not know its own time, so a change takes the time of the row that holds it."""
    for entry in record.value.changed():
        entry.changed_at = record.updated
    return record.value


def save(edit: Edit, beside: Sequence[Record[Any]] = ()) -> Task[Stored]:
    """Store an edit and other records in one commit. Raises `Overtaken` if any of them is stale."""
    stored, catalog = edit.stored, edit.catalog
    record = Record(stored.partition.key(KIND, _MAIN), catalog, stored.version)
    misses = {
        entry.miss_counter: 1 for entry in catalog.changed() if entry.state is not State.READY
    }

    def other_writes() -> Iterator[Mutation]:
        backup = record.entity()
        backup.key.CopyFrom(stored.partition.key(KIND, _BACKUP))
        yield Mutation(upsert=backup)
        yield from edit.writes
        yield from permanent.writes(stored.partition, stored.catalog, catalog)
        yield from _zone_writes(stored.partition, stored.catalog, catalog)
        yield from drafts.inserts(stored.partition, misses)

    yield from records.save([record, *beside], other_writes, edit.transaction)
    saved = _stamp_changes(record)
    return replace(
        stored, catalog=saved, now=record.updated, version=record.version, needs_repair=False
    )


# Time zone rules are too large for the catalog's row, so each set has a row named by its digest.


class _KnownZones(dict[str, bytes]):
    """The packed rules that this process has seen, by digest."""


def _known_zones() -> _KnownZones:
    return process.state(_KnownZones)


def use_installed_zones(entry: Entry, declaration: Declaration) -> None:
    """Have an entry count by the rules of this process's `tzdata` package."""
    if packed := zones.pack(declaration):
        entry.zones = _digest(packed)
        entry.zones_version, _known_zones()[entry.zones] = zones.VERSION, packed


def has_outdated_zones(entry: Entry) -> bool:
    is_lost = entry.zones not in _known_zones()
    return bool(entry.zones) and (is_lost or entry.zones_version < zones.VERSION)


def _digest(packed: bytes) -> str:
    return hashlib.blake2b(packed, digest_size=12).hexdigest()


def _zones_key(partition: Partition, digest: str) -> Key:
    return partition.key(KIND, f"zones-{digest}")


def _zones_in(catalog: Catalog) -> set[str]:
    return {entry.zones for entry in catalog.entries.values() if entry.zones}


def _load_zone_rules(snapshot: Snapshot, catalog: Catalog) -> Task[None]:
    for digest in _zones_in(catalog) - _known_zones().keys():
        found = yield from snapshot.lookup([_zones_key(snapshot.partition, digest)])
        for result in found.values():
            packed = result.entity.properties["rules"].blob_value
            if _digest(packed) == digest:
                _known_zones()[digest] = packed


def _zone_writes(partition: Partition, before: Catalog, after: Catalog) -> Iterator[Mutation]:
    """All the rules are written again whenever an entry changes, which restores any lost row."""
    needed = _zones_in(after)
    for digest in _zones_in(before) - needed:
        yield Mutation(delete=_zones_key(partition, digest))
    for digest in needed & _known_zones().keys() if after.changed() else needed - _zones_in(before):
        row = Entity(key=_zones_key(partition, digest))
        row.properties["rules"].blob_value = _known_zones()[digest]
        row.properties["rules"].exclude_from_indexes = True
        yield Mutation(upsert=row)


def rules_of(entries: Iterable[Entry]) -> Rules:
    """What counts by these entries. Namespaces with the same entries get the same object."""
    return _rules(tuple((e.declaration, _known_zones().get(e.zones)) for e in entries))


@functools.lru_cache(maxsize=256)
def _rules(parts: tuple[tuple[Declaration | None, bytes | None], ...]) -> Rules:
    known = [(declaration, packed) for declaration, packed in parts if declaration]
    packed_by_id = {declaration.id: packed for declaration, packed in known if packed}
    return Rules([declaration for declaration, _ in known], packed_by_id)
