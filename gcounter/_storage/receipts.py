"""Receipts: a row for each idempotency key, inserted in the same commit as its change.

A receipt is only a key. Datastore dates it, and no index has it by date: that would be a hot spot.
"""

import json
from collections.abc import Iterable

from .._ndb.wire import Key, Message, Partition, new_entity, new_mutation
from . import layout

KIND = "GCounterReceipt"
KEPT_DAYS = 7


def key(partition: Partition, idempotency_key: str, names: Iterable[str]) -> Key:
    return partition.key(KIND, layout.digest(json.dumps([idempotency_key, sorted(names)])))


def insert(receipt: Key) -> Message:
    return new_mutation(insert=new_entity(key=receipt))
