"""One fault at a time, at a chosen call: what the caller is told, and what is counted."""

import functools
import itertools

import pytest
from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter
from tests.exactness.models import (
    RacedItem,
    RacedPlain,
    permanent_models,
    put_uncounted,
    run_the_loop,
)
from tests.exactness.oracle import assert_exact, listed_counts, true_counts
from tests.support import faults
from tests.support.faults import Late, abort, after, deliver, lose_reply, lose_request, on

pytestmark = pytest.mark.usefixtures("tap")

LOSSES = [lose_request, lose_reply]


@pytest.fixture(params=["alone", "in a transaction"])
def run(request):
    return ndb.transaction if request.param == "in a transaction" else lambda job: job()


def keyed():
    Counter.apply({"paid": 5, "orders": 1}, idempotency_key="order-1")


def unkeyed():
    Counter.change_counter("paid", 5)


def commits(tap):
    return tap.names().count("commit")


# Every call of every job


def edit():
    item = RacedItem.get_by_id("a")
    item.co = "pl"
    item.put()


def edit_plain_and_run_the_loop():
    item = RacedPlain(id="a", co="pl")
    item.put()
    run_the_loop(item)


def bypass_and_recount():
    put_uncounted(1, confirmed=True)
    gcounter.recount(retired=["confirmed"], fix=True)  # One template makes for fewer calls.


