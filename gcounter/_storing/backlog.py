"""The shards that wait for a fold: describing them, announcing them, and keeping them few."""

import logging
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from .. import _seam
from .._names import ROOT, check_text
from .._wire import Message, Partition
from . import rows
from .branches import find_shards
from .folding import fold
from .retries import time_limit
from .rows import ShardId, Total
from .rpc import Snapshot

log = logging.getLogger("gcounter")

# A short-lived process cannot count the shards of those before it, so writers draw lots:
# one for each shard that they open.
CHECK_ONE_IN = 40
FOLD_FROM = 50
_CHECK_SECONDS = 20

Hook = Callable[[Partition], object]
_hooks: dict[object, Hook] = {}


class Backlog(NamedTuple):
    shards: int
    oldest: datetime | None
    stamp: str
    """Changes whenever a counter at or below the name does, and with each fold that touches one."""


def backlog(name: str = ROOT) -> Backlog:
    """The pending shards at or below a name, for the price of two reads."""
    check_text(name, shortest=0)
    snapshot = Snapshot(_seam.here())
    shards = list(find_shards(snapshot, name, keys_only=True))
    total = _seam.run(snapshot.lookup([Total.key(snapshot.partition, name)]))
    state = [_revision(row) for row in [*shards, *total.values()]]
    opened = min((ShardId.of(row.entity.key).opened_ms for row in shards), default=None)
    oldest = None if opened is None else datetime.fromtimestamp(opened / 1000, UTC)
    return Backlog(len(shards), oldest, rows.digest(repr(state)))


def _revision(row: Message) -> tuple[str, float]:
    """Datastore promises no version for a keys-only result, and a young shard can still change."""
    key = row.entity.key
    return key.path[-1].name, row.version or (ShardId.of(key).is_young and time.time())


def on_shard(hook: Hook) -> Callable[[], None]:
    """Call `hook` after each commit that opens a shard, so that it can have a fold scheduled.

    It runs in the writer's thread, outside any transaction, and cannot make the save fail.
    Returns a function that removes it.
    """
    handle = object()
    _hooks[handle] = hook

    def remove() -> None:
        _hooks.pop(handle, None)

    return remove


def announce(partition: Partition, opened: int) -> None:
    """Run the hooks. A task that was pushed may never run, so now and then, also look."""
    hooks = list(_hooks.values())
    if secrets.randbelow(CHECK_ONE_IN) < opened:
        hooks.append(_fold_if_behind)
    for hook in hooks:
        try:
            with _seam.apart(partition.namespace):
                hook(partition)
        except Exception:
            log.exception("The save has landed, but its fold could not be arranged.")


def _fold_if_behind(partition: Partition) -> None:
    with time_limit(_CHECK_SECONDS):
        shards = find_shards(Snapshot(partition), ROOT, keys_only=True)
        if sum(not ShardId.of(row.entity.key).is_young for row in shards) >= FOLD_FROM:
            log.info("A writer folded %d shards that no task had taken.", fold(spare_young=True))
