"""The doctor's test of the queue: whether a task that is pushed really arrives.

The sender stores a row and the task deletes it. So the sender sees the delivery whichever instance
gets the task, and a task that arrives late leaves nothing behind.
"""

import secrets
import time

import gcounter

from .._doctor.scratch import KIND, PREFIX
from .._ndb import rpc, tasklets
from .._ndb.retries import retry
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Entity, Mutation, Partition
from .._process import process
from ._queue import DELIVERY_TASK, Queue, Task

NAMESPACE = PREFIX.removesuffix("-")


class _Row:
    """Stands for a task that is on its way. Only its key matters."""

    def __init__(self, database: Partition, token: str) -> None:
        self._partition = database._replace(namespace=NAMESPACE)
        self._key = self._partition.key(KIND, token)

    def store(self) -> None:
        self._commit(Mutation(upsert=Entity(key=self._key)))

    def delete(self) -> None:
        self._commit(Mutation(delete=self._key))

    def exists(self) -> bool:
        return bool(tasklets.run(Snapshot(self._partition).lookup([self._key])))

    def _commit(self, mutation: Mutation) -> None:
        tasklets.run(retry("test the queue", lambda _: rpc.commit(self._partition, [mutation])))


def check_delivery(queue: Queue, partition: Partition) -> gcounter.Finding:
    assumption = f"The queue ({queue.status().label}) delivers a task"
    token, seconds = secrets.token_hex(12), process.timings.doctor_timeout
    row = _Row(partition, token)
    row.store()
    try:
        if not queue.push(Task(DELIVERY_TASK, partition, {"token": token})):
            status = queue.status()
            return gcounter.Finding(assumption, status.problem or "It is closed.", status.remedy)
        deadline = time.monotonic() + seconds
        while row.exists():
            if time.monotonic() > deadline:
                causes, remedy = queue.service.explain_silence() if queue.service else ("", [])
                problem = f"It took the task, but had not delivered it after {seconds:g} seconds."
                return gcounter.Finding(assumption, f"{problem} {causes}".strip(), remedy)
            time.sleep(process.timings.delivery_poll)
        return gcounter.Finding(assumption)
    finally:
        row.delete()


def confirm_delivery(task: Task) -> None:
    if not (token := task.arguments.get("token", "")).isalnum() or len(token) > 100:
        raise gcounter.InvalidArgument("The task needs the token that its sender gave it.")
    _Row(task.partition, token).delete()
