"""Adding pending deltas to totals in memory. A fold stores the result, and a read returns it."""

from collections import Counter
from collections.abc import Iterable, Mapping

from .._names import ROOT, add, is_within, lineage, parent_of
from .shards import Shard
from .totals import Total

Pending = dict[str, dict[int, int]]
"""For each name, the net delta in each minute."""


def gather(shards: Iterable[Shard], top: str = ROOT) -> Pending:
    """Add up the deltas that these shards have for names at or below `top`."""
    minutes: dict[int, dict[str, int]] = {}
    for shard in shards:
        add(minutes.setdefault(shard.opening.minute, {}), shard.deltas)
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


def absorb(totals: Mapping[str, Total], pending: Pending, top: str = ROOT) -> set[str]:
    """Add the deltas to `totals`, which must hold their names and ancestors up to `top`.

    Returns the names whose totals have changed.
    """
    was_listed = {name: total.is_listed for name, total in totals.items() if name != top}
    changed, sums = set(pending), Counter[tuple[str, int]]()
    for name, deltas in pending.items():
        for minute, delta in deltas.items():
            totals[name].own.add(delta, minute)
            if name != top:
                sums[parent_of(name), minute] += delta
    for (parent, minute), delta in sums.items():
        if delta:
            totals[parent].below.add(delta, minute)
            changed.add(parent)
    more_children = Counter[str]()
    for name in [*sorted(was_listed, key=len, reverse=True), top]:  # Children before parents.
        if more := more_children.get(name):
            totals[name].children += more
            changed.add(name)
        if name != top:
            more_children[parent_of(name)] += totals[name].is_listed - was_listed[name]
    return changed


def mark_manual(totals: Mapping[str, Total], shards: Iterable[Shard]) -> set[str]:
    """Copy the shards' `manual` marks to their totals. Returns the names whose mark changed."""
    changed = set()
    for shard in shards:
        mark = None if shard.manual is None else True
        for name in shard.deltas if shard.manual is None else shard.manual:
            if totals[name].manual not in (True, mark):
                totals[name].manual = mark
                changed.add(name)
    return changed
