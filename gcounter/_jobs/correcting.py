"""Deciding which differences a job may correct, and making the writes that do so."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from .._catalog import leases
from .._catalog.entries import Entry
from .._catalog.rows import Edit
from .._errors import DamagedRow, InvalidArgument
from .._names import AGGREGATES, ROOT, Actions, add, is_within, parent_of
from .._ndb import rpc, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult, Key, Mutation, Partition
from .._process import process
from .._read.branches import read_totals
from .._rules.subtrees import family_of
from .._storage import drafts, layout, retired, tree
from .._storage.shards import Shard
from .._storage.totals import Total
from .findings import Drift, Findings
from .planning import Scope
from .tallies import Tally

Verdict = Literal["wrong", "manual", "doubtful"]
"""Each is a field of `Findings`, which says what it means."""

_MAY_BE_LOW = (
    "A damaged row that may have held some of its counts was removed. It cannot be rebuilt, so "
    "compare its results with a backup."
)
_LOGGED_EXAMPLES = 3
_SIZE_OF_A_REPAIR = 10
"""Rewriting a parent's total weighs as much as this many names in a shard."""


def judge(
    scope: Scope, tally: Tally, names: Iterable[str], findings: Findings
) -> tuple[Actions, dict[str, Drift]]:
    """Note what is amiss with these names. Returns the corrections, and the drift by label."""
    corrections, wrong = {}, {}
    for name in names:
        if tally.disagrees_with_children(name):
            findings.miscounted.add(
                name,
                f"its sum is off by {tally.extra_sum.get(name, 0):+,}, "
                f"and its number of children by {tally.extra_children.get(name, 0):+,}",
            )
        stored, actual = tally.stored.get(name, 0), tally.actual.get(name, 0)
        if stored == actual:
            continue
        owners = [family for family in scope.families if family.owns(name)]
        (label, shown), (_, real) = owners[0].show(name, stored), owners[0].show(name, actual)
        verdict, drift = _verdict(scope, tally, name), Drift(shown, real)
        sample = getattr(findings, verdict)
        sample.add(label, drift)
        if label in sample.examples and (group := owners[0].group_of(name)):
            findings.groups[label] = group
        texts = [family.text for family in owners]
        if verdict == "wrong":
            corrections[name], wrong[label] = actual - stored, drift
            add(findings.wrong_in, dict.fromkeys(texts, 1))
            if any(text in scope.plan.ready for text in texts):
                findings.drifted += 1
                if len(findings.drift_examples) < _LOGGED_EXAMPLES:
                    findings.drift_examples.append(f"{label!r} from {shown} to {real}")
        elif verdict == "doubtful":
            add(findings.doubtful_in, dict.fromkeys(texts, 1))
            findings.incomplete.update(texts if actual else ())
    return corrections, wrong


def _verdict(scope: Scope, tally: Tally, name: str) -> Verdict:
    """No job destroys a manual counter unless it is told to, and no automatic job guesses."""
    spec, plan, has_entities = scope.spec, scope.plan, name in tally.actual
    is_automatic = spec.purpose == "automatic"
    if is_automatic and _is_in(plan.recounted, name):
        return "doubtful"
    if is_within(name, AGGREGATES) or _is_in(spec.cleared, name):
        return "wrong"
    # A plain Model's actions arrive through `change_counter`, so there the mark proves nothing.
    is_plain = _is_in(plan.once_plain, name)
    if name in tally.manual and not is_plain:
        if not has_entities:
            return "manual"
        return "wrong" if spec.purpose == "recount" else "doubtful"
    # It is not manual if entities are in it, or if deleting uncounted ones has made it negative.
    is_explained = has_entities or tally.stored.get(name, 0) < 0
    may_be_manual = (name in tally.unknown or name in tally.manual) and not is_explained
    return "doubtful" if is_automatic and may_be_manual else "wrong"


def _is_in(families: Iterable[str], name: str) -> bool:
    return any(family_of(text).owns(name) for text in families)


