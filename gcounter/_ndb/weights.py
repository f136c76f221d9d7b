"""What a write adds to the 10 MiB of a transaction.

Datastore counts each entity that is written or deleted, and each index entry that comes or goes.
"""

import re

from google.api_core import exceptions as api

from .wire import Entity

COMMIT_BYTES = 9 * 2**20
"""The library's own limit. It leaves some room for composite indexes, which it cannot see."""

_ENTRY_BYTES = 48  # Besides the key, the property's name and the value.
_TOO_HEAVY = re.compile(r"(transaction|commit|request).*(too big|too large|bytes)", re.IGNORECASE)


def of_entity(entity: Entity | None) -> int:
    """An entity with its built-in index entries: two for each value, one in each direction."""
    if entity is None:
        return 0
    entry: int = _ENTRY_BYTES + entity.key.ByteSize()
    return int(entity.ByteSize()) + entry + 2 * _entries(entity, entry)


def _entries(entity: Entity, entry: int) -> int:
    weight, properties = 0, entity.properties
    for name in properties:
        held = properties[name]
        for value in held.array_value.values or (held,):
            if value.exclude_from_indexes:
                continue
            if value.HasField("entity_value"):
                weight += _entries(value.entity_value, entry + len(name))
            else:
                weight += entry + len(name) + value.ByteSize()
    return weight


def is_too_heavy(error: Exception) -> bool:
    """Whether Datastore has refused a commit for its size. Only the message tells."""
    return isinstance(error, api.InvalidArgument) and bool(_TOO_HEAVY.search(error.message))
