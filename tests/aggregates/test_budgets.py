"""What saves and reads cost in RPCs and billed rows."""

from datetime import date

from tests.aggregates.budgets import Shop, TripMeter
from tests.support.tap import Tap


def test_each_read_keeps_to_its_budget(client):
    shop = Shop(customers=150)
    shop.load()
    meter = TripMeter(client)
    costs = [(budget, meter.cost_of(budget)) for budget in shop.budgets()]
    assert {budget.work: cost for budget, cost in costs if not budget.allows(cost)} == {}
    assert [cost.trips for budget, cost in costs if budget.trips] == [2, 2]


def test_a_save_is_one_rpc(client):
    Purchase = Shop(customers=0).model
    Purchase().put()
    tap = Tap(client)
    purchase = Purchase(customer=1, cents=5, on=date(2026, 3, 9))
    purchase.put()
    purchase.populate(customer=2, cents=7)
    purchase.put()
    assert tap.names() == ["commit", "commit"]
