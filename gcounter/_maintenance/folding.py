"""The fold (a compaction): adding shards to the totals and deleting them, in one guarded commit."""

import contextlib
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence

from .._errors import UnreadableRow
from .._names import ROOT, parent_of
from .._ndb import contexts, rpc, tasklets, weights
from .._ndb.retries import Failures, retry
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Mutation, Partition, identity
from .._process import process
from .._progress import Progress, Report
from .._storage import drafts, layout, retired, tree
from .._storage.shards import Shard, find_shards
from .._storage.totals import FoldLease, Total
from . import sweeping

log = logging.getLogger("gcounter.fold")

_MEMORY_WEIGHT = 16 * 2**20
"""The weight of the shards that a fold holds in memory at once."""
_GROUP_SHARE = 0.78
"""How much of the largest commit a group is planned to fill."""
_USUAL_TOTAL_WEIGHT = 3000
"""An estimate, made before the totals are read. A group that proves too heavy is halved."""


def fold(
    *, spare_young: bool = False, progress: Report | None = None, turn: str | None = None
) -> int:
    """Merge the pending shards into totals, and return how many were merged. No value changes.

    Args:
        spare_young: Leave the shards that a writer may still be writing into.
        progress: Called after each commit.
        turn: The caller's own name, for callers that should not compete. For a few seconds after
            one of them has folded, the others return 0 after one read.
    """
    lease = None if turn is None else FoldLease(turn, process.timings.fold_lease)
    return Fold(contexts.current_partition(), lease).run(spare_young=spare_young, progress=progress)


def must_yield(turn: str) -> bool:
    """Whether `fold(turn=turn)` would leave the namespace to another caller's lease just now."""
    lease = FoldLease(turn, process.timings.fold_lease)
    try:
        tasklets.run(Fold(contexts.current_partition(), lease).check_lease())
    except _LeaseTaken:
        return True
    return False


class _LeaseTaken(Exception):
    """Another fold is at work in the namespace."""


