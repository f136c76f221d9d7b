"""What each read of an aggregate may cost. The tests try small data, the benchmark large."""

import functools
import math
import threading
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
    rpcs: int


class Budget(NamedTuple):
    work: str
    ask: Callable[[], object]
    right: object
    reads: int | None
    datastores: int
    """The least that Datastore's own queries would bill for the answer, from their list prices."""
    trips: int | None = None
    rpcs: int | None = None

    def allows(self, cost):
        limits = Cost(self.trips, self.reads, self.rpcs)
        return all(used <= (limit or math.inf) for used, limit in zip(cost, limits, strict=True))


class TripMeter(Meter):
    """Also counts round trips: RPCs sent before the client has handled any reply are one."""

    def __init__(self, client):
        super().__init__(client)
        self._trips, self._in_flight = 0, None
        self._reader = threading.current_thread()

    def __getattr__(self, name):
        if threading.current_thread() is not self._reader:  # It is renewing the catalog's lease.
            return getattr(self._stub, name)
        waiting = len(ndb.get_context().eventloop.rpcs)
        self._trips += waiting != self._in_flight
        self._in_flight = waiting + 1
        return super().__getattr__(name)

    def cost_of(self, budget):
        self.take()
        self._trips, self._in_flight = 0, None
        assert budget.ask() == budget.right, budget.work
        usage = self.take()
        return Cost(self._trips, usage["reads"], usage["rpcs"])


def billed(entries):
    """A COUNT or SUM bills one read for each thousand index entries, and at least one."""
    return max(math.ceil(entries / 1000), 1)


def projected(entities):
    """A projection of the entities, to be added up in memory, bills one read for each batch."""
    return max(math.ceil(entities / 300), 1)


def _put_and_fold(entities):
    for start in range(0, len(entities), 500):
        ndb.put_multi(entities[start : start + 500])
    gcounter.fold()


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
        _put_and_fold([self.model(customer=c, cents=n, on=on) for c, n, on in self.purchases])

    def budgets(self):
        model, number = self.model, len(self.purchases)
        visits, spent = Counter(), Counter()
        for customer, cents, _ in self.purchases:
            visits[customer] += 1
            spent[customer] += cents
        ranking = projected(number)  # Datastore has no GROUP BY.

        yield Budget("`get`", model.spent.get, spent.total(), 1, billed(number))
        mean = Decimal(spent.total()) / number
        yield Budget("`get` of an average", model.basket.get, mean, 2, billed(number))

        for group, results in (model.visits, visits), (model.spent, spent):
            for order in "result", "value":
                for reverse in False, True:
                    yield _top_ten(group, results, order, reverse, ranking)

        fifty = {customer: spent[customer] for customer in range(50)}
        yield Budget("`get_many` of 50", lambda: model.spent.get_many(fifty), fifty, 110, 1, 2)

        yield Budget("`min`", lambda: model.spent.min("customer"), 0, 4, 1)
        yield Budget("`max`", lambda: model.spent.max("customer"), max(spent), 4, 1)
        distinct = functools.partial(model.spent.count_distinct, "customer")
        yield Budget("`count_distinct` of the next dimension", distinct, len(spent), 2, ranking)

        within = [cents for _, cents, on in self.purchases if FIRST <= on <= LAST]
        yield Budget(
            "`between`, the worst range in ten years",
            lambda: model.takings.between(FIRST, LAST),
            sum(within),
            reads=15,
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
    return Budget(work, ask, right, *((4, ranking) if order == "result" else (15, 1)))


class Market:
    """The reads that scan. At the full `size` of 10,000, the budgets are those of the manual."""

    DAYS = 40

    def __init__(self, size):
        class Rating(gcounter.CountedModel):
            item, points = ndb.IntegerProperty(), ndb.IntegerProperty()

            scores = Count("scores", by="points")
            means = Average("means", of="points", by="item")

        class Sale(gcounter.CountedModel):
            on, qty = ndb.DateProperty(), ndb.IntegerProperty()
            product, buyer = ndb.IntegerProperty(), ndb.IntegerProperty()

            units = Sum("units", of="qty", by=[Day("on"), "product"])
            buyers = Count("buyers", by=[Day("on"), "buyer"])

        class Stock(gcounter.CountedModel):
            region, shop = ndb.IntegerProperty(), ndb.IntegerProperty()
            product, qty = ndb.IntegerProperty(), ndb.IntegerProperty()

            stock = Sum("stock", of="qty", by=["region", "shop", "product"])

        self.size, self.days = size, [date(2026, 1, 25) + timedelta(n) for n in range(self.DAYS)]
        self.Rating, self.Sale, self.Stock = Rating, Sale, Stock
        self.ratings = [{"item": n, "points": n * 7919 % 100_003} for n in range(size)]
        self.sales = [
            {"on": on, "product": n, "qty": 1 + (n * 31 + day) % 97, "buyer": day * 3 + n % 10}
            for day, on in enumerate(self.days)
            for n in range(size // 100)
        ]
        self.stock = [
            {"region": n % 10, "shop": n % 580, "product": n, "qty": 1 + n}
            for n in range(size // 5)
        ]

    def load(self):
        kinds = (self.Rating, self.ratings), (self.Sale, self.sales), (self.Stock, self.stock)
        _put_and_fold([kind(**values) for kind, rows in kinds for values in rows])

    def budgets(self):
        size, ratings, days = self.size, self.ratings, self.days
        ranked = sorted(ratings, key=lambda rating: -rating["points"])
        yield Budget(
            f"The median of {size:,} values",
            lambda: self.Rating.scores.percentile(50),
            ranked[size // 2]["points"],
            reads=50 * size // 10_000,
            datastores=min(projected(size), billed(size) + projected(size // 2)),
        )
        yield Budget(
            f"Top 10 of {size:,} averages",
            lambda: _values(self.Rating.means.groups(limit=10)),
            [rating["item"] for rating in ranked[:10]],
            reads=100 * size // 10_000,
            datastores=projected(size),
        )

        month = [sale for sale in self.sales if sale["on"] <= days[29]]
        units = Counter()
        for sale in month:
            units[sale["product"]] += sale["qty"]
        sold = self.Sale.units.filter({"on >=": days[0], "on <=": days[29]})
        yield Budget(
            f"Top 10 products of 30 days, with {size // 100} a day",
            lambda: _values(sold.groups(by="product", limit=10)),
            sorted(units, key=lambda product: (-units[product], product))[:10],
            reads=60,
            datastores=projected(len(month)),
            trips=5,
        )
        bought = self.Sale.buyers.filter({"on >=": days[0], "on <=": days[-1]})
        yield Budget(
            f"Unique buyers of {self.DAYS} days",
            lambda: bought.count_distinct("buyer"),
            len({sale["buyer"] for sale in self.sales}),
            reads=60,
            datastores=projected(len(self.sales)),
            trips=5,
        )
        yield Budget(
            f"`rows` of {len(self.stock):,} groups on three levels",
            lambda: [tuple(row.values()) for row in self.Stock.stock.rows()],
            sorted(tuple(row.values()) for row in self.stock),
            reads=None,
            datastores=projected(len(self.stock)),
            rpcs=15,
        )


def _values(page):
    return [item.value for item in page.items]
