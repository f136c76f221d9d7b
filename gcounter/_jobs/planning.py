"""Planning a job: which counters it can work on, what it has to read, and how to share that out."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise

from google.api_core import exceptions as api

from .._catalog import rows, upgrade
from .._catalog.catalog import Catalog, JobSpec, overlapping
from .._catalog.entries import Entry, State
from .._catalog.leases import Lease
from .._errors import ModelTrackingError, StoreUnavailable
from .._names import MISSES, Actions, common_ancestor, parent_of
from .._ndb import blocks, queries
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Key, Query
from .._process import process
from .._read import values
from .._rules import held as models
from .._rules.counts import Accumulator
from .._rules.rules import Family
from .._rules.subtrees import family_of
from .._storage import layout
from .._storage.totals import starting_with
from .findings import Findings
from .job import MOST_PARTS, Part, Plan, Range

CONFLICT = (
    "Writers count by another version of the model's templates, which gives the same names. "
    "This one takes over once no process has held that one for 15 minutes, or at once with "
    "`gcounter build --take-over`. A template with a new text would need neither."
)
PERMANENT = "It counts events or keeps deleted entities, so the stored entities cannot rebuild it."

_ENOUGH_PARTS = 16
"""Each part has a cost, so there are more only if they would be large."""
_LARGE_PART = 25_000
_SAMPLES_PER_PART = 32


class Scope:
    """A job's counters, and the rules that say what they should hold."""

    def __init__(self, spec: JobSpec, plan: Plan, feeders: Mapping[str, Entry]) -> None:
        feeders = {name: entry for name, entry in feeders.items() if not entry.is_final}
        self.spec, self.plan, self.feeders = spec, plan, feeders
        self.declarations = [d for entry in feeders.values() if (d := entry.declaration)]
        self.accumulator = Accumulator(rows.rules_of(feeders.values()))
        self.kinds = sorted({entry.kind for entry in feeders.values() if not entry.is_of_events})
        self.labelled: dict[str, Family] = {d.family.text: d.family for d in self.declarations}
        """The feeders' families, which can show a counter as the group that it stands for."""
        self.families = [self.labelled.get(text) or family_of(text) for text in plan.families]
        spared = (MISSES, *(family_of(text).prefix for text in plan.spared))
        owned = "|".join(family.pattern for family in self.families) or "(?!)"
        self.owns = re.compile(f"(?!{'|'.join(map(re.escape, spared))})(?:{owned})").fullmatch
        """Whether a counter is one of the job's. One pattern is much faster than each family's."""


def why_cannot_count(entries: Collection[Entry]) -> str | None:
    """Why this process cannot count by these entries, if it cannot."""
    return why_lacks_code(entries) or _why_code_is_replaced(entries)


def why_lacks_code(entries: Iterable[Entry]) -> str | None:
    for entry in entries:
        if entry.declaration is None and entry.registered_at:
            return f"{entry.name!r} was declared by a later release of gcounter."
        if entry.declaration is None:
            return f"Only 2.0.0 has declared {entry.name!r}. Import its model, as with --models."
        if missing := models.missing_code(entry.declaration):
            return (
                f"This process lacks {' and '.join(missing)}. Import its model, as with --models."
            )
        if models.has_other_slug(entry.declaration, entry.code_versions):
            return f"This process has another version of {' and '.join(entry.declaration.needs)}."
    return None


def _why_code_is_replaced(entries: Iterable[Entry]) -> str | None:
    for entry in (each for each in entries if each.replaced_code):
        if entry.declaration and models.code_version(entry.declaration) in entry.replaced_code:
            return (
                f"{entry.name!r} was recounted with another version of "
                f"{' and '.join(entry.declaration.needs)}. "
                "To go back to this one, run `gcounter recount --fix` with it."
            )
    return None


def check_purge(feeders: Collection[Entry]) -> None:
    """A purge must not clear counters that entities are in, so it has to be able to count them."""
    if reason := why_cannot_count(feeders):
        raise ModelTrackingError(f"Cannot tell what may be purged. {reason}")


def read_misses(snapshot: Snapshot, entries: Iterable[Entry]) -> Task[Actions]:
    return values.exact_counts(snapshot, [entry.miss_counter for entry in entries])


def is_read_unchecked(catalog: Catalog, entry: Entry) -> bool:
    """Nothing builds the counters of a plain `Model`, so a read takes them as they are.

    A process that has changed the `Model` to a `CountedModel` does not: its reads are exact.
    """

    def is_plain_here(each: Entry) -> bool:
        declaration = each.declaration
        is_held = declaration is not None and declaration.id in models.held()
        return models.is_plain(declaration) if declaration and is_held else catalog.is_plain(each)

    sharers = [entry] if entry.plain_at else []
    return any(map(is_plain_here, sharers + catalog.plain_feeders(entry)))


