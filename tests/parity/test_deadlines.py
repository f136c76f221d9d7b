"""A store that does not answer holds no call for long."""

import threading
import time

import pytest
from google.api_core.exceptions import DeadlineExceeded, GoogleAPIError
from google.cloud import ndb

import gcounter
from gcounter import Counter
from tests.parity.helpers import Failure
from tests.support import connect
from tests.support.faults import lose_request, on

pytestmark = pytest.mark.usefixtures("context")

NDB_CALLS = {
    "get": lambda model: model.get_by_id("a"),
    "query": lambda model: model.query().fetch(),
    "put": lambda model: model(id="a").put(),
    "delete": lambda model: ndb.Key(model, "a").delete(),
    "allocate_ids": lambda model: model.allocate_ids(1),
    "get_or_insert": lambda model: model.get_or_insert("a"),
    "transaction": lambda model: ndb.transaction(model(id="a").put),
}
COUNTED_CALLS = {name: call for name, call in NDB_CALLS.items() if name != "allocate_ids"} | {
    "put of a new entity": lambda model: model(state="new").put(),
    "incr": lambda model: Counter.incr("hits"),
    "keyed change": lambda model: Counter.apply({"hits": 1}, idempotency_key="k"),
    "get_count": lambda model: Counter.get_count("hits"),
    "inexact get_count": lambda model: Counter.get_count("hits", exact=False),
    "children": lambda model: Counter.children(),
    "history": lambda model: Counter.history("hits", "day"),
}
STORE_ERRORS = (GoogleAPIError, gcounter.ModelTrackingError, ndb.exceptions.NestedRetryException)


@pytest.fixture(params=["Memo", "Job"])
def model(request):
    return request.getfixturevalue(request.param)


def frozen(name, request, send):
    raise DeadlineExceeded("The store did not answer.")


def without_deadline(name, request, send):
    return getattr(connect().stub, name)(request)


@pytest.mark.parametrize("call", NDB_CALLS)
def test_a_limit_bounds_every_rpc(tap, model, call):
    with gcounter.time_limit(10):
        NDB_CALLS[call](model)
    assert {rpc.timeout is not None and rpc.timeout <= 10 for rpc in tap.take()} == {True}


@pytest.mark.parametrize(("timeout", "bound"), [(5, 5), (50, 10)])
def test_the_shorter_of_a_limit_and_a_timeout_holds(tap, model, timeout, bound):
    with gcounter.time_limit(10):
        model.get_by_id("a", timeout=timeout)
    assert tap.take()[0].timeout <= bound


@pytest.mark.parametrize("call", NDB_CALLS)
def test_nothing_is_sent_once_the_limit_has_run_out(tap, model, call):
    with pytest.raises(DeadlineExceeded), gcounter.time_limit(0.001):
        time.sleep(0.01)
        NDB_CALLS[call](model)
    assert tap.names() == []


def test_a_rollback_is_still_sent_once_the_limit_has_run_out(tap):
    def outlast_the_limit():
        time.sleep(0.3)
        raise Failure

    tap.intercept = on("begin_transaction", without_deadline)
    with pytest.raises(Failure), gcounter.time_limit(0.3):
        ndb.transaction(outlast_the_limit)
    _, rollback = tap.take()
    assert rollback.name == "rollback"
    assert rollback.timeout == pytest.approx(1.25, abs=0.75)


@pytest.mark.parametrize("call", ["get", "transaction"])
def test_a_limit_bounds_the_pauses_between_retries(tap, model, monkeypatch, call):
    sleep, caller, pauses = time.sleep, threading.current_thread(), []

    def watched_sleep(seconds):
        if threading.current_thread() is caller:
            pauses.append(seconds)
        sleep(min(seconds, 0.1))

    monkeypatch.setattr(time, "sleep", watched_sleep)
    tap.intercept = lose_request
    with pytest.raises(STORE_ERRORS), gcounter.time_limit(0.1):
        NDB_CALLS[call](model)
    assert max(pauses, default=0) <= 0.1


@pytest.mark.parametrize("call", COUNTED_CALLS)
def test_with_no_limit_every_rpc_has_a_deadline(tap, Job, call):
    COUNTED_CALLS[call](Job)
    assert [rpc.name for rpc in tap.take() if rpc.timeout is None] == []


def assert_about_a_minute(calls):
    unanswered = [call.timeout for call in calls if call.reply is None]
    assert None not in unanswered
    assert 0 < sum(unanswered) <= 65


@pytest.mark.parametrize("call", COUNTED_CALLS)
def test_a_frozen_store_holds_a_call_for_about_a_minute(tap, Job, call):
    tap.intercept = frozen
    with pytest.raises(STORE_ERRORS):
        COUNTED_CALLS[call](Job)
    assert_about_a_minute(tap.take())


@pytest.mark.parametrize("answers", [1, 2])
@pytest.mark.parametrize("call", ["transaction", "get_or_insert"])
def test_so_does_one_that_freezes_during_a_transaction(tap, Job, call, answers):
    def freeze_later(name, request, send):
        return send(request) if len(tap.calls) <= answers else frozen(name, request, send)

    tap.intercept = freeze_later
    with pytest.raises(STORE_ERRORS):
        COUNTED_CALLS[call](Job)
    assert_about_a_minute(tap.take())
