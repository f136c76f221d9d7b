"""Deciding whether a new declaration is ready as it is, or has to be built."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Literal

from .._errors import ModelTrackingError, UnreadableRow
from .._names import ROOT, parent_of
from .._ndb import queries, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult, Partition, Query
from .._rules.held import held_rules
from .._rules.rules import Family
from .._rules.subtrees import is_aggregate
from .._storage import layout
from .._storage.shards import Shard
from .._storage.totals import Total, starting_with
from .catalog import Catalog
from .entries import SETTLE_SECONDS, Entry
from .held import Declaration, Held

_ROWS_PER_PROBE = 1000
_ENTITIES_PER_SAMPLE = 200

Counters = Literal["none", "some", "of 1.0.0"]


def admit(
    catalog: Catalog, new: Sequence[Declaration], held: Held, partition: Partition, now: float
) -> None:
    """Add an entry for each new declaration."""
    survey = tasklets.run(Survey.take(Snapshot(partition), new))
    entries = [_entry(each, catalog, survey, held, now) for each in new]
    catalog.entries.update((entry.declaration.id, entry) for entry in entries)


def _entry(new: Declaration, catalog: Catalog, survey: "Survey", held: Held, now: float) -> Entry:
    counters = survey.counters.get(new.text, "none")
    entry = Entry(new, seen=now, inherits=counters != "none")
    sharing = catalog.sharing([new.text])
    # Once the catalog knows a kind, whatever else is declared on it is newer than 1.0.0.
    may_be_upgrade = not (
        any(each.declaration.kind == new.kind for each in catalog.entries.values())
        or any(each.declaration.id in held for each in sharing)
    )
    is_empty = new.kind not in survey.kinds and (
        counters == "none" or any(each.is_built for each in sharing)
    )
    if new.is_plain or (counters == "of 1.0.0" and may_be_upgrade):
        entry.is_built = True
    elif is_empty or any(rival.is_built for rival in catalog.rivals(entry)):
        entry.is_built = True
        entry.check_in(SETTLE_SECONDS, now)
    else:
        entry.due, entry.older_jobs = now, tuple(catalog.claims)
    return entry


class Survey:
    """What a namespace holds for some declarations, at one snapshot."""

    def __init__(self) -> None:
        self.kinds: set[str] = set()
        """Those that have entities."""
        self.counters: dict[str, Counters] = {}
        """By the text of their family."""

    @classmethod
    def take(cls, snapshot: Snapshot, declarations: Sequence[Declaration]) -> Task["Survey"]:
        survey = cls()
        if (yield from has_rows(snapshot, None)):  # A new namespace needs no more than this.
            kinds = [layout.KIND, *{each.kind for each in declarations}]
            found = yield from snapshot.together([has_rows(snapshot, kind) for kind in kinds])
            survey.kinds = {kind for kind, has in zip(kinds, found, strict=True) if has}
        if layout.KIND in survey.kinds:
            by_text = {each.text: each for each in declarations}
            probes = [_probe(snapshot, each.family, each.kind) for each in by_text.values()]
            survey.counters = dict(
                zip(by_text, (yield from snapshot.together(probes)), strict=True)
            )
        return survey


def has_rows(snapshot: Snapshot, kind: str | None) -> Task[bool]:
    """Whether a kind has an entity, or with None, whether the namespace has."""
    return snapshot.exists(queries.of_kind(kind))


def _probe(snapshot: Snapshot, family: Family, kind: str) -> Task[Counters]:
    """Look through a bounded number of rows for a counter of the family."""
    is_unsure = False
    parent = family.prefix if is_aggregate(family) else parent_of(family.prefix) or ROOT
    for query in starting_with(family.prefix), layout.at_nodes([parent]):
        scan, rows = snapshot.query(query, _ROWS_PER_PROBE, first_batch=10), 0
        while scan.has_more:
            for result in (yield from scan.next_batch()):
                rows += 1
                try:
                    names, is_old = _names_in(result)
                except UnreadableRow:
                    is_unsure = True
                    continue
                if any(map(family.owns, names)):
                    return "of 1.0.0" if is_old and not is_aggregate(family) else "some"
        is_unsure |= rows == _ROWS_PER_PROBE
    if is_unsure and not is_aggregate(family) and (yield from _sample(snapshot, family, kind)):
        return "of 1.0.0"
    return "some" if is_unsure else "none"


def _sample(snapshot: Snapshot, family: Family, kind: str) -> Task[bool]:
    """Whether a few entities lead to a total of 1.0.0's, which other counters may have hidden."""
    scan = snapshot.query(Query(kind=[{"name": kind}]), _ENTITIES_PER_SAMPLE, first_batch=10)
    with contextlib.suppress(ModelTrackingError):  # A job will meet it too, and report it.
        while scan.has_more:
            names = {
                name
                for row in (yield from scan.next_batch())
                for name in held_rules().counts(row.entity, set())
            }
            keys = [Total.key(snapshot.partition, name) for name in names if family.owns(name)]
            totals = yield from snapshot.lookup(keys, Total.read)
            if any(total.count and total.manual is None for total in totals.values()):
                return True
    return False


def _names_in(result: EntityResult) -> tuple[Iterable[str], bool]:
    """The counters that a row holds a number for, and whether 1.0.0 had a hand in it."""
    if layout.is_shard(result.entity.key):
        shard = Shard.read(result)
        return (name for name, delta in shard.deltas.items() if delta), shard.manual is None
    total = Total.read(result)
    return [total.name] if total.count else [], total.manual is None
