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
from .counting import Counting
from .memory import ABSENT, Memory, Stored

_RETRIED = (api.Aborted, *RESENT_BY_NDB)
_LOCK_AFTER = 16
"""A save switches to a locking transaction once (conflicts * keys) reaches this.

With optimistic locking alone, a big batch rarely wins against other writers of a hot key.
"""


class Save:
    """One commit request on its way to Datastore, through any number of attempts."""

    def __init__(
        self, batch: Batch, retries: int | None = None, timeout: float | None = None
    ) -> None:
        self.batch, self._retries, self._timeout = batch, retries, timeout
        self.counting = Counting(batch.partitions, timeout)
        self._known: dict[bytes, Stored] = {}
        """The assumed stored state of the rows that the actions depend on. Guards verify it."""
        self._revision = 0

    def prepare(self, remembered: Memory, transaction: bytes = b"") -> Task[bool]:
        """Get the leases, and recall what is stored. False if the batch has nothing to count."""
        batch, counting = self.batch, self.counting
        yield from counting.renew(transaction)
        batch.track(counting)
        self._known, self._revision = (
            remembered.recall(batch.keys, counting.counts),
            counting.revision,
        )
        return bool(
            batch.tracked
            or batch.keys
            or batch.unconditional
            or batch.events
            or counting.needs_transaction
        )

    def commit(self) -> Task[CommitResponse]:
        """Commit outside any transaction of the user's. Usually this is one RPC.

        A counted commit is atomic, so it has a size limit that NDB's own commit does not have. A
        batch above that limit is committed in parts.
        """
        self._known |= dict.fromkeys(self.batch.receipts, ABSENT)
        reply, *more = yield from weights.in_halves(self.batch.positions, self._commit_part)
        for later in more:
            reply.MergeFrom(later)
        yield from aftercare.poll_if_due(self._timeout)
        return reply

    def commit_transaction(self, transaction: bytes, new: set[bytes]) -> Task[CommitResponse]:
        """Commit one of the user's transactions, for which Datastore has chosen the `new` keys."""
        self.batch.presumed_new = new & self.batch.keys.keys()
        self._known = dict.fromkeys(self.batch.presumed_new, ABSENT) | self._known
        reply = yield from self._commit_once(self.batch, transaction, may_split=False)
        yield from aftercare.poll_if_due(self._timeout)
        return reply

    def _commit_part(self, positions: Sequence[int]) -> Task[CommitResponse]:
        batch = self.batch.part(positions)

        def attempt(failures: Failures) -> Task[CommitResponse]:
            if failures:  # Any of the rows may have changed, even by the failed attempt itself.
                for row in batch.keys:
                    self._known.pop(row, None)
            keeps_losing = failures.conflicts > 1 and (
                failures.conflicts * len(batch.keys) >= _LOCK_AFTER
            )
            if keeps_losing or self.counting.needs_transaction:
                return self._commit_with_locks(batch)
            return self._commit_once(batch, b"", may_split=True)

        return retry("save", attempt, on=_RETRIED, retries=self._retries, timeout=self._timeout)

    def _commit_with_locks(self, batch: Batch) -> Task[CommitResponse]:
        """Read the rows in a transaction, which keeps other writers from changing them."""
        transaction, self._known = (yield from rpc.begin(batch.partition, self._timeout)), {}
        try:
            yield from self.counting.renew(transaction)
            return (yield from self._commit_once(batch, transaction, may_split=True))
        except Exception:
            yield from rpc.roll_back(batch.partition, transaction)
            raise

    def _commit_once(
        self, batch: Batch, transaction: bytes, *, may_split: bool
    ) -> Task[CommitResponse]:
        """With `may_split`, a batch that is too heavy raises `TooHeavy` and is not sent."""
        while True:
            attempt = yield from self._new_attempt(batch, transaction)
            if not (transaction or attempt.request.mutations):
                return CommitResponse()  # It only repeats changes whose receipts are stored.
            reply = yield from self._send(batch, attempt, transaction, may_split=may_split)
            if reply is not None:
                break
        reply = attempt.landed(reply, memory.of_request())
        aftercare.announce(attempt.opened, attempt.receipts)
        self.counting.request_upkeep()
        return reply

    def _send(
        self, batch: Batch, attempt: Attempt, transaction: bytes, *, may_split: bool
    ) -> Task[CommitResponse | None]:
        """Send one attempt. Returns None, with nothing sent, if the counting rules have changed."""
        try:
            if may_split and len(batch.positions) > 1:
                weights.check(attempt.weight(), batch.positions)
            elif self._is_too_heavy_with_unheld(batch, attempt):
                self.counting.count_only_held()
            if commit := (yield from self.counting.begin(self._revision, transaction)):
                return (yield from commit.send(_send_commit(batch, attempt, self._timeout)))
        except (api.Aborted, api.InvalidArgument, weights.TooHeavy) as error:
            attempt.settle()
            if isinstance(error.__cause__, api.AlreadyExists):
                # The first time, the existing row is probably an entity or a receipt, which the
                # next attempt will read. If all of those have been read, it can only be a shard,
                # which means that a clone of this process is using the same keys.
                if transaction or batch.has_collided:
                    attempt.discard_key_pools()
                batch.has_collided = True
            raise
        attempt.settle()
        return None

    def _new_attempt(self, batch: Batch, transaction: bytes) -> Task[Attempt]:
        """Read the rows that are not known, and work out the actions."""
        counting = self.counting
        batch.track(counting)
        if self._revision != counting.revision:
            self._known, self._revision = {}, counting.revision

        def new_snapshot() -> Snapshot:
            return Snapshot(
                batch.partition, transaction=transaction, retries=0, timeout=self._timeout
            )

        if unread := {row: key for row, key in batch.keys.items() if row not in self._known}:
            self._known |= yield from memory.look_up(unread, new_snapshot, counting.counts)
        return Attempt(batch, self._known, counting, transaction)

    def _is_too_heavy_with_unheld(self, batch: Batch, attempt: Attempt) -> bool:
        """Whether the commit is too large and counts declarations that are not held here.

        Such a declaration, which comes from the catalog and not from the process's own models, must
        never make a commit too large.
        """
        may_be_heavy = len(attempt.shards) > 1 or (attempt.shards and len(batch.mutations) > 1)
        if not (may_be_heavy and self.counting.has_others_declarations()):
            return False
        return attempt.weight() > process.timings.commit_bytes


def _send_commit(batch: Batch, attempt: Attempt, timeout: float | None) -> Task[CommitResponse]:
    timeout = rpc_timeout(timeout)  # If this raises, nothing was sent, so nothing is uncertain.
    try:
        return (yield from rpc.send_commit(attempt.request, timeout))
    except UNCERTAIN as error:
        if batch.can_be_resent:
            raise
        if batch.mutations or not (yield from _has_landed(attempt)):
            raise OutcomeUnknown(
                "The commit may or may not have landed, and repeating it could count twice. "
                "CountedModel saves, events with an id and changes with an idempotency_key are "
                f"safe to repeat. ({error})"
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
