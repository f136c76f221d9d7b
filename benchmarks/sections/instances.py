"""What Datastore would bill when few saves are spread over many instances.

Each instance is a process with the app's own upkeep. It pushes fold tasks after its saves, and they
all run as soon as they are due, as on a queue with no limits. Each save is a transaction, so it
opens a shard of its own. The bill runs until the last shard is folded, less each entity's write.
"""

import multiprocessing
import random
import time
from collections import Counter
from collections.abc import Iterator
from threading import Barrier

from google.cloud import ndb

import gcounter
from gcounter.tasks import start_upkeep

from .. import inputs, processes, stores
from ..report import Row, listing
from ..timing import Scale
from ..wire import Meter, counting_cost

SAVES_A_SECOND = 33
MOST_DOLLARS = 0.18
PLACE = {"co": "US", "reg": "CA", "ci": "Costa Mesa"}
_LONGEST_WAIT = 300


def run(scale: Scale) -> Iterator[Row]:
    seconds = scale.seconds(60)
    for instances in 1, 20:
        with stores.local_store():
            saves, usage = _bill(instances, seconds)
        cost = counting_cost(usage, saves)
        each = {item: usage[item] / saves for item in ("reads", "writes", "deletes")}
        yield Row(
            f"Billed cost of counting 100,000 transactions on 3 hot counters, at {SAVES_A_SECOND} "
            f"a second, on {instances} instance{'s' * (instances > 1)}",
            f"at most ${MOST_DOLLARS}",
            f"${cost:.3f} (for each save, with its entity: {listing(each, '{:.2f}')})",
            cost <= MOST_DOLLARS,
            {"dollars": cost, "saves": saves, "usage": dict(usage)},
        )


def _bill(instances: int, seconds: float) -> tuple[int, Counter[str]]:
    client, saves = stores.connect(), round(SAVES_A_SECOND * seconds)
    rng = random.Random(5)
    moments = sorted(rng.uniform(0, seconds) for _ in range(saves))
    with (
        multiprocessing.get_context("spawn").Manager() as shared,
        processes.pool(instances) as pool,
    ):
        together = shared.Barrier(instances + 1, timeout=_LONGEST_WAIT)
        bills = [
            pool.submit(_instance, client.namespace, moments[number::instances], together)
            for number in range(instances)
        ]
        together.wait()  # All have started.
        together.wait()  # All have saved.
        with stores.request(client):
            deadline = time.monotonic() + 60
            while gcounter.count_shards() and time.monotonic() < deadline:
                time.sleep(0.1)
            folded = gcounter.Counter.get_count("loc:us", exact=False)
        time.sleep(0.5)  # For the last fold's reply to reach its meter.
        together.wait()
        usage = sum((bill.result() for bill in bills), Counter[str]())
    if folded != saves:
        raise AssertionError(f"Upkeep has folded {folded} of {saves} saves.")
    return saves, usage


def _instance(namespace: str, moments: list[float], together: Barrier) -> Counter[str]:
    meter = Meter(client := stores.connect(namespace=namespace))
    together.wait()
    upkeep, started = start_upkeep(client), time.monotonic()
    for moment in moments:
        time.sleep(max(started + moment - time.monotonic(), 0))
        with stores.request(client):
            ndb.transaction(lambda: inputs.City(**PLACE).put())
    together.wait()
    together.wait()
    upkeep.close()
    return meter.take()
