"""Receipts: one row for each idempotency key, inserted in the same commit as its change.

A receipt has no properties. The sweep goes by Datastore's own update time of the row, because an
indexed date would be a hot spot.
"""

import json
from collections.abc import Iterable

from .._ndb.wire import Entity, Key, Mutation, Partition
from . import layout

KIND = "GCounterReceipt"


def key(partition: Partition, idempotency_key: str, names: Iterable[str]) -> Key:
    # Stored keys depend on the exact text, with the spaces and escapes that `json` writes.
    return partition.key(KIND, layout.digest(json.dumps([idempotency_key, sorted(names)])))


def insert(receipt: Key) -> Mutation:
    return Mutation(insert=Entity(key=receipt))