def refuse_purge_of_entities(scope: Scope, tally: Tally) -> None:
    """Raises if the job is a purge by name, and a declaration has entities among those counters."""
    if scope.spec.purpose == "purge" and scope.spec.cleared:
        for declaration in scope.declarations:
            if name := next(filter(declaration.family.owns, tally.actual), None):
                raise InvalidArgument(
                    f"Cannot purge {declaration.family.show(name, 0)[0]!r}: {declaration.model} "
                    f"still counts entities there. Delete them, or purge {declaration.name!r}."
                )


def in_commits(tally: Tally, after: str | None) -> Iterator[list[str]]:
    """The names that are amiss, in order, as many at a time as one commit can correct."""
    names: list[str] = []
    size = 0
    for name in tally.names_amiss():
        if after is None or name > after:
            names.append(name)
            repairs = tally.disagrees_with_children(name) * _SIZE_OF_A_REPAIR
            size += (name.count(":") + 1) * drafts.size_of(name) * (1 + repairs)
            if size >= process.timings.corrections_per_commit:
                yield names
                names, size = [], 0
    if names:
        yield names


# Repairs that no shard can make


def may_repair_parents(partition: Partition, job_id: str, last_mender: str | None) -> bool:
    """False if another job has repaired parents since this job's snapshot.

    Every recount reads the whole tree, so two of unrelated kinds would repair each parent twice.
    """

    def take(edit: Edit) -> None:
        if edit.catalog.mender == last_mender:
            edit.catalog.mender = job_id

    return tasklets.run(leases.update(partition, take)).stored.catalog.mender == job_id


def repair_parents(partition: Partition, tally: Tally, parents: Sequence[str]) -> list[Mutation]:
    """The guarded writes that make these totals agree with their children.

    A fold changes a parent and its children alike. So the amount by which they disagreed at the
    job's snapshot still holds, and can be taken off the parent.
    """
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


def remove_damaged(partition: Partition, keys: list[Key], fixing: Collection[str]) -> Task[bool]:
    """Delete those of the rows that cannot be read, and say whether there were any.

    Each declaration that they may have fed is built again. The caller's job will itself correct
    those whose miss counters are in `fixing`, so they only get one more miss.
    """
    damaged: list[EntityResult] = []

    def remove(edit: Edit) -> Task[None]:
        damaged[:] = filter(_is_damaged, (yield from Snapshot(partition).lookup(keys)).values())
        actions = dict.fromkeys(fixing if damaged else (), 1)
        for entry in edit.catalog.entries.values():
            feeding = [row for row in damaged if _may_feed(row, entry)]
            if entry.is_final:
                actions |= _salvage(feeding, entry)
            elif feeding and entry.miss_counter not in fixing:
                entry.distrust()
        edit.writes += [rpc.guard(Mutation(delete=row.entity.key), row.version) for row in damaged]
        edit.writes += drafts.inserts(partition, actions)

    yield from leases.update(partition, remove)
    return bool(damaged)


def _salvage(rows: list[EntityResult], entry: Entry) -> Actions:
    """A final entry's counts in damaged rows. A total also has its count in an index value."""
    counts: Actions = {}
    family = family_of(entry.family)
    for row in rows:
        if indexed := Total.read_index(row):
            name, count = indexed
            counts |= {name: count} if family.owns(name) else {}
        elif layout.may_reach(row.entity, family.prefix):
            entry.problem = _MAY_BE_LOW
    return counts


def _is_damaged(row: EntityResult) -> bool:
    try:
        (Shard if layout.is_shard(row.entity.key) else Total).read(row)
    except DamagedRow:
        return True
    return False


def _may_feed(row: EntityResult, entry: Entry) -> bool:
    """A total's index of paths tells its name, unless that is damaged too. The root has none."""
    path = row.entity.properties.get("path")
    name = path.blob_value.decode(errors="replace") if path else ROOT
    if row.entity.key != Total.key(Partition.of(row.entity.key), name):
        return True
    return name == entry.miss_counter or (name != ROOT and family_of(entry.family).owns(name))
