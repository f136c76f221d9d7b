"""Turning NDB's commit request into the library's.

A `Batch` is NDB's request, taken apart once. An `Attempt` is the request for one try at committing
it: the same mutations with guards, followed by receipts, and by shards that hold the actions.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from .._catalog.entries import Entry
from .._errors import InvalidArgument
from .._names import Actions, add
from .._ndb import blocks, rpc, weights, wire
from .._ndb.messages import CommitRequest, CommitResponse, MutationResult
from .._ndb.wire import Entity, Key, Mutation, Partition, identity, is_complete, key_of, written
from .._process import process
from .._storage import drafts, layout, receipts
from .._storage.drafts import Draft, KeyPool, PooledKey
from .counting import Counting
from .memory import Memory, Stored

# Datastore refuses a property of this name, so the note can never be stored by mistake.
_WITHHELD = "__gcounter_withheld__"


def withholding(actions: Actions) -> dict[str, str]:
    """A note, to add to an entity's properties, of the actions that its caller will apply itself.

    The entity's commit removes the note and leaves those actions out.
    """
    return {_WITHHELD: msgspec.json.encode(actions).decode()} if actions else {}


def check_database(key: Key, partition: Partition) -> None:
    where = key.partition_id
    if (where.project_id, where.database_id) != partition[:2]:
        raise InvalidArgument(
            f"{wire.describe(key)} is in the database {where.database_id or '(default)'!r} of "
            f"{where.project_id!r}, but this client writes to "
            f"{partition.database or '(default)'!r} of {partition.project!r}. "
            "Make the key in this client's context, or pass it database= and project=."
        )


class Change(NamedTuple):
    """One call of `Counter.apply`."""

    partition: Partition
    actions: Actions
    idempotency_key: str | None


class Batch:
    """The mutations, changes and events of one commit. A row is named by its key's `identity`."""

    def __init__(
        self,
        partition: Partition,
        mutations: Iterable[Mutation],
        changes: Iterable[Change] = (),
        events: Iterable[Entity] = (),
    ) -> None:
        self.partition, self.mutations = partition, list(mutations)
        self.events: list[tuple[Entity, bytes | None]] = []
        """Each event, with its receipt's row if it has an id. Repeats of an id are left out."""
        self.receipts: dict[bytes, Key] = {}
        self.keys: dict[bytes, Key] = {}
        """The rows whose stored state decides the actions: tracked entities, and receipts."""
        self.tracked: dict[int, bytes | None] = {}
        """The position of each tracked entity's last mutation, and its row if it has an id yet."""
        self.superseded: dict[int, bytes] = {}
        """The row of each mutation that a later one to the same entity overrides, by position.

        These mutations are not sent, because a row can have only one guard.
        """
        self.presumed_new: set[bytes] = set()
        """The rows that a transaction takes to be absent without having read them."""
        self._keyed: dict[bytes, Change] = {}
        """The changes that have an idempotency key, by their receipts."""
        self._unkeyed: list[Change] = []
        self.unconditional: dict[Partition, Actions] = {}
        """Actions that do not follow from stored state, and so would count again if resent."""
        self.has_collided = False
        """Whether an attempt has tried to insert a row that exists."""

        self._revision: int | None = None
        self._puts_and_deletes_a_kept_row = False
        """Whether each run of it would add to a `keep_deleted` aggregate again."""
        for mutation in self.mutations:
            self._inspect(mutation)
        for change in changes:
            self._add_change(change)
        for event in events:
            self._add_event(event)
        self.keys |= self.receipts

    @classmethod
    def of(
        cls, request: CommitRequest, changes: Iterable[Change] = (), events: Iterable[Entity] = ()
    ) -> "Batch":
        partition = Partition(request.project_id, request.database_id, "")
        return cls(partition, request.mutations, changes, events)

    @property
    def positions(self) -> range:
        """The indexes of the batch's mutations and events, by which a large batch is split.

        Only a transaction's batch has both mutations and events, and that is never split.
        """
        return range(len(self.mutations) + len(self.events))

    @property
    def partitions(self) -> set[Partition]:
        """The namespaces of its entities. Datastore itself refuses a key of another database."""
        found = {Partition.of(key_of(mutation)) for mutation in self.mutations}
        found.update(Partition.of(event.key) for event, _ in self.events)
        return {partition for partition in found if partition[:2] == self.partition[:2]}

    def track(self, counting: Counting) -> None:
        """Find the entities whose kinds the catalog counts."""
        if self._revision == counting.revision:
            return
        self._revision, self.tracked, self.superseded = counting.revision, {}, {}
        self.keys = dict(self.receipts)
        for index in reversed(range(len(self.mutations))):
            key = key_of(self.mutations[index])
            if not counting.is_counted(key):
                continue
            if not is_complete(key):
                self.tracked[index] = None
            elif (row := identity(key)) in self.keys:
                self.superseded[index] = row
            else:
                self.tracked[index], self.keys[row] = row, key

    def part(self, positions: Sequence[int]) -> "Batch":
        """A batch of some consecutive mutations or events, for a commit that has to be split.

        All withheld actions are subtracted in the last part. If any part fails, every put raises
        and returns no actions for its caller to apply, so the earlier parts must store their own.
        """
        if len(positions) == len(self.positions):
            return self
        if self.events:
            return Batch(self.partition, [], events=(self.events[index][0] for index in positions))
        part = Batch(self.partition, (self.mutations[index] for index in positions))
        if positions[-1] == len(self.mutations) - 1:
            part.unconditional = self.unconditional
        return part

    @property
    def can_be_resent(self) -> bool:
        """Whether the batch is idempotent: resending it after it lands counts nothing twice."""
        if any(self.unconditional.values()) or self._puts_and_deletes_a_kept_row:
            return False
        return all(row for _, row in self.events)

    def actions(
        self, stored: Mapping[bytes, Stored], counting: Counting
    ) -> dict[Partition, Actions]:
        """How the batch changes the counters, if the rows are as `stored` says."""
        actions = {where: dict(actions) for where, actions in self.unconditional.items()}
        self._add_actions_of_entities(actions, stored, counting)
        events = [event for event, row in self.events if not (row and stored[row].version)]
        for event in events:
            into = actions.setdefault(Partition.of(event.key), {})
            add(into, counting.counts(event, is_event=True))
        for change in self._without_receipt(stored):
            add(actions.setdefault(change.partition, {}), change.actions)

        def writes(partition: Partition, entry: Entry) -> int:
            puts = (written(self.mutations[index]) for index in self.tracked)
            keys = (
                each.key for each in (events if entry.is_of_events else puts) if each is not None
            )
            return sum((Partition.of(k), wire.kind_of(k)) == (partition, entry.kind) for k in keys)

        for partition, misses in counting.misses(writes).items():
            add(actions.setdefault(partition, {}), misses)
        return actions

    def _add_actions_of_entities(
        self, actions: dict[Partition, Actions], stored: Mapping[bytes, Stored], counting: Counting
    ) -> None:
        """Superseded mutations count too, since a delete keeps the share of the put before it."""
        mutations = sorted((self.tracked | self.superseded).items())
        deleted = {row for index, row in mutations if self.mutations[index].HasField("delete")}
        latest = {row: stored[row].counts for _, row in mutations if row}
        for index, row in mutations:
            mutation = self.mutations[index]
            key, counts = key_of(mutation), counting.counts(written(mutation))
            add(into := actions.setdefault(Partition.of(key), {}), counts)
            if not row:
                continue
            replaced, latest[row] = latest[row], counts
            if mutation.HasField("delete"):
                replaced = counting.undone_by_delete(key, replaced)
            elif row in deleted and counting.undone_by_delete(key, counts) != counts:
                self._puts_and_deletes_a_kept_row = True
            add(into, replaced, -1)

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
        return [change for row, change in self._keyed.items() if not stored[row].version]

    def _inspect(self, mutation: Mutation) -> None:
        """Check a tracked entity's mutation, and remove its note of withheld actions, if any."""
        key = key_of(mutation)
        if wire.kind_of(key) not in process.tracked_kinds:
            return
        check_database(key, self.partition)
        properties = mutation.upsert.properties
        if _WITHHELD in properties:
            withheld = msgspec.json.decode(properties[_WITHHELD].string_value, type=Actions)
            del properties[_WITHHELD]
            add(self.unconditional.setdefault(Partition.of(key), {}), withheld, -1)

    def _add_change(self, change: Change) -> None:
        if change.idempotency_key is None:
            add(self.unconditional.setdefault(change.partition, {}), change.actions)
            self._unkeyed.append(change)
        else:
            receipt = receipts.key(change.partition, change.idempotency_key, change.actions)
            self.receipts[identity(receipt)] = receipt
            self._keyed.setdefault(identity(receipt), change)

    def _add_event(self, event: Entity) -> None:
        if not is_complete(event.key):
            self.events.append((event, None))
        elif (row := identity(receipt := receipts.key_of_event(event.key))) not in self.receipts:
            self.receipts[row] = receipt
            self.events.append((event, row))


