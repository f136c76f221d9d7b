"""Entities recounted in a second, when every counter is right and folded.

The local store runs in a process of its own. It gives 300 rows a batch, as Datastore does, and each
reply is held back for 10 ms. The recount reads the counters as well as the entities. The bare scan
only fetches the entities' protobufs, and the loop is what a user would write: it tallies
`Model.query()` by name.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator

from google.cloud import ndb

import gcounter

from .. import bare, inputs, stores
from ..report import Row, listing
from ..timing import Scale, interleave, medians, ratio, timed

TARGETS = {"a bare scan": 2, "a query loop": 3, "1 worker": 1}
CITIES_TARGETS = TARGETS | {"a bare scan": 1}
"""Their names rarely repeat, so the recount reads twice as many rows as a bare scan."""
SIZE = 100_000


def run(scale: Scale) -> Iterator[Row]:
    with stores.local_store_apart():
        for data in inputs.hot_cities(), *inputs.both():
            # Each city is stored once, so that nearly every entity has a counter of its own.
            size = scale.size(len(data.records) if data is inputs.cities() else SIZE)
            records = list(itertools.islice(itertools.cycle(data.records), size))
            client = stores.connect("+10 ms")
            with stores.request(client):
                for batch in bare.batches(records):
                    bare.commit(bare.upsert(data.counted(**each)) for each in batch).check_success()
                counters = len(gcounter.recount(data.counted, fix=True))

            ways: dict[str, Callable[[inputs.Input], None]] = {
                "recount": _recount,
                "1 worker": functools.partial(_recount, workers=1),
                "a bare scan": _scan,
                "a query loop": _loop,
            }
            turns = {way: functools.partial(_rate, ways[way], client, data, size) for way in ways}
            rates = interleave(turns, min(scale.rounds, 3))
            for way, least in (CITIES_TARGETS if data is inputs.cities() else TARGETS).items():
                share = ratio(rates["recount"], rates[way])
                yield Row(
                    f"Recount of {size:,} in {counters:,} counters, against {way}, {data.name}",
                    f"at least {least}x {way}",
                    f"{share:.2f}x (a second: {listing(medians(rates))})",
                    share >= least,
                    {"median": medians(rates), "rounds": rates},
                )


def _rate(
    way: Callable[[inputs.Input], None], client: ndb.Client, data: inputs.Input, size: int
) -> float:
    with stores.request(client):
        return size / timed(lambda: way(data))


def _recount(data: inputs.Input, **options: int) -> None:
    if drift := gcounter.recount(data.counted, **options):
        raise AssertionError(f"{len(drift)} counters have drifted.")


def _scan(data: inputs.Input) -> None:
    for _ in bare.scan(data.counted.__name__):
        pass


def _loop(data: inputs.Input) -> None:
    tally: Counter[str] = Counter()
    for entity in data.counted.query():
        tally.update(data.counters(entity.to_dict()))
