"""The app's upkeep, and its task routes."""

import gc
import itertools
import weakref

import pytest
from google.api_core.exceptions import PermissionDenied
from google.cloud import ndb

import gcounter
from app import create_app
from tests.platform.processes import PLACE, eventually
from tests.support import connect, faults
from tests.support.tap import Tap

FOLD = "/tasks/counter-actions"


def pending(client):
    with client.context():
        return gcounter.backlog().shards


def folded(client, name):
    with client.context():
        return gcounter.Counter.get_count(name, exact=False)


@pytest.fixture
def pushes(app, monkeypatch):
    """The fold tasks that the app pushes. None is delivered."""
    monkeypatch.setenv("GCOUNTER_JOBS", "off")
    pushes = []
    queue = app.extensions["gcounter"].upkeep.queue
    monkeypatch.setattr(queue, "push_later", lambda *a: pushes.append(a))
    return pushes


def test_a_quiet_app_ends_with_no_shards(web, client):
    for _ in range(3):
        web.post("/demo/places", PLACE)
    assert pending(client) > 0
    eventually(lambda: pending(client) == 0)
    assert folded(client, "loc:us:ca") == 3


def test_a_task_that_leaves_shards_pushes_another_until_three_have_folded_nothing(
    web, pushes, monkeypatch
):
    monkeypatch.setattr("gcounter.fold", lambda **options: 0)
    web.post("/demo/places", PLACE)
    for task, _ in itertools.islice(pushes, 10):
        assert web.post(FOLD, task.arguments).json == {"folded": 0, "pending": 1}
    assert len(pushes) == 3


def test_a_task_says_where_to_fold(web, pushes, no_waiting, namespace):
    elsewhere = connect(namespace=f"{namespace}-2", database="orders")
    with elsewhere.context():
        gcounter.Counter.incr("sold")
    assert web.post(FOLD).json == {"folded": 0, "pending": 0}
    place = {"namespace": f"{namespace}-2", "database": "orders"}
    assert web.post(FOLD, place).json == {"folded": 1, "pending": 0}
    assert folded(elsewhere, "sold") == 1
    assert pushes == []
    assert "is not a namespace" in web.post(FOLD, {"namespace": "a b"}, status=400)


def test_the_task_route_never_answers_503(web, monkeypatch):
    def fail(**options):
        raise gcounter.Contention("Busy.")

    monkeypatch.setattr("gcounter.fold", fail)
    web.post(FOLD, status=500)


def test_after_an_outage_the_fold_lands_and_the_error_goes_with_no_further_save(
    app, web, client, no_waiting, timings
):
    timings(task_retry_pause=0.001, longest_task_retry_pause=0.001)
    with app.extensions["gcounter"].context():
        tap = Tap(ndb.get_context().client)
    refused = []

    def refuse(name, request, send):
        refused.append(request)
        raise PermissionDenied("The store is closed.")

    tap.intercept = faults.on("commit", faults.deliver, then=refuse)
    web.post("/demo/places", PLACE)
    eventually(lambda: len(refused) > 20)
    assert "The store is closed." in web.get("/")

    tap.intercept = faults.deliver
    eventually(lambda: "The store is closed." not in web.get("/"))
    assert folded(client, "loc:us") == 1


def test_a_page_that_shows_overdue_shards_has_them_folded(
    namespace, client, visit, no_waiting, monkeypatch, timings
):
    timings(shard_overdue=0)
    monkeypatch.setattr("gcounter.tasks.Upkeep.watch", lambda self: None)
    with client.context():
        gcounter.Counter.incr("left")
    visit().get("/")
    eventually(lambda: folded(client, "left") == 1)


def test_an_unexpected_error_is_logged_under_gcounter(app, web, caplog):
    app.view_functions["gcounter.dashboard.overview"] = lambda: 1 / 0
    web.get("/", status=500)
    assert {record.name for record in caplog.records} == {"gcounter.app"}


def test_an_app_leaves_the_namespaces_of_others_alone(pushes, visit, namespace):
    visit(namespace=f"{namespace}-2").post("/demo/places", PLACE)
    assert pushes == []


def test_a_forgotten_app_leaves_nothing_behind(namespace, client, no_waiting):
    app = create_app({"GCOUNTER_NAMESPACE": namespace})
    app.test_client().post("/demo/places", data=PLACE)
    eventually(lambda: folded(client, "loc:us") == 1)
    queue = weakref.ref(app.extensions["gcounter"].upkeep.queue)
    del app
    eventually(lambda: gc.collect() >= 0 and queue() is None)
