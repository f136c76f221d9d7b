"""What a process changes in the catalog because of the models that it has, or lacks."""

import logging
from collections import defaultdict
from collections.abc import Container, Mapping

import msgspec

from .._errors import UnreadableRow
from .._names import parent_of
from .._ndb import queries
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._process import process
from .._read import values
from .._rules import held as models
from .._rules.declarations import Declaration
from .._rules.rules import Family
from .._rules.subtrees import family_of
from .._storage import layout, totals
from .._storage.shards import Shard
from . import rows, upgrade
from .catalog import Catalog, overlapping
from .entries import Entry, State
from .rows import Edit

log = logging.getLogger("gcounter.catalog")

_UNHELD_VERSIONS_KEPT = 2
_MOST_PROBED_ROWS = 1000


def reconcile(edit: Edit) -> None:
    """Add this process's declarations, and note which of the stored ones it holds or lacks."""
    catalog, now, held = edit.catalog, edit.now, models.held()
    if not (held or edit.stored.exists):
        return
    for refused in admit(edit, held).values():
        log.error(does_not_fit(refused.name))
    edit.writes += upgrade.follow(catalog, edit.stored.legacy, now)
    for name, entry in catalog.entries.items():
        if name in held and entry.state is not State.UNDECLARED:
            entry.note_held(now, is_plain=models.is_plain(held[name]))
            entry.note_code(models.code_version(held[name]))
        if name in held and entry.state is State.CONFLICT and _is_uncontested(edit, entry):
            catalog.take_over(entry, held)
    _drop_unused(catalog, held, now)
    _update_zones(catalog, now)


def _is_uncontested(edit: Edit, entry: Entry) -> bool:
    return not any(rival.is_in_use(edit.now) for rival in edit.catalog.rivals(entry, models.held()))


# Adding declarations


def admit(edit: Edit, declarations: Mapping[str, Declaration]) -> dict[str, Entry]:
    """Give an entry to each declaration that has none. Returns the entries that do not fit."""
    catalog, now, legacy, held = edit.catalog, edit.now, edit.stored.legacy, models.held()
    new = {
        name: declaration
        for name, declaration in declarations.items()
        if name not in catalog.entries or catalog.entries[name].state is State.UNDECLARED
    }
    if not new:
        return {}
    earlier = Catalog(entries=catalog.counted())
    adopted = upgrade.adopt(catalog, legacy, new) if legacy else {}
    room, refused = process.timings.catalog_bytes - _size(catalog.entries), {}
    for name in {**adopted, **new}:  # The adopted come first, as they say where shared rows lie.
        declaration = new[name]
        entry = adopted.get(name) or Entry.of(_located(catalog, declaration), State.BUILDING)
        entry.registered_at = now
        if entry.is_of_events and not _is_being_cleared(catalog, entry.family):
            entry.state = State.READY
        if name in held:
            entry.note_held(now, is_plain=models.is_plain(declaration))
        rows.use_installed_zones(entry, declaration)
        _plan_checks(entry, earlier, now)

        room -= _size({name: entry})
        if room < 0:
            room += _free_room(catalog, held, now, needed=-room)
        if room < 0:
            room += _size({name: entry})
            refused[name] = entry
            continue

        catalog.entries[name] = entry
        if earlier.rivals(entry, held):
            entry.state = State.CONFLICT
    if legacy:
        upgrade.take_over(catalog, legacy)
    return refused


def _is_being_cleared(catalog: Catalog, family: str) -> bool:
    """Whether an aggregate of events was declared again while its old rows remain."""
    return any(e.family == family and not e.is_final for e in catalog.entries.values())


def does_not_fit(name: str) -> str:
    return (
        f"The catalog of this namespace is full, so {name!r} is not counted. "
        "Remove some declarations from your models, or purge some that `define` has stored."
    )


def _located(catalog: Catalog, declaration: Declaration) -> Declaration:
    """Models that share an aggregate share its rows, wherever those lie."""
    for entry in catalog.entries.values():
        is_same = (entry.name, entry.fingerprint) == (declaration.name, declaration.fingerprint)
        if is_same and declaration.is_aggregate:
            return declaration.at(entry.rows)
    return declaration


def _plan_checks(entry: Entry, earlier: Catalog, now: float) -> None:
    """At a kind's first declaration, instances without gcounter may still be writing it."""
    of_its_kind = [
        e for e in earlier.entries.values() if e.kind == entry.kind and not e.is_of_events
    ]
    if not of_its_kind:
        entry.start_checks(now)
    for other in of_its_kind:
        if other.check_at > now and other.check_interval:  # So that they share each scan.
            entry.check_at, entry.check_interval = other.check_at, other.check_interval


def _size(entries: Mapping[str, Entry]) -> int:
    """With room for each entry to grow by the results of its jobs."""
    return len(msgspec.json.encode(entries)) + 150 * len(entries)


def _free_room(catalog: Catalog, held: Container[str], now: float, *, needed: int) -> int:
    """Drop the entries that have been unused for longest, and return the bytes that this frees."""
    latest_versions = {
        (e.model, e.name): e for e in sorted(catalog.entries.values(), key=_last_held)
    }
    freed = 0
    for name, entry in sorted(catalog.entries.items(), key=lambda item: item[1].held_at):
        is_unused = (
            not entry.is_in_use(now) or entry is not latest_versions[entry.model, entry.name]
        )
        if freed < needed and is_unused and name not in held and not entry.stays_until_purged:
            freed += _size({name: entry})
            if entry.is_counted:
                catalog.drop(entry)
            if entry.state is State.UNDECLARED and (entry.is_aggregate or not entry.changed_at):
                freed -= _size({name: entry})  # The entry stays for its miss, or for its rows.
            else:
                del catalog.entries[name]
    return freed


