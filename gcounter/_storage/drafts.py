"""The writer's side of shards: filling them, choosing their keys, and keeping them open.

A busy writer keeps rewriting one open shard instead of adding a row for each save. So the number of
rows to read, fold and delete grows with the number of writers, not with the number of saves.
"""

import heapq
import itertools
import secrets
import threading
from collections.abc import Callable, Iterator, Set
from typing import NamedTuple

from .._names import Actions, lineage
from .._ndb import rpc
from .._ndb.wire import Entity, Mutation, Partition
from .._process import process
from . import layout
from .shards import Opening, ShardBody

REUSE_SIZE = 100
"""A shard of this size is not written into again, because each rewrite sends all of it."""
OPENS_PER_POLL = 40
"""A writer lists the pending shards once for every so many that it opens."""


class Draft:
    """A shard as its writer knows it."""

    def __init__(self) -> None:
        self.deltas: Actions = {}
        self.size = 0
        self.version = 0
        """0 until the shard is stored."""
        self._manual: set[str] = set()
        self._opening: Opening | None = None
        self._nodes: set[str] = set()
        self._row = Entity()

    def add(self, name: str, delta: int, *, manual: bool = False) -> bool:
        """Add an action if there is room, and return whether there was. An empty shard has room."""
        if name not in self._nodes:
            missing = list(itertools.takewhile(lambda n: n not in self._nodes, lineage(name)))
            size = self.size + sum(map(size_of, missing))
            if self.size and size > process.timings.shard_size:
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
        """Give a new shard its key and its opening time."""
        self._opening = Opening.now(reusable=reusable and self.size < REUSE_SIZE)
        self._row.key.CopyFrom(partition.key(layout.KIND, key_name))

    def mutation(self, partition: Partition) -> Mutation:
        """The mutation that stores the shard. If it was not opened, it gets a single-use key."""
        if self._opening is None:
            self.open(partition, KeyPool().take().name, reusable=False)
            return self.mutation(partition)
        manual: list[int] = []
        if self._manual:
            manual = [position for position, name in enumerate(self.deltas) if name in self._manual]
        layout.set_data(self._row, ShardBody(self.deltas, manual, *self._opening))
        if self.version:  # If a fold has taken the row, its deltas must not be stored again.
            return rpc.guard(Mutation(upsert=self._row), self.version)
        return Mutation(insert=self._row)

    @property
    def is_open(self) -> bool:
        """Whether the next save may write into this shard."""
        if self._opening is None or self.size >= REUSE_SIZE:
            return False
        # All of a shard's deltas enter the history at the minute in which it was opened.
        return self._opening.is_young and self._opening.minute == process.clock() // 60


def size_of(node: str) -> int:
    """What a name or a prefix adds to the size of a shard: 1, or more if it is long."""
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


def inserts(partition: Partition, actions: Actions) -> list[Mutation]:
    """The mutations that store actions in new shards, which are never written into again."""
    return [draft.mutation(partition) for draft in split(actions)]


# Open shards


class _OpenShards:
    """The shards that this process may write into again."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.by_partition: dict[Partition, list[Draft]] = {}


def take_open(partition: Partition) -> Draft | None:
    """Take one of this process's open shards, which no other save can use until it is returned."""
    shards = process.state(_OpenShards)
    with shards.lock:
        drafts = shards.by_partition.get(partition, [])
        while drafts:
            if (draft := drafts.pop()).is_open:
                return draft
    return None


def keep_open(partition: Partition, draft: Draft) -> None:
    """Return a shard whose commit has landed. After a failed commit, a shard is dropped instead."""
    shards = process.state(_OpenShards)
    with shards.lock:
        by_partition = shards.by_partition
        by_partition[partition] = [*by_partition.pop(partition, []), draft]
        least_recent = next(iter(by_partition))
        if least_recent != partition and not any(d.is_open for d in by_partition[least_recent]):
            del by_partition[least_recent]


def close_all(partition: Partition) -> None:
    shards = process.state(_OpenShards)
    with shards.lock:
        shards.by_partition.pop(partition, None)


# Keys


class KeyPool:
    """The keys of one process's shards in one partition: a random token, and a number.

    A key is used again once a fold has deleted its row. A query has to skip tombstones until
    Datastore compacts them, so with a new key for each shard, every exact read of a busy counter
    would have to skip all the shards that were ever folded.

    A number is first *taken* for a commit. It is *settled* when that commit is known to have landed
    or failed, and *free* when a later poll finds no row for it. A number whose commit may still
    land is never settled, and so is never used again.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._token = secrets.token_hex(12)
        self._issued = 0
        self._free: list[int] = []
        self._settled: set[int] = set()
        # A short-lived process may open only a few shards, so the first poll comes at random.
        self._opens_until_poll: float = 1 + process.random.randrange(OPENS_PER_POLL)

    @classmethod
    def of(cls, partition: Partition) -> "KeyPool":
        return process.namespace_state(cls, partition)

    def take(self) -> "PooledKey":
        """The key with the lowest free number, or else a new key."""
        with self._lock:
            if self._free:
                return PooledKey(self, heapq.heappop(self._free))
            self._issued += 1
            return PooledKey(self, self._issued)

    def settle(self, number: int) -> None:
        with self._lock:
            self._settled.add(number)

    def is_poll_due(self, opened: float) -> bool:
        """Count newly opened shards, and return whether it is time to `poll`."""
        with self._lock:
            self._opens_until_poll -= opened
            if is_due := self._opens_until_poll <= 0:
                self._opens_until_poll = OPENS_PER_POLL
            return is_due

    def poll(self, list_pending: Callable[[], set[str]]) -> set[str]:
        """Get and return the pending shards' key names, and free the keys that are not listed."""
        with self._lock:
            settled = set(self._settled)  # The list may miss a commit that is settled after this.
        pending = list_pending()
        gone = {number for number in settled if self.key_name(number) not in pending}
        with self._lock:
            self._free = sorted([*self._free, *(gone & self._settled)])
            self._settled -= gone
        return pending

    def key_name(self, number: int) -> str:
        return f"shard-{self._token}-{number}"


class PooledKey(NamedTuple):
    """A key that has been taken from a pool for a new shard."""

    pool: KeyPool
    number: int

    @property
    def name(self) -> str:
        return self.pool.key_name(self.number)

    def settle(self) -> None:
        self.pool.settle(self.number)