JOBS = {
    "edit": edit,
    "delete": lambda: ndb.Key(RacedItem, "a").delete(),
    "batch": lambda: ndb.put_multi([RacedItem(id=id, co="pl") for id in ("a", "b", "b", None)]),
    "transaction": lambda: ndb.transaction(edit),
    "plain transaction": lambda: ndb.transaction(edit_plain_and_run_the_loop),
    "fold": gcounter.fold,
    "recount": bypass_and_recount,
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("fault", ["lose_request", "lose_reply", "abort", "late"])
def test_a_job_survives_a_fault_at_any_of_its_calls(tap, job, fault):
    late = Late()

    def intercept(name, request, send):
        is_bypass = name == "commit" and request.mode == request.Mode.NON_TRANSACTIONAL
        if not is_bypass and next(calls) == target:
            return getattr(faults, fault, late)(name, request, send)
        return send(request)

    for target in itertools.count():
        RacedItem(id="a", co="us", spins=target).put()
        ndb.delete_multi([ndb.Key(RacedPlain, "a"), ndb.Key(RacedItem, "old-0")])
        calls, tap.intercept = itertools.count(), intercept
        JOBS[job]()
        tap.intercept = deliver
        late.arrive()
        counts = dict.fromkeys(["confirmed", "geo:us", "geo:pl"], 0) | true_counts()
        assert Counter.get_counts(counts) == counts, target
        if next(calls) <= target:
            break
    assert_exact()


@pytest.mark.parametrize("fault", ["lose_request", "lose_reply", "abort", "late"])
def test_totals_that_cannot_be_rebuilt_survive_a_fault_at_any_call(tap, run, fault):
    call, ticket = permanent_models()
    late = Late()

    def intercept(name, request, send):
        meet = getattr(faults, fault, late) if next(calls) == target else deliver
        return meet(name, request, send)

    for target in itertools.count():
        key = ticket(id=f"t{target}").put()
        calls, tap.intercept = itertools.count(), intercept
        events = [call(id=target + step) for step in (1, 2, 2)]  # The first is a repeat.
        run(functools.partial(gcounter.record_multi, events))
        run(key.delete)
        tap.intercept = deliver
        late.arrive()
        assert (call.calls.get(), ticket.issued.get()) == (target + 2, target + 1)
        if next(calls) <= target:
            break


@pytest.mark.parametrize("job", JOBS)
def test_a_late_commit_lands_just_before_its_repeat(tap, job):
    RacedItem(id="a", co="us").put()
    late = Late()
    setting_up = [deliver] * (job == "recount")
    tap.intercept = on("commit", *setting_up, late, after(late.arrive))
    JOBS[job]()
    assert_exact()


@pytest.mark.parametrize("keep", [0, 1])
def test_deferred_keys_and_short_batches_change_nothing(tap, run, keep):
    kept = itertools.cycle([keep, 2])

    def stingy(name, request, send):
        if name == "run_query":
            return faults.cut_short(name, request, send, next(kept))
        return (faults.defer_keys if name == "lookup" else deliver)(name, request, send)

    tap.intercept = stingy
    put_uncounted(4, co="us")
    assert gcounter.recount(RacedItem, fix=True) == {"geo:us": (0, 4)}
    for number, co in enumerate(["pl", "ca", "ny"]):
        items = [RacedItem(id=f"old-{n}", co=co, reg="ca") for n in range(number, 5)]
        run(functools.partial(ndb.put_multi, items))
    assert_exact()
    gcounter.fold()
    assert gcounter.backlog().shards == 0
    assert_exact()


@pytest.mark.parametrize("read", ["get_count", "get_counts", "children"])
def test_a_fold_in_the_middle_of_a_read_changes_nothing(tap, elsewhere, read):
    reads = {
        "get_count": lambda: Counter.get_count("geo:us"),
        "get_counts": lambda: Counter.get_counts(["geo:us", "geo:pl"])["geo:us"],
        "children": lambda: Counter.children("geo").items[0].count,
    }

    def fold_after(name, request, send):
        reply = (faults.cut_short if name == "run_query" else deliver)(name, request, send)
        elsewhere(gcounter.fold)
        return reply

    for _ in range(4):
        ndb.transaction(RacedItem(co="us").put)
    tap.intercept = fold_after
    assert reads[read]() == 4


# Unknown outcomes


@pytest.mark.parametrize("fault", [*LOSSES, abort])
def test_a_keyed_change_counts_once(tap, run, fault):
    tap.intercept = on("commit", fault)
    run(keyed)
    run(keyed)
    assert listed_counts() == {"paid": 5, "orders": 1}


def test_a_keyed_change_that_lands_after_its_repeat_counts_once(tap, run):
    late = Late()
    tap.intercept = on("commit", late)
    run(keyed)
    assert late.arrive() == 0
    assert listed_counts() == {"paid": 5, "orders": 1}


@pytest.mark.parametrize("earlier", [0, 1], ids=["new shard", "reused shard"])
@pytest.mark.parametrize("error", [*faults.UNCERTAIN, api.Cancelled, api.ResourceExhausted])
def test_an_unkeyed_change_is_never_sent_twice(tap, run, error, earlier, clock):
    Counter.change_counter("paid", earlier)
    tap.take()
    tap.intercept = on("commit", functools.partial(lose_reply, error=error))
    run(unkeyed)  # It finds its shard, and so knows that it has landed.
    tap.intercept = on("commit", functools.partial(lose_request, error=error))
    with pytest.raises(gcounter.OutcomeUnknown, match="idempotency_key"):
        run(unkeyed)
    assert commits(tap) == 2
    assert Counter.get_count("paid") == earlier + 5


def test_an_unkeyed_change_is_sent_again_after_an_abort(tap, run):
    tap.intercept = on("commit", abort)
    run(unkeyed)
    assert Counter.get_count("paid") == 5


@pytest.mark.parametrize("obstacle", ["a fold", "lost reads", "aborted reads"])
def test_an_unkeyed_change_that_cannot_find_its_shard_says_so(tap, run, elsewhere, obstacle):
    looking = {
        "a fold": after(lambda: elsewhere(gcounter.fold)),
        "lost reads": lose_request,
        "aborted reads": abort,
    }[obstacle]
    meet = {"commit": lose_reply, "lookup": looking}
    tap.intercept = lambda name, *call: meet.get(name, deliver)(name, *call)
    with pytest.raises(gcounter.OutcomeUnknown):
        run(unkeyed)
    assert Counter.get_count("paid") == 5


@pytest.mark.parametrize("fault", LOSSES)
def test_a_transaction_with_an_unkeyed_change_does_not_run_again(tap, fault):
    tap.intercept = on("commit", fault)
    with pytest.raises(gcounter.OutcomeUnknown):
        ndb.transaction(lambda: [RacedItem(co="us").put(), unkeyed()])
    assert commits(tap) == 1
    assert listed_counts() == ({"geo:us": 1, "paid": 5} if fault is lose_reply else {})


@pytest.mark.parametrize("fault", LOSSES)
def test_a_plain_put_of_unknown_outcome_raises_and_can_be_repeated(tap, run, fault):
    item = RacedPlain(id="a", co="us")
    tap.intercept = on("commit", fault)
    with pytest.raises(gcounter.OutcomeUnknown):
        run(lambda: item.put())
    assert commits(tap) == 1
    assert item.is_new

    # If it did land, its actions reached nobody. That is the gap which a recount closes.
    run(lambda: item.put())
    run_the_loop(item)
    assert gcounter.recount(RacedPlain, fix=True) == (
        {"geo:us": (0, 1)} if fault is lose_reply else {}
    )
    assert_exact()


@pytest.mark.parametrize("fault", [*LOSSES, abort])
def test_a_plain_put_with_no_actions_is_simply_sent_again(tap, run, fault):
    item = RacedPlain(co="us")
    item.put()
    run_the_loop(item)
    item.serial = 1
    tap.intercept = on("commit", fault)
    run(lambda: item.put())
    assert item.get_counter_actions() == {}
    assert_exact()


def test_a_plain_put_hands_over_its_actions_once_after_an_abort(tap, run):
    item = RacedPlain(co="us")
    tap.intercept = on("commit", abort)
    run(lambda: item.put())
    assert item.get_counter_actions() == {"geo:us": 1}
    assert listed_counts() == {}


# Deadlines and the end of retries

CALLS = {
    "save": lambda: RacedItem(id="a", co="pl").put(),
    "delete": lambda: ndb.Key(RacedItem, "a").delete(),
    "keyed": keyed,
    "fold": gcounter.fold,
    "recount": lambda: gcounter.recount(retired=["paid"], fix=True),
}
READS = {
    "get_count": lambda: Counter.get_count("paid"),
    "inexact": lambda: Counter.get_count("paid", exact=False),
    "get_counts": lambda: Counter.get_counts(["paid", "orders"]),
    "children": Counter.children,
    "history": lambda: Counter.history("paid", "day"),
    "backlog": gcounter.backlog,
}


@pytest.mark.parametrize(("limit", "longest"), [(float("inf"), 30), (20, 20)])
def test_every_rpc_has_a_deadline(tap, limit, longest):
    with gcounter.time_limit(limit):
        tap.intercept = on("commit", lose_reply, abort, abort, abort)
        unkeyed()
        ndb.put_multi([RacedItem(id=n + 1, co="us") for n in range(20)])  # It ends up locking.
        for call in (CALLS | READS).values():
            call()
    calls = tap.take()
    assert {call.name for call in calls} == {
        "begin_transaction", "commit", "lookup", "rollback", "run_query", "run_aggregation_query",
    }  # fmt: skip
    assert all(0 < call.timeout <= longest for call in calls)


def test_the_callers_timeout_and_retries_hold(tap):
    tap.intercept = on("commit", then=lose_request)
    with pytest.raises(gcounter.StoreUnavailable, match="2 attempts"):
        RacedItem(id="a", co="us").put(timeout=7, retries=1)
    assert [(call.name, call.timeout) for call in tap.take()] == [("lookup", 7), ("commit", 7)] * 2
    with pytest.raises(api.ServiceUnavailable):
        RacedItem(co="us").put(retries=0)
    assert tap.names() == ["commit"]


@pytest.mark.parametrize("call", CALLS | READS)
def test_a_store_that_is_down_ends_in_a_clear_error(tap, call):
    tap.intercept = lose_request
    with pytest.raises(gcounter.StoreUnavailable, match=r"Could not .*4 attempts.*was lost"):
        (CALLS | READS)[call]()
    assert len(tap.take()) == 4


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("fault", "error", "attempts"),
    [(lose_request, gcounter.StoreUnavailable, 4), (abort, gcounter.Contention, 30)],
)
def test_commits_that_keep_failing_end_in_a_clear_error(tap, call, fault, error, attempts):
    unkeyed()
    tap.take()
    tap.intercept = on("commit", then=fault)
    with pytest.raises(error, match=rf"Could not .*{attempts} attempts"):
        CALLS[call]()
    assert commits(tap) == attempts
    assert listed_counts() == {"paid": 5}


@pytest.mark.parametrize("call", CALLS | READS)
def test_a_time_limit_that_has_passed_sends_nothing(tap, call):
    errors = gcounter.StoreUnavailable, api.DeadlineExceeded
    with gcounter.time_limit(0), pytest.raises(errors, match="time_limit has run out"):
        (CALLS | READS)[call]()
    assert tap.take() == []


@pytest.mark.parametrize(("timeout", "expected"), [(None, 30), (5, 5), (600, 30)])
def test_no_try_of_a_counted_commit_has_over_30_seconds(tap, timeout, expected):
    tap.intercept = on("commit", lose_request, abort)
    RacedItem(id="a", co="us").put(timeout=timeout)
    ndb.Key(RacedItem, "a").delete(timeout=timeout)
    ndb.transaction(RacedItem(id="b", co="us").put)  # NDB takes no timeout here.
    *alone, in_transaction = [call.timeout for call in tap.take() if call.name == "commit"]
    assert alone == [expected] * 4
    assert in_transaction == 30
