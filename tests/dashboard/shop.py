"""A shop's models and orders, for the tests of aggregates' pages."""

from datetime import datetime
from zoneinfo import ZoneInfo

from google.cloud import ndb

import gcounter


class Stall(ndb.Model):
    name = ndb.StringProperty()

    def __str__(self):
        return self.name


class Sale(gcounter.CountedModel):
    stall = ndb.KeyProperty()
    status = ndb.StringProperty(default="paid")
    price = ndb.FloatProperty()
    paid_at = ndb.DateTimeProperty()
    visits = ndb.DateProperty(repeated=True)

    takings = gcounter.Sum(
        "takings",
        of="price",
        places=2,
        where={"status": "paid"},
        by=["stall", gcounter.Day("paid_at", tz=ZoneInfo("Europe/Warsaw"))],
    )
    spend = gcounter.Average("spend", of="price", places=2, by=gcounter.Day("paid_at"))
    statuses = gcounter.Count("sale statuses", by="status")
    price_bands = gcounter.Count("price_bands", by=gcounter.Bands("price", [0, 10, 50, 100]))
    visited = gcounter.Count("visited", by=gcounter.Day("visits"))


def fill():
    hats, books = ndb.put_multi([Stall(id=1, name="Hats & Co"), Stall(id=2, name="Książki")])
    ndb.put_multi(
        [
            Sale(stall=hats, price=19.99, paid_at=datetime(2026, 1, 10, 12)),
            Sale(stall=hats, price=0.7, paid_at=datetime(2026, 3, 8, 23, 30)),  # The 9th in Warsaw.
            Sale(stall=hats, price=30.1, paid_at=datetime(2026, 3, 9, 12)),
            Sale(stall=hats, price=5, paid_at=datetime(2026, 4, 2, 12)),
            Sale(stall=hats, price=1),
            Sale(stall=books, price=8, paid_at=datetime(2026, 3, 9, 12)),
            Sale(stall=books, price=100, status="open"),
        ]
    )
