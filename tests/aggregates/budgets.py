"""What each read of an aggregate may cost. The tests try a small shop, the benchmark large ones."""

import math
from collections import Counter
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from google.cloud import ndb

import gcounter
from benchmarks.wire import Meter
from gcounter import Average, Count, Day, Sum

FIRST, LAST = date(2016, 1, 2), date(2025, 12, 30)
"""No range within ten years needs more years, months and days to cover it."""


class Cost(NamedTuple):
    trips: int
    reads: int


class Budget(NamedTuple):
    work: str
    ask: Callable[[], object]
    right: object
    reads: int
    datastores: int
    """What Datastore's own COUNT and SUM would bill for the answer, from their list prices."""
    trips: int | None = None

    def allows(self, cost):
        return cost.reads <= self.reads and cost.trips <= (self.trips or math.inf)


class TripMeter(Meter):
    """Also counts round trips: RPCs sent before the client has handled any reply are one."""

    def __init__(self, client):
        super().__init__(client)
        self._trips, self._in_flight = 0, None

    def __getattr__(self, name):
        waiting = len(ndb.get_context().eventloop.rpcs)
        self._trips += waiting != self._in_flight
        self._in_flight = waiting + 1
        return super().__getattr__(name)

    def cost_of(self, budget):
        self.take()
        self._trips, self._in_flight = 0, None
        assert budget.ask() == budget.right, budget.work
        return Cost(self._trips, self.take()["reads"])


def billed(entries):
    """A COUNT or SUM bills one read for each thousand index entries, and at least one."""
    return max(math.ceil(entries / 1000), 1)


class Shop:
    """One to three purchases for each customer, spread over ten years."""

    def __init__(self, customers):
        class Purchase(gcounter.CountedModel):
            customer = ndb.IntegerProperty()
            cents = ndb.IntegerProperty()
            on = ndb.DateProperty()

            visits = Count("visits", by="customer")
            spent = Sum("spent", of="cents", by="customer")
            takings = Sum("takings", of="cents", by=Day("on"))
            basket = Average("basket", of="cents")

        self.model = Purchase
        buyers = [customer for customer in range(customers) for _ in range(1 + customer % 3)]
        self.purchases = [
            (customer, 1 + n * 7919 % 10_007, date(2016, 1, 1) + timedelta(n * 11 % 3653))
            for n, customer in enumerate(buyers)
        ]

    def load(self):
        for start in range(0, len(self.purchases), 500):
            some = self.purchases[start : start + 500]
            ndb.put_multi([self.model(customer=c, cents=cents, on=on) for c, cents, on in some])
        gcounter.fold()

    def budgets(self):
        model, number = self.model, len(self.purchases)
        visits, spent = Counter(), Counter()
        for customer, cents, _ in self.purchases:
            visits[customer] += 1
            spent[customer] += cents
        # Datastore has no GROUP BY: a distinct query lists the customers, and each needs a SUM.
        ranking = len(spent) + sum(map(billed, visits.values()))

        yield Budget("`get`", model.spent.get, spent.total(), 1, billed(number))
        mean = Decimal(spent.total()) / number
        yield Budget("`get` of an average", model.basket.get, mean, 2, billed(number))

        for group, results in (model.visits, visits), (model.spent, spent):
            for order in "result", "value":
                for reverse in False, True:
                    yield _top_ten(group, results, order, reverse, ranking)

        fifty = {customer: spent[customer] for customer in range(50)}
        yield Budget("`get_many` of 50", lambda: model.spent.get_many(fifty), fifty, 110, 50, 2)

        within = [cents for _, cents, on in self.purchases if FIRST <= on <= LAST]
        yield Budget(
            "`between`, the worst range in ten years",
            lambda: model.takings.between(FIRST, LAST),
            sum(within),
            reads=100,
            datastores=billed(len(within)),
            trips=2,
        )

        last = min(spent, key=spent.get)
        place = 1 + sum(cents > spent[last] for cents in spent.values())
        yield Budget("`rank` of the last", model.spent[last].rank, place, 110, ranking)


def _top_ten(group, results, order, reverse, ranking):
    def ask():
        page = group.groups(order=order, reverse=reverse, limit=10)
        return [(item.value, item.result) for item in page.items]

    def position(pair):
        return (-pair[1] if order == "result" else 0), pair[0]

    right = sorted(results.items(), key=position, reverse=reverse)[:10]
    work = f"Top 10 of a {group.definition.function} by {order}{', reversed' * reverse}"
    return Budget(work, ask, right, 15, ranking if order == "result" else 20)
