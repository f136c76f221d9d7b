"""`gcounter.tasks` with no web app around it."""

import contextlib
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from google.cloud import ndb

import gcounter
from gcounter._maintenance import scheduler
from gcounter._process import process
from gcounter.tasks import CHECK_TASK, FOLD_TASK, JOB_TASK, Task, Upkeep
from gcounter.tasks._queue import Queue
from gcounter.testing import fresh_process
from tests.platform.processes import ROOT, eventually, run
from tests.support import PROJECT, faults
from tests.support.tap import Tap


class Parcel(gcounter.CountedModel):
    depot = gcounter.StringProperty("parcels:%s")


@pytest.fixture
def home(namespace):
    return gcounter.Partition(PROJECT, "", namespace)


@pytest.fixture
def make_upkeep(home, client):
    with contextlib.ExitStack() as stack:

        def make_upkeep():
            upkeep = Upkeep(home, lambda partition: client.context(namespace=partition.namespace))
            return stack.enter_context(contextlib.closing(upkeep))

        yield make_upkeep


@pytest.fixture
def upkeep(make_upkeep):
    return make_upkeep()


@pytest.fixture
def pushes(upkeep, monkeypatch):
    """The fold tasks that are pushed, with their delays. None is delivered."""
    monkeypatch.setenv("GCOUNTER_JOBS", "off")
    pushes = []
    monkeypatch.setattr(upkeep.queue, "push_later", lambda *push: pushes.append(push))
    return pushes


@pytest.fixture
def wait():
    """Stops the library's clocks. `wait(seconds)` moves them on, and runs the work that is due."""
    clock = SimpleNamespace(now=0.0)

    def wait(seconds):
        clock.now += seconds
        scheduler.drain()

    with fresh_process(writers_fold=False):
        start = time.time()
        process.monotonic, process.clock = lambda: clock.now, lambda: start + clock.now
        yield wait


def save(client, **options):
    with client.context(**options):
        Parcel(depot="Lodz").put()


def folded(client):
    with client.context():
        return gcounter.Counter.get_count("parcels:lodz", exact=False)


def test_each_package_loads_only_what_it_needs():
    script = """
import sys
for package in "gcounter", "gcounter.tasks":
    __import__(package)
    print(sorted({"flask", "google.cloud.tasks_v2", "gcounter.tasks"} & set(sys.modules)))
"""
    assert run(sys.executable, "-c", script, cwd=ROOT).stdout == "[]\n['gcounter.tasks']\n"


def test_a_save_is_folded(upkeep, client, no_waiting):
    save(client)
    eventually(lambda: folded(client) == 1)


def test_a_check_runs_on_a_thread(upkeep, client):
    save(client)
    with client.context():
        gcounter.Counter.incr("parcels:lodz")
    upkeep.start_check(fix=True)
    eventually(lambda: upkeep.latest_check().state == "done")
    assert upkeep.latest_check().findings.wrong.examples == {"parcels:lodz": (2, 1)}
    with client.context():
        assert gcounter.Counter.get_count("parcels:lodz") == 1


def test_an_unknown_task_is_named(upkeep, home):
    with pytest.raises(gcounter.InvalidArgument, match="no task named 'sweep'"):
        upkeep.run(Task("sweep", home))


def test_one_task_covers_a_namespaces_saves_until_it_is_due(wait, upkeep, client, home, caplog):
    def folds():
        return sorted(r.json_fields["namespace"] for r in caplog.records if "Fold in" in r.msg)

    caplog.set_level("INFO", "gcounter.tasks")
    namespaces = [home.namespace, f"{home.namespace}-2"]
    for namespace in namespaces * 3:
        with client.context(namespace=namespace):
            gcounter.Counter.incr("a")
            gcounter.fold()  # So that the next change opens a shard too.
    wait(gcounter.REUSE_SECONDS)
    assert folds() == []
    wait(1)
    wait(30)
    assert folds() == namespaces


