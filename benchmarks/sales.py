"""A shop's sales and its API calls, for timing aggregates and events."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta

from google.cloud import ndb

import gcounter

_START = datetime(2026, 1, 1)


class Sale(gcounter.CountedModel):
    shop, product, buyer = ndb.StringProperty(), ndb.StringProperty(), ndb.StringProperty()
    at, qty = ndb.DateTimeProperty(), ndb.IntegerProperty()

    units = gcounter.Sum("units", of="qty", by=["shop", gcounter.Day("at"), "product"])
    buyers = gcounter.Count("buyers", by=["shop", "buyer"])
    basket = gcounter.Average("basket", of="qty", by="product")


class Call(gcounter.Event):
    endpoint, at = ndb.StringProperty(), ndb.DateTimeProperty()

    calls = gcounter.Count("calls", by=["endpoint", gcounter.Hour("at")])


def sales(number: int) -> Iterator[Sale]:
    """Sales of 90 days in 5 shops. Products and buyers grow with them, and a few are popular."""
    draw = random.Random(number)
    for index in range(number):
        yield Sale(
            id=f"sale-{index}",
            shop=f"shop-{draw.randrange(5)}",
            product=f"product-{int(number / 20 * draw.random() ** 4)}",
            buyer=f"buyer-{int(number / 4 * draw.random() ** 2)}",
            at=_START + timedelta(days=90 * draw.random()),
            qty=draw.randint(1, 9),
        )


def calls(number: int, *, with_ids: bool) -> Iterator[Call]:
    for index in range(number):
        name = f"call-{index}" if with_ids else None
        yield Call(id=name, endpoint=f"/{index % 20}", at=_START + timedelta(seconds=index))
