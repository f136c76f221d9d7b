"""Upkeep in the background: when folds and checks run, on threads or through Cloud Tasks.

A program calls `start_upkeep`, and a reader starts at `Upkeep`. This package needs no web
framework, and uses only the library's public names.
"""

from ._checks import CHECK_TASK, GCounterCheck, latest_check
from ._cloud_queue import CloudQueue
from ._contexts import new_context
from ._folds import FOLD_TASK
from ._queue import Queue, QueueStatus, Task
from ._rounds import ROUND_TASK
from ._start import start_upkeep
from ._thread_queue import ThreadQueue
from ._upkeep import Upkeep

__all__ = [
    "CHECK_TASK",
    "FOLD_TASK",
    "ROUND_TASK",
    "CloudQueue",
    "GCounterCheck",
    "Queue",
    "QueueStatus",
    "Task",
    "ThreadQueue",
    "Upkeep",
    "latest_check",
    "new_context",
    "start_upkeep",
]
