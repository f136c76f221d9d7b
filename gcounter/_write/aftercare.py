"""What follows a commit that has opened a shard, so that shards do not pile up."""

import logging
import math
from collections.abc import Callable

from .._ndb import blocks, contexts
from .._ndb.wire import Partition
from .._process import process
from .._upkeep import backlog

log = logging.getLogger("gcounter.save")

# A short-lived process cannot count the shards of those before it, so writers draw lots:
# one for each shard that they open.
_CHECK_ONE_IN = 40


class _ChecksDue(set[Partition]):
    """The partitions whose backlog this writer has drawn the lot to look at."""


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


def announce(partition: Partition, opened: int) -> None:
    """Run the hooks. A task that one of them pushes may never run, so also draw lots."""
    if process.writers_fold and process.random.randrange(_CHECK_ONE_IN) < opened:
        contexts.per_event_loop(_ChecksDue).add(partition)
    for hook in list(process.shard_hooks.values()):
        try:
            with contexts.separate_context(partition.namespace):
                blocks.call_inside((), hook, partition)
        except Exception:
            log.exception("The save has landed, but its fold could not be arranged.")


def check_backlogs(timeout: float | None) -> None:
    """Start the checks that are due. Only a caller that has set no deadline waits for them."""
    if due := contexts.per_event_loop(_ChecksDue):
        threads = [backlog.fold_in_background(partition) for partition in due]
        due.clear()
        if timeout is None and blocks.seconds_left() == math.inf:
            backlog.wait_briefly(threads)
