"""`Upkeep`: what a process keeps in order to have its counters folded and checked."""

import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager

import gcounter

from ._checks import CHECK_TASK, run_check, start_check
from ._folds import FOLD_SECONDS, FOLD_TASK, FoldScheduler, run_fold
from ._lookout import Lookout
from ._queue import Queue, Task
from ._rounds import ROUND_TASK, end_round, send_round
from ._thread_queue import ThreadQueue


class Upkeep:
    """Schedules a fold after this process's saves, and runs the tasks that its queue delivers.

    Making one starts no thread and makes no RPC, so a server may make it before it forks. It works
    until it is closed.

    Args:
        home: The namespace whose saves are always folded, and which `watch` looks after.
        open_context: Gives a new NDB context in a partition of home's project, on any thread.
        make_queue: Makes each process's queue. By default, tasks run on threads.
        is_own_save: Asked, in the writer's thread, about a save elsewhere in home's project.
            True has that folded too.
    """

    def __init__(
        self,
        home: gcounter.Partition,
        open_context: Callable[[gcounter.Partition], AbstractContextManager[object]],
        *,
        make_queue: Callable[[], Queue] | None = None,
        is_own_save: Callable[[], bool] = lambda: True,
    ) -> None:
        self.home = home
        self._open_context = open_context
        self._make_queue = make_queue or (lambda: ThreadQueue(self.run))
        self._is_own_save = is_own_save
        self._make_parts()
        self._remove_hook = gcounter.on_shard(self._after_new_shard)
        _open_upkeeps.add(self)

    def run(self, task: Task) -> dict[str, int] | None:
        """Do a task now, in an NDB context of its own. Returns its figures, if it has any."""
        handlers: dict[str, Callable[[], dict[str, int] | None]] = {
            ROUND_TASK: lambda: end_round(task),
            FOLD_TASK: lambda: run_fold(task, self._folds),
            CHECK_TASK: lambda: run_check(task),
        }
        if task.name not in handlers:
            raise gcounter.InvalidArgument(f"There is no task named {task.name!r}.")
        with self._open_context(task.partition):
            return handlers[task.name]()

    def watch(self) -> None:
        """From now on, also fold the shards that other processes leave in the home namespace.

        It starts a thread, once in each process, so it may be called for every request.
        """
        self._home_lookout.start()

    def notice(
        self, backlog: gcounter.Backlog, partition: gcounter.Partition | None = None
    ) -> None:
        """Act on a backlog that the caller has just read, by default home's, as `watch` would."""
        is_home = partition in (None, self.home)
        (self._home_lookout if is_home else self._lookout_for(partition)).notice(backlog)

    def start_check(self, *, fix: bool, partition: gcounter.Partition | None = None) -> None:
        """Begin a recount, by default of home. `latest_check` tells how it is going."""
        partition = partition or self.home
        with self._open_context(partition):
            start_check(self.queue, partition, fix=fix)

    def send_round(self) -> gcounter.Finding:
        """Push a task that does nothing, and wait a few seconds to see whether it is delivered."""
        with self._open_context(self.home):
            return send_round(self.queue, self.home)

    def close(self) -> None:
        """Push no more tasks, and let the threads end."""
        _open_upkeeps.discard(self)
        self._remove_hook()
        self._home_lookout.close()
        self.queue.close()

    def _make_parts(self) -> None:
        """All that has a thread, a lock or a connection, none of which survives a fork."""
        self.queue = self._make_queue()
        self._folds = FoldScheduler(self.queue)
        self._home_lookout = self._new_lookout(self.home)
        self._lookout_for = functools.lru_cache(maxsize=1000)(self._new_lookout)

    def _new_lookout(self, partition: gcounter.Partition) -> Lookout:
        def read_backlog() -> gcounter.Backlog:
            with self._open_context(partition), gcounter.time_limit(FOLD_SECONDS):
                return gcounter.backlog()

        return Lookout(read_backlog, lambda: self._folds.schedule(partition))

    def _after_new_shard(self, partition: gcounter.Partition) -> None:
        in_project = partition.project == self.home.project
        if partition == self.home or (in_project and self._is_own_save()):
            self._folds.schedule(partition)


_open_upkeeps: set[Upkeep] = set()


def _start_afresh() -> None:
    """The tasks that were waiting at a fork stay the parent's to run."""
    for upkeep in list(_open_upkeeps):
        upkeep._make_parts()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_start_afresh)
