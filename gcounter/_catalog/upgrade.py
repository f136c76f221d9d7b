"""The upgrade from 2.0.0, whose instances may run beside this release or return after a rollback.

2.0.0 has a catalog row of its own, which this release reads but never changes. Each family of
counters in it is *taken over* once this release counts its kind, in one of two ways:

- It is *adopted* if the models still declare it, and its rows can give the right answer. It keeps
  those rows and stays ready.
- Otherwise it is a *leftover*: an undeclared entry, whose rows stay for a rollback.

Until a family is taken over, readers see it as 2.0.0's catalog lists it. A change to 2.0.0's
catalog row shows that 2.0.0 is still running, and starts the checks that correct whatever 2.0.0
counts differently. That row is deleted once it has not changed for 30 days.
"""

import contextlib
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from .._errors import UnreadableRow
from .._ndb import queries
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult, Key, Mutation
from .._process import process
from .._read import scans
from .._read.branches import read_nodes
from .._rules import held as models
from .._rules import segments
from .._rules.declarations import AggregateDeclaration, Declaration
from .._rules.definitions import AggregateFamily, Definition
from .._rules.legacy import fingerprint_in_2_0
from .._rules.levels import Level
from .._storage import layout, records, totals
from .._timings import DAY
from .catalog import Catalog, overlapping
from .entries import Entry, State

ROW = "catalog"
_JOB_KIND, _TALLY_KIND = "GCounterJob", "GCounterTally"
_LONG_AGO = 1.0
"""The `changed_at` of what 2.0.0 has built: every snapshot that can still be read is later."""


# 2.0.0's catalog. These structs have only the fields that the upgrade needs.


class _Declaration(Struct):
    kind: str
    model: str
    text: str
    """The text of its family of counters."""
    fingerprint: str
    name: str
    is_plain: bool
    definition: dict[str, Any] | None


class _Entry(Struct):
    declaration: _Declaration
    seen: float
    """When a process whose models have the declaration last recorded that."""
    is_built: bool = False
    checked_at: float = 0
    undeclared_at: float = 0
    missed_at: float = 0
    """When a process last had a model of this kind without counting the declaration."""

    @property
    def id(self) -> str:
        old = self.declaration
        return f"2.0.0 {old.kind} {old.model} {old.name} {old.fingerprint}"

    @property
    def family(self) -> str:
        return self.declaration.text

    @property
    def definition(self) -> Definition | None:
        if (stored := self.declaration.definition) is None:
            return None
        levels = [Level(**level, overlaps=level["repeated"]) for level in stored["levels"]]
        fields: dict[str, Any] = stored | {"levels": levels, "rows": stored["fingerprint"]}
        return Definition(**fields)

    def as_entry(self, state: State) -> Entry:
        """An entry with no declaration, because 2.0.0 stored too little to count by."""
        old = self.declaration
        return Entry(
            kind=old.kind,
            model=old.model,
            name=old.name,
            fingerprint=old.fingerprint,
            rows=old.fingerprint,
            family=old.text,
            state=state,
            held_at=self.seen,
            checked_at=self.checked_at,
        )


class _Claim(Struct):
    fix: bool = True


class _Catalog(Struct):
    entries: dict[str, _Entry] = {}
    claims: dict[str, _Claim] = {}
    """Its running jobs, by id."""


class Legacy(NamedTuple):
    """2.0.0's catalog, with what had to be read beside it."""

    version: int
    entries: list[_Entry]
    claims: dict[str, _Claim]
    has_other_numbers: dict[str, bool]
    """The result of `_may_have_other_numbers` for each aggregate searched, by its family's text."""
    expired: list[Key]
    """The rows to delete once 2.0.0 has been idle for `legacy_kept`, its catalog row last."""

    def is_built(self, old: _Entry) -> bool:
        """Whether an entry's rows can give the right answer."""
        return old.is_built and not self.has_other_numbers.get(old.family)


