"""The fold: add shards into totals and delete them, in one guarded commit."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator

from .._errors import UnreadableRow
from .._names import ROOT, parent_of
from .._ndb import contexts, rpc, tasklets, weights
from .._ndb.retries import RETRIABLE, Retries
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Message, Partition, identity, new_mutation
from .._process import process
from .._progress import Progress, Report
from .._storage import drafts, layout, retired, tree
from .._storage.shards import Shard, find_shards
from .._storage.totals import Total
from .._storage.turns import Turn
from . import sweeping

log = logging.getLogger("gcounter.fold")

TURN_SECONDS = 6
_LOT_WEIGHT = 16 * 2**20
_GROUP_WEIGHT = 7 * 2**20
_USUAL_TOTAL_WEIGHT = 3000
"""A guess, before the totals have been read. A group that proves too heavy is halved."""


def fold(
    *, spare_young: bool = False, progress: Report | None = None, turn: str | None = None
) -> int:
    """Merge the pending shards into totals, and return how many were taken. No value changes.

    With `spare_young`, shards that a writer may still be writing into are left for later.
    Callers that each name themselves in `turn` do not compete: for a few seconds after one of them
    has folded, the others return 0 after one read.
    """
    job = Fold(contexts.current_partition(), None if turn is None else Turn(turn, TURN_SECONDS))
    return job.run(spare_young=spare_young, progress=progress)


class _NotOurTurn(Exception):
    """Another fold is at work in the namespace."""


class Fold:
    """One pass over a partition's pending shards. Without a `turn`, it gives way to nobody."""

    def __init__(self, partition: Partition, turn: Turn | None) -> None:
        self._partition, self._turn = partition, turn
        self._taken = 0

    def run(self, *, spare_young: bool, progress: Report | None = None) -> int:
        if not spare_young:
            drafts.close_all(self._partition)
        with contextlib.suppress(_NotOurTurn):
            self._check_turn()
            for group in _groups(self._pending(spare_young)):
                self._take(group)
                if progress:
                    progress(Progress("Folding shards", self._taken, None))
            sweeping.step(self._partition)
        return self._taken

    def _check_turn(self) -> None:
        if self._turn:
            root = self._read_totals([ROOT]).get(ROOT)
            if root and self._turn.yields_to(root.turn):
                raise _NotOurTurn

    def _pending(self, spare_young: bool) -> Iterator[Shard]:
        for result in find_shards(Snapshot(self._partition), ROOT):
            try:
                shard = Shard.read(result)
            except UnreadableRow as error:
                log.error("%s The fold leaves it where it is.", error)
            else:
                if not (spare_young and shard.opening.is_young):
                    yield shard

    def _take(self, shards: list[Shard]) -> None:
        retries = Retries("fold")
        while shards:
            shards, mutations, weight = self._plan(shards)
            if len(shards) > 1 and weight > weights.COMMIT_BYTES:
                self._take(shards[: len(shards) // 2])
                self._take(shards[len(shards) // 2 :])
                return
            try:
                if shards:
                    tasklets.run(rpc.commit(self._partition, mutations))
            except RETRIABLE as error:
                time.sleep(retries.pause_after(error))
                self._check_turn()
                shards = self._untouched(shards)
            else:
                self._taken += len(shards)
                return

    def _plan(self, shards: list[Shard]) -> tuple[list[Shard], list[Message], int]:
        """The shards that can be folded, the mutations that do it, and that commit's weight."""
        names = tree.nodes_of(name for shard in shards for name in shard.deltas) | {ROOT}
        totals = self._read_totals(names)
        if unreadable := names - totals.keys():
            rest = [s for s in shards if unreadable.isdisjoint(tree.nodes_of([ROOT, *s.deltas]))]
            return self._plan(rest) if rest else ([], [], 0)

        changed = tree.absorb(totals, tree.gather(shards)) | tree.mark_manual(totals, shards)
        if self._turn:
            totals[ROOT].turn = self._turn.renewed()
        now, mutations, gone = process.clock(), [], []
        for name, total in totals.items():
            if total.is_empty:
                gone.append(total)
            elif name in changed or parent_of(name) == ROOT:  # `backlog` stamps by these versions.
                row = total.entity(self._partition, now)
                mutations.append(rpc.guard(new_mutation(upsert=row), total.version))
        mutations += tasklets.run(retired.retire(self._partition, gone))

        weight = sum(map(layout.weight_of_write, mutations)) + sum(s.weight for s in shards)
        weight += sum(layout.weight(t.entity(self._partition, now)) for t in gone if t.version)
        mutations += [rpc.guard(new_mutation(delete=s.key), s.version) for s in shards]
        return shards, mutations, weight

    def _read_totals(self, names: Iterable[str]) -> dict[str, Total]:
        """A name that has no total gets an empty one. One whose total is damaged is left out."""
        keys = {name: Total.key(self._partition, name) for name in names}
        found = tasklets.run(Snapshot(self._partition).lookup(keys.values()))
        totals = {}
        for name, key in keys.items():
            try:
                row = found.get(identity(key))
                totals[name] = Total(name) if row is None else Total.read(row)
            except UnreadableRow as error:
                log.error("%s The fold leaves the shards that need it.", error)
        return totals

    def _untouched(self, shards: list[Shard]) -> list[Shard]:
        """The shards that no other fold has taken, and that their writer has not rewritten."""
        lookup = Snapshot(self._partition).lookup((s.key for s in shards), lambda row: row.version)
        versions = tasklets.run(lookup)
        return [shard for shard in shards if versions.get(identity(shard.key)) == shard.version]


def _groups(shards: Iterable[Shard]) -> Iterator[list[Shard]]:
    """The shards of each commit. Neighbours go together, so that few totals are written twice."""
    for lot in _lots(shards):
        group: list[Shard] = []
        nodes: set[str] = set()
        weight = 0
        for shard in sorted(lot, key=lambda shard: min(shard.deltas, default=ROOT)):
            group.append(shard)
            nodes |= tree.nodes_of(name for name in shard.deltas if name not in nodes)
            weight += shard.weight
            if weight + len(nodes) * _USUAL_TOTAL_WEIGHT > _GROUP_WEIGHT:
                yield group
                group, nodes, weight = [], set(), 0
        if group:
            yield group


def _lots(shards: Iterable[Shard]) -> Iterator[list[Shard]]:
    """As many shards at a time as it is safe to hold in memory."""
    lot: list[Shard] = []
    weight = 0
    for shard in shards:
        lot.append(shard)
        if (weight := weight + shard.weight) > _LOT_WEIGHT:
            yield lot
            lot, weight = [], 0
    yield lot
