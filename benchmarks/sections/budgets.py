"""What aggregates may cost: a save with five of them, and each read with nothing pending.

The save runs on the emulator. The reads run on the local store, at two sizes, since each query on
the emulator would scan all the counters.
"""

import functools
import itertools
import time
from collections.abc import Iterator

from google.cloud import ndb

import gcounter
from gcounter.testing import fresh_process
from tests.aggregates import budgets
from tests.flights import data

from .. import stores
from ..report import Row, listing
from ..timing import Scale, interleave, medians, ratio, timed
from ..wire import Meter

CUSTOMERS = 10_000, 100_000
SAVES_A_TURN = 200
LEAST_SHARE = 0.7


def run(scale: Scale) -> Iterator[Row]:
    yield from _saves(scale)
    for customers in map(scale.size, CUSTOMERS):
        with stores.local_store():
            yield from _reads(customers)


def _saves(scale: Scale) -> Iterator[Row]:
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


def _reads(customers: int) -> Iterator[Row]:
    shop, client = budgets.Shop(customers), stores.connect()
    with fresh_process(), stores.request(client):  # It ends with the writer's own last fold.
        seconds = timed(shop.load)
    size = f"{len(shop.purchases):,} purchases by {customers:,} customers"
    yield Row(f"Loading and folding {size}", "", f"{seconds:.0f} s", None, {"seconds": seconds})

    with stores.request(client):
        gcounter.Counter.get_count("any")  # A process's first call also reads the catalog.
    meter = budgets.TripMeter(client)
    for budget in shop.budgets():
        with stores.request(client):
            cost = meter.cost_of(budget)
        trips = f"; round trips: {budget.trips}" if budget.trips else ""
        yield Row(
            f"{budget.work}, {size}",
            f"billed reads: {budget.reads}{trips}",
            f"{cost.reads}; round trips: {cost.trips}. "
            f"Datastore's own COUNT and SUM would bill {budget.datastores:,}",
            budget.allows(cost),
            cost._asdict() | {"datastore": budget.datastores},
        )
