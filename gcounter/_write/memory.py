"""What is stored in the rows that a save replaces: recalled from earlier reads, or looked up.

Both take bounded memory, however many and however large the entities are.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from cachetools import LRUCache
from google.cloud import ndb

from .._names import Actions
from .._ndb import contexts, tasklets, weights
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Entity, EntityResult, Key
from .._process import process

_ENTRY_BYTES = 350
"""An estimate for an entry's key and its place in the cache."""

_SAMPLE_KEYS = 20
"""This many rows fit in memory however large they are.

A larger batch first reads a sample of this size, to decide how many rows to look up at once.
"""
_LOOKUP_BYTES = 8 * 2**20


Count = Callable[[Entity], Actions]
"""Gives the counters that an entity is in."""


class Stored(NamedTuple):
    """What a save needs to know about a row that it replaces."""

    version: int
    counts: Actions
    weight: int

    @classmethod
    def of(cls, version: int, entity: Entity, count: Count) -> "Stored":
        return cls(version, count(entity), weights.of_entity(entity))


ABSENT = Stored(0, {}, 0)


class Memory:
    """The tracked entities that a request or a transaction has most recently read or written.

    A save of one of them needs no lookup. Keys are given by their `identity`.
    """

    def __init__(self) -> None:
        # Entities are serialized, because a parsed one keeps alive the whole reply that held it.
        self._rows: LRUCache[bytes, tuple[int, bytes]] = LRUCache(
            process.timings.remembered_bytes, _size_of
        )

    def remember(self, key: bytes, version: int, entity: Entity | None) -> None:
        """Remember a row, or with None, that it is absent."""
        row = version, b"" if entity is None else entity.SerializeToString()
        if (version or entity is None) and _size_of(row) <= self._rows.maxsize:
            self._rows[key] = row
        else:
            self._rows.pop(key, None)

    def recall(self, keys: Iterable[bytes], count: Count) -> dict[bytes, Stored]:
        known = {}
        for key in keys:
            if key in self._rows:
                version, data = self._rows[key]
                known[key] = Stored.of(version, Entity.FromString(data), count) if data else ABSENT
        return known


def _size_of(row: tuple[int, bytes]) -> int:
    return _ENTRY_BYTES + len(row[1])


def of_request() -> Memory:
    """The request's memory. It may be stale, so a save guards each row that it recalls."""
    return contexts.per_request(Memory)


# Looking up the rows that are not remembered


class _LookupQueue:
    """Makes the large batches of one event loop read their rows one batch at a time."""

    def __init__(self) -> None:
        self.last = tasklets.finished()


def look_up(
    keys: Mapping[bytes, Key], new_snapshot: Callable[[], Snapshot], count: Count
) -> Task[dict[bytes, Stored]]:
    """Read the version of each row and the counters that it is in. The entities are not kept."""
    if len(keys) <= _SAMPLE_KEYS:
        found = yield from new_snapshot().lookup(
            keys.values(), lambda result: Stored.of(result.version, result.entity, count)
        )
    else:
        queue = contexts.per_event_loop(_LookupQueue)
        earlier, own = queue.last, ndb.Future("A batch's lookups")
        queue.last = own
        try:
            yield earlier
            found = yield from _look_up_in_parts(list(keys.values()), new_snapshot, count)
        finally:
            own.set_result(None)
    return dict.fromkeys(keys, ABSENT) | found


def _look_up_in_parts(
    keys: list[Key], new_snapshot: Callable[[], Snapshot], count: Count
) -> Task[dict[bytes, Stored]]:
    """Read an even sample, and then the rest in parts that are sized by the largest row so far."""
    largest = 1

    def measure(result: EntityResult) -> Stored:
        nonlocal largest
        largest = max(largest, result.ByteSize())
        return Stored.of(result.version, result.entity, count)

    sample = slice(None, None, -(-len(keys) // _SAMPLE_KEYS))
    found = yield from new_snapshot().lookup(keys[sample], measure)
    del keys[sample]
    while keys:
        part = slice(_LOOKUP_BYTES // largest)
        found |= yield from new_snapshot().lookup(keys[part], measure)
        del keys[part]
    return found
