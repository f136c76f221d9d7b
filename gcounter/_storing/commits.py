"""Sending a batch until it lands exactly once, or saying why that cannot be known."""

import contextlib

from google.api_core import exceptions as api
from google.cloud import ndb

from .._errors import Contention, OutcomeUnknown
from .._seam import Task
from .._wire import Message, identity, new_commit_reply
from . import memory, rpc
from .attempts import Attempt
from .backlog import announce
from .batches import Batch, Change
from .memory import ABSENT, Stored
from .retries import RESENT_BY_NDB, UNCERTAIN, Retries

_LOCK_AFTER = 16
"""Lock once conflicts times keys reaches this: a big batch rarely wins against a hot key."""


def apply(change: Change) -> Task[Message]:
    return commit(Batch(rpc.new_request("commit", change.partition), [change]))


def commit(batch: Batch, retries: int | None = None, timeout: float | None = None) -> Task[Message]:
    """Commit outside any transaction of the user's: one RPC, unless a guard fails."""
    known = memory.of_context().recall(batch.keys) | dict.fromkeys(batch.keyed, ABSENT)
    failures = Retries("save", retries, timeout)
    while True:
        try:
            if failures.conflicts > 1 and failures.conflicts * len(batch.keys) >= _LOCK_AFTER:
                return (yield from _commit_locked(batch, timeout))
            return (yield from commit_once(batch, known, b"", timeout))
        except (api.Aborted, *RESENT_BY_NDB) as error:
            yield ndb.sleep(failures.pause_after(error))
            known = {}


def commit_once(
    batch: Batch, known: dict[bytes, Stored], transaction: bytes, timeout: float | None
) -> Task[Message]:
    """Read the rows that are not `known`, and commit the batch with its actions."""
    if unread := batch.keys.keys() - known.keys():
        snapshot = rpc.Snapshot(
            batch.partition, transaction=transaction, retries=0, timeout=timeout
        )
        found = yield from snapshot.lookup(batch.keys[name] for name in unread)
        known = known | dict.fromkeys(unread, ABSENT)
        known |= {name: Stored(row.version, row.entity) for name, row in found.items()}

    attempt = Attempt(batch, known, transaction)
    if not (transaction or attempt.request.mutations):
        return new_commit_reply()  # A repeat of a change that has its receipt.
    try:
        reply = yield from rpc.send_commit(attempt.request, timeout)
    except UNCERTAIN as error:
        if batch.can_be_resent:
            raise
        if batch.mutations or not (yield from _has_landed(attempt)):
            raise OutcomeUnknown(
                "The commit may or may not have landed, and repeating it could count twice. "
                "CountedModel saves and changes with an idempotency_key are safe to repeat. "
                f"({error})"
            ) from error
        reply = new_commit_reply(mutation_results=[{}] * len(attempt.request.mutations))
    reply = attempt.landed(reply, memory.of_context())
    for partition in set(attempt.opened):
        announce(partition, attempt.opened.count(partition))
    return reply


def _has_landed(attempt: Attempt) -> Task[bool]:
    """True if the attempt's last shard is there as it was sent. False proves nothing."""
    if not attempt.shards:
        return False
    sent = attempt.request.mutations[-1].upsert
    try:
        found = yield from rpc.Snapshot(attempt.shards[-1][0]).lookup([sent.key])
    except (api.GoogleAPIError, Contention):
        return False
    row = found.get(identity(sent.key))
    return row is not None and row.entity.properties["data"] == sent.properties["data"]


def _commit_locked(batch: Batch, timeout: float | None) -> Task[Message]:
    begin = rpc.new_request("begin_transaction", batch.partition)
    transaction = (yield from rpc.send("begin_transaction", begin, timeout)).transaction
    try:
        return (yield from commit_once(batch, {}, transaction, timeout))
    except Exception:
        yield from release(rpc.new_request("rollback", batch.partition, transaction=transaction))
        raise


def release(rollback: Message) -> Task[None]:
    """Free a transaction's locks if it still has any, without hiding the error that ended it."""
    with contextlib.suppress(api.GoogleAPIError):
        yield from rpc.send("rollback", rollback)
