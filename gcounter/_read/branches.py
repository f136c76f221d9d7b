"""A node and everything below it, read at one snapshot."""

from collections.abc import Iterable, Sequence

from .._names import AGGREGATES, ROOT, is_within, lineage, parent_of
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult, Key
from .._storage import layout, tree
from .._storage.shards import Opening, Shard
from .._storage.totals import Total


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

    rows = yield from snapshot.fetch(layout.at_nodes(names), parse)
    totals = {name: Total(name) for name in names}
    totals |= {row.name: row for row in rows if isinstance(row, Total)}
    shards = [row for row in rows if isinstance(row, Shard)]
    if snapshot.unstored:
        shards.append(Shard(Key(), 0, snapshot.unstored, set(), Opening.now(reusable=False), 0))
    return totals, shards


class Branch:
    """The node `top`, with all the deltas that are pending below it. Each serves one question."""

    def __init__(
        self, snapshot: Snapshot, top: str, totals: dict[str, Total], pending: tree.Pending
    ) -> None:
        self.snapshot, self.top = snapshot, top
        self._totals, self._pending = totals, pending
        self.indexed: dict[str, int] = {}
        """The counts that the last fold left in the index, of the nodes that `family` has read."""

    @classmethod
    def read(cls, snapshot: Snapshot, top: str) -> Task["Branch"]:
        hidden = [AGGREGATES] if top == ROOT else []  # They are stored as one child of the root.
        totals, shards = yield from read_nodes(snapshot, [top, *hidden])
        pending = tree.gather(shards, top)
        for name in hidden:
            totals[top].children -= totals.pop(name).is_listed
            pending = {other: pending[other] for other in pending if not is_within(other, name)}
        return cls(snapshot, top, totals, pending)

    def counts(self, names: Sequence[str]) -> Task[dict[str, int]]:
        yield from self._load(names)
        return {name: self._count(name) for name in names}

    def pending_children(self) -> dict[str, int]:
        """The net delta that waits for each child of the top node."""
        return {
            name: sum(deltas.values())
            for name, deltas in self._pending.items()
            if name != self.top and parent_of(name) == self.top
        }

    def top_values(self) -> Total:
        """The top node, with an exact count and sum. Its number of children is not exact."""
        names = [name for name in self._pending if self.top in (name, parent_of(name))]
        totals = {name: Total(name) for name in names} | self._totals
        tree.absorb(totals, {name: self._pending[name] for name in names}, self.top)
        return totals[self.top]

    def family(self) -> Task[tuple[Total, dict[str, Total]]]:
        """The top node, and those of its children that have deltas at or below them. All exact."""
        names: list[str] = []
        deeper: dict[str, list[str]] = {}
        for name in self._pending:
            *below, _ = lineage(name, self.top)
            (deeper.setdefault(below[-1], []) if len(below) > 1 else names).append(name)

        # Names further down only decide whether a child has children, and any one of them that is
        # not at zero settles that. So try one for each child before reading them all.
        firsts = [group[0] for group in deeper.values()]
        yield from self._load(tree.nodes_of(names + firsts, self.top))
        for group in deeper.values():
            names += group[:1] if self._count(group[0]) else group
        yield from self._load(tree.nodes_of(names, self.top))

        self.indexed = {n: total.count for n, total in self._totals.items() if total.is_listed}
        tree.absorb(self._totals, {name: self._pending[name] for name in names}, self.top)
        top = self._totals.pop(self.top)
        return top, {n: total for n, total in self._totals.items() if parent_of(n) == self.top}

    def _load(self, names: Iterable[str]) -> Task[None]:
        if missing := [name for name in names if name not in self._totals]:
            self._totals |= yield from read_totals(self.snapshot, missing)

    def _count(self, name: str) -> int:
        return self._totals[name].count + sum(self._pending.get(name, {}).values())
