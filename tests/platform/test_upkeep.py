"""`gcounter.tasks` with no web app around it."""

import contextlib
import sys
import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

import gcounter
from gcounter.tasks import FOLD_TASK, Task, ThreadQueue, Upkeep, _folds, _lookout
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


def test_one_task_covers_a_window_and_comes_after_it(pushes, client, home, monkeypatch):
    monkeypatch.setattr(_folds, "WINDOW_SECONDS", 600)
    other = home._replace(namespace=f"{home.namespace}-2")
    for partition in [home, other] * 3:
        with client.context(namespace=partition.namespace):
            gcounter.Counter.incr("a")
            gcounter.fold()  # So that the next change opens a shard too.
    assert [task for task, _ in pushes] == [Task(FOLD_TASK, home), Task(FOLD_TASK, other)]
    assert all(delay > 2 + gcounter.REUSE_SECONDS for _, delay in pushes)


def test_watching_takes_up_what_others_left_even_after_an_outage(
    make_upkeep, client, no_waiting, monkeypatch
):
    monkeypatch.setattr(_lookout, "OVERDUE_SECONDS", 0)
    monkeypatch.setattr(_lookout, "LOOK_EVERY_SECONDS", 0.05)
    save(client)
    tap = Tap(client)
    tap.intercept = faults.lose_request
    make_upkeep().watch()
    eventually(lambda: len(tap.calls) > 4)  # More than one look's retries.
    tap.intercept = faults.deliver
    eventually(lambda: folded(client) == 1)


def test_watching_an_idle_namespace_is_two_reads_a_look(upkeep, pushes, client, monkeypatch):
    monkeypatch.setattr(_lookout, "OVERDUE_SECONDS", 0)
    tap, others = Tap(client), set(threading.enumerate())
    for _ in range(3):
        upkeep.watch()
    [thread] = [t for t in set(threading.enumerate()) - others if t.name == "gcounter-lookout"]
    eventually(lambda: len(tap.calls) >= 2)
    upkeep.close()
    thread.join()
    assert (sorted(tap.names()), pushes) == (["lookup", "run_query"], [])


def test_a_shard_that_no_fold_can_take_gets_ever_fewer_tasks(upkeep, pushes, monkeypatch):
    monkeypatch.setattr(_folds, "WINDOW_SECONDS", 0)
    clock = SimpleNamespace(monotonic=lambda: minute * 60)
    monkeypatch.setattr(_lookout, "time", clock)
    stuck = gcounter.Backlog(1, datetime.now(UTC) - timedelta(hours=1), "unchanged")
    for minute in range(24 * 60):  # noqa: B007
        upkeep.notice(stuck)
    assert len(pushes) == 12
    upkeep.notice(stuck._replace(stamp="changed"))
    assert len(pushes) == 13


def test_a_young_shard_is_left_to_its_writer(upkeep, pushes):
    upkeep.notice(gcounter.Backlog(1, datetime.now(UTC), "stamp"))
    assert pushes == []


def test_a_long_task_holds_up_none_of_another_name(home):
    finish, done = threading.Event(), []

    def work(task):
        if task.name == "long":
            finish.wait()
        done.append(task.name)

    queue = ThreadQueue(work)
    queue.push(Task("long", home))
    queue.push(Task("short", home))
    eventually(lambda: done == ["short"])
    finish.set()
    eventually(lambda: done == ["short", "long"])


def test_equal_tasks_do_not_pile_up_during_an_outage(home, monkeypatch):
    monkeypatch.setattr("gcounter.tasks._thread_queue.FIRST_RETRY_SECONDS", 0)
    pushed, attempts = threading.Event(), []

    def work(task):
        pushed.wait()
        attempts.append(task.name)
        if len(attempts) == 1:
            raise OSError("The store is down.")

    queue = ThreadQueue(work)
    for _ in range(50):
        queue.push(Task("piling", home))
    [thread] = [each for each in threading.enumerate() if each.name == "gcounter-piling"]
    pushed.set()
    thread.join()
    assert (len(attempts), queue.status().working) == (2, True)
