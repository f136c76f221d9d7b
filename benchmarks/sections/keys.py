"""The dead keys that an exact read passes over: those of shards that a fold has deleted.

Each save is a transaction, so it opens a shard of its own, and all touch one counter. Datastore
keeps a deleted row in its index until it compacts it. What that does to the time of a read can only
be measured on Google Cloud.
"""

from collections.abc import Iterator

from google.cloud import ndb

import gcounter
from gcounter.testing import fresh_process

from .. import inputs, stores
from ..report import Row
from ..timing import Scale
from ..wire import Meter

FOLD_EVERY = 40
MOST_KEYS = 200


def run(scale: Scale) -> Iterator[Row]:
    for saves in scale.size(2000), scale.size(20_000):
        with stores.local_store(), fresh_process():
            dead = _dead_keys(saves)
        yield Row(
            f"Dead keys that a read passes after {saves:,} transactions, folded every {FOLD_EVERY}",
            f"at most {MOST_KEYS}",
            str(dead),
            dead <= MOST_KEYS,
            {"saves": saves, "dead": dead},
        )


def _dead_keys(saves: int) -> int:
    meter = Meter(client := stores.connect())
    with stores.request(client):
        for number in range(1, saves + 1):
            ndb.transaction(lambda: inputs.City(co="US").put())
            if number % FOLD_EVERY == 0 or number == saves:
                gcounter.fold()
        if (count := inputs.City.co.get_count("US")) != saves:
            raise AssertionError(f"The count is {count}, not {saves}.")
    return len(meter.deleted)
