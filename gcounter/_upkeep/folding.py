"""The fold: add shards into totals and delete them, in one guarded commit."""

import logging
import time
from collections.abc import Iterable, Iterator

from .._errors import UnreadableRow
from .._names import ROOT
from .._ndb import contexts, rpc, tasklets
from .._ndb.retries import RETRIABLE, Retries
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Message, Partition, identity, new_mutation
from .._process import process
from .._progress import Progress, Report
from .._rows import drafts, layout, receipts, tree
from .._rows.shards import Shard, ShardId, find_shards
from .._rows.totals import Total

log = logging.getLogger("gcounter.fold")

_GROUP_SHARDS = 2000
_GROUP_NODES = 2000
_COMMIT_BYTES = 9 * 2**20  # Datastore allows 10 MiB.


def fold(*, spare_young: bool = False, progress: Report | None = None) -> int:
    """Merge the pending shards into totals, and return how many were taken. No value changes.

    With `spare_young`, shards that a writer may still be writing into are left for later.
    """
    partition = contexts.current_partition()
    if not spare_young:
        drafts.close_all(partition)
    taken = 0
    for group in _groups(_pending(partition, spare_young)):
        taken += _take(partition, group)
        if progress:
            progress(Progress("Folding shards", taken, None))
    receipts.sweep(partition)
    return taken


def _pending(partition: Partition, spare_young: bool) -> Iterator[Shard]:
    for result in find_shards(Snapshot(partition), ROOT):
        if not (spare_young and ShardId.of(result.entity.key).is_young):
            try:
                yield Shard.read(result)
            except UnreadableRow as error:
                log.error("%s The fold leaves it where it is.", error)


def _groups(shards: Iterable[Shard]) -> Iterator[list[Shard]]:
    group: list[Shard] = []
    nodes: set[str] = set()
    room = _COMMIT_BYTES // 2
    for shard in shards:
        group.append(shard)
        room -= shard.weight
        nodes |= tree.nodes_of(name for name in shard.deltas if name not in nodes)
        if len(group) == _GROUP_SHARDS or len(nodes) >= _GROUP_NODES or room < 0:
            yield group
            group, nodes, room = [], set(), _COMMIT_BYTES // 2
    if group:
        yield group


def _take(partition: Partition, shards: list[Shard]) -> int:
    retries = Retries("fold")
    while shards:
        shards, mutations, weight = _plan(partition, shards)
        if len(shards) > 1 and weight > _COMMIT_BYTES:
            half = len(shards) // 2
            return _take(partition, shards[:half]) + _take(partition, shards[half:])
        try:
            if shards:
                tasklets.run(rpc.commit(partition, mutations))
            return len(shards)
        except RETRIABLE as error:
            time.sleep(retries.pause_after(error))
            shards = _untouched(partition, shards)
    return 0


def _plan(partition: Partition, shards: list[Shard]) -> tuple[list[Shard], list[Message], int]:
    """The shards that can be folded, the mutations that do it, and the size of that commit."""
    pending = tree.gather(shards)
    names = tree.nodes_of(pending)
    keys = {name: Total.key(partition, name) for name in names}
    found = tasklets.run(Snapshot(partition).lookup(keys.values()))
    totals = {}
    for name, key in keys.items():
        try:
            row = found.get(identity(key))
            totals[name] = Total(name) if row is None else Total.read(row)
        except UnreadableRow as error:
            log.error("%s The fold leaves the shards that need it.", error)
    if unreadable := names - totals.keys():
        rest = [shard for shard in shards if unreadable.isdisjoint(tree.nodes_of(shard.deltas))]
        return _plan(partition, rest)

    tree.absorb(totals, pending)
    now = process.clock()
    writes = [(new_mutation(upsert=t.entity(partition, now)), t.version) for t in totals.values()]
    deletes = [(new_mutation(delete=shard.key), shard.version) for shard in shards]
    weight = sum(layout.weight(write.upsert) for write, _ in writes) + sum(s.weight for s in shards)
    return shards, [rpc.guard(mutation, version) for mutation, version in writes + deletes], weight


def _untouched(partition: Partition, shards: list[Shard]) -> list[Shard]:
    """The shards that no other fold has taken, and that their writer has not rewritten."""
    found = tasklets.run(Snapshot(partition).lookup(shard.key for shard in shards))
    versions = {key: row.version for key, row in found.items()}
    return [shard for shard in shards if versions.get(identity(shard.key)) == shard.version]
