"""The scheduler, and the state that a process keeps."""

import contextlib
import threading
import time
from types import SimpleNamespace

import pytest
from google.cloud import ndb

import gcounter
from gcounter._maintenance import scheduler
from gcounter._maintenance.scheduler import Lane
from gcounter._ndb import blocks, contexts, tasklets
from gcounter._process import Process, process
from gcounter.testing import Timings, fresh_process

PATIENCE = 30


@pytest.fixture
def clock():
    clock = SimpleNamespace(now=0.0)
    process.monotonic = lambda: clock.now  # The fresh process of each test undoes this.
    return clock


@pytest.fixture
def gate():
    """Work that calls `gate.wait` runs until the test opens the gate, or ends."""
    gate = threading.Event()
    yield gate
    gate.set()


def test_waiting_requests_of_one_key_are_merged_at_the_earlier_time(clock):
    runs = []
    futures = {scheduler.submit("key", lambda: runs.append(1), delay=d) for d in (500, 100, 900)}
    clock.now = 99
    scheduler.drain()
    assert (len(futures), runs) == (1, [])
    clock.now = 100
    scheduler.drain()
    clock.now = 1000
    scheduler.drain()
    assert runs == [1]


def test_a_request_made_while_its_key_runs_is_run_afterwards(gate):
    started, events = threading.Event(), []

    def first():
        started.set()
        gate.wait()
        events.append("first")

    scheduler.submit("key", first)
    assert started.wait(PATIENCE)
    second = scheduler.submit("key", lambda: events.append("second"))
    assert scheduler.submit("key", lambda: events.append("third")) is second
    scheduler.submit("other", lambda: events.append("other")).result(PATIENCE)
    gate.set()
    scheduler.drain()
    assert events == ["other", "first", "second"]


@pytest.mark.parametrize(("lane", "other"), [(Lane.QUICK, Lane.SLOW), (Lane.SLOW, Lane.QUICK)])
def test_a_lane_is_bounded_holds_up_no_other_and_its_threads_end(lane, other, gate):
    threads, full = set(), threading.Barrier(lane.value + 1)

    def work():
        threads.add(threading.current_thread())
        if not gate.is_set():
            full.wait(PATIENCE)
            gate.wait()

    before = set(threading.enumerate())
    futures = [scheduler.submit(number, work, lane=lane) for number in range(1000)]
    full.wait(PATIENCE)
    assert set(threading.enumerate()) - before == threads
    assert scheduler.submit("other", lambda: 7, lane=other).result(PATIENCE) == 7
    gate.set()
    scheduler.drain()
    for thread in threads:
        thread.join(PATIENCE)
    assert all(future.done() for future in futures)
    assert not any(thread.is_alive() for thread in threads)


def test_an_error_goes_to_the_future_and_is_logged_once(caplog):
    assert isinstance(scheduler.submit("key", lambda: 1 / 0).exception(), ZeroDivisionError)
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
    assert scheduler.submit("key", lambda: 1).result(PATIENCE) == 1


def test_a_thread_that_cannot_start_fails_the_future(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        assert isinstance(scheduler.submit("key", lambda: 1).exception(0), RuntimeError)
    assert scheduler.submit("key", lambda: 1).result(PATIENCE) == 1


def test_a_finalizer_may_cancel_on_a_thread_that_is_starting(monkeypatch):
    start, cancelled = threading.Thread.start, []

    def start_after_a_finalizer(thread):
        finalizer = threading.Thread(target=scheduler.cancel, args=[lambda key: False])
        start(finalizer)
        finalizer.join(PATIENCE)
        cancelled.append(not finalizer.is_alive())
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_after_a_finalizer)
    assert scheduler.submit("key", lambda: 1).result(PATIENCE) == 1
    assert cancelled == [True]


def test_work_has_its_own_context_and_none_of_the_callers_limits(context):
    def look_around():
        return contexts.current_partition(), ndb.in_transaction(), blocks.seconds_left()

    @ndb.transactional()
    def submit(partition):
        with gcounter.time_limit(PATIENCE):
            return scheduler.submit_in(partition, "key", look_around)

    for namespace in "", "other":
        partition = contexts.current_partition()._replace(namespace=namespace)
        assert submit(partition).result(PATIENCE) == (partition, False, float("inf"))


def test_waiting_leaves_the_event_loop_free(context, gate):
    @ndb.tasklet
    def open_gate():
        yield ndb.Key("Nothing", 1).get_async()
        gate.set()

    waiting = tasklets.start(scheduler.wait(scheduler.submit("key", gate.wait), PATIENCE))
    open_gate()
    assert waiting.result() is True


def test_a_wait_ends_with_its_seconds_or_the_time_limit(context, gate):
    future = scheduler.submit("key", gate.wait)
    assert tasklets.run(scheduler.wait(future, 0.01)) is False
    with gcounter.time_limit(0.01):
        assert tasklets.run(scheduler.wait(future, 10**6)) is False


def test_a_fresh_process_finishes_its_running_work_and_cancels_its_delayed_work():
    name = process.name
    with fresh_process(timings=Timings(shard_size=3)):
        running = scheduler.submit("running", lambda: time.sleep(0.02) or process.timings)
        delayed = scheduler.submit("delayed", lambda: 1, delay=1000)
        assert process.name == name
    assert (running.result(0).shard_size, process.timings) == (3, Timings())
    assert delayed.cancelled()


def test_delayed_work_waits_while_its_process_is_swapped_out(clock):
    future = scheduler.submit("key", lambda: process.timings, delay=0.01)
    with fresh_process(timings=Timings(shard_size=3)):
        clock.now = 1
        with contextlib.suppress(TimeoutError):
            future.result(0.05)
    assert future.result(PATIENCE) == Timings()


def test_each_process_has_its_own_state():
    ours, tenant = process.state(list), process.namespace_state(list, "tenant")
    saved = dict(vars(process))
    vars(process).update(vars(Process()))
    theirs = process.state(list), process.namespace_state(list, "tenant")
    vars(process).update(saved)
    assert process.state(list) is ours is not theirs[0]
    assert process.namespace_state(list, "tenant") is tenant is not theirs[1]

    with fresh_process():
        assert process.state(list) is not ours
    assert process.state(list) is ours
    assert process.namespace_state(list, "tenant") is not tenant


def test_each_class_of_state_is_kept_for_20_000_namespaces():
    first = [process.namespace_state(each, 0) for each in (list, set)]
    for tenant in range(1, 20_000):
        process.namespace_state(list, tenant)
        process.namespace_state(set, tenant)
    process.namespace_state(set, 20_000)
    assert process.namespace_state(list, 0) is first[0]
    assert process.namespace_state(set, 0) is not first[1]
