"""One try at committing a batch: its guards, receipts and shards."""

from collections.abc import Mapping

from .._ndb import blocks, rpc
from .._ndb.wire import Message, Partition, identity, new_commit_reply, written
from .._rows import drafts, receipts
from .._rows.drafts import Draft
from .batches import Batch
from .memory import Memory, Stored


class Attempt:
    """One try at a commit. Its actions assume that the rows still are as `stored` says.

    A transaction that has read them ensures that. Without one, each row is guarded by its version.
    """

    def __init__(self, batch: Batch, stored: Mapping[bytes, Stored], transaction: bytes) -> None:
        self._batch, self._actions = batch, batch.actions(stored)
        self.request = rpc.new_request("commit", batch.partition)
        if transaction:
            self.request.transaction = transaction
        self._moved: dict[int, int] = {}
        """Where each of NDB's mutations is in our request."""
        self.shards: list[tuple[Partition, Draft]] = []

        self._add_entities(stored, guarded=not transaction)
        self._add_receipts(stored)
        self._add_shards(reusable=not transaction)
        self.opened = [partition for partition, draft in self.shards if not draft.version]

    def _add_entities(self, stored: Mapping[bytes, Stored], *, guarded: bool) -> None:
        batch, ours = self._batch, self.request.mutations
        for index, mutation in enumerate(batch.mutations):
            if index in batch.superseded:
                continue
            name = batch.tracked.get(index) if guarded else None
            if name and not stored[name].version and mutation.HasField("delete"):
                # A delete cannot be guarded as absent, but an insert just before it can.
                ours.add().insert.key.CopyFrom(mutation.delete)
                name = None
            self._moved[index] = len(ours)
            ours.append(mutation)
            if name:
                rpc.guard(ours[-1], stored[name].version)

    def _add_receipts(self, stored: Mapping[bytes, Stored]) -> None:
        for name in self._batch.keyed:
            if not stored[name].version:
                self.request.mutations.append(receipts.insert(self._batch.keys[name]))

    def _add_shards(self, *, reusable: bool) -> None:
        for partition, actions in self._actions.items():
            reused = drafts.take_open(partition) if actions and reusable else None
            for draft in drafts.split(actions, reused):
                self.request.mutations.append(draft.mutation(partition, reusable=reusable))
                self.shards.append((partition, draft))

    def landed(self, reply: Message, memory: Memory) -> Message:
        """Learn from Datastore's reply, and give the reply that NDB expects."""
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
