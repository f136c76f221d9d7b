"""The writer's side of shards: filling them, and keeping them open for the next save.

A busy writer keeps rewriting one row instead of adding a row for each save. So the rows to read,
fold and delete grow with the number of writers, not of saves.
"""

from collections.abc import Iterator

from .._names import Actions, add, lineage
from .._ndb import rpc
from .._ndb.wire import Message, Partition, new_mutation
from .._process import process
from . import layout
from .shards import ShardId

MAX_SIZE = 400
"""A shard's limit, so that any one fits a row and can be folded in one commit. See `_size`."""
REUSE_SIZE = 100
"""A shard of this size is not written into again: each rewrite sends all of it."""


class Draft:
    """A shard as its writer knows it."""

    def __init__(self) -> None:
        self.deltas: Actions = {}
        self.size = 0
        self.id: ShardId | None = None
        self.version = 0
        self._nodes: set[str] = set()
        self._mutation = new_mutation()

    def growth(self, name: str) -> int:
        return sum(map(_size, self._missing(name)))

    def add(self, name: str, delta: int) -> None:
        add(self.deltas, {name: delta})
        for node in self._missing(name):
            self._nodes.add(node)
            self.size += _size(node)
            layout.add_node(self._mutation.upsert, node)

    def mutation(self, partition: Partition, *, reusable: bool = False) -> Message:
        if self.id is None:
            self.id = ShardId.new(reusable=reusable and self.size < REUSE_SIZE)
            self._mutation.upsert.key.CopyFrom(self.id.key(partition))
        else:  # The fold may have taken the row, and then its deltas must not come back.
            rpc.guard(self._mutation, self.version)
        layout.set_data(self._mutation.upsert, deltas=self.deltas)
        return self._mutation

    @property
    def is_open(self) -> bool:
        if self.id is None or self.size >= REUSE_SIZE:
            return False
        # Its deltas enter the history at the minute in which it was opened.
        return self.id.is_young and self.id.minute == process.clock() // 60

    def _missing(self, name: str) -> Iterator[str]:
        for node in lineage(name):
            if node in self._nodes:
                return
            yield node


def _size(node: str) -> int:
    """Each name and each prefix counts 1, and more if it is long."""
    return 1 + len(node) // 250


def split(actions: Actions, draft: Draft | None = None) -> Iterator[Draft]:
    """Spread actions over as few shards as will hold them, starting with `draft`."""
    draft, filled = draft or Draft(), False
    for name in sorted(actions):  # Neighbours share their prefixes.
        if draft.size and draft.size + draft.growth(name) > MAX_SIZE:
            if filled:
                yield draft
            draft = Draft()
        draft.add(name, actions[name])
        filled = True
    if filled:
        yield draft


def take_open(partition: Partition) -> Draft | None:
    """Borrow a shard that this process may write into again. Each is lent to one save at a time."""
    with process.lock:
        drafts = process.open_shards.get(partition, [])
        while drafts:
            if (draft := drafts.pop()).is_open:
                return draft
    return None


def keep_open(partition: Partition, draft: Draft) -> None:
    """Give back a shard whose commit has landed. After a failure, a shard is dropped instead."""
    with process.lock:
        by_partition = process.open_shards
        by_partition[partition] = [*by_partition.pop(partition, []), draft]
        least_recent = next(iter(by_partition))
        if least_recent != partition and not any(d.is_open for d in by_partition[least_recent]):
            del by_partition[least_recent]


def close_all(partition: Partition) -> None:
    with process.lock:
        process.open_shards.pop(partition, None)
