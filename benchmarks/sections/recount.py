"""Entities recounted in a second, when every counter is right and folded.

The recount reads the counters as well as the entities. The bare scan only fetches the entities, and
the loop is what a user would write: it tallies `Model.query()` by name. The emulator answers both
in one reply, whereas it scans the kind again for each page of a query that has a limit. So a bare
scan in pages is shown too: it is the floor under any scan whose memory is bounded.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterator

from google.cloud import ndb

import gcounter
from gcounter._ndb.snapshots import QUERY_ROWS

from .. import bare, inputs, stores
from ..contenders import Counted
from ..report import Row, listing
from ..timing import Scale, interleave, medians, ratio, timed

TARGETS = {"bare scan": 0.7, "query loop": 3}


def run(scale: Scale) -> Iterator[Row]:
    size = scale.size(18_000)
    for data in inputs.hot_cities(), *inputs.both():
        saver = Counted(data)
        with stores.request(saver.client):
            for batch in bare.batches(data.records[:size]):
                saver.save(batch)
            saver.settle()
        counters = len(data.tally(data.records[:size]))

        for link in stores.LINKS:
            client = stores.connect(link, saver.client.namespace)
            ways: dict[str, Callable[[inputs.Input], None]] = {
                "recount": _recount,
                "bare scan": _scan,
                "paged bare scan": functools.partial(_scan, page=QUERY_ROWS),
                "query loop": _loop,
            }
            turns = {way: functools.partial(_rate, ways[way], client, data, size) for way in ways}
            rates = interleave(turns, min(scale.rounds, 3))
            work = f"Recount of {size:,} entities in {counters:,} counters"
            for way, least in TARGETS.items():
                share = ratio(rates["recount"], rates[way])
                yield Row(
                    f"{work}, against a {way}, {data.name}, {link}",
                    f"at least {least}x a {way}",
                    f"{share:.2f}x (a second: {listing(medians(rates))})",
                    share >= least,
                    {"median": medians(rates), "rounds": rates},
                )


def _rate(
    way: Callable[[inputs.Input], None], client: ndb.Client, data: inputs.Input, size: int
) -> float:
    with stores.request(client):
        return size / timed(lambda: way(data))


def _recount(data: inputs.Input) -> None:
    if drift := gcounter.recount(data.counted):
        raise AssertionError(f"{len(drift)} counters have drifted.")


def _scan(data: inputs.Input, page: int | None = None) -> None:
    for _ in bare.scan(data.counted.__name__, page):
        pass


def _loop(data: inputs.Input) -> None:
    tally: Counter[str] = Counter()
    for entity in data.counted.query():
        tally.update(data.counters(entity.to_dict()))
