"""What follows a commit that has opened a shard, so that shards do not pile up."""

import logging
import math
from collections.abc import Callable

from .._maintenance import writers
from .._ndb import blocks, contexts, ordering
from .._ndb.wire import Partition
from .._process import process
from .._storage.drafts import KeyPool

log = logging.getLogger("gcounter.save")

_RECEIPTS_PER_SHARD = 10
"""In timing a writer's looks, this many receipts count as one shard, so that the sweep keeps up."""


class _LooksDue(set[Partition]):
    """The partitions whose pending shards this writer is due to look at."""


def on_shard(hook: Callable[[Partition], object]) -> Callable[[], None]:
    """Call `hook` after each commit that opens a shard, so that it can have a fold scheduled.

    It runs in the writer's thread, outside any transaction, and cannot make the save fail.
    Returns a function that removes it.
    """
    handle = object()
    process.shard_hooks[handle] = hook

    def remove() -> None:
        process.shard_hooks.pop(handle, None)

    return remove


def announce(opened: list[Partition], receipts: list[Partition]) -> None:
    """Take note of the partitions of a commit's new shards and receipts, and run the hooks.

    A task that a hook pushes may never run, so now and then the writer lists the pending shards
    itself, and folds them if there are many. That is a *look*.
    """
    for partition in {*opened, *receipts}:
        work = opened.count(partition) + receipts.count(partition) / _RECEIPTS_PER_SHARD
        if process.writers_fold and KeyPool.of(partition).is_poll_due(work):
            contexts.per_event_loop(_LooksDue).add(partition)
        if partition in opened:
            _run_hooks(partition)


def _run_hooks(partition: Partition) -> None:
    for hook in list(process.shard_hooks.values()):
        try:
            with contexts.separate_context(partition.namespace):
                blocks.call_inside((), hook, partition)
        except Exception:
            log.exception("The save has landed, but its fold could not be arranged.")


def look_if_due(timeout: float | None) -> None:
    """Start the looks that are due, once a call's last commit has landed.

    Only a caller that has set no deadline waits for them.
    """
    if (due := contexts.per_event_loop(_LooksDue)) and ordering.is_last_commit():
        threads = [writers.look_in_background(partition) for partition in due]
        due.clear()
        if timeout is None and blocks.seconds_left() == math.inf:
            writers.wait_briefly(threads)