def is_ready(catalog: Catalog, entry: Entry, misses: Actions) -> bool:
    is_complete = entry.state is State.READY and not misses.get(entry.miss_counter)
    return is_complete or entry.is_final or is_read_unchecked(catalog, entry)


def describe_predecessor(catalog: Catalog, entry: Entry) -> str | None:
    """Why an entry may not be read although nothing has failed, if that is so."""
    if (old := catalog.predecessor(entry)) is None:
        return None
    return (
        f"Its declaration has changed, and the totals of the earlier version ({old.fingerprint}) "
        "cannot be rebuilt under this one. Give this one a new name, or purge the old one."
    )


def describe_misses(entry: Entry) -> str:
    """Why writers have made an entry not ready, and what its owner can do."""
    needs = " or ".join(entry.declaration.needs) if entry.declaration else ""
    cause = f"lacks {needs}" if needs else "could not count it"
    reads_computed = entry.declaration and entry.declaration.reads_computed
    refresh = "`gcounter recount --refresh` stores computed values. " if reads_computed else ""
    return (
        f"A process that {cause} has written {entry.kind} entities. It is built again once such "
        f"writes have paused. {refresh}A read with exact=False still answers."
    )


def next_job_at(catalog: Catalog, entry: Entry, latest: float) -> float:
    """When an entry needs an automatic job. Infinite if that is never, or after `latest`.

    None starts on a plain `Model`'s counters, where it would count unapplied actions twice.
    """
    due = upgrade.next_job_at(catalog, entry)
    if due > latest or catalog.plain_feeders(entry):
        return math.inf
    due = max(due, catalog.known_at([entry.family]))
    return due if due <= latest else math.inf


def scope_of(spec: JobSpec, lease: Lease, misses: Actions, findings: Findings) -> Scope:
    """What a job can and should do, by the catalog at its snapshot. `findings` gets the rest."""
    stored, held = lease.stored.catalog, models.held()
    catalog = stored
    if not spec.fix:  # A check registers nothing, and expects 0 of a retired template.
        entries = lease.view.entries.items()
        kept = {name: e for name, e in entries if name in held or e.family not in spec.cleared}
        catalog = Catalog(entries=kept)

    if spec.purpose == "automatic":  # An earlier job may have done the work.
        needing = {
            entry.family
            for entry in stored.entries.values()
            if next_job_at(stored, entry, lease.stored.now) < math.inf
            or (entry.is_counted and not is_ready(stored, entry, misses))
        }
        families = [family for family in spec.families if family in needing]
    else:
        obstacles = _obstacles(spec, stored, catalog, misses)
        families = [family for family in spec.families if family not in obstacles]
        names = {entry.family: entry.name for entry in catalog.entries.values()}
        findings.left_out = {names.get(text, text): reason for text, reason in obstacles.items()}
    plan = make_plan(families, catalog, lease.stored.time, misses)
    for entry in catalog.feeding(spec.families).values():
        if entry.is_final:
            findings.left_out[entry.name] = PERMANENT
            findings.permanent.add(entry.name)
    return Scope(spec, plan, catalog.feeding(families))


def make_plan(texts: Sequence[str], catalog: Catalog, time: int, misses: Actions) -> Plan:
    """The plan for some families. The catalog and the misses are those at the snapshot.

    Every job is planned here, so this is the one place that spares final entries' counters.
    """
    spared = {entry.family for entry in catalog.feeding(texts).values() if entry.is_final}
    texts = [text for text in texts if text not in spared]
    feeders = {name: e for name, e in catalog.feeding(texts).items() if not e.is_final}
    families = frozenset(texts)
    own = [entry for entry in feeders.values() if entry.family in families]
    unready = {e.family for e in own if e.state is not State.READY or misses.get(e.miss_counter)}
    return Plan(
        time=time,
        families=list(texts),
        feeders=list(feeders),
        spared=sorted(spared),
        misses={entry.miss_counter: misses.get(entry.miss_counter, 0) for entry in own},
        ready=sorted({entry.family for entry in own} - unready),
        once_plain=[
            entry.family
            for entry in catalog.entries.values()
            if entry.plain_at and overlapping(entry.family, families)
        ],
        recounted=sorted({entry.family for entry in own if entry.is_recounted} - unready),
        last_mender=None if catalog.mender in catalog.jobs else catalog.mender,
    )


