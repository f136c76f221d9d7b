"""The contents of one commit, and the actions that follow from them."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .._declaring.counts import actions_between, tracked_kinds
from .._names import Actions, add
from .._wire import Key, Message, Partition, identity, is_complete, key_of, written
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
        self.mutations = list(request.mutations)
        self.partition = Partition(request.project_id, request.database_id, "")
        self.keys: dict[bytes, Key] = {}
        """The rows whose stored state decides the actions: tracked entities, and receipts."""
        self.tracked: dict[int, bytes | None] = {}
        """The position of each tracked entity's last mutation, with its identity if it has one."""
        self.superseded: set[int] = set()
        """The positions of the earlier ones, which are not sent: a guarded row is written once."""
        self.keyed: dict[bytes, Change] = {}
        self.fixed: dict[Partition, Actions] = {}
        """Actions that do not follow from stored state, and so would count again if resent."""

        for index in reversed(range(len(self.mutations))):
            self._add_mutation(index)
        for change in changes:
            self._add_change(change)

    @property
    def can_be_resent(self) -> bool:
        return not any(self.fixed.values())

    def actions(self, stored: Mapping[bytes, Stored]) -> dict[Partition, Actions]:
        actions = {partition: dict(fixed) for partition, fixed in self.fixed.items()}
        for index, name in self.tracked.items():
            mutation = self.mutations[index]
            caused = actions_between(stored[name].entity if name else None, written(mutation))
            add(actions.setdefault(Partition.of(key_of(mutation)), {}), caused)
        for name, change in self.keyed.items():
            if not stored[name].version:
                add(actions.setdefault(change.partition, {}), change.actions)
        return actions

    def _add_mutation(self, index: int) -> None:
        mutation = self.mutations[index]
        key = key_of(mutation)
        if key.path[-1].kind not in tracked_kinds:
            return
        if not is_complete(key):
            self.tracked[index] = None
        elif (name := identity(key)) in self.keys:
            self.superseded.add(index)
        else:
            self.tracked[index], self.keys[name] = name, key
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
