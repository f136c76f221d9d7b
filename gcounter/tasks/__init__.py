"""Upkeep in the background: when folds and jobs run, on threads or through Cloud Tasks.

A program calls `start_upkeep`. To read the code, start at `Upkeep`. This package needs no web
framework.
"""

from ._cloud_tasks import CloudTasks
from ._jobs import Check
from ._queue import CHECK_TASK, DELIVERY_TASK, FOLD_TASK, JOB_TASK, QueueStatus, Task
from ._upkeep import Upkeep, new_context, start_upkeep

__all__ = [
    "CHECK_TASK",
    "DELIVERY_TASK",
    "FOLD_TASK",
    "JOB_TASK",
    "Check",
    "CloudTasks",
    "QueueStatus",
    "Task",
    "Upkeep",
    "new_context",
    "start_upkeep",
]
