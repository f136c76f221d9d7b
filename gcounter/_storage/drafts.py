"""The writer's side of shards: filling them, and keeping them open for the next save.

A busy writer keeps rewriting one row instead of adding a row for each save. So the rows to read,
fold and delete grow with the number of writers, not of saves.
"""

import itertools
from collections.abc import Iterator, Set

from .._names import Actions, lineage
from .._ndb import rpc
from .._ndb.wire import Message, Partition, new_entity, new_mutation
from .._process import process
from . import layout
from .keyrings import Keyring
from .shards import Opening

MAX_SIZE = 400
"""A shard's limit, so that any one fits a row and can be folded in one commit. See `size_of`."""
REUSE_SIZE = 100
"""A shard of this size is not written into again: each rewrite sends all of it."""


class Draft:
    """A shard as its writer knows it."""

    def __init__(self) -> None:
        self.deltas: Actions = {}
        self.size = 0
        self.version = 0
        """0 until it is stored."""
        self._manual: set[str] = set()
        self._opening: Opening | None = None
        self._nodes: set[str] = set()
        self._row = new_entity()

    def add(self, name: str, delta: int, *, manual: bool = False) -> bool:
        """Add an action, and say so, unless the shard has others and no room for this one."""
        if name not in self._nodes:
            missing = list(itertools.takewhile(lambda n: n not in self._nodes, lineage(name)))
            size = self.size + sum(map(size_of, missing))
            if self.size and size > MAX_SIZE:
                return False
            self.size = size
            self._nodes.update(missing)
            for node in missing:
                layout.add_node(self._row, node)
        self.deltas[name] = self.deltas.get(name, 0) + delta
        if manual:
            self._manual.add(name)
        return True

    def open(self, partition: Partition, key_name: str, *, reusable: bool) -> None:
        self._opening = Opening.now(reusable=reusable and self.size < REUSE_SIZE)
        self._row.key.CopyFrom(partition.key(layout.KIND, key_name))

    def mutation(self, partition: Partition) -> Message:
        """The write of the shard. One that was not opened gets a key that is used only once."""
        if self._opening is None:
            self.open(partition, Keyring().lend().key_name, reusable=False)
            return self.mutation(partition)
        places = enumerate(self.deltas if self._manual else ())
        layout.set_data(
            self._row,
            deltas=self.deltas,
            # By position, because spelling the names twice could make the row too large.
            manual=[place for place, name in places if name in self._manual],
            opened=self._opening.milliseconds,
            reusable=self._opening.reusable,
        )
        if self.version:  # The fold may have taken the row, and then its deltas must not come back.
            return rpc.guard(new_mutation(upsert=self._row), self.version)
        return new_mutation(insert=self._row)

    @property
    def is_open(self) -> bool:
        if self._opening is None or self.size >= REUSE_SIZE:
            return False
        # Its deltas enter the history at the minute in which it was opened.
        return self._opening.is_young and self._opening.minute == process.clock() // 60


def size_of(node: str) -> int:
    """Each name and each prefix counts 1, and more if it is long."""
    return 1 + len(node) // 250


def split(
    actions: Actions, draft: Draft | None = None, manual: Set[str] = frozenset()
) -> Iterator[Draft]:
    """Spread actions over as few shards as will hold them, starting with `draft`.

    `manual` has the names that `Counter.apply` has changed, even if they have no net action.
    """
    draft, filled = draft or Draft(), False
    for name in sorted(actions.keys() | manual):  # Neighbours share their prefixes.
        while not draft.add(name, actions.get(name, 0), manual=name in manual):
            if filled:
                yield draft
            draft = Draft()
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
