"""Recording events: their RPCs, their rate beside storing the same entities, and their bill.

Each batch has 500 calls of 5 customers to 4 endpoints, in three aggregates. The bill is that of a
writer who records them without a pause, of a fold every two seconds, and of one last fold.
"""

import random
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from google.cloud import ndb

import gcounter
from gcounter.testing import fresh_process

from .. import stores
from ..report import Row, listing
from ..timing import Scale, interleave, medians, ratio, timed
from ..wire import PRICES, Meter

BATCH = 500
FOLD_EVERY = 2.0
LEAST_TIMES, MOST_DOLLARS = 2, 0.01


def _model(name: str, base: type) -> Any:
    members = {
        "customer": ndb.StringProperty(),
        "endpoint": ndb.StringProperty(),
        "size": ndb.IntegerProperty(),
        "at": ndb.DateTimeProperty(auto_now_add=True),
        "calls": gcounter.Count(f"{name} calls", by=["endpoint", gcounter.Hour("at")]),
        "traffic": gcounter.Sum(f"{name} traffic", of="size", by=gcounter.Day("at")),
        "usage": gcounter.Sum(f"{name} usage", of="size", by=["customer", gcounter.Month("at")]),
    }
    return type(name, (base,), members)


def _batch(model: Any, *, with_ids: bool = False) -> list[Any]:
    rng = random.Random(1)
    return [
        model(
            id=uuid.uuid4().hex if with_ids else None,
            customer=f"customer {rng.randrange(5)}",
            endpoint=f"/v1/endpoint-{rng.randrange(4)}",
            size=rng.randrange(1, 10_000),
        )
        for _ in range(BATCH)
    ]


def run(scale: Scale) -> Iterator[Row]:
    with fresh_process(writers_fold=False):
        event, stored = _model("Call", gcounter.Event), _model("Stored", gcounter.CountedModel)
        yield from _rpcs(event)
        yield from _rates(event, stored, 2 * scale.rounds)
        yield _cost(event, scale.size(40), with_ids=False)
        yield _cost(event, scale.size(10), with_ids=True)


def _rpcs(event: Any) -> Iterator[Row]:
    meter = Meter(client := stores.connect())
    with stores.request(client):
        event().record()
        for case, id_, most in ("no id", None, 1), ("an id", "a", 1), ("a repeated id", "a", None):
            meter.take()
            event(id=id_).record()
            rpcs = meter.take()["rpcs"]
            met = rpcs <= most if most else None
            yield Row(f"RPCs for an event with {case}", str(most or ""), str(rpcs), met, {})


def _rates(event: Any, stored: Any, rounds: int) -> Iterator[Row]:
    def turn(send: Callable[[list[Any]], object], model: Any, *, with_ids: bool = False) -> float:
        with stores.request(client):
            batch = _batch(model, with_ids=with_ids)
            return BATCH / timed(lambda: send(batch))

    client = stores.connect()
    turns = {
        "without ids": lambda: turn(gcounter.record_multi, event),
        "with ids": lambda: turn(gcounter.record_multi, event, with_ids=True),
        "put_multi": lambda: turn(ndb.put_multi, stored),
    }
    interleave(turns, 1)  # The first calls register the declarations.
    rates = interleave(turns, rounds)
    for case, least in ("without ids", LEAST_TIMES), ("with ids", None):
        faster, shown = ratio(rates[case], rates["put_multi"]), (case, "put_multi")
        figures = medians({name: rates[name] for name in shown})
        yield Row(
            f"Events a second in batches of {BATCH}, {case}",
            f"at least {least}x `put_multi` on a `CountedModel`" if least else "",
            f"{faster:.1f}x ({listing(figures)})",
            faster >= least if least else None,
            {"median": figures, "rounds": rates[case]},
        )


def _cost(event: Any, batches: int, *, with_ids: bool) -> Row:
    meter, next_fold = Meter(client := stores.connect()), time.monotonic() + FOLD_EVERY
    with stores.request(client):
        for _ in range(batches):
            gcounter.record_multi(_batch(event, with_ids=with_ids))
            if time.monotonic() > next_fold:
                gcounter.fold(spare_young=True, turn="folder")
                gcounter.count_shards()
                next_fold = time.monotonic() + FOLD_EVERY
        gcounter.fold()
        usage, events = meter.take(), batches * BATCH
        if (counted := event.calls.get()) != events:
            raise AssertionError(f"{counted:,} of {events:,} events were counted.")
    # A week later, the sweep reads and deletes each receipt.
    usage += Counter(reads=events * with_ids, deletes=events * with_ids)
    dollars = sum(usage[item] * price for item, price in PRICES.items()) / events
    return Row(
        f"Billed cost of 100,000 events, {'with' if with_ids else 'without'} ids",
        "" if with_ids else f"under ${MOST_DOLLARS}",
        f"${dollars:.4f}, from {events:,} events",
        None if with_ids else dollars < MOST_DOLLARS,
        {"dollars": dollars, "usage": dict(usage)},
    )