class Fold:
    """One pass over a partition's pending shards. Without a `lease`, it yields to no other fold."""

    def __init__(self, partition: Partition, lease: FoldLease | None) -> None:
        self._partition, self._lease = partition, lease
        self._folded = 0
        self._known: dict[str, Total] = {}
        """Totals that it has just read or written. If one is stale, the commit's guard fails."""

    def run(self, *, spare_young: bool, progress: Report | None = None) -> int:
        if not spare_young:
            drafts.close_all(self._partition)
        with contextlib.suppress(_LeaseTaken):
            tasklets.run(self.check_lease())
            groups = itertools.chain(_groups(self._pending(spare_young)), [[]])
            for group, following in itertools.pairwise(groups):
                tasklets.run(self._fold_and_prefetch(group, following))
                if progress:
                    progress(Progress("Folding shards", self._folded, None))
            sweeping.step(self._partition)
        return self._folded

    def check_lease(self) -> Task[None]:
        if self._lease:
            root = (yield from self._read_totals([ROOT])).get(ROOT)
            if root and self._lease.yields_to(root.lease):
                raise _LeaseTaken

    def _pending(self, spare_young: bool) -> Iterator[Shard]:
        for result in find_shards(Snapshot(self._partition), ROOT):
            try:
                shard = Shard.read(result)
            except UnreadableRow as error:
                log.error("%s The fold leaves it where it is.", error)
            else:
                if not (spare_young and shard.opening.is_young):
                    yield shard

    def _fold_and_prefetch(self, group: list[Shard], following: list[Shard]) -> Task[None]:
        """Fold a group, and meanwhile read the totals that only the next group needs."""
        folding = tasklets.start(weights.in_halves(group, self._fold))
        needed = _nodes_of(following) if following else set()
        reading = tasklets.start(self._read_totals(needed and needed - _nodes_of(group)))
        yield folding
        self._known = {name: self._known[name] for name in needed & self._known.keys()}
        self._known |= yield reading

    def _fold(self, shards: Sequence[Shard]) -> Task[None]:
        """Fold shards in one commit. A retry leaves out those that have changed in the meantime."""

        def attempt(failures: Failures) -> Task[None]:
            nonlocal shards
            if failures:
                yield from self.check_lease()
                shards = yield from self._unchanged(shards)
            shards, totals = yield from self._with_totals(shards)
            if shards:
                yield from self._commit(shards, totals)
                self._folded += len(shards)

        return retry("fold", attempt)

    def _with_totals(
        self, shards: Sequence[Shard]
    ) -> Task[tuple[Sequence[Shard], dict[str, Total]]]:
        """The shards whose totals are all readable, and those totals."""
        while shards:
            names = _nodes_of(shards)
            totals = {name: self._known.pop(name) for name in names & self._known.keys()}
            totals |= yield from self._read_totals(names - totals.keys())
            if not (unreadable := names - totals.keys()):
                return shards, totals
            shards = [s for s in shards if unreadable.isdisjoint(_nodes_of([s]))]
        return [], {}

    def _commit(self, shards: Sequence[Shard], totals: dict[str, Total]) -> Task[None]:
        """Store the totals with the shards added. Raises `TooHeavy` if that needs two commits."""
        changed = tree.absorb(totals, tree.gather(shards)) | tree.mark_manual(totals, shards)
        if self._lease:
            totals[ROOT].lease = self._lease.renewed()
        now, rewritten, emptied = process.clock(), [], []
        for name, total in totals.items():
            if total.is_empty:
                emptied.append(total)
            # The root and its children are always rewritten: `backlog` watches their versions.
            elif name in changed or parent_of(name) == ROOT:
                rewritten.append(total)
        mutations = [
            rpc.guard(Mutation(upsert=total.entity(self._partition, now)), total.version)
            for total in rewritten
        ]
        mutations += yield from retired.retire(self._partition, emptied)

        weight = sum(map(layout.weight_of_write, mutations)) + sum(s.weight for s in shards)
        weight += sum(layout.weight(t.entity(self._partition, now)) for t in emptied if t.version)
        weights.check(weight, shards)
        mutations += [rpc.guard(Mutation(delete=s.key), s.version) for s in shards]

        reply = yield from rpc.commit(self._partition, mutations)
        for total, result in zip(rewritten, reply.mutation_results, strict=False):
            total.version, self._known[total.name] = result.version, total

    def _read_totals(self, names: Iterable[str]) -> Task[dict[str, Total]]:
        """A name that has no row gets an empty total. One whose row is unreadable is left out."""
        keys = {name: Total.key(self._partition, name) for name in names}
        found = yield from Snapshot(self._partition).lookup(keys.values())
        totals = {}
        for name, key in keys.items():
            try:
                row = found.get(identity(key))
                totals[name] = Total(name) if row is None else Total.read(row)
            except UnreadableRow as error:
                log.error("%s The fold leaves the shards that need it.", error)
        return totals

    def _unchanged(self, shards: Sequence[Shard]) -> Task[list[Shard]]:
        """The shards that no other fold has taken, and that their writers have not rewritten."""
        keys = [shard.key for shard in shards]
        versions = yield from Snapshot(self._partition).lookup(keys, lambda row: row.version)
        return [shard for shard in shards if versions.get(identity(shard.key)) == shard.version]


def _nodes_of(shards: Iterable[Shard]) -> set[str]:
    """The names whose totals a fold of these shards has to read."""
    return tree.nodes_of(set().union(*(shard.deltas for shard in shards))) | {ROOT}


def _groups(shards: Iterable[Shard]) -> Iterator[list[Shard]]:
    """The shards of each commit. Similar names go together, so few totals are written twice."""
    for chunk in _chunks(shards):
        group: list[Shard] = []
        nodes: set[str] = set()
        weight = 0
        for shard in sorted(chunk, key=lambda shard: min(shard.deltas, default=ROOT)):
            group.append(shard)
            nodes |= tree.nodes_of(name for name in shard.deltas if name not in nodes)
            weight += shard.weight
            if (
                weight + len(nodes) * _USUAL_TOTAL_WEIGHT
                > _GROUP_SHARE * process.timings.commit_bytes
            ):
                yield group
                group, nodes, weight = [], set(), 0
        if group:
            yield group


def _chunks(shards: Iterable[Shard]) -> Iterator[list[Shard]]:
    """As many shards at a time as it is safe to hold in memory."""
    chunk: list[Shard] = []
    weight = 0
    for shard in shards:
        chunk.append(shard)
        if (weight := weight + shard.weight) > _MEMORY_WEIGHT:
            yield chunk
            chunk, weight = [], 0
    yield chunk
