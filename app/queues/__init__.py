"""A queue delivers a task as a form POST to /tasks/<task>: Cloud Tasks, or a local worker."""

from .base import Queue, QueueStatus
from .cloud import CloudQueue
from .local import FROM_WORKER, LocalQueue

__all__ = ["FROM_WORKER", "CloudQueue", "LocalQueue", "Queue", "QueueStatus"]