def read(
    snapshot: Snapshot, row: EntityResult, catalog: Catalog, earlier: Legacy | None
) -> Task[Legacy]:
    """Parse 2.0.0's row. It makes RPCs only before a take-over, and when the row is due to go."""
    stored = _Catalog()
    with contextlib.suppress(UnreadableRow):  # Then nothing is adopted, and all is built again.
        stored = layout.read_data(row.entity, _Catalog)
    searched = dict(earlier.has_other_numbers) if earlier else {}
    legacy = Legacy(row.version, list(stored.entries.values()), stored.claims, searched, [])

    for old in _not_taken(catalog, legacy):
        is_in_use = old.is_built and not old.undeclared_at
        if is_in_use and old.family not in searched and (definition := old.definition):
            searched[old.family] = yield from _may_have_other_numbers(snapshot, definition)

    quiet = (snapshot.time or 0) / 1e6 - catalog.legacy_changed_at
    if row.version == catalog.legacy_version and quiet >= process.timings.legacy_kept:
        keys = [*(yield from _keys_of_jobs(snapshot, catalog, ())), row.entity.key]
        legacy.expired.extend(keys[: records.DELETES_PER_COMMIT])
    return legacy


def _may_have_other_numbers(snapshot: Snapshot, definition: Definition) -> Task[bool]:
    """Whether a group is named by 4.0 where this release says 4, or the other way round.

    It reads a bounded number of names, and says True if that does not settle the question.
    """
    numeric = ("integer", "float", "any")
    if not any(level.role == "value" and level.type in numeric for level in definition.levels):
        return False
    if snapshot.transaction:  # The search would lock all that it reads.
        return True
    family, limit = AggregateFamily(definition), process.timings.legacy_names
    start = f"{definition.top}:".encode()
    try:
        _, shards = yield from read_nodes(snapshot, [definition.top])
    except UnreadableRow:
        return True
    names = [name for shard in shards for name in shard.deltas if family.owns(name)]
    scan, stored = scans.project(snapshot, "path", start, start + totals.PAST_ALL, limit=limit), 0
    while scan.has_more:
        batch = yield from scan.next_batch()
        names += (scans.projected(result, "path") for result in batch)
        stored += len(batch)
    numbers = (n for n in names if n.rpartition(":")[2].startswith(segments.NUMBERS[0]))
    return stored >= limit or any(map(family.has_other_number_form, numbers))


def _not_taken(catalog: Catalog, legacy: Legacy | None) -> list[_Entry]:
    entries = legacy.entries if legacy else []
    return [old for old in entries if old.family not in catalog.legacy_taken]


# Before the take-over


def listed(catalog: Catalog, legacy: Legacy | None) -> dict[str, Entry]:
    """Entries for what only 2.0.0's catalog has. They are for readers, and are never stored."""
    entries = {}
    for old in _not_taken(catalog, legacy):
        state = State.READY if legacy and legacy.is_built(old) else State.BUILDING
        entries[old.id] = old.as_entry(State.UNDECLARED if old.undeclared_at else state)
        entries[old.id].changed_at = _LONG_AGO
    return entries


def definitions(catalog: Catalog, legacy: Legacy | None) -> dict[str, Definition]:
    """The aggregates that only 2.0.0's catalog has, by name.

    Among several versions of a name, a built one wins, and then the one that was held last.
    """
    declared = (old for old in _not_taken(catalog, legacy) if not old.undeclared_at)
    found = (old.definition for old in sorted(declared, key=lambda old: (old.is_built, old.seen)))
    return {definition.name: definition for definition in found if definition}


# Taking over


def adopt(catalog: Catalog, legacy: Legacy, new: Mapping[str, Declaration]) -> dict[str, Entry]:
    """Ready entries for those of the new declarations whose rows 2.0.0 has kept up to date."""
    counted = catalog.counted().values()
    kinds = {entry.kind for entry in counted}
    matches = {
        name: old
        for old in _not_taken(catalog, legacy)
        if legacy.is_built(old) and _is_kept_up(old) and old.declaration.kind not in kinds
        for name, declaration in new.items()
        if _is_same(declaration, old)
    }
    # Counters that are shared with a declaration which is not adopted have to be built again.
    others = {e.family for e in legacy.entries if not (e.undeclared_at or e in matches.values())}
    others |= {entry.family for entry in counted}

    adopted = {}
    for name, old in matches.items():
        if not (new[name].family.text in others or overlapping(old.family, frozenset(others))):
            entry = adopted[name] = Entry.of(new[name].at(old.declaration.fingerprint), State.READY)
            _set_zero_marks(entry, wanted=False)
            entry.changed_at = _LONG_AGO
    return adopted


