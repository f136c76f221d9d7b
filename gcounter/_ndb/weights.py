"""Keeping commits within Datastore's limit of 10 MiB for a transaction.

The *weight* of a write is what it adds towards that limit. Datastore counts each entity that is
written or deleted, and each index entry that is added or removed.
"""

import re
from collections.abc import Callable, Sequence, Sized
from typing import TypeVar

from google.api_core import exceptions as api

from .._process import process
from .tasklets import T, Task
from .wire import Entity

Item = TypeVar("Item")


_ENTRY_BYTES = 48
"""The overhead of an index entry, besides its key, property name and value."""
_TOO_HEAVY = re.compile(r"(transaction|commit|request).*(too big|too large|bytes)", re.IGNORECASE)
"""Only its message tells a refusal for size from any other `InvalidArgument`."""


class TooHeavy(Exception):
    """A commit was not sent, because it has to be split."""


def of_entity(entity: Entity | None) -> int:
    """The weight of an entity with its built-in index entries, of which each value has two."""
    if entity is None:
        return 0
    entry = _ENTRY_BYTES + entity.key.ByteSize()
    return entity.ByteSize() + entry + 2 * _of_entries(entity, entry)


def _of_entries(entity: Entity, entry: int) -> int:
    weight, properties = 0, entity.properties
    for name in properties:
        held = properties[name]
        for value in held.array_value.values or (held,):
            if value.exclude_from_indexes:
                continue
            if value.HasField("entity_value"):
                weight += _of_entries(value.entity_value, entry + len(name))
            else:
                weight += entry + len(name) + value.ByteSize()
    return weight


def check(weight: int, items: Sized) -> None:
    """Raise `TooHeavy`, so that `in_halves` splits the commit. A single item is always sent."""
    if weight > process.timings.commit_bytes and len(items) > 1:
        raise TooHeavy


def in_halves(items: Sequence[Item], commit: Callable[[Sequence[Item]], Task[T]]) -> Task[list[T]]:
    """Commit the items together, or if they are too heavy, each half in turn in the same way.

    They are too heavy if `commit` fails its `check`, or if Datastore refuses it for its size.
    Returns the result of each commit, in order.
    """
    try:
        return [(yield from commit(items))]
    except TooHeavy:
        pass
    except api.InvalidArgument as error:
        if len(items) < 2 or not _TOO_HEAVY.search(error.message):
            raise
    middle = len(items) // 2
    first = yield from in_halves(items[:middle], commit)
    return first + (yield from in_halves(items[middle:], commit))
