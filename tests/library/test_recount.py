"""Recount with nothing else going on. tests/exactness has it beside writers and faults."""

from datetime import date

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter, Drift, InvalidArgument, recount
from tests.library.models import Town, Village, tree

pytestmark = pytest.mark.usefixtures("context")


def test_report_then_repair():
    Town(co="us", reg="ca").put()
    Counter.apply({"loc:us": 2, "loc:us:ca": -1})
    gcounter.fold()
    Counter.incr("loc:pl")
    drift = {"loc:pl": Drift(1, 0), "loc:us": Drift(3, 1), "loc:us:ca": Drift(0, 1)}
    assert recount(Town) == drift
    assert recount(Town, fix=True) == drift
    assert recount(Town) == {}
    assert tree() == {"loc:us": 1, "loc:us:ca": 1}


def test_other_counters_are_left_alone():
    others = {"loc": 1, "location:us": 2, "loc:a:b:c:d": 3, "loc:us:": 4, "song_author:x": 5}
    Counter.apply(others)
    assert recount(Town, fix=True) == {}
    assert tree() == others


def test_a_shared_counter_is_counted_over_all_its_models():
    class Embassy(gcounter.CountedModel):
        open = gcounter.BooleanProperty("loc:us", default=True)
        flag = gcounter.BooleanProperty("flags", default=True)

    ndb.put_multi([Town(co="us"), Village(co="us"), Embassy()])  # Village's loop is forgotten.
    Counter.incr("flags")
    assert recount(Town, fix=True) == {"loc:us": Drift(2, 3)}
    assert recount() == {"flags": Drift(2, 1)}


def test_backfill_of_sums_keys_and_dates():
    class Sale(ndb.Model):
        shop = ndb.KeyProperty()
        on = ndb.DateProperty()
        cents = ndb.GenericProperty()

    shop = ndb.Key("Shop", 1)
    ndb.put_multi(Sale(shop=shop, on=date(2026, 5, 6), cents=c) for c in [5, -2, "junk", None])

    class Sale(gcounter.CountedModel):
        shop = gcounter.KeyProperty("sales:%s")
        on = gcounter.DateProperty("on:%Y:%m")
        cents = gcounter.SumProperty("cents:<shop>")

    recount(Sale, fix=True)
    assert tree() == {"sales:Shop.1": 4, "on:2026": 4, "on:2026:05": 4, "cents:Shop.1": 3}


def test_retired_templates_are_cleared_except_where_still_declared():
    Town(co="us").put()
    Counter.apply({"old:a": 1, "old:b:c": 1, "day:2026": 1, "day:2026:01": 1})
    recount(retired=["old:%s", "day:%Y:%m", "loc:%s"], fix=True)
    assert tree() == {"old:b:c": 1, "loc:us": 1}


def test_a_large_correction_reports_progress():
    ndb.put_multi(Village(co=f"c{i}", reg="r") for i in range(1100))
    seen = []
    assert len(recount(Village, fix=True, progress=seen.append)) == 2200
    done, totals = zip(*(step[1:] for step in seen if step.stage == "Scanning"), strict=True)
    assert (done[0], done[-1], set(totals)) == (0, 1100, {1100})
    assert list(done) == sorted(done)
    assert (recount(Village), gcounter.backlog().shards) == ({}, 0)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: recount("Town"), "model classes that declare counters"),
        (lambda: recount(ndb.Model), "model classes that declare counters"),
        (lambda: recount(retired="old:%s"), r"retired=\['old:%s'\]"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(InvalidArgument, match=message):
        misuse()
