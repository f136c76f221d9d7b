"""Receipts: one row for each idempotency key or event's id, inserted in the commit that counts it.

A receipt has no properties. The sweep goes by Datastore's own update time of the row, because an
indexed date would be a hot spot.
"""

import json
from collections.abc import Iterable

from .._ndb.wire import Entity, Key, Mutation, Partition
from . import layout

KIND = "GCounterReceipt"
WEIGHT = 500
"""An upper bound of what one adds to the size of a commit."""


def key(partition: Partition, idempotency_key: str, names: Iterable[str]) -> Key:
    # Stored keys depend on the exact text, with the spaces and escapes that `json` writes.
    return partition.key(KIND, layout.digest(json.dumps([idempotency_key, sorted(names)])))


def key_of_event(event: Key) -> Key:
    """The key of an event's receipt, made from its kind and id alone. The ids 1 and "1" differ."""
    own = event.path[-1]
    name = layout.digest(json.dumps(["event", own.kind, own.name or own.id]))
    return Partition.of(event).key(KIND, name)


def insert(receipt: Key) -> Mutation:
    return Mutation(insert=Entity(key=receipt))