def _obstacles(spec: JobSpec, stored: Catalog, view: Catalog, misses: Actions) -> dict[str, str]:
    """The families that a recount has to leave out, each with the reason."""

    def is_built(family: str) -> bool:
        return all(is_ready(stored, entry, misses) for entry in stored.feeding([family]).values())

    found = {}
    conflicts = [view.entries[name] for name in models.held().keys() & view.entries.keys()]
    disputed = frozenset(entry.family for entry in conflicts if entry.state is State.CONFLICT)
    for family in spec.families:
        feeders = [entry for entry in view.feeding([family]).values() if not entry.is_final]
        if spec.purpose == "purge":
            check_purge(feeders)
        if reason := why_cannot_count(feeders):
            found[family] = reason
        elif not spec.fix and overlapping(family, disputed):
            found[family] = "It is in conflict with the stored version."
        elif not (spec.fix or family in spec.cleared or is_built(family)):
            found[family] = "It is still being built."
    return found


# What to read


def sources(scope: Scope) -> list[Range]:
    """The entities that feed a scope, and the rows that hold its counters, each exactly once."""
    found = [queries.of_kind(kind) for kind in scope.kinds]
    if scope.spec.purpose == "recount":  # A damaged row is in no index, and may be anywhere.
        return [
            Range(query.SerializeToString()) for query in (*found, queries.of_kind(layout.KIND))
        ]
    prefixes = {family.prefix for family in scope.families}
    found += [
        starting_with(prefix)
        for prefix in sorted(prefixes)
        if not any(prefix.startswith(shorter) for shorter in prefixes - {prefix})
    ]
    shards = layout.at_nodes([common_ancestor(list(map(parent_of, prefixes)))])
    ranges = [Range(query.SerializeToString()) for query in found]
    return [*ranges, Range(shards.SerializeToString(), shards_only=True)]


def is_small(snapshot: Snapshot, kinds: Iterable[str]) -> Task[bool]:
    """Whether a read may count these kinds while its caller waits."""
    small = process.timings.small_kind
    counts = [snapshot.count(queries.of_kind(kind), up_to=small + 1) for kind in set(kinds)]
    return all(count <= small for count in (yield from snapshot.together(counts)))


def sizes(snapshot: Snapshot, ranges: Sequence[Range]) -> Task[list[int]]:
    return (yield from snapshot.together([_size(snapshot, each) for each in ranges]))


def _size(snapshot: Snapshot, range_: Range) -> Task[int]:
    """A range that cannot be counted within the job's lease is taken to be huge."""
    huge = process.timings.huge_kind
    try:
        with blocks.time_limit(process.timings.job_lease * 2 / 3):
            return (yield from snapshot.count(Query.FromString(range_.query), huge))
    except StoreUnavailable as error:
        if isinstance(error.cause, api.DeadlineExceeded):
            return huge
        raise


def fit_in_memory(scope: Scope, sizes: Sequence[int]) -> bool:
    """Whether to try a job in one step, given the size of each of its sources."""
    small = process.timings.small_kind
    return sum(sizes[: len(scope.kinds)]) <= small and sum(sizes) <= 4 * small


def share_out(
    snapshot: Snapshot, ranges: Sequence[Range], sizes: Sequence[int]
) -> Task[list[Part]]:
    """Split the large kinds by key. All that cannot be split, or need not be, makes one part."""
    total = sum(sizes)
    enough = min(total / _ENOUGH_PARTS, _LARGE_PART)
    rows_per_part = max(process.timings.rows_per_part, enough, total / (MOST_PARTS - 1))
    whole = [Query.FromString(each.query) for each in ranges]
    samples = [
        _edges(snapshot, query, math.floor(size / rows_per_part))
        for query, size in zip(whole, sizes, strict=True)
    ]
    all_edges, parts = (yield from snapshot.together(samples)), [Part([])]
    for each, query, edges in zip(ranges, whole, all_edges, strict=True):
        if edges:
            kind = query.kind[0].name
            pieces = (queries.key_range(kind, *ends) for ends in pairwise([None, *edges, None]))
            parts += [Part([Range(piece.SerializeToString())]) for piece in pieces]
        else:
            parts[0].ranges.append(each)
    # Parts are scanned in order. Mixed, they spread the load over all the kinds and their keys.
    process.random.shuffle(parts)
    return parts


def _edges(snapshot: Snapshot, query: Query, number: int) -> Task[list[Key]]:
    """Keys that cut a query of a whole kind into about equal pieces, from a random sample.

    Google does not document Datastore's sample, so a store may give none or refuse the query.
    """
    if number < 2 or query.HasField("filter"):
        return []
    sample = queries.keys_only(queries.order_by(queries.of_kind(query.kind[0].name), "__scatter__"))
    scan, keys = snapshot.query(sample, number * _SAMPLES_PER_PART), []
    try:
        while scan.has_more:
            keys += [result.entity.key for result in (yield from scan.next_batch())]
    except (api.BadRequest, api.MethodNotImplemented):
        return []
    keys.sort(key=queries.key_order)
    places = {len(keys) * index // number for index in range(1, number)} if keys else set()
    return [keys[place] for place in sorted(places)]
