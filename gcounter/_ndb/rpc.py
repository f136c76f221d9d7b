"""Making one RPC within its deadline: one of NDB's, or a guarded commit of our own."""

import contextlib
import math
from collections.abc import Iterable
from typing import Any

from google.api_core import exceptions as api
from google.cloud import ndb
from google.cloud.datastore_v1 import types

from . import patches, tasklets
from .blocks import seconds_left
from .patches import Call
from .retries import RETRIABLE, Retries, rpc_timeout
from .tasklets import Task
from .wire import REQUESTS, Key, Message, Partition, bare

_ROLLBACK_SECONDS = 5.0
_LEAST_ROLLBACK_SECONDS = 1.0

_FAIL = int(types.Mutation.ConflictResolutionStrategy.FAIL)
_TRANSACTIONAL = int(types.CommitRequest.Mode.TRANSACTIONAL)


def pass_on(call: Call, default_timeout: float | None = None) -> ndb.Future:
    """Make a call of NDB's as it would have, except that each try ends with the `time_limit`."""
    timeout = call.timeout or default_timeout

    def attempt() -> Task[Any]:
        limited = call._replace(retries=0, timeout=rpc_timeout(timeout or math.inf))
        return (yield patches.call_as_ndb_would(limited))

    if seconds_left() == math.inf:
        return patches.call_as_ndb_would(call._replace(timeout=timeout))
    return patches.retry_as_ndb_would(lambda: tasklets.start(attempt()), call.retries)


def new_request(name: str, where: Partition, **fields: Any) -> Message:
    return REQUESTS[name].pb()(project_id=where.project, database_id=where.database, **fields)


def send(name: str, request: Message, timeout: float | None = None) -> Task[Message]:
    """Make an RPC once."""
    return _send(Call(name, request, 0, rpc_timeout(timeout)))


def _send(call: Call) -> Task[Message]:
    return bare((yield patches.call_as_ndb_would(call)))


def guard(mutation: Message, version: int) -> Message:
    """Make a mutation fail its commit unless the row has this version. 0 is for "absent"."""
    if version:
        mutation.base_version = version
        mutation.conflict_resolution_strategy = _FAIL
    else:
        mutation.insert.ParseFromString(mutation.upsert.SerializeToString())
    return mutation


def commit(where: Partition, mutations: Iterable[Message]) -> Task[Message]:
    return send_commit(new_request("commit", where, mutations=mutations), rpc_timeout(None))


def send_commit(request: Message, timeout: float) -> Task[Message]:
    """Commit all or nothing, once. A failed guard is raised as `Aborted`."""
    request.mode = _TRANSACTIONAL
    if not request.transaction:
        request.single_use_transaction.read_write.SetInParent()
    try:
        return (yield from _send(Call("commit", request, 0, timeout)))
    except (api.FailedPrecondition, api.AlreadyExists, api.NotFound) as error:
        if any(m.base_version or m.HasField("insert") for m in request.mutations):
            raise api.Aborted(error.message) from error
        raise


def pass_on_rollback(call: Call) -> ndb.Future:
    """NDB raises a rollback's error in place of the transaction's. Our deadline adds none."""

    def attempt() -> Task[Any]:
        with contextlib.suppress(api.DeadlineExceeded):
            yield from _send(call._replace(retries=0, timeout=_rollback_timeout()))

    return patches.retry_as_ndb_would(lambda: tasklets.start(attempt()), call.retries)


def _rollback_timeout() -> float:
    """A rollback frees locks that others wait for, so it is sent even past the `time_limit`."""
    return min(max(seconds_left(), _LEAST_ROLLBACK_SECONDS), _ROLLBACK_SECONDS)


def roll_back(request: Message) -> Task[None]:
    """Free a transaction's locks if it still has any, without hiding the error that ended it."""
    with contextlib.suppress(api.GoogleAPIError):
        yield from _send(Call("rollback", request, 0, _rollback_timeout()))


def allocate_ids(incomplete: Key, number: int) -> Task[list[Key]]:
    request = new_request("allocate_ids", Partition.of(incomplete), keys=[incomplete] * number)
    retries = Retries("allocate an id")
    while True:
        try:
            return list((yield from send("allocate_ids", request)).keys)
        except RETRIABLE as error:
            yield ndb.sleep(retries.pause_after(error))
