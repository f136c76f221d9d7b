"""Sending a task round, to learn whether the queue really delivers.

The sender stores a row and the task deletes it. So it shows on any instance that the task has come,
and one that comes late leaves nothing behind.
"""

import secrets
import time

from google.cloud import ndb

import gcounter

from ._queue import Queue, Task

ROUND_TASK = "round"
NAMESPACE = "gcounter-doctor"
WAIT_SECONDS = 10.0
_POLL_SECONDS = 0.1
_UNCACHED = {"use_cache": False, "use_global_cache": False}


class GCounterRound(ndb.Model):
    """A task that is on its way. Only its key matters."""


def _key(token: str) -> ndb.Key:
    return ndb.Key(GCounterRound, token, namespace=NAMESPACE)


def send_round(queue: Queue, partition: gcounter.Partition) -> gcounter.Finding:
    assumption = f"The queue ({queue.status().label}) delivers a task"
    token = secrets.token_hex(12)
    key = GCounterRound(key=_key(token)).put(**_UNCACHED)  # type: ignore[no-untyped-call]
    try:
        if not queue.push(Task(ROUND_TASK, partition, {"token": token})):
            status = queue.status()
            return gcounter.Finding(assumption, status.problem or "It is closed.", status.remedy)
        deadline = time.monotonic() + WAIT_SECONDS
        while key.get(**_UNCACHED) is not None:
            if time.monotonic() > deadline:
                problem = (
                    f"It took the task, but had not delivered it after {WAIT_SECONDS:g} seconds. "
                    "It may be paused or behind, or this app may refuse its requests."
                )
                return gcounter.Finding(assumption, problem, queue.remedy_for_silence())
            time.sleep(_POLL_SECONDS)
        return gcounter.Finding(assumption)
    finally:
        key.delete(**_UNCACHED)


def end_round(task: Task) -> None:
    if not (token := task.arguments.get("token", "")).isalnum() or len(token) > 100:
        raise gcounter.InvalidArgument("The task needs the token that its sender gave it.")
    _key(token).delete(**_UNCACHED)
