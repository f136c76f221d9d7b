"""Jobs on App Engine: the real Cloud Tasks client and task routes, with a loopback queue."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import webtest
from flask import Flask
from google.api_core import exceptions as api
from google.cloud import ndb
from grpc import StatusCode

from app import mount
from gcounter import Counter, NotReady
from gcounter._jobs.job import most_workers
from gcounter._jobs.scanning import Scanner
from gcounter.tasks import FOLD_TASK, JOB_TASK, new_context, start_upkeep
from tests.building.helpers import revenue, rows, states, status_of, store_old, use, version
from tests.exactness.models import put_raw
from tests.platform import fake_cloud
from tests.platform.processes import eventually
from tests.support import connect
from tests.support.faults import deliver
from tests.support.tap import Tap

pytestmark = pytest.mark.usefixtures("tiny_limits")

NEW = version(("plan", "city"), revenue=revenue())
OLD = version(default="free")


class Queue:
    """Holds what the loopback server has accepted until it is due, by the test's clock."""

    def __init__(self, cloud, clock):
        self.cloud, self._clock, self._client = cloud, clock, connect()
        self._waiting, self._collected = [], 0

    def waiting(self):
        """The job tasks, each with its time."""
        for task in self.cloud.tasks[self._collected :]:
            self._collected += 1
            if task.app_engine_http_request.relative_uri.endswith(JOB_TASK):
                delay = (task.schedule_time - datetime.now(UTC)).total_seconds()
                self.add(task, max(delay, 0))
        return self._waiting

    def add(self, task, seconds):
        self._waiting.append((self._clock.now + seconds, task))

    def take(self, seconds_early=0):
        """The next task, once its time has come."""
        self.waiting().sort(key=lambda each: each[0])
        due, task = self._waiting.pop(0)
        self._clock.advance(seconds=max(due - seconds_early - self._clock.now, 0))
        with new_context(self._client, "", "ticks"):
            put_raw("Tick", {"tick": {}})  # Until a commit, a read may be dated before the jump.
        return task

    def drain(self, send, most=200):
        for _ in range(most):
            if not self.waiting():
                return
            send(self.take())
        pytest.fail("The tasks never stop.")


@pytest.fixture
def queue(clock, monkeypatch, timings):
    """A task takes one step, and its pushes have arrived when it ends."""
    timings(job_task=0, push_wait=60, push_timeout=60)
    with fake_cloud.running() as cloud:
        for name, value in cloud.environment.items():
            monkeypatch.setenv(name, value)
        yield Queue(cloud, clock)


@pytest.fixture
def instance(queue, release, client):
    """`with instance(name, declare) as (model, send):` is an instance of an App Engine version."""

    @contextlib.contextmanager
    def start(name, declare):
        with release(declare) as model, pytest.MonkeyPatch.context() as patch:
            patch.setenv("GAE_VERSION", name)
            app = Flask(name)
            mount(app, client)
            web = webtest.TestApp(app)
            with contextlib.closing(app.extensions["gcounter"]):
                yield model, lambda task: fake_cloud.deliver(task, poster(web))

    def poster(web):
        return lambda *request, **options: web.post(*request, **options, expect_errors=True)

    return start


def assert_built(Member, entities):
    assert Counter.descendants("city") == {f"city:c{n}": 1 for n in range(entities)}
    assert (Counter.get_count("plan:pro"), Member.revenue.get()) == (entities, 5 * entities)
    assert rows("GCounterJob") == rows("GCounterTally") == []


def test_a_build_and_its_check_run_on_the_serving_version_and_then_the_tasks_stop(instance, queue):
    with instance("v2", NEW) as (Member, send):
        store_old(45)
        use()
        built_by = len(queue.cloud.tasks)
        while states()["revenue"] == "building":
            assert send(queue.take()).status_int == 204
        store_old(47)
        queue.drain(send)
        assert_built(Member, 47)
    routes = [task.app_engine_http_request.app_engine_routing for task in queue.cloud.tasks]
    assert {(route.service, route.version) for route in routes} == {("counters", "")}
    assert built_by == 1


@pytest.mark.parametrize("seed", range(2))
def test_tasks_may_be_lost_repeated_late_or_sent_to_another_version(instance, queue, clock, seed):
    chance, fates = random.Random(seed), set()

    def to_the_old_version(task):
        with instance("v1", OLD) as (_, send_to_old):
            assert send_to_old(task).status_int == 204

    def repeated(task):
        queue.add(task, chance.uniform(0, 30))
        send(task)

    def late(task):
        queue.add(task, chance.uniform(0, 30))

    def lost(task):
        pass

    with instance("v2", NEW) as (Member, send):
        store_old(45)
        for _ in range(300):
            if not queue.waiting():  # Only a request can replace the last task.
                clock.advance(minutes=3)
                use()
            fates.add(fate := chance.choice([send, send, lost, late, repeated, to_the_old_version]))
            fate(queue.take())
            if states()["revenue"] == "ready":
                break
        assert len(fates) == 5
        assert_built(Member, 45)
        queue.drain(send)
        assert_built(Member, 45)


def test_a_task_that_comes_early_is_followed_by_another(instance, queue):
    with instance("v2", NEW) as (_, send):
        use()
        send(queue.take(seconds_early=1))
        queue.drain(send)
        assert status_of("revenue").checked


