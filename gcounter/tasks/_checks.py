"""The check task. With `first` it gives a task to each namespace; without, it checks its own."""

from collections.abc import Callable
from itertools import islice

import gcounter

from .._repair import checks
from ._jobs import JobRunner
from ._queue import Task

CHECK_TASK = "check"
NAMESPACES_PER_TASK = 50


def run_check(task: Task, jobs: JobRunner, may_check: Callable[[str], bool]) -> None:
    if "first" in task.arguments:
        _fan_out(task.partition, task.arguments["first"], jobs, may_check)
    elif may_check(task.partition.namespace) and gcounter.has_data():
        if job_id := checks.start_routine_check():
            jobs.take_steps(task.partition, job_id)
        jobs.look_in(task.partition, 0)  # For what is left to build, or was left running.


def check_task(partition: gcounter.Partition, **arguments: str) -> Task:
    return Task(CHECK_TASK, partition, arguments, needs_this_version=True)


def _fan_out(
    home: gcounter.Partition, first: str, jobs: JobRunner, may_check: Callable[[str], bool]
) -> None:
    """Push the tasks of some namespaces, and then one for the rest."""
    names = list(islice(gcounter.namespaces(first), NAMESPACES_PER_TASK + 1))
    for name in filter(may_check, names[:NAMESPACES_PER_TASK]):
        jobs.push(check_task(home._replace(namespace=name)))
    for following in names[NAMESPACES_PER_TASK:]:
        jobs.push(check_task(home, first=following))
