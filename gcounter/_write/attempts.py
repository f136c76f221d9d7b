"""One try at committing a batch: its guards, receipts and shards."""

from collections.abc import Mapping

from .._ndb import blocks, rpc, weights
from .._ndb.wire import Message, Partition, identity, new_commit_reply, written
from .._process import process
from .._storage import drafts, layout, receipts
from .._storage.drafts import Draft
from .._storage.keyrings import Keyring, Loan
from .batches import Batch
from .memory import Memory, Stored


class Attempt:
    """One try at a commit. Its actions assume that the rows still are as `stored` says.

    A transaction that has read them ensures that. Any other row is guarded by its version.
    """

    def __init__(self, batch: Batch, stored: Mapping[bytes, Stored], transaction: bytes) -> None:
        self._batch, self._stored, self._actions = batch, stored, batch.actions(stored)
        self.request = rpc.new_request("commit", batch.partition)
        if transaction:
            self.request.transaction = transaction
        self._moved: dict[int, int] = {}
        """Where each of NDB's mutations is in our request."""
        self.shards: list[tuple[Partition, Draft]] = []
        self.receipts: list[Partition] = []
        self._loans: list[Loan] = []

        self._add_entities(stored, in_transaction=bool(transaction))
        self._add_receipts(stored)
        self._add_shards(reusable=not transaction)
        self.opened = [partition for partition, draft in self.shards if not draft.version]

    def _add_entities(self, stored: Mapping[bytes, Stored], *, in_transaction: bool) -> None:
        batch, ours = self._batch, self.request.mutations
        for index, mutation in enumerate(batch.mutations):
            if index in batch.superseded:
                continue
            name = batch.tracked.get(index)
            if in_transaction and name not in batch.presumed_new:
                name = None  # It was read in the transaction.
            if name and not stored[name].version and mutation.HasField("delete"):
                # A delete cannot be guarded as absent, but an insert just before it can.
                ours.add().insert.key.CopyFrom(mutation.delete)
                name = None
            self._moved[index] = len(ours)
            ours.append(mutation)
            if name:
                rpc.guard(ours[-1], stored[name].version)

    def _add_receipts(self, stored: Mapping[bytes, Stored]) -> None:
        for name, change in self._batch.keyed.items():
            if not stored[name].version:
                self.request.mutations.append(receipts.insert(self._batch.keys[name]))
                self.receipts.append(change.partition)

    def _add_shards(self, *, reusable: bool) -> None:
        for partition, actions in self._actions.items():
            manual = self._batch.manual_names(self._stored, partition)
            reused = drafts.take_open(partition) if actions and reusable else None
            for draft in drafts.split(actions, reused, manual):
                if not draft.version:
                    self._loans.append(loan := Keyring.of(partition).lend())
                    draft.open(partition, loan.key_name, reusable=reusable)
                self.request.mutations.append(draft.mutation(partition))
                self.shards.append((partition, draft))

    def weight(self) -> int:
        """What Datastore will count against its limit, as far as the library can know."""
        shards = self.request.mutations[len(self.request.mutations) - len(self.shards) :]
        return (
            sum(weights.of_entity(written(mutation)) for mutation in self._batch.mutations)
            + sum(self._stored[name].weight for name in self._batch.keys)
            + sum(map(layout.weight_of_write, shards))
        )

    def settle(self) -> None:
        """Note that the commit has landed or never will, so that its shards' keys can be reused."""
        for loan in self._loans:
            loan.settle()

    def give_up_keys(self) -> None:
        """Start anew with other keys, as a process must if a clone of it is using the same."""
        for partition in self.opened:
            process.forget(Keyring, partition)

    def landed(self, reply: Message, memory: Memory) -> Message:
        """Learn from Datastore's reply, and give the reply that NDB expects."""
        self.settle()
        results = reply.mutation_results
        for (partition, draft), result in zip(self.shards[::-1], reversed(results), strict=False):
            draft.version = result.version
            if draft.version and draft.is_open:
                drafts.keep_open(partition, draft)

        for index, name in sorted(self._batch.tracked.items()):
            result, mutation = results[self._moved[index]], self._batch.mutations[index]
            if not name:
                mutation.upsert.key.CopyFrom(result.key)
            memory.remember(name or identity(result.key), result.version, written(mutation))

        for actions in self._actions.values():
            blocks.record(actions)

        moved, size = self._moved, len(self._batch.mutations)
        expected: list[Message] = [results[moved[i]] if i in moved else {} for i in range(size)]
        return new_commit_reply(mutation_results=expected)
