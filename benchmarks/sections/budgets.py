"""What a save with five aggregates may cost. The section `questions` has their reads."""

import functools
import itertools
import time
from collections.abc import Iterator

from google.cloud import ndb

import gcounter
from tests.flights import data

from .. import stores
from ..report import Row, listing
from ..timing import Scale, interleave, medians, ratio
from ..wire import Meter

SAVES_A_TURN = 200
LEAST_SHARE = 0.7


def run(scale: Scale) -> Iterator[Row]:
    """Flights in the order in which they left. The fold runs between turns, off the clock."""
    rounds, size = scale.rounds * 4, scale.size(SAVES_A_TURN)
    flights = [each.values() for each in itertools.islice(data.records(), (rounds + 1) * size)]

    def turn(kind: type[ndb.Model], client: ndb.Client, left: Iterator[dict[str, object]]) -> float:
        with stores.request(client):
            started = time.perf_counter()
            for values in itertools.islice(left, size):
                kind(**values).put()
            rate = size / (time.perf_counter() - started)
            gcounter.fold()
        return rate

    kinds = {"gcounter": data.Flight, "uncounted": data.PlainFlight}
    turns = {
        name: functools.partial(turn, kind, stores.connect(), iter(flights))
        for name, kind in kinds.items()
    }
    interleave(turns, 1)  # Open the connections.
    rates = interleave(turns, rounds)
    share = ratio(rates["gcounter"], rates["uncounted"])
    yield Row(
        "Saves a second of a flight with five aggregates, direct",
        f"at least {LEAST_SHARE}x uncounted",
        f"{share:.2f}x ({listing(medians(rates))})",
        share >= LEAST_SHARE,
        {"median": medians(rates), "rounds": rates},
    )

    meter = Meter(client := stores.connect())
    with stores.request(client):
        data.Flight(**flights[0]).put()  # A process's first save does more.
        meter.take()
        data.Flight(**flights[1]).put()
    rpcs = meter.take()["rpcs"]
    yield Row("RPCs for that save", "1", str(rpcs), rpcs == 1, {"rpcs": rpcs})
