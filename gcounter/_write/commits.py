"""Sending a batch until it lands exactly once, or saying why that cannot be known."""

from google.api_core import exceptions as api
from google.cloud import ndb

from .._errors import ModelTrackingError, OutcomeUnknown
from .._ndb import rpc, weights
from .._ndb.retries import RESENT_BY_NDB, UNCERTAIN, Retries, rpc_timeout
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Message, identity, new_commit_reply, written
from . import aftercare, lookups, memory
from .attempts import Attempt
from .batches import Batch
from .memory import ABSENT, Stored

_LOCK_AFTER = 16
"""Lock once conflicts times keys reaches this: a big batch rarely wins against a hot key."""
_LOOK_SECONDS = 15.0
"""For each try at finding a shard whose commit got no reply, so that all ends within a minute."""


class _TooHeavy(Exception):
    """A batch needs more than one commit. Nothing of it has been written."""

    def __init__(self, known: dict[bytes, Stored]) -> None:
        self.known = known


def commit(batch: Batch, retries: int | None = None, timeout: float | None = None) -> Task[Message]:
    """Commit outside any transaction of the user's: one RPC, unless a guard fails."""
    known = memory.of_request().recall(batch.keys) | dict.fromkeys(batch.keyed, ABSENT)
    reply = yield from _commit_in_parts(batch, known, retries, timeout)
    aftercare.look_if_due(timeout)
    return reply


def _commit_in_parts(
    batch: Batch, known: dict[bytes, Stored], retries: int | None, timeout: float | None
) -> Task[Message]:
    """A counted commit is a transaction, so it has a size limit that NDB's own commit has not."""
    try:
        return (yield from _commit_whole(batch, known, retries, timeout))
    except _TooHeavy as heavy:
        known = heavy.known
    reply = new_commit_reply()
    for half in batch.halves():
        reply.MergeFrom((yield from _commit_in_parts(half, known, retries, timeout)))
    return reply


def _commit_whole(
    batch: Batch, known: dict[bytes, Stored], retries: int | None, timeout: float | None
) -> Task[Message]:
    failures, may_split = Retries("save", retries, timeout), len(batch.mutations) > 1
    while True:
        try:
            if failures.conflicts > 1 and failures.conflicts * len(batch.keys) >= _LOCK_AFTER:
                return (yield from _commit_locked(batch, timeout, may_split=may_split))
            return (yield from commit_once(batch, known, b"", timeout, may_split=may_split))
        except (api.Aborted, *RESENT_BY_NDB) as error:
            yield ndb.sleep(failures.pause_after(error))
            known = {}


def commit_once(
    batch: Batch,
    known: dict[bytes, Stored],
    transaction: bytes,
    timeout: float | None,
    *,
    may_split: bool = False,
) -> Task[Message]:
    """Read the rows that are not `known`, and commit the batch with its actions."""

    def new_snapshot() -> Snapshot:
        return Snapshot(batch.partition, transaction=transaction, retries=0, timeout=timeout)

    if unread := {name: key for name, key in batch.keys.items() if name not in known}:
        known = known | (yield from lookups.read_stored(unread, new_snapshot))

    attempt = Attempt(batch, known, transaction)
    if not (transaction or attempt.request.mutations):
        return new_commit_reply()  # A repeat of a change that has its receipt.
    if may_split and attempt.weight() > weights.COMMIT_BYTES:
        attempt.settle()
        raise _TooHeavy(known)
    try:
        reply = yield from _send(batch, attempt, timeout)
    except (api.Aborted, api.InvalidArgument) as error:
        attempt.settle()
        if may_split and weights.is_too_heavy(error):
            raise _TooHeavy(known) from error
        if isinstance(error.__cause__, api.AlreadyExists):
            # The first time, assume an entity or a receipt, which the next try will have read.
            # If all have been read, it is a shard: a clone of this process is using our keys.
            if transaction or batch.has_collided:
                attempt.give_up_keys()
            batch.has_collided = True
        raise
    reply = attempt.landed(reply, memory.of_request())
    aftercare.announce(attempt.opened, attempt.receipts)
    return reply


def _send(batch: Batch, attempt: Attempt, timeout: float | None) -> Task[Message]:
    sending = rpc.send_commit(attempt.request, rpc_timeout(timeout))
    try:
        return (yield from sending)
    except UNCERTAIN as error:
        if batch.can_be_resent:
            raise
        if batch.mutations or not (yield from _has_landed(attempt)):
            raise OutcomeUnknown(
                "The commit may or may not have landed, and repeating it could count twice. "
                "CountedModel saves and changes with an idempotency_key are safe to repeat. "
                f"({error})"
            ) from error
    return new_commit_reply(mutation_results=[{}] * len(attempt.request.mutations))


def _has_landed(attempt: Attempt) -> Task[bool]:
    """True if the attempt's last shard is there as it was sent. False proves nothing."""
    if not attempt.shards:
        return False
    sent: Message = written(attempt.request.mutations[-1])
    try:
        found = yield from Snapshot(attempt.shards[-1][0], timeout=_LOOK_SECONDS).lookup([sent.key])
    except (api.GoogleAPIError, ModelTrackingError):
        return False
    row = found.get(identity(sent.key))
    return row is not None and row.entity.properties["data"] == sent.properties["data"]


def _commit_locked(batch: Batch, timeout: float | None, *, may_split: bool) -> Task[Message]:
    begin = rpc.new_request("begin_transaction", batch.partition)
    transaction = (yield from rpc.send("begin_transaction", begin, timeout)).transaction
    try:
        return (yield from commit_once(batch, {}, transaction, timeout, may_split=may_split))
    except Exception:
        rollback = rpc.new_request("rollback", batch.partition, transaction=transaction)
        yield from rpc.roll_back(rollback)
        raise
