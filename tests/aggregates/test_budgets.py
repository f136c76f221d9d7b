"""What saves and reads cost in RPCs and billed rows."""

from datetime import date

from google.cloud import ndb

import gcounter
from tests.aggregates.budgets import Market, Shop, TripMeter
from tests.support.tap import Tap


def test_each_read_keeps_to_its_budget(client):
    shop = Shop(customers=150)
    shop.load()
    meter = TripMeter(client)
    costs = [(budget, meter.cost_of(budget)) for budget in shop.budgets()]
    assert {budget.work: cost for budget, cost in costs if not budget.allows(cost)} == {}
    assert [cost.trips for budget, cost in costs if budget.trips] == [2, 2]


def test_each_scan_keeps_to_its_budget(client):
    market = Market(size=1500)
    market.load()
    meter = TripMeter(client)
    costs = [(budget, meter.cost_of(budget)) for budget in market.budgets()]
    assert {budget.work: cost for budget, cost in costs if not budget.allows(cost)} == {}


def test_a_narrow_range_does_not_scan_all_its_siblings(client):
    class Reading(gcounter.CountedModel):
        value = ndb.IntegerProperty()
        readings = gcounter.Count("readings", by="value")

    ndb.put_multi([Reading(value=n) for n in range(1000)])
    gcounter.fold()
    Reading(value=991).put()
    tap = Tap(client)
    assert Reading.readings.between(990, 994) == 6
    batches = [call.reply.batch for call in tap.take() if call.name == "run_query"]
    assert sum(len(batch.entity_results) for batch in batches) < 400


def test_a_save_is_one_rpc(client):
    Purchase = Shop(customers=0).model
    Purchase().put()
    tap = Tap(client)
    purchase = Purchase(customer=1, cents=5, on=date(2026, 3, 9))
    purchase.put()
    purchase.populate(customer=2, cents=7)
    purchase.put()
    assert tap.names() == ["commit", "commit"]
