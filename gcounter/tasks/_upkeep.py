"""`Upkeep`: the object that schedules a process's folds, builds and checks in the background."""

import contextlib
import functools
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from google.auth.credentials import AnonymousCredentials
from google.cloud import ndb

import gcounter

from .._ndb import contexts
from .._process import Hooks, process
from .._write import aftercare
from . import _delivery, _folds
from ._jobs import Check, Jobs, upkeep_hooks
from ._queue import CHECK_TASK, DELIVERY_TASK, FOLD_TASK, JOB_TASK, Queue, Task, TaskService

log = logging.getLogger("gcounter.tasks")

_open_upkeeps: Hooks["Upkeep"] = Hooks()


class Upkeep:
    """Schedules folds after this process's saves, and jobs when they are due, and runs both.

    Making one starts no thread and makes no RPC, so a server may make it before it forks. It works
    until it is closed.

    Args:
        home: The namespace whose saves are always folded, and which `watch` looks after.
        open_context: Gives a new NDB context in a partition of home's project, on any thread.
        service: Carries the tasks, as `CloudTasks` does. By default they run on threads.
        is_own_save: Asked, in the caller's thread, about a save or read elsewhere in home's
            project. True has that namespace looked after too.
        may_check: Whether `check_all_namespaces` may judge a namespace by this process's models.
    """

    def __init__(
        self,
        home: gcounter.Partition,
        open_context: Callable[[gcounter.Partition], contextlib.AbstractContextManager[object]],
        *,
        service: TaskService | None = None,
        is_own_save: Callable[[], bool] = lambda: True,
        may_check: Callable[[str], bool] = lambda _: True,
    ) -> None:
        self.home = home
        self.queue = Queue(self.run, service)
        self._open_context = open_context
        self._is_own_save = is_own_save
        self._jobs = Jobs(self.queue, may_check)
        self._remove_hooks = [
            aftercare.shard_hooks.add(self._request_fold),
            upkeep_hooks.add(self._job_requester),
            _open_upkeeps.add(self),
        ]

    def run(self, task: Task) -> dict[str, int] | None:
        """Do a task now, in an NDB context of its own. Returns its figures, if it has any."""
        handlers: dict[str, Callable[[Task], dict[str, int] | None]] = {
            FOLD_TASK: lambda task: _folds.run_fold(task, self.queue),
            JOB_TASK: self._jobs.run_job_task,
            CHECK_TASK: self._jobs.run_check_task,
            DELIVERY_TASK: _delivery.confirm_delivery,
        }
        if task.name not in handlers:
            raise gcounter.InvalidArgument(f"There is no task named {task.name!r}.")
        self.queue.note_delivery(task)
        with self._open_context(task.partition):
            return handlers[task.name](task)

    def watch(self) -> None:
        """From now on, also fold the shards that other processes leave in the home namespace.

        Calling it again changes nothing, so a server may call it for every request.
        """
        first, every = process.timings.shard_overdue, process.timings.backlog_poll
        self.queue.repeat("backlog", self._poll_backlog, first, every)

    def notice(
        self, backlog: gcounter.Backlog, partition: gcounter.Partition | None = None
    ) -> None:
        """Act on a backlog that the caller has just read, by default home's, as `watch` would."""
        _folds.fold_if_overdue(partition or self.home, backlog, self.queue)

    def start_check(
        self, *, fix: bool, refresh: bool = False, partition: gcounter.Partition | None = None
    ) -> None:
        """Begin a recount, by default of home, unless a running one already covers it."""
        with self._open_context(partition or self.home):
            self._jobs.start_check(partition or self.home, fix=fix, refresh=refresh)

    def cancel_check(self, job_id: str, *, partition: gcounter.Partition | None = None) -> None:
        """End the latest check, if it is that job and is still running."""
        with self._open_context(partition or self.home):
            self._jobs.cancel_check(partition or self.home, job_id)

    def start_build(self, name: str, *, partition: gcounter.Partition | None = None) -> None:
        """Have a declaration built in the background, also if its build was cancelled."""
        with self._open_context(partition or self.home):
            self._jobs.start_build(partition or self.home, name)

    def start_purge(
        self,
        status: gcounter.Status,
        *,
        irreversible: bool = False,
        partition: gcounter.Partition | None = None,
    ) -> None:
        """Like `status.purge()`, but the counters are deleted by a job in the background.

        It returns as soon as the declaration has been dropped.
        """
        with self._open_context(partition or self.home):
            self._jobs.start_purge(partition or self.home, status, irreversible=irreversible)

    def check_all_namespaces(self) -> None:
        """Begin a check, in a task of its own, of each namespace of home's database that has data.

        Drift is logged as an error, and nothing is corrected.
        """
        self.run(Task(CHECK_TASK, self.home, {"first": ""}))

    def latest_check(self, partition: gcounter.Partition | None = None) -> Check | None:
        """The latest check's state. If its tasks have been lost, this process resumes it."""
        with self._open_context(partition or self.home):
            return self._jobs.latest_check(partition or self.home)

    def check_delivery(self) -> gcounter.Finding:
        """Push a task that does nothing, and wait a few seconds to see whether it is delivered."""
        with self._open_context(self.home):
            return _delivery.check_delivery(self.queue, self.home)

    def close(self) -> None:
        """Push no more tasks, and cancel those that are waiting in this process."""
        for remove in self._remove_hooks:
            remove()
        self.queue.close()

    def _poll_backlog(self) -> None:
        timeout = process.timings.fold_task_timeout
        try:
            with self._open_context(self.home), gcounter.time_limit(timeout):
                backlog = gcounter.backlog()
        except Exception as error:
            log.warning("Could not list the pending shards, and will try again: %s", error)
        else:
            self.notice(backlog)

    def _looks_after(self, partition: gcounter.Partition) -> bool:
        in_project = partition.project == self.home.project
        return partition == self.home or (in_project and self._is_own_save())

    def _request_fold(self, partition: gcounter.Partition) -> Future[None] | None:
        if self._looks_after(partition):
            return self.queue.push_later(Task(FOLD_TASK, partition), process.timings.fold_delay)
        return None

    def _job_requester(self, partition: gcounter.Partition) -> Callable[[float], None] | None:
        if self._looks_after(partition):
            return functools.partial(self._jobs.request_poll, partition)
        return None


