"""Exact reads: totals with the pending shards laid over them."""

from collections.abc import Iterable, Iterator, Sequence

from .. import _seam
from .._names import is_within, lineage, parent_of
from .._wire import Message
from . import rows, tree
from .rows import Shard, Total
from .rpc import Snapshot


def find_shards(snapshot: Snapshot, name: str, *, keys_only: bool = False) -> Iterator[Message]:
    """Start the query for the pending shards that have a delta at or below a name."""
    results = snapshot.query(rows.at_node(name, keys_only=keys_only))
    return (result for result in results if rows.is_shard(result.entity.key))


def read_totals(snapshot: Snapshot, names: Iterable[str]) -> dict[str, Total]:
    """The stored totals of these names. A name that has none gets an empty one."""
    totals = {name: Total(name) for name in names}
    found = _seam.run(snapshot.lookup(Total.key(snapshot.partition, name) for name in totals))
    return totals | {total.name: total for total in map(Total.read, found.values())}


class Branch:
    """The node `top` and everything below it, at one snapshot. Each serves one question.

    One query gives the top's total and all the shards that bear on the branch.
    """

    def __init__(self, top: str, time: int | None = None) -> None:
        self.top = top
        self.snapshot = Snapshot(_seam.here(), time=time)
        self._totals = {top: Total(top)}
        shards = []
        for result in self.snapshot.query(rows.at_node(top)):
            if rows.is_shard(result.entity.key):
                shards.append(Shard.read(result))
            else:
                self._totals[top] = Total.read(result)
        self._pending = tree.gather(shards, top)

    @classmethod
    def around(cls, names: Sequence[str]) -> "Branch":
        """The smallest branch that holds all the names."""
        return cls(next(top for top in lineage(names[0]) if all(is_within(n, top) for n in names)))

    def counts(self, names: Sequence[str]) -> dict[str, int]:
        self._load(names)
        return {name: self._count(name) for name in names}

    def top_values(self) -> Total:
        """The top node, with an exact count and sum. Its number of children is not exact."""
        names = [name for name in self._pending if self.top in (name, parent_of(name))]
        totals = {name: Total(name) for name in names} | self._totals
        tree.absorb(totals, {name: self._pending[name] for name in names}, self.top)
        return totals[self.top]

    def family(self) -> tuple[Total, dict[str, Total]]:
        """The top node, and those of its children that have deltas at or below them."""
        names: list[str] = []
        deeper: dict[str, list[str]] = {}
        for name in self._pending:
            *below, _ = lineage(name, self.top)
            (deeper.setdefault(below[-1], []) if len(below) > 1 else names).append(name)

        # Deeper names only decide whether a child has children, and one that is not at zero
        # settles that. So try one for each child before reading the thousands that may wait.
        self._load(tree.nodes_of(names + [group[0] for group in deeper.values()], self.top))
        for group in deeper.values():
            names += group[:1] if self._count(group[0]) else group
        self._load(tree.nodes_of(names, self.top))

        tree.absorb(self._totals, {name: self._pending[name] for name in names}, self.top)
        top = self._totals.pop(self.top)
        return top, {n: total for n, total in self._totals.items() if parent_of(n) == self.top}

    def _load(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self._totals]:
            self._totals |= read_totals(self.snapshot, missing)

    def _count(self, name: str) -> int:
        return self._totals[name].count + sum(self._pending.get(name, {}).values())
