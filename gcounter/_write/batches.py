"""The contents of one commit, and the actions that follow from them."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .._errors import InvalidArgument
from .._names import Actions, add
from .._ndb import wire
from .._ndb.wire import Key, Message, Partition, identity, is_complete, key_of, written
from .._process import process
from .._rules.counts import counts
from .._storage import receipts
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

    def __init__(
        self, partition: Partition, mutations: Iterable[Message], changes: Iterable[Change] = ()
    ) -> None:
        self.partition, self.mutations = partition, list(mutations)
        self.keys: dict[bytes, Key] = {}
        """The rows whose stored state decides the actions: tracked entities, and receipts."""
        self.tracked: dict[int, bytes | None] = {}
        """The position of each tracked entity's last mutation, with its identity if it has one."""
        self.superseded: set[int] = set()
        """The positions of the earlier ones, which are not sent: a guarded row is written once."""
        self.presumed_new: set[bytes] = set()
        """The keys that a transaction takes for absent without having read them."""
        self.keyed: dict[bytes, Change] = {}
        self.unconditional: dict[Partition, Actions] = {}
        """Actions that do not follow from stored state, and so would count again if resent."""
        self._unkeyed: list[Change] = []
        self.has_collided = False
        """Whether an attempt has tried to insert a row that exists."""

        for index in reversed(range(len(self.mutations))):
            self._add_mutation(index)
        for change in changes:
            self._add_change(change)

    @classmethod
    def of(cls, request: Message, changes: Iterable[Change] = ()) -> "Batch":
        partition = Partition(request.project_id, request.database_id, "")
        return cls(partition, request.mutations, changes)

    def halves(self) -> tuple["Batch", "Batch"]:
        """Two batches to commit in turn, in place of one that holds only mutations.

        The actions that callers of a plain `Model` will apply are all subtracted in the second. If
        that fails, every put raises and hands over nothing, so the first must store its own.
        """
        middle = len(self.mutations) // 2
        first = Batch(self.partition, self.mutations[:middle])
        second = Batch(self.partition, self.mutations[middle:])
        second.unconditional = self.unconditional
        return first, second

    @property
    def can_be_resent(self) -> bool:
        return not any(self.unconditional.values())

    def actions(self, stored: Mapping[bytes, Stored]) -> dict[Partition, Actions]:
        actions = {where: dict(actions) for where, actions in self.unconditional.items()}
        for index, name in self.tracked.items():
            mutation = self.mutations[index]
            into = actions.setdefault(Partition.of(key_of(mutation)), {})
            add(into, counts(written(mutation)))
            if name:
                add(into, stored[name].counts, -1)
        for change in self._without_receipt(stored):
            add(actions.setdefault(change.partition, {}), change.actions)
        return actions

    def manual_names(self, stored: Mapping[bytes, Stored], partition: Partition) -> set[str]:
        """The counters that the batch's calls of `Counter.apply` change."""
        changes = [*self._unkeyed, *self._without_receipt(stored)]
        return {
            name
            for change in changes
            if change.partition == partition
            for name, delta in change.actions.items()
            if delta
        }

    def _without_receipt(self, stored: Mapping[bytes, Stored]) -> list[Change]:
        return [change for name, change in self.keyed.items() if not stored[name].version]

    def _add_mutation(self, index: int) -> None:
        mutation = self.mutations[index]
        key = key_of(mutation)
        if wire.kind_of(key) not in process.tracked_kinds:
            return
        self._check_database(key)
        if not is_complete(key):
            self.tracked[index] = None
        elif (name := identity(key)) in self.keys:
            self.superseded.add(index)
        else:
            self.tracked[index], self.keys[name] = name, key
        if _WITHHELD in mutation.upsert.properties:
            withheld = json.loads(mutation.upsert.properties[_WITHHELD].string_value)
            del mutation.upsert.properties[_WITHHELD]
            add(self.unconditional.setdefault(Partition.of(key), {}), withheld, -1)

    def _check_database(self, key: Key) -> None:
        where = key.partition_id
        if (where.project_id, where.database_id) != self.partition[:2]:
            raise InvalidArgument(
                f"{wire.describe(key)} is in the database {where.database_id or '(default)'!r} of "
                f"{where.project_id!r}, but this client writes to "
                f"{self.partition.database or '(default)'!r} of {self.partition.project!r}. "
                "Make the key in this client's context, or pass it database= and project=."
            )

    def _add_change(self, change: Change) -> None:
        if change.idempotency_key is None:
            add(self.unconditional.setdefault(change.partition, {}), change.actions)
            self._unkeyed.append(change)
        else:
            receipt = receipts.key(change.partition, change.idempotency_key, change.actions)
            self.keys[identity(receipt)] = receipt
            self.keyed.setdefault(identity(receipt), change)
