"""Upkeep in the background: when folds and jobs run, on threads or through Cloud Tasks.

A program calls `start_upkeep`, and a reader starts at `Upkeep`. This package needs no web
framework.
"""

from .._repair.checks import Check
from ._checks import CHECK_TASK
from ._cloud_queue import CloudQueue
from ._contexts import new_context
from ._folds import FOLD_TASK
from ._jobs import JOB_TASK
from ._queue import Queue, QueueStatus, Task
from ._rounds import ROUND_TASK
from ._start import start_upkeep
from ._thread_queue import ThreadQueue
from ._upkeep import Upkeep

__all__ = [
    "CHECK_TASK",
    "FOLD_TASK",
    "JOB_TASK",
    "ROUND_TASK",
    "Check",
    "CloudQueue",
    "Queue",
    "QueueStatus",
    "Task",
    "ThreadQueue",
    "Upkeep",
    "new_context",
    "start_upkeep",
]
