"""Making one RPC within its deadline: a call of NDB's, or a guarded commit of the library's."""

import contextlib
import logging
import math
import re
import shlex
from collections.abc import Iterable
from typing import Any, TypeVar

from google.api_core import exceptions as api
from google.cloud import ndb
from google.cloud.datastore_v1 import types

from .._errors import UnsupportedDatabase
from .._process import process
from . import patches, tasklets
from .blocks import seconds_left
from .messages import (
    AllocateIdsRequest,
    BeginTransactionRequest,
    CommitRequest,
    CommitResponse,
    Request,
    RollbackRequest,
)
from .patches import Call
from .retries import retry, rpc_timeout
from .tasklets import T, Task
from .wire import Key, Mutation, Partition, bare

log = logging.getLogger("gcounter.save")

R = TypeVar("R", bound=Request[Any])

LEGACY_MODE = "OPTIMISTIC_WITH_ENTITY_GROUPS"


_FAIL = int(types.Mutation.ConflictResolutionStrategy.FAIL)
_TRANSACTIONAL = int(types.CommitRequest.Mode.TRANSACTIONAL)

# These refusals have no status code of their own, so they are recognized by their messages.
_LEGACY_LIMITS = re.compile("(?i)too many entity groups|only ancestor queries|than 500 entities")
_ABOVE_STORED_VERSION = re.compile("base version.*greater", re.IGNORECASE)


# NDB's own calls


def pass_on(call: Call[Any], default_timeout: float | None = None) -> ndb.Future:
    """Make a call as NDB would have, except that no attempt outlasts the `time_limit`."""
    timeout = call.timeout or default_timeout

    def attempt() -> Task[Any]:
        limited = call._replace(retries=0, timeout=rpc_timeout(timeout or math.inf))
        return (yield patches.call_as_ndb_would(limited))

    if seconds_left() == math.inf:
        return patches.call_as_ndb_would(call._replace(timeout=timeout))
    return patches.retry_as_ndb_would(lambda: tasklets.start(attempt()), call.retries)


def pass_on_rollback(call: Call[RollbackRequest]) -> ndb.Future:
    """Roll back as NDB would have, but with a short timeout.

    Reaching that timeout is not an error, since NDB would raise it in place of the error that
    ended the transaction.
    """

    def attempt() -> Task[None]:
        with contextlib.suppress(api.DeadlineExceeded):
            yield from _send(call.request, _rollback_timeout())

    return patches.retry_as_ndb_would(lambda: tasklets.start(attempt()), call.retries)


# The library's calls


def new_request(request_class: type[R], where: Partition, **fields: object) -> R:
    return request_class(project_id=where.project, database_id=where.database, **fields)


def send(request: Request[T], timeout: float | None = None) -> Task[T]:
    """Make an RPC once, with no retries."""
    return _send(request, rpc_timeout(timeout))


def _send(request: Request[T], timeout: float) -> Task[T]:
    try:
        reply: T = bare((yield patches.call_as_ndb_would(Call(request, 0, timeout))))
    except (api.InvalidArgument, api.FailedPrecondition) as error:
        if _LEGACY_LIMITS.search(error.message):
            command = leave_legacy_mode(request.project_id, request.database_id)
            raise UnsupportedDatabase(
                "The database seems to be in the legacy concurrency mode "
                f"{LEGACY_MODE}, which gcounter cannot use ({error.message}). "
                f"To leave it, run: {command}"
            ) from error
        raise
    return reply


def leave_legacy_mode(project: str, database: str) -> str:
    """The shell command that takes a database out of the legacy concurrency mode."""
    where = [f"--project={project}", f"--database={database or '(default)'}"]
    return f"gcloud firestore databases update {shlex.join(where)} --concurrency-mode=optimistic"


def allocate_ids(incomplete: Key, number: int) -> Task[list[Key]]:
    request = new_request(AllocateIdsRequest, Partition.of(incomplete), keys=[incomplete] * number)
    return list((yield from retry("allocate an id", lambda _: send(request))).keys)


def begin(where: Partition, timeout: float | None = None) -> Task[bytes]:
    """Begin a transaction, and return its id."""
    return (yield from send(new_request(BeginTransactionRequest, where), timeout)).transaction


def roll_back(where: Partition, transaction: bytes) -> Task[None]:
    """Free any locks that a transaction still has. Never raises, so it hides no earlier error."""
    request = new_request(RollbackRequest, where, transaction=transaction)
    with contextlib.suppress(api.GoogleAPIError):
        yield from _send(request, _rollback_timeout())


def _rollback_timeout() -> float:
    """A rollback frees locks that others wait for, so it is sent even after the `time_limit`."""
    timings = process.timings
    return min(max(seconds_left(), timings.shortest_rollback_timeout), timings.rollback_timeout)


# Guarded commits


def guard(mutation: Mutation, version: int) -> Mutation:
    """Add an optimistic lock: the whole commit fails unless the row has this version.

    Version 0 means that the row must not exist.
    """
    if version:
        mutation.base_version = version
        mutation.conflict_resolution_strategy = _FAIL
    else:
        mutation.insert.ParseFromString(mutation.upsert.SerializeToString())
    return mutation


def commit(
    where: Partition, mutations: Iterable[Mutation], transaction: bytes = b""
) -> Task[CommitResponse]:
    """Commit all of the mutations or none, with no retries. A failed guard raises `Aborted`."""
    request = new_request(
        CommitRequest, where, mutations=mutations, transaction=transaction or None
    )
    return send_commit(request, rpc_timeout(None))


def send_commit(request: CommitRequest, timeout: float) -> Task[CommitResponse]:
    """Like `commit`, for a prepared request, which may belong to a transaction."""
    request.mode = _TRANSACTIONAL
    if not request.transaction:
        request.single_use_transaction.read_write.SetInParent()
    try:
        reply = yield from _send(request, min(timeout, process.timings.commit_timeout))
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


def _is_failed_guard(error: api.ClientError, mutations: Iterable[Mutation]) -> bool:
    if isinstance(error, api.AlreadyExists):
        return any(mutation.HasField("insert") for mutation in mutations)
    if isinstance(error, api.InvalidArgument):  # Restoring a database can lower a row's version.
        return bool(_ABOVE_STORED_VERSION.search(error.message))
    is_stale = isinstance(error, api.FailedPrecondition | api.NotFound)
    return is_stale and any(mutation.base_version for mutation in mutations)
