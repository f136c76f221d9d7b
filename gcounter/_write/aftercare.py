"""What follows a commit that has opened a shard, so that pending shards do not pile up.

First the `on_shard` hooks run, which is how upkeep learns that it should schedule a fold. But a
process may have no upkeep, and a task may never arrive. So now and then the writer also *polls*: it
lists the pending shards, learns which of its keys are free again, and folds a large backlog itself.
"""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future

from .._maintenance import scheduler, sweeping
from .._maintenance.folding import Fold
from .._names import ROOT
from .._ndb import blocks, contexts, ordering, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Partition
from .._process import Hooks, process
from .._storage.drafts import KeyPool
from .._storage.shards import find_shards
from .._storage.totals import FoldLease

log = logging.getLogger("gcounter.fold")

_RECEIPTS_PER_SHARD = 10
"""This many receipts count as one shard towards the next poll, so that their sweep keeps up."""

shard_hooks: Hooks[Callable[[Partition], Future[None] | None]] = Hooks()
"""A hook may return the future of a push to a queue, which the save then waits for briefly."""


class _Pending:
    """The pushes to wait for and the polls to request after an event loop's commits land."""

    def __init__(self) -> None:
        self.pushes: list[Future[None]] = []
        self.polls: set[Partition] = set()


def on_shard(hook: Callable[[Partition], object]) -> Callable[[], None]:
    """Call `hook` after each commit that opens a shard, so that it can have a fold scheduled.

    It runs in the writer's thread, outside any transaction, and cannot make the save fail.
    Returns a function that removes it.
    """

    def call(partition: Partition) -> None:
        hook(partition)

    return shard_hooks.add(call)


def announce(opened: list[Partition], receipts: list[Partition]) -> None:
    """Run the hooks for a commit's new shards, and count its new rows towards the next poll."""
    for partition in {*opened, *receipts}:
        rows = opened.count(partition) + receipts.count(partition) / _RECEIPTS_PER_SHARD
        if process.writers_fold and KeyPool.of(partition).is_poll_due(rows):
            contexts.per_event_loop(_Pending).polls.add(partition)
        if partition in opened:
            _run_hooks(partition)


def _run_hooks(partition: Partition) -> None:
    for hook in shard_hooks:
        try:
            with contexts.separate_context(partition.namespace):
                push = blocks.call_inside((), hook, partition)
            if push:
                contexts.per_event_loop(_Pending).pushes.append(push)
        except Exception:
            log.exception("The save has landed, but its fold could not be arranged.")


def poll_if_due(timeout: float | None) -> Task[None]:
    """Request the polls that are due, if this is the last commit of the caller's batch.

    App Engine may starve a thread once its request has been answered. So the caller waits briefly
    for the hooks' pushes, and for the polls too unless it has set a deadline.
    """
    pending, timings = contexts.per_event_loop(_Pending), process.timings
    waits = [scheduler.wait(push, timings.push_wait) for push in pending.pushes]
    pending.pushes.clear()
    if pending.polls and ordering.is_last_commit():
        polls = [request_poll(partition) for partition in pending.polls]
        pending.polls.clear()
        if timeout is None and blocks.seconds_left() == math.inf:
            waits += [scheduler.wait(poll, timings.brief_wait) for poll in polls]
    if waits:
        yield from tasklets.together(*waits)


def request_poll(partition: Partition) -> Future[None]:
    return scheduler.submit_in(partition, "writer-fold", lambda: _poll(partition))


def _poll(partition: Partition) -> None:
    def list_pending() -> set[str]:
        shards = find_shards(Snapshot(partition), ROOT, keys_only=True)
        return {row.entity.key.path[-1].name for row in shards}

    try:
        if len(KeyPool.of(partition).poll(list_pending)) >= process.timings.writer_folds_from:
            fold = Fold(partition, FoldLease(process.name, process.timings.writer_fold_lease))
            if folded := fold.run(spare_young=True):
                log.info("A writer folded %d shards that no task had taken.", folded)
        else:
            sweeping.step(partition)
    except Exception:
        log.exception("The save has landed, but its writer could not fold the backlog.")
