"""Each call of `Counter` has a twin that returns an NDB future."""

import pytest
from google.cloud import ndb

from gcounter import Counter
from tests.parity.helpers import counts

pytestmark = pytest.mark.usefixtures("context")


def result(future):
    assert isinstance(future, ndb.Future)
    return future.result()


def test_reads(Job):
    Counter.apply({"job:new": 3, "job:done": 1})

    assert result(Counter.get_count_async("job:new")) == 3
    assert result(Counter.get_count_async("job:new", exact=False)) == 0
    assert result(Counter.get_counts_async(["job:done", "none"])) == {"job:done": 1, "none": 0}
    assert result(Counter.get_counts_async([])) == {}
    assert result(Counter.history_async("job", "hour", of="sum"))[-1].value == 4
    assert result(Job.state.get_count_async("New")) == 3
    page = result(Counter.children_async("job", order="name", limit=1))
    assert ([child.name for child in page.items], page.total) == (["job:done"], 2)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_changes(in_transaction):
    def change():
        result(Counter.apply_async({"n:a": 2, "n:zero": 0}))
        result(Counter.apply_async({}))
        result(Counter.incr_async("n:b"))
        result(Counter.decr_async("n:c"))
        for _ in range(2):
            result(Counter.change_counter_async("n:d", 5, idempotency_key="once"))

    ndb.transaction(change) if in_transaction else change()
    assert counts("n") == {"a": 2, "b": 1, "c": -1, "d": 5}


@pytest.mark.parametrize("readers", [20, 300])
def test_reading_tasklets_have_their_queries_in_flight_together(tap, readers):
    Counter.apply({f"n:{n}": n for n in range(readers)})
    tap.take()
    sent_before_an_answer = []

    @ndb.tasklet
    def read(n):
        count = yield Counter.get_count_async(f"n:{n}")
        sent_before_an_answer.append(len(tap.calls))
        return count

    futures = [read(n) for n in range(readers)]
    assert [future.result() for future in futures] == list(range(readers))
    assert sent_before_an_answer[0] >= readers


def test_changes_that_are_made_together_share_a_commit(tap):
    for future in [Counter.incr_async(f"n:{n % 2}") for n in range(20)]:
        future.result()
    assert tap.names() == ["commit"]
    assert counts("n") == {"0": 10, "1": 10}


def test_an_idempotency_key_counts_once_among_changes_made_together():
    futures = [Counter.apply_async({"n:a": 1}, idempotency_key=key) for key in "xxy"]
    for future in futures:
        future.result()
    assert counts("n") == {"a": 2}
