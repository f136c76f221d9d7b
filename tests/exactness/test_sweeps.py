"""Old receipts, old history and 1.0.0's totals at 0 are cleared out, by Datastore's clock."""

import json

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter._maintenance import sweeping
from gcounter._storage import layout, receipts, retired
from gcounter.testing import fresh_process
from tests.exactness.models import put_raw, rows_of
from tests.support.faults import after, deliver, on

DAY = 86400


@pytest.fixture
def wait(tap, clock):
    """Let days pass at Datastore. The rows that are stored so far are that much older."""
    gcounter.fold()  # The first fold only notes when the sweeps are due.
    ahead = 0

    def intercept(name, request, send):
        request = type(request).deserialize(type(request).serialize(request))
        if name != "commit" and (at := type(request).pb(request).read_options).read_time.seconds:
            at.read_time.seconds -= ahead
        reply = send(request)
        if name in ("lookup", "run_query"):
            dated = type(reply).pb(reply)
            (dated if name == "lookup" else dated.batch).read_time.seconds += ahead
        return reply

    def wait(days):
        nonlocal ahead
        ahead += int(days * DAY)
        clock.now += days * DAY
        tap.intercept = intercept

    return wait


def change(key="order-1"):
    Counter.change_counter("paid", 5, idempotency_key=key)


def sweep():
    for _ in sweeping.all_tasks():
        gcounter.fold()


@pytest.mark.parametrize(("days", "paid"), [(6.9, 5), (7.1, 10)])
def test_a_receipt_is_kept_for_a_week(wait, days, paid):
    change()
    wait(days)
    sweep()
    change()
    assert Counter.get_count("paid") == paid


def test_a_fold_whose_clock_is_ahead_sweeps_no_live_receipt(wait, clock):
    change()
    wait(2)
    clock.now += 10 * DAY
    sweep()
    change()
    assert Counter.get_count("paid") == 5


def test_a_receipt_has_no_index_entry(tap):
    change()
    [row] = rows_of(receipts.KIND).values()
    assert "properties" not in row


def test_most_folds_do_not_look(wait, tap):
    change()
    tap.take()
    gcounter.fold()
    assert tap.names() == ["run_query", "lookup", "commit"]


def test_a_sweep_goes_in_steps_and_then_rests(wait, timings):
    timings(sweep_step_rows=3)
    put_raw(receipts.KIND, {f"of-1.0.0-{number}": {"day": 20_000} for number in range(7)})
    wait(8)
    left = []
    for _ in range(3):
        gcounter.fold()
        left.append(len(rows_of(receipts.KIND)))
    assert left == [4, 1, 0]

    change()
    wait(6)
    sweep()
    assert len(rows_of(receipts.KIND)) == 1


def test_writers_of_receipts_sweep_although_they_open_few_shards(wait):
    put_raw(receipts.KIND, {"0": {}})
    wait(8)
    with fresh_process(writers_fold=True):
        changes = [Counter.apply_async({"a": 1}, idempotency_key=str(n)) for n in range(400)]
        ndb.wait_all(changes)
    assert "0" not in rows_of(receipts.KIND)


def test_a_key_is_used_anew_while_a_sweep_holds_its_old_receipt(wait, tap, elsewhere):
    def sweep_and_change():
        ndb.delete_multi(ndb.Query(kind=receipts.KIND).fetch(keys_only=True))
        change()

    change()
    gcounter.fold()
    wait(8)
    later = tap.intercept
    racing = on("commit", after(lambda: elsewhere(sweep_and_change)))
    tap.intercept = lambda name, *call: (racing if name == "commit" else later)(name, *call)
    gcounter.fold()
    tap.intercept = deliver
    change()
    assert Counter.get_count("paid") == 10


@pytest.mark.parametrize(("days", "rows"), [(89, 1), (91, 0)])
def test_nameless_history_goes_once_it_has_run_out(wait, clock, days, rows):
    Counter.incr("a")
    clock.now += 60
    Counter.decr("a")
    gcounter.fold()
    wait(days)
    sweep()
    assert len(rows_of(retired.KIND)) == rows


def test_the_totals_at_zero_that_1_0_left_lose_their_names(wait, clock):
    today = int(clock.now // DAY)
    series = {"value": 0, "day": {today - 1: 4, today: -4}}
    data = {"format": 1, "name": "secret", "count": series, "sum": {"value": 0}, "children": 0}
    row = {"data": json.dumps(data), "nodes": [layout.digest("secret")]}
    put_raw(layout.KIND, {f"total-{layout.digest('secret')}": row, "total-damaged": {}})
    Counter.incr("kept")
    wait(2)
    sweep()
    assert "secret" not in str(rows_of(layout.KIND) | rows_of(retired.KIND))
    assert [point.value for point in Counter.history("secret", "day")[-5:]] == [0, 4, 0, 0, 0]
    assert Counter.get_count("kept") == 1
