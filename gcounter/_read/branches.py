"""Branches of the tree of counters at one snapshot: stored totals plus the pending deltas."""

import functools
from collections import ChainMap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._names import AGGREGATES, ROOT, Actions, add, common_ancestor, parent_of
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult, Key, identity
from .._storage import layout, tree
from .._storage.shards import Opening, Shard
from .._storage.totals import Total

NAMES_PER_READ = 25
"""Leaves room for the readiness counters, within Datastore's 30 values of an `IN` filter."""
_MAX_NODE_QUERIES = 10
"""A shard is billed again by each query that it matches. Past this, one wider query is cheaper."""


@dataclass(frozen=True, slots=True)
class Child:
    """A counter one level below another name."""

    name: str
    count: int
    has_children: bool


class Family(NamedTuple):
    """The exact figures of a node's children."""

    size: int
    """How many children are listed: those that have a count, or listed children of their own."""
    sum: int
    changed: list[Child]
    """The listed children that have pending deltas at or below them."""
    stale: dict[str, int]
    """The index entries to ignore because of pending deltas, each with the count that it holds."""


class Incomplete(Exception):
    """One of a snapshot's `unchecked` counters is not 0, so a declaration is not ready."""


def read_totals(snapshot: Snapshot, names: Iterable[str]) -> Task[dict[str, Total]]:
    """The stored totals of these names. A name that has none gets an empty one."""
    totals = {name: Total(name) for name in names}
    keys = (Total.key(snapshot.partition, name) for name in totals)
    found = yield from snapshot.lookup(keys, Total.read)
    return totals | {total.name: total for total in found.values()}


def read_nodes(
    snapshot: Snapshot, names: Sequence[str]
) -> Task[tuple[dict[str, Total], list[Shard]]]:
    """In one query: the totals of a few names, and the shards with a delta at or below them."""

    def parse(result: EntityResult) -> Total | Shard:
        return (Shard if layout.is_shard(result.entity.key) else Total).read(result)

    has_room = len(names) + len(snapshot.unchecked) <= layout.NAMES_PER_QUERY
    checked, snapshot.unchecked = (snapshot.unchecked, []) if has_room else ([], snapshot.unchecked)
    rows = yield from snapshot.fetch(layout.at_nodes([*names, *checked]), parse)
    totals = {name: Total(name) for name in names}
    totals |= {row.name: row for row in rows if isinstance(row, Total)}
    shards = [row for row in rows if isinstance(row, Shard)]
    for name in checked:
        if totals.pop(name, Total(name)).count + sum(s.deltas.get(name, 0) for s in shards):
            raise Incomplete
    if snapshot.unstored:
        shards.append(Shard(Key(), 0, snapshot.unstored, set(), Opening.now(reusable=False), 0))
    return totals, shards


