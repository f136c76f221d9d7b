import contextlib

import pytest

import gcounter
from app import create_app
from tests.building.conftest import clock, release  # noqa: F401
from tests.exactness.models import put_raw
from tests.platform.processes import eventually


@pytest.fixture
def pushed(app, monkeypatch):
    """Hold back the queue's tasks, for the test to deliver."""
    tasks = []
    upkeep = app.extensions["gcounter"].upkeep
    monkeypatch.setattr(upkeep.queue, "push_later", lambda *push: None)
    monkeypatch.setattr(upkeep.queue, "push", lambda task: tasks.append(task.arguments) or True)
    return tasks


@pytest.fixture
def deliver(web):
    return lambda arguments: web.post("/tasks/recount", arguments, status=204)


@pytest.fixture
def write_uncounted(web, client):
    def write(countries):
        web.get("/api/counters/loc")
        with client.context():
            put_raw("Place", {co: {"co": co} for co in countries})

    return write


def heading(page):
    return page.html.select_one("#check h1").get_text()


def table(page):
    return [row.get_text(" ").split() for row in page.html.select(".drift tbody tr")]


def test_a_check_lists_drift_and_the_button_fixes_it(web, apply, pushed, deliver):
    web.post("/demo/places", {"co": "US"})
    apply({"loc:us": 4, "not-declared": 1})
    assert heading(web.post("/check").follow()) == "Checking the counters"
    deliver(pushed.pop())
    page = web.get("/check")
    assert (heading(page), table(page)) == ("1 counter is wrong", [["loc:us", "5", "1", "−4"]])
    assert web.get("/api/counters/loc:us").json["count"] == 5

    page.forms["start-fix"].submit()
    deliver(pushed.pop())
    assert heading(web.get("/check")) == "Fixed 1 counter"
    assert web.get("/api/counters/loc:us").json["count"] == 1
    assert web.get("/api/counters/not-declared").json["count"] == 1


def test_a_second_click_or_delivery_does_nothing(web, write_uncounted, pushed, deliver):
    write_uncounted(["us"])
    web.post("/check", {"fix": "yes"})
    web.post("/check", {"fix": "yes"})
    [arguments] = pushed
    deliver(arguments)
    deliver(arguments)
    deliver({"job": "an-earlier-one"})
    assert heading(web.get("/check")) == "Fixed 1 counter"


def test_with_no_queue_it_runs_on_a_thread(app, web, monkeypatch):
    monkeypatch.setattr(app.extensions["gcounter"].upkeep.queue, "push", lambda task: False)
    web.post("/demo/places", {"co": "US"})
    web.post("/check")
    eventually(lambda: heading(web.get("/check")) == "Every counter is right")


def test_after_a_lost_task_the_page_takes_the_check_up(web, pushed, timings):
    web.post("/demo/places", {"co": "US"})
    web.post("/check")
    timings(job_lease=1)
    eventually(lambda: heading(web.get("/check")) == "Every counter is right")


@pytest.mark.parametrize("error", [gcounter.SnapshotExpired, KeyError])
def test_a_failure_is_shown(web, pushed, deliver, monkeypatch, error):
    def sources(scope):
        raise error("The scan outlived its snapshot.")

    monkeypatch.setattr("gcounter._jobs.planning.sources", sources)
    web.post("/check")
    deliver(pushed.pop())
    assert "The scan outlived its snapshot." in web.get("/check")


def test_a_long_list_says_that_it_is_cut(web, write_uncounted, pushed, deliver):
    write_uncounted(f"c{number}" for number in range(230))
    web.post("/check")
    deliver(pushed.pop())
    page = web.get("/check")
    assert (heading(page), len(table(page))) == ("230 counters are wrong", 100)
    assert "the first 100" in page


def test_with_no_declarations_it_says_so(release, namespace):  # noqa: F811
    with release():
        app = create_app({"GCOUNTER_NAMESPACE": namespace, "GCOUNTER_DEMO": False})
        with contextlib.closing(app.extensions["gcounter"]):
            page = app.test_client().post("/check", follow_redirects=True)
    assert "There are no declarations to check" in page.text
