"""The tasks that start jobs and work on them. Only this module of the package knows about jobs.

A job task that names a job is a *worker*: it works on that job for a while. One that names none is
a *poll*: it starts the jobs that are due, pushes their workers, and schedules the next poll. Polls
go on while a job is running, so they replace any worker that is lost.
"""

import logging
from collections.abc import Callable
from itertools import islice

import gcounter

from .._jobs import commands
from .._jobs import recount as checks
from .._jobs.automatic import start_due_jobs, upkeep_hooks
from .._jobs.recount import Check
from .._jobs.runner import Outcome, Runner, is_transient
from .._process import process
from ._queue import CHECK_TASK, JOB_TASK, Queue, Task

__all__ = ["Check", "Jobs", "upkeep_hooks"]

log = logging.getLogger("gcounter.tasks")


class Jobs:
    """Spreads jobs over a queue. All methods but `request_poll` need the namespace's context."""

    def __init__(self, queue: Queue, may_check: Callable[[str], bool]) -> None:
        self._queue, self._may_check = queue, may_check

    def request_poll(self, partition: gcounter.Partition, delay: float) -> None:
        self._queue.schedule(Task(JOB_TASK, partition), delay)

    def start_check(self, partition: gcounter.Partition, *, fix: bool, refresh: bool) -> None:
        if job_id := checks.start_check(fix=fix, refresh=refresh):
            self._push(_worker(partition, job_id))

    def cancel_check(self, partition: gcounter.Partition, job_id: str) -> None:
        if (check := checks.latest_check()) and (check.job_id, check.state) == (job_id, "running"):
            commands.cancel_job(partition, job_id)

    def start_build(self, partition: gcounter.Partition, name: str) -> None:
        commands.resume(name)
        self._push(Task(JOB_TASK, partition))

    def start_purge(
        self, partition: gcounter.Partition, status: gcounter.Status, *, irreversible: bool
    ) -> None:
        """Start a purge, and push a poll.

        The poll pushes the purge's worker. Later polls push another, for as long as the purge has
        to wait for writers.
        """
        commands.start_purge(status._id, irreversible=irreversible)
        self._push(Task(JOB_TASK, partition))

    def latest_check(self, partition: gcounter.Partition) -> Check | None:
        check = checks.latest_check()
        if check and check.is_abandoned:  # The queue has lost its tasks, and might lose another.
            self._queue.run_here(_worker(partition, check.job_id))
        return check

    def run_job_task(self, task: Task) -> None:
        if job_id := task.arguments.get("job"):
            self._work(task.partition, job_id)
        else:
            self._poll(task.partition)

    def run_check_task(self, task: Task) -> None:
        """Check the task's namespace. With the argument `first`, push a task for each namespace."""
        if "first" in task.arguments:
            self._fan_out(task.partition, task.arguments["first"])
        elif self._may_check(task.partition.namespace) and gcounter.has_data():
            if job_id := checks.start_check():
                self._work(task.partition, job_id)
            self.request_poll(task.partition, 0)  # For what is still to build, or was left running.

    def _poll(self, partition: gcounter.Partition) -> None:
        schedule = start_due_jobs(partition)
        for job_id, wanted in schedule.workers.items():
            for _ in range(wanted):
                self._push(_worker(partition, job_id))
        if schedule.again_in is not None:
            self.request_poll(partition, max(schedule.again_in, process.timings.task_merge_window))

    def _work(self, partition: gcounter.Partition, job_id: str) -> None:
        """Work on a job for a while. Errors from the job are logged, not raised.

        Polls replace failed workers, so if the queue also retried them, workers would pile up.
        """
        try:
            outcome = Runner(partition, job_id).run(process.timings.job_task)
        except Exception as error:
            if is_transient(error):
                log.warning("A job in namespace %r is held up: %s", partition.namespace, error)
                self.request_poll(partition, process.timings.longest_task_retry_pause)
            else:
                fields = {"event": "failed", **partition._asdict()}
                message = "A job in namespace %(namespace)r has failed."
                log.exception(message, fields, extra={"json_fields": fields})
            return
        if outcome is Outcome.WORKED:
            self._push(_worker(partition, job_id))
        elif outcome is not Outcome.BUSY:  # There are new parts, or another job may start now.
            self._push(Task(JOB_TASK, partition))

    def _fan_out(self, home: gcounter.Partition, first: str) -> None:
        """Push the check tasks of some namespaces, and one more task for all the rest."""
        step = process.timings.namespaces_per_step
        names = list(islice(gcounter.namespaces(first), step + 1))
        for name in filter(self._may_check, names[:step]):
            self._push(Task(CHECK_TASK, home._replace(namespace=name)))
        if len(names) > step:
            self._push(Task(CHECK_TASK, home, {"first": names[step]}))

    def _push(self, task: Task) -> None:
        if not self._queue.push(task):
            self._queue.run_here(task)


def _worker(partition: gcounter.Partition, job_id: str) -> Task:
    return Task(JOB_TASK, partition, {"job": job_id})