class Branches:
    """The exact counts in some subtrees. It is valid only for names inside those subtrees.

    It holds the branches' pending deltas from the start, and looks up totals as they are needed.
    With no shards, it gives the figures of the last fold.
    """

    def __init__(self, snapshot: Snapshot, shards: Iterable[Shard] = ()) -> None:
        self.snapshot = snapshot
        self.totals: dict[str, Total] = {}
        """The stored totals of the branches' tops, and of the nodes that pending deltas change."""
        self.deltas: Actions = {}
        for shard in shards:
            add(self.deltas, shard.deltas)

    @classmethod
    def read(cls, snapshot: Snapshot, tops: Iterable[str]) -> Task["Branches"]:
        names = list(dict.fromkeys(tops))
        if ROOT in names:
            names.append(AGGREGATES)  # The root's family has to leave this child out.
        # A transaction conflicts with whatever it reads, so it must never read beyond the names.
        if len(names) > _MAX_NODE_QUERIES * NAMES_PER_READ and not snapshot.transaction:
            names = [common_ancestor(names)]
        parts = (names[i : i + NAMES_PER_READ] for i in range(0, len(names), NAMES_PER_READ))
        replies = yield from snapshot.together([read_nodes(snapshot, part) for part in parts])
        by_key = {identity(shard.key): shard for _, shards in replies for shard in shards}
        branches = cls(snapshot, by_key.values())
        for totals, _ in replies:
            branches.totals |= totals
        return branches

    def counts(self, names: Collection[str], *, only_listed: bool = False) -> Task[Actions]:
        """The exact count of each name. It keeps none of the totals that it looks up."""
        missing = [name for name in names if name not in self.totals]
        totals = ChainMap((yield from read_totals(self.snapshot, missing)), self.totals)
        counts = {name: totals[name].count + self.deltas.get(name, 0) for name in names}
        if not only_listed:
            return counts
        for name in list(counts):
            if not (counts[name] or totals[name].children or self.changed_children(name)):
                # Its total shows that it is not listed, so no further lookup is needed.
                del counts[name]
        return (yield from self.listed(counts))

    def listed(self, counts: Actions) -> Task[Actions]:
        """Keep only the listed nodes: those with a count that is not 0, or with listed children."""
        zeros = yield from self.nodes([name for name, count in counts.items() if not count])
        empty = {node.name for node in zeros if not node.has_children}
        return {name: count for name, count in counts.items() if name not in empty}

    def changed_children(self, parent: str) -> Collection[str]:
        """The children that have a pending delta at or below them."""
        return self._changed_children.get(parent, ())

    def family(self, parent: str) -> Task[Family]:
        hidden = [AGGREGATES] if parent == ROOT else []
        names = [name for name in self.changed_children(parent) if name not in hidden]
        yield from self._load([parent, *hidden])
        changed = [node for node in (yield from self.nodes(names)) if is_listed(node)]
        stored = [self.totals[name] for name in [*names, *hidden]]
        stale = {total.name: total.count for total in stored if total.is_listed}
        total = self.totals[parent]
        return Family(
            size=total.children - len(stale) + len(changed),
            sum=total.below.value + sum(self.deltas.get(name, 0) for name in names),
            changed=changed,
            stale=stale,
        )

    def nodes(self, names: Sequence[str]) -> Task[list[Child]]:
        """The exact count of each name, and whether it has listed children."""
        # One descendant that is not at 0 proves that a node has children. So try one of each
        # node's changed descendants before reading them all.
        below = {name: self.changed_descendants(name) for name in names}
        samples = {name: found[0] for name, found in below.items() if found}
        yield from self._load([*names, *samples.values()])
        proven = {name for name, sample in samples.items() if self._count(sample)}
        unproven = [name for name in names if name not in proven]
        yield from self._load([each for name in unproven for each in below[name]])

        nodes = {name: Child(name, self._count(name), True) for name in proven}
        for name in (each for top in unproven for each in [*below[top], top]):
            children = self.totals[name].children + sum(
                is_listed(nodes[child]) - self.totals[child].is_listed
                for child in self.changed_children(name)
            )
            nodes[name] = Child(name, self._count(name), bool(children))
        return [nodes[name] for name in names]

    def changed_descendants(self, top: str) -> list[str]:
        """The nodes below `top` with a pending delta at or below them, children before parents."""
        found = list(self.changed_children(top))
        for name in found:
            found += self.changed_children(name)
        return found[::-1]

    @functools.cached_property
    def _changed_children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for name in tree.nodes_of(self.deltas) - {ROOT}:
            children.setdefault(parent_of(name), []).append(name)
        return children

    def _load(self, names: Iterable[str]) -> Task[None]:
        if missing := [name for name in names if name not in self.totals]:
            self.totals.update((yield from read_totals(self.snapshot, missing)))

    def _count(self, name: str) -> int:
        return self.totals[name].count + self.deltas.get(name, 0)


def is_listed(node: Child) -> bool:
    return bool(node.count or node.has_children)
