"""The tracked entities that a context or a transaction has seen, so that a save need not read."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from .._names import Actions
from .._ndb import contexts, weights
from .._ndb.wire import Entity, new_entity
from .._rules.counts import counts

MAX_BYTES = 4 * 2**20
_OVERHEAD = 250


class Stored(NamedTuple):
    """What a save needs to know of the row that it replaces."""

    version: int
    counts: Actions
    weight: int

    @classmethod
    def of(cls, version: int, entity: Entity) -> "Stored":
        return cls(version, counts(entity), weights.of_entity(entity))


ABSENT = Stored(0, {}, 0)


class Memory:
    """Keeps the latest entities, in bounded room. What it forgets is read again when needed."""

    def __init__(self) -> None:
        # Serialized, because a parsed entity keeps the whole reply that it came in alive.
        self._entities: OrderedDict[bytes, tuple[int, bytes]] = OrderedDict()
        self._bytes = 0

    def remember(self, key: bytes, version: int, entity: Entity | None) -> None:
        if key in self._entities:
            self._forget(key)
        if entity is not None and not version:
            return
        data = b"" if entity is None else entity.SerializeToString()
        self._entities[key] = version, data
        self._bytes += _OVERHEAD + len(key) + len(data)
        while self._bytes > MAX_BYTES:
            self._forget(next(iter(self._entities)))

    def recall(self, keys: Iterable[bytes]) -> dict[bytes, Stored]:
        known = {}
        for key in keys:
            if key in self._entities:
                version, data = self._entities[key]
                known[key] = Stored.of(version, new_entity.FromString(data)) if data else ABSENT
        return known

    def _forget(self, key: bytes) -> None:
        self._bytes -= _OVERHEAD + len(key) + len(self._entities.pop(key)[1])


def of_request() -> Memory:
    """Only ever a hint: a save that uses it guards each entity with the version given here."""
    return contexts.per_request(Memory)