def _last_held(entry: Entry) -> float:
    return entry.held_at


# Dropping declarations


def _drop_unused(catalog: Catalog, held: Mapping[str, Declaration], now: float) -> None:
    """Time counts towards a drop only in a process that has the kind, or shares the counters."""
    unheld = {
        name: entry
        for name, entry in catalog.entries.items()
        if not (name in held or entry.stays_until_purged or entry.is_in_use(now))
    }
    kinds = models.available_code().keys() if unheld else ()
    families = frozenset(catalog.entries[name].family for name in held.keys() & catalog.entries)
    versions = defaultdict[tuple[str, str], list[Entry]](list)
    for name, entry in unheld.items():
        if entry.state is State.CONFLICT:
            del catalog.entries[name]
        elif entry.is_counted and (entry.kind in kinds or overlapping(entry.family, families)):
            entry.note_lacked(now)
            if entry.unheld_seconds >= process.timings.unheld_kept:
                catalog.drop(entry)
            else:
                versions[entry.model, entry.name].append(entry)
    for entries in versions.values():
        for entry in sorted(entries, key=_last_held)[:-_UNHELD_VERSIONS_KEPT]:
            catalog.drop(entry)


def _update_zones(catalog: Catalog, now: float) -> None:
    """Newer rules replace the stored ones. One check then moves the entities whose day changed."""
    for entry in catalog.counted().values():
        if rows.has_outdated_zones(entry) and (declaration := entry.declaration):
            earlier = entry.zones
            rows.use_installed_zones(entry, declaration)
            if entry.zones != earlier:
                # The commit of this change, too, may take a while to land.
                entry.check_at = now + 2 * process.timings.spread
                entry.is_recounted = False


# Which declarations need a build


def skip_needless_builds(edit: Edit) -> Task[None]:
    """Make the new entries of empty kinds ready. Call it only when no other process is writing."""
    before, catalog = edit.stored.catalog, edit.catalog
    if not (new := new_and_unbuilt(edit)):
        return
    needing = {e.family for e in catalog.changed() if e.state is State.UNDECLARED}
    needing |= {e.family for e in catalog.entries.values() if _is_unbuilt(e) and e not in new}
    snapshot = Snapshot(edit.stored.partition, transaction=edit.transaction)
    if edit.stored.exists or (yield from snapshot.exists(queries.of_kind(None))):
        needing |= yield from _families_to_build(snapshot, new, before)
    for entry in new:
        if not overlapping(entry.family, frozenset(needing)):
            entry.state = State.READY


def invalidate_sharers(edit: Edit) -> None:
    """A reader with an old catalog knows only the earlier entries, so those get a miss too."""
    for sharer in edit.catalog.feeding(e.family for e in new_and_unbuilt(edit)).values():
        sharer.invalidate()


def new_and_unbuilt(edit: Edit) -> list[Entry]:
    earlier = edit.stored.catalog.counted()
    return [e for name, e in edit.catalog.entries.items() if name not in earlier and _is_unbuilt(e)]


def _is_unbuilt(entry: Entry) -> bool:
    return entry.state is State.BUILDING


def _families_to_build(snapshot: Snapshot, new: list[Entry], before: Catalog) -> Task[set[str]]:
    """Those whose kind has entities, or whose counters hold something from earlier."""
    kinds = sorted({layout.KIND, *(entry.kind for entry in new)})
    found = yield from snapshot.together([snapshot.exists(queries.of_kind(k)) for k in kinds])
    has_rows = dict(zip(kinds, found, strict=True))
    needing = {entry.family for entry in new if has_rows[entry.kind]}
    if has_rows[layout.KIND] and (new := [entry for entry in new if entry.family not in needing]):
        built = {e.family for e in before.entries.values() if e.state is State.READY}
        families = sorted({entry.family for entry in new} - built)
        try:
            misses = yield from values.exact_counts(snapshot, [e.miss_counter for e in new])
            probes = [_may_have_counters(snapshot, family_of(text)) for text in families]
            found = yield from snapshot.together(probes)
        except UnreadableRow:
            return needing | {entry.family for entry in new}
        needing |= {entry.family for entry in new if misses[entry.miss_counter]}
        needing |= {text for text, may_have in zip(families, found, strict=True) if may_have}
    return needing


def _may_have_counters(snapshot: Snapshot, family: Family) -> Task[bool]:
    """It reads a bounded number of rows, and says True if that does not settle the question."""
    for query in totals.starting_with(family.prefix), layout.at_nodes([parent_of(family.prefix)]):
        scan, read = snapshot.query(query, _MOST_PROBED_ROWS, first_batch=10), 0
        while scan.has_more:
            for result in (yield from scan.next_batch()):
                is_shard, read = layout.is_shard(result.entity.key), read + 1
                counts = Shard.read(result).deltas if is_shard else totals.Total.read_count(result)
                if read == _MOST_PROBED_ROWS or any(family.owns(n) for n in counts if counts[n]):
                    return True
    return False
