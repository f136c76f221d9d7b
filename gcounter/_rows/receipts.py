"""Receipts: a row for each idempotency key, inserted in the same commit as its change."""

import json
from collections.abc import Iterable

from .._ndb import rpc, tasklets
from .._ndb.retries import RETRIABLE
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Key, Message, Partition, new_entity, new_mutation, new_query
from .._process import process
from . import layout

KIND = "GCounterReceipt"
KEPT_DAYS = 8
_SWEPT_AT_ONCE = 500


def key(partition: Partition, idempotency_key: str, names: Iterable[str]) -> Key:
    return partition.key(KIND, layout.digest(json.dumps([idempotency_key, sorted(names)])))


def insert(receipt: Key) -> Message:
    entity = new_entity(key=receipt)
    # A day, unlike a timestamp, leaves the random keys to spread the index's load.
    entity.properties["day"].integer_value = _today()
    return new_mutation(insert=entity)


def sweep(partition: Partition) -> None:
    """Delete the receipts that are past their time."""
    query = new_query(kind=[{"name": KIND}])
    before = layout.compare(query.filter, "day", layout.Operator.LESS_THAN)
    before.integer_value = _today() - KEPT_DAYS
    while old := list(Snapshot(partition).query(query, _SWEPT_AT_ONCE)):
        deletes = [rpc.guard(new_mutation(delete=row.entity.key), row.version) for row in old]
        try:
            tasklets.run(rpc.commit(partition, deletes))
        except RETRIABLE:
            return  # Another fold is sweeping them, or the next one will.


def _today() -> int:
    return int(process.clock() // 86400)
