from datetime import timedelta

import pytest

import gcounter
from gcounter.tasks import _checks


@pytest.fixture
def pushed(app, monkeypatch):
    """Hold back the queue's tasks, for the test to deliver."""
    tasks = []
    upkeep = app.extensions["gcounter"].upkeep
    upkeep.close()
    monkeypatch.setattr(upkeep.queue, "push", lambda task: tasks.append(task.arguments) or True)
    return tasks


@pytest.fixture
def deliver(web):
    return lambda arguments: web.post("/tasks/recount", arguments, status=204)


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

    page.forms[1].submit("fix")
    deliver(pushed.pop())
    assert heading(web.get("/check")) == "Fixed 1 counter"
    assert web.get("/api/counters/loc:us").json["count"] == 1
    assert web.get("/api/counters/not-declared").json["count"] == 1


def test_a_second_click_or_delivery_does_nothing(web, apply, pushed, deliver):
    apply({"loc:us": 4})
    web.post("/check", {"fix": "yes"})
    web.post("/check", {"fix": "yes"})
    [arguments] = pushed
    deliver(arguments)
    deliver(arguments)
    deliver({"run": "an-earlier-one"})
    assert heading(web.get("/check")) == "Fixed 1 counter"


def test_progress_shows_while_it_runs(app, web, pushed, deliver, monkeypatch):
    seen = []

    def recount(fix, progress):
        progress(gcounter.Progress("Scanning Place", 1200, 5000))
        seen.append(app.test_client().get("/check").text)
        return {}

    monkeypatch.setattr(gcounter, "recount", recount)
    web.post("/check")
    deliver(pushed.pop())
    assert "Scanning Place: 1,200 of 5,000" in seen[0]


def test_with_no_queue_it_runs_in_the_request(app, web, monkeypatch):
    monkeypatch.setattr(app.extensions["gcounter"].upkeep.queue, "push", lambda task: False)
    assert heading(web.post("/check").follow()) == "Every counter is right"


def test_after_a_lost_task_the_next_try_does_without_the_queue(web, pushed, monkeypatch):
    web.post("/check")
    monkeypatch.setitem(_checks.PATIENCE, "queued", timedelta(microseconds=1))
    assert "has not delivered" in web.get("/check")
    assert heading(web.post("/check").follow()) == "Every counter is right"


@pytest.mark.parametrize("error", [gcounter.SnapshotExpired, KeyError])
def test_a_failure_is_shown(web, pushed, deliver, monkeypatch, error):
    def recount(fix, progress):
        raise error("The scan outlived its snapshot.")

    monkeypatch.setattr(gcounter, "recount", recount)
    web.post("/check")
    deliver(pushed.pop())
    assert "The scan outlived its snapshot." in web.get("/check")


def test_a_long_list_says_that_it_is_cut(web, apply, pushed, deliver):
    apply({f"loc:c{number}": 1 for number in range(230)})
    web.post("/check")
    deliver(pushed.pop())
    page = web.get("/check")
    assert (heading(page), len(table(page))) == ("230 counters are wrong", 200)
    assert "the first 200" in page


def test_with_no_models_it_says_so(web, pushed, monkeypatch):
    monkeypatch.setattr(gcounter, "tracked_models", list)
    assert heading(web.post("/check").follow()) == "There are no models to check"
    assert not pushed