def test_reads_add_no_tasks_while_a_job_is_at_work(instance, queue, clock):
    with instance("v2", NEW) as (Member, send):
        store_old(45)
        use()
        for _ in range(3):
            send(queue.take())
        use()  # A process asks for one poll when it first sees a job.
        before = len(queue.cloud.tasks)
        for _ in range(4):
            clock.advance(seconds=3)
            with pytest.raises(NotReady, match="A job is counting them"):
                Member.revenue.get()
        assert len(queue.cloud.tasks) == before


def test_tasks_do_not_pile_up_while_steps_fail(instance, queue, client):
    def refuse_commits(name, request, send):
        if name == "commit":
            raise api.PermissionDenied("Not now.")
        return send(request)

    with instance("v2", NEW) as (Member, send):
        store_old(45)
        use()
        for _ in range(2):
            send(queue.take())
        tap = Tap(client)
        tap.intercept = refuse_commits
        for _ in range(60):
            if send(task := queue.take()).status_int != 204:
                queue.add(task, 60)
            assert len(queue.waiting()) <= most_workers() + 2
        tap.intercept = deliver
        queue.drain(send)
        assert_built(Member, 45)


@pytest.mark.parametrize("refuses", [False, True], ids=["tasks", "threads"])
def test_a_long_job_holds_up_no_fold(instance, queue, clock, monkeypatch, refuses):
    scanning, folded, scan = threading.Event(), threading.Event(), Scanner.scan

    def slow_scan(*arguments):
        scanning.set()
        assert folded.wait(60)
        return scan(*arguments)

    monkeypatch.setattr(Scanner, "scan", slow_scan)
    with instance("v2", NEW) as (Member, send), ThreadPoolExecutor() as pool:
        store_old(45)
        Member(plan="free").put()
        use()
        [fold] = [
            t for t in queue.cloud.tasks if FOLD_TASK in t.app_engine_http_request.relative_uri
        ]
        if refuses:
            queue.cloud.refuse(StatusCode.UNAVAILABLE)

        def send_until_a_scan():
            while not scanning.is_set() and queue.waiting():
                send(queue.take())

        sending = pool.submit(send_until_a_scan)
        try:
            assert scanning.wait(60)
            clock.advance(seconds=5)
            assert send(fold).json == {"folded": 2, "pending": 0}  # The registration has a shard.
            assert states()["revenue"] == "building"
        finally:
            folded.set()
        sending.result()
        if refuses:
            eventually(lambda: states()["revenue"] == "ready")


def test_a_build_happens_though_the_queue_refuses(instance, queue):
    queue.cloud.refuse(StatusCode.NOT_FOUND, "No such queue.")
    with instance("v2", NEW) as (Member, _):
        store_old(46)
        use()
        eventually(lambda: states()["revenue"] == "ready", seconds=30)
        assert_built(Member, 46)
        assert queue.cloud.tasks == []


@pytest.mark.parametrize("entities", [80, 400])
def test_workers_ramp_up_to_the_setting_and_no_further(
    instance, queue, clock, client, timings, monkeypatch, entities
):
    """In each round every task is delivered twice. One that gets a part is held, and then fails."""
    monkeypatch.setenv("GCOUNTER_WORKERS", "5")
    timings(job_lease=600, rows_per_part=10, longest_task_retry_pause=600)
    scanning, round_is_over, sent, at_work = [], threading.Event(), [], []

    def held_scan(*arguments):
        scanning.append(arguments)
        assert round_is_over.wait(60)
        raise api.ServiceUnavailable("Not now.")

    def sample_every_key(name, request, send):
        if "__scatter__" in str(request):
            del request.query.order[:]
        return send(request)

    def send_what_is_due():
        """Gives the number of tasks that are at work once the others have ended."""
        while due := [each for each in queue.waiting() if each[0] <= clock.now + 60]:
            for each in due:
                queue.waiting().remove(each)
                sent.extend(pool.submit(send, each[1]) for _ in range(2))
            eventually(lambda: sum(not each.done() for each in sent) == len(scanning))
        return len(scanning)

    with instance("v2", version()) as (_, send), ThreadPoolExecutor(40) as pool:
        store_old(entities)
        use()
        Tap(client).intercept = sample_every_key
        monkeypatch.setattr(Scanner, "scan", held_scan)
        for _ in range(4):
            try:
                at_work.append(send_what_is_due())
            finally:
                round_is_over.set()
            eventually(lambda: all(each.done() for each in sent))
            scanning.clear()
            round_is_over.clear()
            clock.advance(seconds=601)
    assert at_work == [2, 4, 5, 5]


def test_a_purge_waits_in_the_queue_until_every_writer_knows(instance, queue, release, clock):
    with release(NEW) as Member:
        ndb.put_multi(Member(plan="pro", city=f"c{n}") for n in range(15))
    clock.advance(minutes=16)
    with release(version(), is_other=True) as Member:
        Member(plan="pro").put()
    with instance("v3", lambda: None) as (_, send):
        began = clock.now
        start_upkeep(ndb.get_context().client).start_purge(status_of("city:%s"))
        while "city:%s" in states():
            assert status_of("city:%s").is_purging
            assert clock.now - began >= 50 or len(Counter.descendants("city")) == 15
            send(queue.take())
        assert Counter.descendants("city") == {}
