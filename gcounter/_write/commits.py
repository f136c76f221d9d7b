"""Sending a batch until it has landed exactly once, or raising an error if that cannot be known."""

from collections.abc import Sequence

from google.api_core import exceptions as api

from .._errors import ModelTrackingError, OutcomeUnknown
from .._ndb import rpc, weights
from .._ndb.messages import CommitResponse, MutationResult
from .._ndb.retries import RESENT_BY_NDB, UNCERTAIN, Failures, retry, rpc_timeout
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import identity, written
from .._process import process
from . import aftercare, memory
from .batches import Attempt, Batch
from .memory import ABSENT, Stored

_RETRIED = (api.Aborted, *RESENT_BY_NDB)
_LOCK_AFTER = 16
"""Take locks once conflicts times keys reaches this: a big batch rarely wins against a hot key."""


def commit(
    batch: Batch, retries: int | None = None, timeout: float | None = None
) -> Task[CommitResponse]:
    """Commit a batch that is in no transaction of the user's. Usually this is one RPC.

    A counted commit is atomic, so it has a size limit that NDB's own commit does not have. A batch
    above that limit is committed in parts.
    """
    known = memory.of_request().recall(batch.keys) | dict.fromkeys(batch.keyed, ABSENT)

    def commit_part(positions: Sequence[int]) -> Task[CommitResponse]:
        return _commit_with_retries(batch.part(positions), known, retries, timeout)

    reply, *more = yield from weights.in_halves(range(len(batch.mutations)), commit_part)
    for later in more:
        reply.MergeFrom(later)
    yield from aftercare.poll_if_due(timeout)
    return reply


def _commit_with_retries(
    batch: Batch, known: dict[bytes, Stored], retries: int | None, timeout: float | None
) -> Task[CommitResponse]:
    def attempt(failures: Failures) -> Task[CommitResponse]:
        if failures:  # Any of the rows may have changed, even by the failed attempt itself.
            for row in batch.keys:
                known.pop(row, None)
        if failures.conflicts > 1 and failures.conflicts * len(batch.keys) >= _LOCK_AFTER:
            return _commit_with_locks(batch, timeout)
        return commit_once(batch, known, b"", timeout, may_split=True)

    return retry("save", attempt, on=_RETRIED, retries=retries, timeout=timeout)


def _commit_with_locks(batch: Batch, timeout: float | None) -> Task[CommitResponse]:
    """Read the rows in a transaction, which keeps other writers from changing them."""
    transaction = yield from rpc.begin(batch.partition, timeout)
    try:
        return (yield from commit_once(batch, {}, transaction, timeout, may_split=True))
    except Exception:
        yield from rpc.roll_back(batch.partition, transaction)
        raise


def commit_once(
    batch: Batch,
    known: dict[bytes, Stored],
    transaction: bytes,
    timeout: float | None,
    *,
    may_split: bool = False,
) -> Task[CommitResponse]:
    """Read the rows that are missing from `known` into it, and commit the batch with its actions.

    With `may_split`, a batch that is too heavy raises `TooHeavy` and is not sent.
    """

    def new_snapshot() -> Snapshot:
        return Snapshot(batch.partition, transaction=transaction, retries=0, timeout=timeout)

    if unread := {row: key for row, key in batch.keys.items() if row not in known}:
        known |= yield from memory.look_up(unread, new_snapshot)

    attempt = Attempt(batch, known, transaction)
    if not (transaction or attempt.request.mutations):
        return CommitResponse()  # It only repeats changes whose receipts are stored.
    try:
        if may_split and len(batch.mutations) > 1:
            weights.check(attempt.weight(), batch.mutations)
        reply = yield from _send(batch, attempt, timeout)
    except (api.Aborted, api.InvalidArgument, weights.TooHeavy) as error:
        attempt.settle()
        if isinstance(error.__cause__, api.AlreadyExists):
            # The first time, the existing row is probably an entity or a receipt, which the next
            # attempt will read. If all of those have been read, it can only be a shard, which
            # means that a clone of this process is using the same keys.
            if transaction or batch.has_collided:
                attempt.discard_key_pools()
            batch.has_collided = True
        raise
    reply = attempt.landed(reply, memory.of_request())
    aftercare.announce(attempt.opened, attempt.receipts)
    return reply


def _send(batch: Batch, attempt: Attempt, timeout: float | None) -> Task[CommitResponse]:
    timeout = rpc_timeout(timeout)  # If this raises, nothing was sent, so nothing is uncertain.
    try:
        return (yield from rpc.send_commit(attempt.request, timeout))
    except UNCERTAIN as error:
        if batch.can_be_resent:
            raise
        if batch.mutations or not (yield from _has_landed(attempt)):
            raise OutcomeUnknown(
                "The commit may or may not have landed, and repeating it could count twice. "
                "CountedModel saves and changes with an idempotency_key are safe to repeat. "
                f"({error})"
            ) from error
    return CommitResponse(mutation_results=[MutationResult()] * len(attempt.request.mutations))


def _has_landed(attempt: Attempt) -> Task[bool]:
    """True if the attempt's last shard is stored as it was sent. False proves nothing."""
    if not attempt.shards or (sent := written(attempt.request.mutations[-1])) is None:
        return False
    partition, _ = attempt.shards[-1]
    try:
        snapshot = Snapshot(partition, timeout=process.timings.lost_commit_timeout)
        found = yield from snapshot.lookup([sent.key])
    except (api.GoogleAPIError, ModelTrackingError):
        return False
    row = found.get(identity(sent.key))
    return row is not None and row.entity.properties["data"] == sent.properties["data"]
