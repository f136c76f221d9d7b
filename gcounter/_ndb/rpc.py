"""Making one RPC within its deadline: one of NDB's, or a guarded commit of our own."""

import contextlib
import logging
import math
import re
import shlex
from collections.abc import Iterable
from typing import Any

from google.api_core import exceptions as api
from google.cloud import ndb
from google.cloud.datastore_v1 import types

from .._errors import UnsupportedDatabase
from . import patches, tasklets
from .blocks import seconds_left
from .patches import Call
from .retries import RETRIABLE, Retries, rpc_timeout
from .tasklets import Task
from .wire import REQUESTS, Key, Message, Partition, bare

log = logging.getLogger("gcounter.save")

LEGACY_MODE = "OPTIMISTIC_WITH_ENTITY_GROUPS"

_ROLLBACK_SECONDS = 5.0
_LEAST_ROLLBACK_SECONDS = 1.0

_FAIL = int(types.Mutation.ConflictResolutionStrategy.FAIL)
_TRANSACTIONAL = int(types.CommitRequest.Mode.TRANSACTIONAL)

# Only the message tells these refusals from others.
_LEGACY_LIMITS = re.compile("(?i)too many entity groups|only ancestor queries|than 500 entities")
_ABOVE_STORED_VERSION = re.compile("base version.*greater", re.IGNORECASE)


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
    try:
        return bare((yield patches.call_as_ndb_would(call)))
    except (api.InvalidArgument, api.FailedPrecondition) as error:
        if _LEGACY_LIMITS.search(error.message):
            command = leave_legacy_mode(call.request.project_id, call.request.database_id)
            raise UnsupportedDatabase(
                "The database seems to be in the legacy concurrency mode "
                f"{LEGACY_MODE}, which gcounter cannot use ({error.message}). "
                f"To leave it, run: {command}"
            ) from error
        raise


def leave_legacy_mode(project: str, database: str) -> str:
    """The command that does it."""
    where = [f"--project={project}", f"--database={database or '(default)'}"]
    return f"gcloud firestore databases update {shlex.join(where)} --concurrency-mode=optimistic"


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
        reply = yield from _send(Call("commit", request, 0, timeout))
    except api.ClientError as error:
        if _is_failed_guard(error, request.mutations):
            raise api.Aborted(error.message) from error
        raise
    if any(result.conflict_detected for result in reply.mutation_results):
        problem = (
            "Datastore skipped a write whose guard had failed, and stored the rest of its commit. "
            "That write is lost, and counters may be wrong. Run `gcounter doctor`, then recount."
        )
        log.critical(problem)  # The caller may be a future that nobody waits for.
        raise UnsupportedDatabase(problem)
    return reply


def _is_failed_guard(error: api.ClientError, mutations: Iterable[Message]) -> bool:
    if isinstance(error, api.AlreadyExists):
        return any(mutation.HasField("insert") for mutation in mutations)
    if isinstance(error, api.InvalidArgument):  # As after a database has been restored.
        return bool(_ABOVE_STORED_VERSION.search(error.message))
    is_stale = isinstance(error, api.FailedPrecondition | api.NotFound)
    return is_stale and any(mutation.base_version for mutation in mutations)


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