def _is_kept_up(old: _Entry) -> bool:
    """Whether 2.0.0 has kept an entry's counters up to date.

    Never for a plain `Model`: 2.0.0 marks its counters as built without scanning its entities.
    """
    return not (old.undeclared_at or old.missed_at > old.seen or old.declaration.is_plain)


def _is_same(new: Declaration, entry: _Entry) -> bool:
    """Whether a declaration is the same as an entry of 2.0.0.

    The types of the levels are compared too. They decide how groups are named, but 2.0.0's
    fingerprint ignores them.
    """

    def types(definition: Definition | None) -> list[str]:
        return [level.type for level in definition.levels] if definition else []

    old = entry.declaration
    return (
        (new.kind, new.model, new.name) == (old.kind, old.model, old.name)
        and not new.is_permanent
        and fingerprint_in_2_0(new) == old.fingerprint
        and types(new.definition) == types(entry.definition)
    )


def take_over(catalog: Catalog, legacy: Legacy) -> None:
    """Take over the families of the kinds that are now counted, and those that share counters."""
    counted = catalog.counted().values()
    kinds, families = {e.kind for e in counted}, frozenset(e.family for e in counted)
    reached = {
        old.family
        for old in _not_taken(catalog, legacy)
        if old.declaration.kind in kinds or overlapping(old.family, families)
    }
    _take(catalog, legacy, reached)


def _take(catalog: Catalog, legacy: Legacy, families: Collection[str]) -> None:
    """Mark families as taken over. One that no entry counts becomes a leftover, to be purged."""
    counted = catalog.counted().values()
    for old in _not_taken(catalog, legacy):
        if old.family not in families:
            continue
        if not any(entry.family == old.family for entry in counted):
            catalog.entries[old.id] = old.as_entry(State.UNDECLARED)
        if old.declaration.is_plain and not old.undeclared_at:
            for entry in counted:
                if entry.family == old.family:  # A plain Model's actions may be on their way.
                    entry.plain_at = max(entry.plain_at, min(old.seen, entry.held_at))
    catalog.legacy_taken = tuple(sorted({*catalog.legacy_taken, *families}))


def list_for_purge(catalog: Catalog, legacy: Legacy | None, name: str, now: float) -> bool:
    """Make 2.0.0's entry with this id a leftover. True if 2.0.0 has held it in the last minutes."""
    same = [old for old in legacy.entries if old.id == name] if legacy else []
    if legacy and same:
        _take(catalog, legacy, {same[0].family})
    return any(now - old.seen < process.timings.deploy for old in same)


# Running beside 2.0.0


def follow(catalog: Catalog, legacy: Legacy | None, now: float) -> list[Mutation]:
    """Bring the catalog into line with 2.0.0's row. Returns the deletes that belong with that."""
    deletes: list[Key] = []
    if legacy is None:
        catalog.legacy_version, catalog.legacy_taken = 0, ()
    else:
        if legacy.version != catalog.legacy_version:
            catalog.legacy_version, catalog.legacy_changed_at = legacy.version, now
            _rebuild_cleared(catalog, legacy)
        take_over(catalog, legacy)
        # A day is also how long 2.0.0 took to decide that no model declares something.
        if models.held() and now - catalog.legacy_changed_at >= DAY:
            _take(catalog, legacy, {old.family for old in legacy.entries})
            deletes = legacy.expired

    # A running instance of 2.0.0 changes its row within 8 minutes. Looking ahead by `note` turns
    # the zero marks back on before the last check.
    is_recent = is_running(catalog, now + process.timings.note)
    for entry in catalog.counted().values():
        has_changed = _set_zero_marks(entry, wanted=not is_recent)
        if (has_changed or is_running(catalog, now)) and not entry.check_at:
            entry.start_checks(now)
    return [Mutation(delete=key) for key in deletes]


def _rebuild_cleared(catalog: Catalog, legacy: Legacy) -> None:
    """A family leaves 2.0.0's catalog when 2.0.0 has cleared its rows, as after a long rollback."""
    cleared = set(catalog.legacy_taken) - {old.family for old in legacy.entries}
    catalog.legacy_taken = tuple(each for each in catalog.legacy_taken if each not in cleared)
    for entry in catalog.feeding(cleared).values():
        entry.invalidate()


