"""Adding pending deltas to totals. The fold stores the result; a read only looks at it."""

from collections.abc import Iterable, Mapping

from .._names import ROOT, add, is_within, lineage, parent_of
from .shards import Shard, ShardId
from .totals import Total

Pending = dict[str, dict[int, int]]
"""For each name, the net delta in each minute."""


def gather(shards: Iterable[Shard], top: str = ROOT) -> Pending:
    """The deltas of these shards at or below `top`."""
    minutes: dict[int, dict[str, int]] = {}
    for shard in shards:
        add(minutes.setdefault(ShardId.of(shard.key).minute, {}), shard.deltas)
    pending: Pending = {}
    for minute, deltas in minutes.items():
        for name, delta in deltas.items():
            if is_within(name, top):
                pending.setdefault(name, {})[minute] = delta
    return pending


def nodes_of(names: Iterable[str], top: str = ROOT) -> set[str]:
    """The names and their ancestors, up to `top`."""
    nodes: set[str] = set()
    for name in names:
        for node in lineage(name, top):
            if node in nodes:
                break
            nodes.add(node)
    return nodes


def absorb(totals: Mapping[str, Total], pending: Pending, top: str = ROOT) -> None:
    """Add the deltas to `totals`, which must hold their names and ancestors up to `top`."""
    was_listed = {name: total.is_listed for name, total in totals.items() if name != top}
    for name, deltas in pending.items():
        for minute, delta in deltas.items():
            totals[name].own.add(delta, minute)
            if name != top:
                totals[parent_of(name)].below.add(delta, minute)
    for name in sorted(was_listed, key=len, reverse=True):  # Children come before parents.
        totals[parent_of(name)].children += totals[name].is_listed - was_listed[name]
