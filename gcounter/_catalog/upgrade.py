"""The upgrade from 2.0.0, whose instances may run beside this release or return after a rollback.

2.0.0 has a catalog row of its own, which this release reads but never changes. What 2.0.0 has built
is adopted: it keeps its rows and stays ready. Checks then correct what 2.0.0 counts differently.
"""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from .._errors import UnreadableRow
from .._ndb import queries
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult, Mutation, Partition
from .._process import process
from .._rules import legacy as rules_of_2_0
from .._rules.declarations import Declaration
from .._rules.subtrees import may_overlap
from .._storage import layout, records
from .catalog import Catalog
from .entries import Entry, State

ROW = "catalog"
_JOB_KIND = "GCounterJob"
_LONG_AGO = 1.0
"""The `changed_at` of an adopted entry: every snapshot that can still be read is later."""


class _Declaration(Struct):
    kind: str
    model: str
    source: str
    text: str
    fingerprint: str
    name: str
    is_plain: bool
    definition: dict[str, Any] | None


class _Entry(Struct):
    declaration: _Declaration
    seen: float
    is_built: bool = False
    undeclared_at: float = 0


class _Claim(Struct):
    fix: bool = True


class _Catalog(Struct):
    entries: dict[str, _Entry] = {}
    claims: dict[str, _Claim] = {}


class Legacy(NamedTuple):
    """2.0.0's catalog."""

    row: EntityResult
    entries: list[_Entry]
    fixing_jobs: list[str]


def parse(result: EntityResult | None) -> Legacy | None:
    if result is None:
        return None
    stored = _Catalog()
    with contextlib.suppress(UnreadableRow):  # Then nothing is adopted, and all is built again.
        stored = layout.read_data(result.entity, _Catalog)
    row = EntityResult(version=result.version, update_time=result.update_time)
    row.entity.key.CopyFrom(result.entity.key)
    fixing = [job_id for job_id, claim in stored.claims.items() if claim.fix]
    return Legacy(row, list(stored.entries.values()), fixing)


def adopt(catalog: Catalog, legacy: Legacy, new: Mapping[str, Declaration]) -> dict[str, Entry]:
    """Ready entries for those of the new declarations whose rows 2.0.0 has kept up to date."""
    known = {entry.kind for entry in catalog.entries.values()}
    declared = [old for old in legacy.entries if not old.undeclared_at]
    matches = {
        name: old
        for name, declaration in new.items()
        for old in declared
        if declaration.kind not in known and old.is_built and _is_same(declaration, old.declaration)
    }
    others = [old.declaration.text for old in declared if old not in matches.values()]
    others += [entry.family for entry in catalog.entries.values()]

    adopted = {}
    for name, old in matches.items():
        # Counters that are shared with a declaration which is not adopted have to be built again.
        if not any(may_overlap(old.declaration.text, other) for other in others):
            declaration = new[name]
            located = declaration.at(old.declaration.fingerprint)
            entry = Entry.of(located if declaration.is_aggregate else declaration, State.READY)
            entry.changed_at, entry.plain_at = _LONG_AGO, _LONG_AGO * old.declaration.is_plain
            adopted[name] = entry
    return adopted


def _is_same(new: Declaration, old: _Declaration) -> bool:
    return (new.kind, new.model, new.name) == (old.kind, old.model, old.name) and (
        rules_of_2_0.fingerprint_in_2_0(new) == old.fingerprint
    )


def follow(catalog: Catalog, legacy: Legacy | None, now: float) -> list[Mutation]:
    """Note whether 2.0.0 has run since the last call. Gives the writes that this calls for."""
    if legacy is None:
        catalog.legacy_version = 0
    elif legacy.row.version != catalog.legacy_version:
        catalog.legacy_version, catalog.legacy_changed_at = legacy.row.version, now
        for entry in catalog.counted().values():
            if not entry.check_at:
                entry.start_checks(now)
    elif now - catalog.legacy_changed_at >= process.timings.legacy_kept:
        catalog.legacy_version = 0
        _list_leftovers(catalog, legacy)
        return [Mutation(delete=legacy.row.entity.key)]
    return []


def _list_leftovers(catalog: Catalog, legacy: Legacy) -> None:
    """What was never adopted becomes undeclared, so that its rows are removed or can be purged."""
    families = {entry.family for entry in catalog.entries.values()}
    for old in (entry.declaration for entry in legacy.entries):
        if old.text not in families:
            catalog.entries[f"2.0.0 {old.text}"] = _entry_of(old, State.UNDECLARED)


def _entry_of(old: _Declaration, state: State) -> Entry:
    return Entry(
        kind=old.kind,
        model=old.model,
        name=old.name,
        fingerprint=old.fingerprint,
        rows=old.fingerprint,
        family=old.text,
        state=state,
        changed_at=_LONG_AGO,
    )


def report_deletes(partition: Partition) -> list[Mutation]:
    """The last report of 1.0.0 may list counters by name, so a purge deletes it."""
    return [Mutation(delete=partition.key("GCounterCheck", "latest"))]


def is_running(catalog: Catalog, at: float) -> bool:
    """Whether 2.0.0 may have written after this moment. It changes its row every few minutes."""
    return bool(catalog.legacy_version) and at < catalog.legacy_changed_at + process.timings.deploy


def last_check(catalog: Catalog, entry: Entry) -> float | None:
    """When to check an entry because 2.0.0 has stopped, if that check is still to come."""
    is_pending = entry.check_at and is_running(catalog, entry.checked_at)
    return catalog.legacy_changed_at + process.timings.deploy if is_pending else None


def is_correcting(snapshot: Snapshot, legacy: Legacy | None) -> Task[bool]:
    """Whether a job of 2.0.0 may correct counters. One that has died is ended, for next time."""
    for job_id in legacy.fixing_jobs if legacy else []:
        low, high = (snapshot.partition.key(_JOB_KIND, job_id + end) for end in ("", "~"))
        found = yield from snapshot.fetch(queries.key_range(_JOB_KIND, low, high), lambda row: row)
        if found:
            last_step = max(row.update_time.ToMicroseconds() for row in found)
            if (snapshot.time or 0) - last_step > process.timings.deploy * 1e6:
                yield from records.delete([row.entity.key for row in found])
            return True
    return False