def _set_zero_marks(entry: Entry, *, wanted: bool) -> bool:
    """Set whether writers keep the `ZERO_MARK`s of an adopted `Sum`. True if that is a change.

    2.0.0 cannot recount a `Sum` that has a zero mark, so the marks are off while 2.0.0 runs. Once
    every writer knows of the change, a check adds or removes the stored marks.
    """
    declaration = entry.declaration
    if entry.rows == entry.fingerprint or not isinstance(declaration, AggregateDeclaration):
        return False
    if not declaration.needs_zero_marks or declaration.has_zero_marks == wanted:
        return False
    entry.data = msgspec.Raw(msgspec.structs.replace(declaration, has_zero_marks=wanted).encode())
    entry.changed_at = 0
    return True


def is_running(catalog: Catalog, at: float) -> bool:
    """Whether 2.0.0 may have written after this moment. It changes its row every few minutes."""
    return bool(catalog.legacy_version) and at < catalog.legacy_changed_at + process.timings.deploy


def next_job_at(catalog: Catalog, entry: Entry) -> float:
    """When an entry needs an automatic job, given what 2.0.0 is doing or may yet do."""
    due = entry.next_job_at()
    if entry.state is State.UNDECLARED and entry.family in catalog.legacy_taken:
        return math.inf  # Its rows stay for a rollback.
    if entry.state is State.READY and due < math.inf and is_running(catalog, entry.checked_at):
        has_stopped = catalog.legacy_changed_at + process.timings.deploy
        return max(min(due, has_stopped), entry.retry_at)
    return due


# 2.0.0's jobs


def is_correcting(snapshot: Snapshot, legacy: Legacy | None) -> Task[bool]:
    """Whether a job of 2.0.0 may still correct counters.

    A stalled job has its rows deleted, which ends it. This call still returns True, and the next
    one no longer sees that job.
    """
    if legacy is None:
        return False
    for job_id, claim in legacy.claims.items():
        if claim.fix and (rows := (yield from _rows_of_job(snapshot, job_id))):
            if _has_stalled(snapshot, rows):  # Its commits are guarded by these rows.
                yield from records.delete([row.entity.key for row in rows])
            return True
    return False


def forget_names(snapshot: Snapshot, catalog: Catalog, legacy: Legacy | None) -> Task[None]:
    """For a purge: delete the reports and the dead jobs of earlier releases, which list names."""
    keys = [snapshot.partition.key("GCounterCheck", "latest")]  # The last report of 1.0.0.
    if legacy:
        running = set()
        for job_id in legacy.claims:
            if not _has_stalled(snapshot, (yield from _rows_of_job(snapshot, job_id))):
                running.add(job_id)
        keys += yield from _keys_of_jobs(snapshot, catalog, running)
    yield from records.delete(keys)


def _rows_of_job(snapshot: Snapshot, job_id: str) -> Task[list[EntityResult]]:
    low, high = (snapshot.partition.key(_JOB_KIND, job_id + end) for end in ("", "~"))
    return snapshot.fetch(queries.key_range(_JOB_KIND, low, high), lambda row: row)


def _has_stalled(snapshot: Snapshot, rows: list[EntityResult]) -> bool:
    last_step = max((row.update_time.ToMicroseconds() for row in rows), default=0)
    return (snapshot.time or 0) - last_step > process.timings.stall * 1e6


def _keys_of_jobs(snapshot: Snapshot, catalog: Catalog, spared: Collection[str]) -> Task[list[Key]]:
    """The rows of 2.0.0's jobs, with their partial sums. Each key's name starts with a job's id.

    This release's jobs have the same kind. The catalog at the snapshot says which those are.
    """
    kept = {*spared, *catalog.jobs, catalog.latest_check}
    keys: list[Key] = []
    for kind in _JOB_KIND, _TALLY_KIND:
        query = queries.keys_only(queries.of_kind(kind))
        keys += yield from snapshot.fetch(query, lambda row: row.entity.key)
    return [key for key in keys if key.path[-1].name.partition("-")[0] not in kept]
