"""One try at committing a batch: its guards, receipts and shards."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from .._names import Actions, add
from .._wire import Message, Partition, identity, new_commit_reply, written
from . import receipts, rpc
from .batches import Batch
from .memory import Memory, Stored
from .shards import Draft, open_shards, split

_recorders: ContextVar[tuple[Actions, ...]] = ContextVar("gcounter_recorders", default=())


@contextlib.contextmanager
def record_actions() -> Iterator[Actions]:
    """Gather, in the dict that this gives, the actions stored by the commits inside the block."""
    actions: Actions = {}
    token = _recorders.set((*_recorders.get(), actions))
    try:
        yield actions
    finally:
        _recorders.reset(token)


class Attempt:
    """One commit of a batch, right if the rows are as `stored` says.

    A transaction that has read them ensures that. Without one, each row is guarded.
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
            reused = open_shards.take(partition) if actions and reusable else None
            for draft in split(actions, reused):
                self.request.mutations.append(draft.mutation(partition, reusable=reusable))
                self.shards.append((partition, draft))

    def landed(self, reply: Message, memory: Memory) -> Message:
        """Learn from Datastore's reply, and give the reply that NDB expects."""
        results = reply.mutation_results
        for (partition, draft), result in zip(self.shards[::-1], reversed(results), strict=False):
            draft.version = result.version
            if draft.version and draft.is_open:
                open_shards.keep(partition, draft)

        for index, name in sorted(self._batch.tracked.items()):
            result, mutation = results[self._moved[index]], self._batch.mutations[index]
            if not name:
                mutation.upsert.key.CopyFrom(result.key)
            memory.remember(name or identity(result.key), result.version, written(mutation))

        for recorder in _recorders.get():
            for actions in self._actions.values():
                add(recorder, actions)

        moved, size = self._moved, len(self._batch.mutations)
        expected: list[Message] = [results[moved[i]] if i in moved else {} for i in range(size)]
        return new_commit_reply(mutation_results=expected)
