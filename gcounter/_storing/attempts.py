"""One try at committing a batch: its guards, receipts and shards."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from google.cloud.datastore_v1 import types

from .._names import Actions, add
from .._wire import Message, Partition, identity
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
        mutations = self.request.mutations
        if transaction:
            self.request.transaction = transaction
        guarded = {} if transaction else batch.last

        # A delete cannot be guarded as absent, but an insert just before it can.
        probed = {
            n for n, i in guarded.items() if not stored[n].version and batch.written(i) is None
        }
        for name in probed:
            mutations.add().insert.key.CopyFrom(batch.keys[name])
        self._offset = len(probed)
        mutations.extend(batch.request.mutations)
        for name, index in guarded.items():
            if name not in probed:
                rpc.guard(mutations[self._offset + index], stored[name].version)
        for index in reversed(batch.superseded):
            del mutations[self._offset + index]

        for name in batch.keyed:
            if not stored[name].version:
                mutations.append(rpc.guard(receipts.mutation(batch.keys[name]), 0))

        self.shards: list[tuple[Partition, Draft]] = []
        for partition, actions in self._actions.items():
            reused = open_shards.take(partition) if actions and not transaction else None
            for draft in split(actions, reused):
                mutations.append(draft.mutation(partition, reusable=not transaction))
                self.shards.append((partition, draft))
        self.opened = [partition for partition, draft in self.shards if not draft.version]

    def landed(self, reply: Message, memory: Memory) -> None:
        """Learn from the reply, and leave in it only the results that NDB expects."""
        results = reply.mutation_results
        for (partition, draft), result in zip(self.shards[::-1], reversed(results), strict=False):
            draft.version = result.version
            if draft.version and draft.is_open:
                open_shards.keep(partition, draft)
        del results[: self._offset]
        for index in self._batch.superseded:
            results.insert(index, types.MutationResult.pb()())
        del results[len(self._batch.request.mutations) :]

        for name, index in self._batch.last.items():
            memory.remember(name, results[index].version, self._batch.written(index))
        for index in self._batch.new:
            entity = self._batch.request.mutations[index].upsert
            entity.key.CopyFrom(results[index].key)
            memory.remember(identity(entity.key), results[index].version, entity)
        for recorder in _recorders.get():
            for actions in self._actions.values():
                add(recorder, actions)
