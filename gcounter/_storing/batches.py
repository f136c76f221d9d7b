"""The contents of one commit, and the actions that follow from them."""

import bisect
import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .._declaring.counts import actions_between, tracked_kinds
from .._names import Actions, add
from .._wire import Key, Message, Partition, identity, is_complete, key_of
from . import receipts
from .memory import Stored

# Datastore refuses such a name, so the note can never be stored by mistake.
_WITHHELD = "__gcounter_withheld__"


def withholding(actions: Actions) -> dict[str, str]:
    """A property that tells an entity's commit which actions its caller will apply."""
    return {_WITHHELD: json.dumps(actions)} if actions else {}


class Change(NamedTuple):
    """A call of `Counter.apply`."""

    partition: Partition
    actions: Actions
    idempotency_key: str | None


class Batch:
    """A commit request, taken apart once for all the attempts to send it."""

    def __init__(self, request: Message, changes: Iterable[Change] = ()) -> None:
        self.request = request
        self.partition = Partition(request.project_id, request.database_id, "")
        self.keys: dict[bytes, Key] = {}
        """The rows whose stored state decides the actions."""
        self.last: dict[bytes, int] = {}
        """The position of each tracked entity's last mutation."""
        self.superseded: list[int] = []
        """The positions of the earlier ones, which are not sent: a guarded row is written once."""
        self.new: list[int] = []
        """The positions of tracked entities that have no id yet."""
        self.keyed: dict[bytes, Change] = {}
        self.fixed: dict[Partition, Actions] = {}
        """Actions that do not follow from stored state, and so would count again if resent."""

        for index, mutation in enumerate(request.mutations):
            key = key_of(mutation)
            if key.path[-1].kind in tracked_kinds:
                self._add_mutation(index, mutation, key)
        for change in changes:
            self._add_change(change)

    @property
    def can_be_resent(self) -> bool:
        return not any(self.fixed.values())

    def _add_mutation(self, index: int, mutation: Message, key: Key) -> None:
        if is_complete(key):
            name = identity(key)
            if name in self.last:
                bisect.insort(self.superseded, self.last[name])
            self.keys[name], self.last[name] = key, index
        else:
            self.new.append(index)
        if _WITHHELD in mutation.upsert.properties:
            withheld = json.loads(mutation.upsert.properties[_WITHHELD].string_value)
            del mutation.upsert.properties[_WITHHELD]
            add(self.fixed.setdefault(Partition.of(key), {}), withheld, -1)

    def _add_change(self, change: Change) -> None:
        if change.idempotency_key is None:
            add(self.fixed.setdefault(change.partition, {}), change.actions)
        else:
            receipt = receipts.key(change.partition, change.idempotency_key, change.actions)
            self.keys[identity(receipt)] = receipt
            self.keyed.setdefault(identity(receipt), change)

    def written(self, index: int) -> Message | None:
        mutation = self.request.mutations[index]
        return mutation.upsert if mutation.HasField("upsert") else None

    def actions(self, stored: Mapping[bytes, Stored]) -> dict[Partition, Actions]:
        actions = {partition: dict(fixed) for partition, fixed in self.fixed.items()}
        befores = [(index, stored[name].entity) for name, index in self.last.items()]
        for index, before in befores + [(index, None) for index in self.new]:
            partition = Partition.of(key_of(self.request.mutations[index]))
            add(actions.setdefault(partition, {}), actions_between(before, self.written(index)))
        for name, change in self.keyed.items():
            if not stored[name].version:
                add(actions.setdefault(change.partition, {}), change.actions)
        return actions
