"""Releases of a depot's app, for a dashboard that runs without their models."""

from datetime import date

import pytest
from google.cloud import ndb

import gcounter
from app import create_app


def uncounted():
    class Crate(ndb.Model):
        fruit = ndb.StringProperty()
        kilos = ndb.FloatProperty()
        packed = ndb.DateProperty()

    return Crate


def counted():
    class Crate(gcounter.CountedModel):
        fruit = gcounter.StringProperty("crates:%s")
        kilos = ndb.FloatProperty()
        packed = ndb.DateProperty()
        sealed = gcounter.BooleanProperty("sealed", default=True)
        weight = gcounter.Sum("weight", of="kilos", places=1, by=["fruit", gcounter.Day("packed")])

    return Crate


def sealed_only():
    class Crate(gcounter.CountedModel):
        sealed = gcounter.BooleanProperty("sealed", default=True)

    return Crate


@pytest.fixture
def app(namespace):
    """It has no upkeep, so no job starts by itself."""
    app = create_app({"GCOUNTER_NAMESPACE": namespace, "GCOUNTER_DEMO": False})
    app.extensions["gcounter"].upkeep.close()
    yield app
    app.extensions["gcounter"].close()


def pack(release, declare, crates):
    with release(declare) as crate:
        ndb.put_multi(
            [crate(fruit="Figs", kilos=0.1, packed=date(2026, 3, 9)) for _ in range(crates)]
        )


@pytest.fixture
def building(release, tiny_limits):
    """One crate of 31 has been counted."""
    pack(release, uncounted, 30)
    pack(release, counted, 1)


@pytest.fixture
def undeclared(release, clock, monkeypatch):
    """Only `sealed` has been declared for so long that the rest were dropped. Their rows remain."""
    monkeypatch.setenv("GCOUNTER_JOBS", "off")
    pack(release, counted, 3)
    for _ in range(9):
        clock.advance(days=1)
        with release(sealed_only):
            gcounter.Counter.get_count("sealed")
