"""`Upkeep`: what a process keeps in order to have its counters folded, built and checked."""

import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager

import gcounter

from .._jobs import automatic
from .._repair import checks
from ._checks import CHECK_TASK, check_task, run_check
from ._folds import FOLD_SECONDS, FOLD_TASK, FoldScheduler, run_fold
from ._jobs import JOB_TASK, JobRunner
from ._lookout import Lookout
from ._queue import Queue, Task
from ._rounds import ROUND_TASK, end_round, send_round
from ._thread_queue import ThreadQueue


class Upkeep:
    """Schedules folds after this process's saves, and jobs when they are due, and runs both.

    Making one starts no thread and makes no RPC, so a server may make it before it forks. It works
    until it is closed.

    Args:
        home: The namespace whose saves are always folded, and which `watch` looks after.
        open_context: Gives a new NDB context in a partition of home's project, on any thread.
        make_queue: Makes each process's queue. By default, tasks run on threads.
        is_own_save: Asked, in the caller's thread, about a save or read elsewhere in home's
            project. True has that namespace looked after too.
        may_check: Whether `check_all_namespaces` may judge a namespace by this process's models.
    """

    def __init__(
        self,
        home: gcounter.Partition,
        open_context: Callable[[gcounter.Partition], AbstractContextManager[object]],
        *,
        make_queue: Callable[[], Queue] | None = None,
        is_own_save: Callable[[], bool] = lambda: True,
        may_check: Callable[[str], bool] = lambda _: True,
    ) -> None:
        self.home = home
        self._open_context = open_context
        self._make_queue = make_queue or (lambda: ThreadQueue(self.run))
        self._is_own_save = is_own_save
        self._may_check = may_check
        self._make_parts()
        self._remove_hooks = [
            gcounter.on_shard(self._after_new_shard),
            automatic.upkeep_hooks.add(self._runner_for),
        ]
        _open_upkeeps.add(self)

    def run(self, task: Task) -> dict[str, int] | None:
        """Do a task now, in an NDB context of its own. Returns its figures, if it has any."""
        handlers: dict[str, Callable[[], dict[str, int] | None]] = {
            ROUND_TASK: lambda: end_round(task),
            FOLD_TASK: lambda: run_fold(task, self._folds),
            JOB_TASK: lambda: self._jobs.run(task),
            CHECK_TASK: lambda: run_check(task, self._jobs, self._may_check),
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

    def start_check(
        self, *, fix: bool, refresh: bool = False, partition: gcounter.Partition | None = None
    ) -> None:
        """Begin a recount, by default of home, unless the one that is running has to do."""
        partition = partition or self.home
        with self._open_context(partition):
            if job_id := checks.start_check(fix=fix, refresh=refresh):
                self._jobs.push_step(partition, job_id)

    def check_all_namespaces(self) -> None:
        """Begin a check, in a task of its own, of each namespace of home's database that has data.

        Drift is logged as an error, and nothing is corrected.
        """
        if not gcounter.tracked_models():
            raise gcounter.ModelTrackingError("No imported model declares a counter to check.")
        self.run(check_task(self.home, first=""))

    def latest_check(self, partition: gcounter.Partition | None = None) -> checks.Check | None:
        """How the latest one is going. If its tasks have been lost, threads here take it up."""
        partition = partition or self.home
        with self._open_context(partition):
            check = checks.latest_check()
        if check and check.is_abandoned:
            self._jobs.push_step(partition, check.job_id, here=True)
        return check

    def send_round(self) -> gcounter.Finding:
        """Push a task that does nothing, and wait a few seconds to see whether it is delivered."""
        with self._open_context(self.home):
            return send_round(self.queue, self.home)

    def close(self) -> None:
        """Push no more tasks, and let the threads end."""
        _open_upkeeps.discard(self)
        for remove in self._remove_hooks:
            remove()
        self._jobs.close()
        self._home_lookout.close()
        self.queue.close()

    def _make_parts(self) -> None:
        """All that has a thread, a lock or a connection, none of which survives a fork."""
        self.queue = self._make_queue()
        self._folds = FoldScheduler(self.queue)
        self._jobs = JobRunner(self.queue, self.run)
        self._home_lookout = self._new_lookout(self.home)
        self._lookout_for = functools.lru_cache(maxsize=1000)(self._new_lookout)

    def _new_lookout(self, partition: gcounter.Partition) -> Lookout:
        def read_backlog() -> gcounter.Backlog:
            with self._open_context(partition), gcounter.time_limit(FOLD_SECONDS):
                return gcounter.backlog()

        return Lookout(read_backlog, lambda: self._folds.schedule(partition))

    def _looks_after(self, partition: gcounter.Partition) -> bool:
        in_project = partition.project == self.home.project
        return partition == self.home or (in_project and self._is_own_save())

    def _after_new_shard(self, partition: gcounter.Partition) -> None:
        if self._looks_after(partition):
            self._folds.schedule(partition)

    def _runner_for(self, partition: gcounter.Partition) -> automatic.Runner | None:
        if self._looks_after(partition):
            return functools.partial(self._jobs.look_in, partition)
        return None


_open_upkeeps: set[Upkeep] = set()


def _start_afresh() -> None:
    """The tasks that were waiting at a fork stay the parent's to run."""
    for upkeep in list(_open_upkeeps):
        upkeep._make_parts()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_start_afresh)