class _Starting:
    def __init__(self) -> None:
        self.lock = threading.Lock()


def start_upkeep(client: ndb.Client) -> Upkeep:
    """Look after this process's counters on background threads, until the result is closed.

    Its saves anywhere in the client's project are folded, and so is what other processes leave in
    the client's namespace. If an earlier call or a mounted dashboard has given that namespace its
    upkeep, that one is used.
    """
    home = gcounter.Partition(client.project, client.database or "", client.namespace or "")
    with process.state(_Starting).lock:
        upkeep = next((each for each in _open_upkeeps if each.home == home), None)
        upkeep = upkeep or Upkeep(home, lambda at: new_context(client, at.database, at.namespace))
    upkeep.watch()
    return upkeep


@contextlib.contextmanager
def new_context(client: ndb.Client, database: str, namespace: str) -> Iterator[None]:
    """A new context anywhere in the client's project. An open one is set aside, untouched."""
    if database != (client.database or ""):
        client = _client_for_database(client, database)
    with contexts.set_aside(), ndb.Context(client, namespace=namespace or None).use() as context:
        yield
        context.eventloop.run()


@functools.lru_cache(maxsize=100)
def _client_for_database(client: ndb.Client, database: str) -> ndb.Client:
    """A client that shares another's connection, which is what holds the credentials."""
    other = ndb.Client(
        project=client.project,
        database=database or None,
        credentials=AnonymousCredentials(),
        client_options={"api_endpoint": client.host},
    )
    other.stub = client.stub
    return other