class Attempt:
    """One try at committing a batch. Its actions assume that the rows still are as `stored` says.

    A transaction ensures that for the rows that it has read. Every other row gets a guard.
    """

    def __init__(
        self, batch: Batch, stored: Mapping[bytes, Stored], counting: Counting, transaction: bytes
    ) -> None:
        self._batch, self._stored, self._actions = batch, stored, batch.actions(stored, counting)
        self.request = rpc.new_request(CommitRequest, batch.partition)
        if transaction:
            self.request.transaction = transaction
        self._positions: dict[int, int] = {}
        """For the position of each mutation in the batch, its position in `request`."""
        self.shards: list[tuple[Partition, Draft]] = []
        self.receipts: list[Partition] = []
        """The partition of each receipt that it inserts."""
        self._shard_keys: list[PooledKey] = []

        self._add_entities(in_transaction=bool(transaction))
        self._add_receipts()
        self._add_shards(reusable=not transaction)
        self.opened = [partition for partition, draft in self.shards if not draft.version]
        """The partition of each new shard."""

    def _add_entities(self, *, in_transaction: bool) -> None:
        batch, stored, mutations = self._batch, self._stored, self.request.mutations
        for index, mutation in enumerate(batch.mutations):
            if index in batch.superseded:
                continue
            guarded = batch.tracked.get(index)
            if in_transaction and guarded not in batch.presumed_new:
                guarded = None  # It was read in the transaction.
            if guarded and not stored[guarded].version and mutation.HasField("delete"):
                # A delete cannot require that its row is absent, but an insert just before it can.
                mutations.add().insert.key.CopyFrom(mutation.delete)
                guarded = None
            self._positions[index] = len(mutations)
            mutations.append(mutation)
            if guarded:
                rpc.guard(mutations[-1], stored[guarded].version)

    def _add_receipts(self) -> None:
        for row, key in self._batch.receipts.items():
            if not self._stored[row].version:
                self.request.mutations.append(receipts.insert(key))
                self.receipts.append(Partition.of(key))

    def _add_shards(self, *, reusable: bool) -> None:
        for partition, actions in self._actions.items():
            manual = self._batch.manual_names(self._stored, partition)
            reused = drafts.take_open(partition) if actions and reusable else None
            for draft in drafts.split(actions, reused, manual):
                if not draft.version:
                    self._shard_keys.append(key := KeyPool.of(partition).take())
                    draft.open(partition, key.name, reusable=reusable)
                self.request.mutations.append(draft.mutation(partition))
                self.shards.append((partition, draft))

    def weight(self) -> int:
        """What Datastore will count towards its size limit, as far as the library can know."""
        shards = self.request.mutations[len(self.request.mutations) - len(self.shards) :]
        return (
            sum(weights.of_entity(written(mutation)) for mutation in self._batch.mutations)
            + sum(self._stored[row].weight for row in self._batch.keys)
            + sum(map(layout.weight_of_write, shards))
            + len(self.receipts) * receipts.WEIGHT
        )

    def settle(self) -> None:
        """Note that the commit has landed or never will, so that its shards' keys can be reused."""
        for key in self._shard_keys:
            key.settle()

    def discard_key_pools(self) -> None:
        """Switch to new shard keys, as a process must if a clone of it is using the same ones."""
        for partition in self.opened:
            process.drop_namespace_state(KeyPool, partition)

    def landed(self, reply: CommitResponse, memory: Memory) -> CommitResponse:
        """Remember what the commit has stored, and return the reply that NDB expects."""
        self.settle()
        results = reply.mutation_results
        for (partition, draft), result in zip(self.shards[::-1], reversed(results), strict=False):
            draft.version = result.version
            if draft.version and draft.is_open:
                drafts.keep_open(partition, draft)

        positions, mutations = self._positions, self._batch.mutations
        for index, row in sorted(self._batch.tracked.items()):
            result, mutation = results[positions[index]], mutations[index]
            if not row:
                mutation.upsert.key.CopyFrom(result.key)
            memory.remember(row or identity(result.key), result.version, written(mutation))

        for actions in self._actions.values():
            blocks.record(actions)

        expected = [
            results[positions[index]] if index in positions else MutationResult()
            for index in range(len(mutations))
        ]
        return CommitResponse(mutation_results=expected)
