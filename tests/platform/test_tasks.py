"""The task route, and the local worker that calls it."""

import gc
import threading
import weakref
from datetime import timedelta

import pytest
from flask import request

import gcounter
from app import create_app
from tests.platform.processes import PLACE, eventually
from tests.support import connect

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
    pushes = []
    monkeypatch.setattr(app.extensions["gcounter"].queue, "push_later", lambda *a: pushes.append(a))
    return pushes


def test_a_quiet_app_ends_with_no_shards(web, client):
    for _ in range(3):
        web.post("/demo/places", PLACE)
    assert pending(client) > 0
    eventually(lambda: pending(client) == 0)
    assert folded(client, "loc:us:ca") == 3


def test_one_task_covers_a_window_and_comes_after_it(app, pushes, namespace, monkeypatch):
    monkeypatch.setattr("app.folding.WINDOW_SECONDS", 600)
    folds = app.extensions["gcounter"].folds
    for partition in [folds.home, folds.home._replace(namespace="other")] * 3:
        folds.schedule(partition)
    assert [payload for _, payload, _ in pushes] == [
        {"database": "", "namespace": namespace},
        {"database": "", "namespace": "other"},
    ]
    assert all(delay > 2 + gcounter.REUSE_SECONDS for _, _, delay in pushes)


@pytest.mark.parametrize(("stuck", "more"), [(timedelta(minutes=5), 1), (timedelta(0), 0)])
def test_a_task_that_leaves_shards_pushes_another_unless_they_are_stuck(
    web, pushes, monkeypatch, stuck, more
):
    monkeypatch.setattr("app.folding.WINDOW_SECONDS", 0)
    monkeypatch.setattr("app.tasks.STUCK", stuck)
    monkeypatch.setattr("gcounter.fold", lambda spare_young: 0)
    web.post("/demo/places", PLACE)
    assert web.post(FOLD).json == {"folded": 0, "pending": 1}
    assert len(pushes) == 1 + more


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
    def fail(spare_young):
        raise gcounter.Contention("Busy.")

    monkeypatch.setattr("gcounter.fold", fail)
    web.post(FOLD, status=500)


def test_a_long_recount_holds_up_no_fold(app, web, client, no_waiting):
    began, finish = threading.Event(), threading.Event()
    app.view_functions["gcounter.tasks.recount"] = lambda: (began.set(), finish.wait(), "")[-1]
    try:
        assert app.extensions["gcounter"].queue.push("recount", {})
        assert began.wait(60)
        web.post("/demo/places", PLACE)
        eventually(lambda: folded(client, "loc:us") == 1)
    finally:
        finish.set()


def test_a_failed_delivery_is_shown_and_tried_again(app, web, client, no_waiting, monkeypatch):
    monkeypatch.setattr("app.queues.local.RETRY_SECONDS", 0.05)
    monkeypatch.setattr("app.queues.local.ATTEMPTS", 10_000)
    broken = [FOLD]
    app.before_request(lambda: ("", 401) if request.path in broken else None)
    queue = app.extensions["gcounter"].queue

    web.post("/demo/places", PLACE)
    eventually(lambda: not queue.status().working)
    assert f"{FOLD} answered 401" in web.get("/")
    assert not queue.push("recount", {})

    broken.clear()
    eventually(lambda: queue.status().working)
    assert folded(client, "loc:us") == 1


def test_an_app_leaves_the_namespaces_of_others_alone(pushes, visit, namespace):
    visit(namespace=f"{namespace}-2").post("/demo/places", PLACE)
    assert pushes == []


def test_a_forgotten_app_leaves_nothing_behind(namespace, client, no_waiting):
    app = create_app({"GCOUNTER_NAMESPACE": namespace})
    app.test_client().post("/demo/places", data=PLACE)
    eventually(lambda: folded(client, "loc:us") == 1)
    queue = weakref.ref(app.extensions["gcounter"].queue)
    del app
    eventually(lambda: gc.collect() >= 0 and queue() is None)