def test_a_save_just_after_another_instances_last_fold_is_folded(wait, upkeep, client):
    def fold_as_another_instance():
        with client.context():
            assert gcounter.fold(turn="another") == 1

    save(client)
    fold_as_another_instance()
    for _ in range(2):  # This process's tasks find a shard pending, and yield to the lease.
        save(client)
        wait(2.3)
        fold_as_another_instance()
    save(client)
    for _ in range(12):
        wait(1)
    assert folded(client) == 4


def test_a_save_in_many_namespaces_starts_few_threads(upkeep, client, namespace, no_waiting):
    def library_threads():
        return sum(
            each.name.startswith("gcounter-") for each in set(threading.enumerate()) - others
        )

    others, counts = set(threading.enumerate()), []
    with client.context():
        parcels = [Parcel(depot="Lodz", namespace=f"{namespace}-{n}") for n in range(40)]
        remove = gcounter.on_shard(lambda _: counts.append(library_threads()))
        ndb.put_multi(parcels)
        remove()
    scheduler.drain()
    assert len(counts) == 40
    assert 0 < max(counts) <= sum(lane.value for lane in scheduler.Lane)


def test_watching_takes_up_what_others_left_even_after_an_outage(
    make_upkeep, client, no_waiting, timings
):
    timings(shard_overdue=0, backlog_poll=0.05)
    save(client)
    tap = Tap(client)
    tap.intercept = faults.lose_request
    make_upkeep().watch()
    eventually(lambda: len(tap.calls) > 4)  # More than one poll's retries.
    tap.intercept = faults.deliver
    eventually(lambda: folded(client) == 1)


def test_watching_an_idle_namespace_is_two_reads_a_minute(wait, upkeep, pushes, client):
    tap, reads = Tap(client), []
    for seconds in 5, 59, 1:
        upkeep.watch()
        wait(seconds)
        reads.append(sorted(tap.names()))
    upkeep.close()
    wait(600)
    assert reads == [["lookup", "run_query"], [], ["lookup", "run_query"]]
    assert (tap.names(), pushes) == ([], [])


def test_a_shard_that_no_fold_can_take_gets_ever_fewer_tasks(wait, upkeep, pushes):
    stuck = gcounter.Backlog(1, datetime.now(UTC) - timedelta(hours=1), "unchanged")
    for _ in range(24 * 60):
        upkeep.notice(stuck)
        wait(60)
    assert len(pushes) == 12
    upkeep.notice(stuck._replace(stamp="changed"))
    assert len(pushes) == 13


def test_a_young_shard_is_left_to_its_writer(upkeep, pushes):
    upkeep.notice(gcounter.Backlog(1, datetime.now(UTC), "stamp"))
    assert pushes == []


def test_long_jobs_hold_up_no_fold(home):
    folded = threading.Event()
    queue = Queue(lambda task: folded.set() if task.name == FOLD_TASK else folded.wait(30))
    for number in range(10):
        queue.push(Task(JOB_TASK, home, {"job": str(number)}))
        queue.push(Task(CHECK_TASK, home._replace(namespace=str(number))))
    queue.push(Task(FOLD_TASK, home))
    assert folded.wait(20)


@pytest.fixture
def outage(wait):
    """A queue whose tasks fail until `is_over` is set."""

    def work(task):
        outage.attempts += 1
        if not outage.is_over:
            raise OSError("The store is down.")

    outage = SimpleNamespace(queue=Queue(work), attempts=0, is_over=False)
    return outage


def test_equal_tasks_do_not_pile_up_during_an_outage(outage, wait, home):
    for _ in range(50):
        outage.queue.push_later(Task(JOB_TASK, home), 1)
    for _ in range(60):
        wait(1)
    assert outage.attempts == 7  # At 1, 2, 4, 8, 16, 31 and 46 seconds.


def test_a_retry_does_not_wait_for_a_later_task_that_is_equal(outage, wait, home):
    task = Task(JOB_TASK, home)
    outage.queue.push(task)
    wait(0)
    outage.queue.push_later(task, 600)  # The next scheduled check.
    wait(1)
    assert "The store is down." in outage.queue.status().problem
    outage.is_over = True
    wait(2)
    assert (outage.attempts, outage.queue.status().working) == (3, True)
