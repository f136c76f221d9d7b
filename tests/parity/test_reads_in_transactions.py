"""An exact read joins the transaction that it is in."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter


def race(client, read, write):
    """Run two transactions, which at their first attempt both read before either writes."""
    both_have_read = threading.Barrier(2, timeout=30)

    def request():
        reads = []

        def attempt():
            reads.append(read())
            if len(reads) == 1:
                both_have_read.wait()
            write(reads[-1])

        with client.context():
            ndb.transaction(attempt, retries=8)

    with ThreadPoolExecutor() as pool:
        for future in [pool.submit(request) for _ in range(2)]:
            future.result()


@pytest.mark.parametrize("start", ["empty", "pending", "folded"])
def test_a_quota_holds_in_a_race(client, context, Job, start):
    quota = 1 if start == "empty" else 3
    ndb.put_multi([Job(state="running") for _ in range(quota - 1)])
    if start == "folded":
        gcounter.fold()

    def start_a_job(running):
        if running < quota:
            Job(state="running").put()

    race(client, lambda: Job.state.get_count("running"), start_a_job)
    assert len(Job.query().fetch()) == Job.state.get_count("running") == quota


@pytest.mark.parametrize("start", ["empty", "pending", "folded"])
def test_an_aggregate_holds_a_quota_in_a_race(client, context, start):
    class Product(gcounter.CountedModel):
        shop = ndb.StringProperty()
        per_shop = gcounter.Count("products", by="shop")

    quota = 1 if start == "empty" else 3
    ndb.put_multi([Product(shop="hats") for _ in range(quota - 1)])
    assert Product.per_shop["hats"].get() == quota - 1
    if start == "folded":
        gcounter.fold()

    def add_a_product(held):
        if held < quota:
            Product(shop="hats").put()

    race(client, Product.per_shop["hats"].get, add_a_product)
    assert len(Product.query().fetch()) == Product.per_shop["hats"].get() == quota


def test_two_resets_leave_zero(client, context):
    Counter.change_counter("stock", -4)
    race(client, lambda: Counter.get_count("stock"), lambda n: Counter.change_counter("stock", -n))
    assert Counter.get_count("stock") == 0


def joined(tap):
    """Whether the reads since the last take were part of a transaction."""
    reads = [call.request for call in tap.take() if call.name in ("lookup", "run_query")]
    return {bool(request.read_options.transaction) for request in reads}


EXACT_READS = {
    "get_count": lambda: Counter.get_count("job:new"),
    "get_count_async": lambda: Counter.get_count_async("job:new").result(),
    "get_counts": lambda: Counter.get_counts(["job:new", "other"])["job:new"],
    "children": lambda: Counter.children("job").sum,
    "iter_children": lambda: sum(child.count for child in Counter.iter_children("job")),
    "history": lambda: Counter.history("job:new", "day")[-1].value,
}


@pytest.mark.parametrize("read", EXACT_READS)
def test_an_exact_read_joins_and_does_not_see_the_transactions_writes(context, tap, Job, read):
    Job(state="new").put()

    @ndb.transactional()
    def write_then_read():
        Job(state="new").put()
        Counter.incr("job:new")
        tap.take()
        return EXACT_READS[read](), joined(tap)

    assert write_then_read() == (1, {True})
    assert EXACT_READS[read]() == 3


def test_get_counts_does_not_conflict_with_a_write_to_another_name(
    context, tap, elsewhere, store_name
):
    if store_name == "emulator":
        pytest.skip("In the emulator, a query in a transaction locks its whole kind.")
    # A transaction's shard is not reused, so the later write cannot land in this one.
    ndb.transaction(lambda: Counter.apply({"seats:a": 1, "seats:b": 2}))

    @ndb.transactional(retries=0)
    def add_up():
        seats = Counter.get_counts(["seats:a", "seats:b"])
        assert joined(tap) == {True}
        elsewhere(lambda: Counter.incr("seats:c"))
        Counter.change_counter("total", sum(seats.values()))

    add_up()
    assert Counter.get_counts(["total", "seats:c"]) == {"total": 3, "seats:c": 1}


OUTSIDE_READS = {
    "inexact": lambda: Counter.get_count("hits", exact=False),
    "non_transactional": ndb.non_transactional()(lambda: Counter.get_count("hits")),
}


@pytest.mark.parametrize("read", OUTSIDE_READS)
def test_some_reads_stay_outside(context, tap, read):
    ndb.transaction(lambda: Counter.incr("hits"))
    gcounter.fold()
    tap.take()
    assert ndb.transaction(OUTSIDE_READS[read]) == 1
    assert joined(tap) == {False}


def test_a_commit_callback_reads_outside_and_sees_the_commit(context, tap):
    seen = []

    def read():
        tap.take()
        seen.append((Counter.get_count("hits"), joined(tap)))

    @ndb.transactional()
    def hit():
        Counter.incr("hits")
        ndb.get_context().call_on_commit(read)

    hit()
    assert seen == [(1, {False})]
