"""`time_limit` and `record_actions` belong to the tasklet that entered them, and what it starts."""

import contextvars
import functools
import time

import pytest
from google.api_core.exceptions import DeadlineExceeded
from google.cloud import ndb

import gcounter
from gcounter import Counter

pytestmark = pytest.mark.usefixtures("context")


def isolated(test):
    """If a scope does leak, keep it from the tests that follow."""
    return functools.wraps(test)(lambda **given: contextvars.copy_context().run(test, **given))


def results(*futures):
    return [future.result() for future in futures]


def timeouts(tap):
    """The timeout of each query, by its kind."""
    queries = [call for call in tap.take() if call.name == "run_query"]
    return {call.request.query.kind[0].name: call.timeout for call in queries}


@ndb.tasklet
def query(kind):
    yield ndb.sleep(0)
    yield ndb.Query(kind=kind).fetch_async()


@ndb.tasklet
def query_within(seconds, kind):
    with gcounter.time_limit(seconds):
        yield query(kind)


@isolated
def test_overlapping_limits_leave_none_behind(tap):
    results(query_within(10, "First"), query_within(10, "Second"))
    tap.take()
    Counter.get_count("hits")
    assert min(call.timeout for call in tap.take()) > 20


@isolated
def test_overlapping_tasklets_each_have_their_own_limit(tap):
    results(query_within(10, "Short"), query_within(20, "Long"), query("Free"))
    seen = timeouts(tap)
    assert (seen["Short"] or 60) <= 10 < (seen["Long"] or 60) <= 20 < (seen["Free"] or 60)


@isolated
def test_a_waiting_tasklets_limit_does_not_bind_its_caller(tap):
    waiting = query_within(10, "Short")
    tap.take()
    Counter.get_count("hits")
    assert timeouts(tap)["GCounter"] > 20
    waiting.result()


@isolated
def test_a_tasklet_has_the_limit_under_which_it_was_started(tap):
    earlier = query("Earlier")
    with gcounter.time_limit(10):
        inside = query("Inside")
        earlier.result()
    inside.result()
    seen = timeouts(tap)
    assert (seen["Inside"] or 60) <= 10 < (seen["Earlier"] or 60)


@isolated
def test_a_limit_that_has_run_out_does_not_fail_another_tasklets_put(Job):
    @ndb.tasklet
    def late():
        with gcounter.time_limit(0.001):
            time.sleep(0.01)
            yield Job(state="late").put_async()

    failing, free = late(), Job(state="free").put_async()
    assert free.result().get().state == "free"
    assert isinstance(failing.exception(), DeadlineExceeded | gcounter.StoreUnavailable | None)


@ndb.tasklet
def recorded_put(entity, turns=0):
    with gcounter.record_actions() as actions:
        for _ in range(turns):
            yield query("Other")
        yield entity.put_async()
    return actions


@pytest.mark.parametrize("turns", [0, 2], ids=["together", "in turn"])
@isolated
def test_overlapping_tasklets_each_record_their_own_actions(Job, turns):
    first, second, _ = results(
        recorded_put(Job(state="a")),
        recorded_put(Job(state="b"), turns),
        Job(state="c").put_async(),
    )
    assert (first, second) == ({"job:a": 1}, {"job:b": 1})


@isolated
def test_overlapping_recordings_end_with_their_blocks(Job):
    recordings = results(recorded_put(Job(state="a")), recorded_put(Job(state="b"), turns=1))
    Counter.incr("later")
    assert not any("later" in actions for actions in recordings)


@isolated
def test_a_recording_gathers_the_tasklets_and_transactions_that_it_starts(Job):
    with gcounter.record_actions() as actions:
        results(recorded_put(Job(state="a")), ndb.transaction_async(Job(state="b").put))
    assert actions == {"job:a": 1, "job:b": 1}
