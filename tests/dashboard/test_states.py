"""What the dashboard makes of the catalog, with no model imported."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import gcounter
from tests.building.conftest import clock, release, tiny_limits  # noqa: F401
from tests.building.helpers import revenue, run_due_jobs, version
from tests.dashboard.depot import app, building, counted, pack, undeclared  # noqa: F401
from tests.dashboard.test_aggregates import stats
from tests.dashboard.test_metrics import scrape
from tests.dashboard.test_pages import words

# ruff: noqa: F811

PAGES = "/counters/crates", "/counters/sealed", "/aggregates/weight"


def texts(page, selector):
    return [words(element) for element in page.html.select(selector)]


def states(web):
    found = scrape(web).items()
    return {key[2]: key[3] for key, value in found if key[0] == "gcounter_state" and value}


def test_an_aggregate_is_shown_from_the_catalog_alone(web, release):
    pack(release, counted, 3)
    with release():
        overview = web.get("/")
        assert texts(overview, "#aggregates .summary") == [
            "weight 0.3 Sum of Crate.kilos, by fruit and day of packed Figs 0.3 1 group"
        ]
        assert stats(overview.click("Figs"))[-1] == "Busiest day 0.3 Mon 9 Mar 2026"
        assert texts(overview, ".state") == []
        assert set(states(web).values()) == {"ready"}


def test_no_number_is_given_while_counters_are_building(web, release, building):
    with release():
        assert texts(web.get("/"), ".summary") == [
            f"{name} Building No job is running" for name in ("weight", "crates", "sealed")
        ]
        for address in PAGES:
            page = web.get(address)
            assert "gcounter build" in texts(page, "#value")[0]
            assert texts(page, ".figure, .count") == []
        assert texts(web.get("/?prefix=figs"), ".count") == ["–"]
        assert [row["count"] for row in web.get("/download/?format=json").json["children"]] == [
            None
        ] * 3
        assert set(states(web).values()) == {"building"}
        assert "gcounter_value{" not in web.get("/metrics?below=&below=crates")
        for address in "/api/counters/crates", "/api/aggregates/weight", "/download/crates":
            assert "Crate" in web.get(address, status=503)


def test_a_page_shows_how_far_the_job_is(web, release, building):
    shown = []

    def look(progress):
        with ThreadPoolExecutor() as server:  # In the job's own thread, reads do not wait for it.
            shown.extend(texts(server.submit(web.get, "/aggregates/weight").result(), "#value"))

    with release(counted):
        gcounter.recount(fix=True, progress=look)
        assert any(re.fullmatch(r"Building .*: \d+ of \d+", text) for text in shown), shown
        assert stats(web.get("/aggregates/weight"))[0] == "Sum 3.1 All dates"


def test_what_is_no_longer_declared_says_so_and_can_be_purged(web, release, undeclared):
    with release():
        assert states(web) == {"crates:%s": "undeclared", "weight": "undeclared", "sealed": "ready"}
        assert texts(web.get("/"), ".summary") == [
            "sealed 3",
            "crates 3 No longer declared figs 3 Sum of 1 child",
        ]
        assert texts(web.get("/counters/sealed"), ".state") == []
        for address in "/counters/crates:figs", "/":
            page = web.get(address)
            assert "no longer declared on Crate" in texts(page, ".state")[0]
            for _ in range(2):
                action = page.html.select_one(".purge form")["action"]
                assert "Being purged" in web.post(action).follow()
            assert run_due_jobs() == 1
        assert texts(web.get("/"), ".summary, .state") == ["sealed 3"]


def test_a_page_from_before_it_was_declared_again_purges_nothing(web, release, undeclared):
    with release():
        form = web.get("/counters/crates").forms[0]
    with release(counted):
        assert gcounter.Counter.get_count("crates:figs") == 3
    with release():
        assert "declared again" in form.submit(status=409)
        assert gcounter.Counter.get_count("crates:figs") == 3


@pytest.mark.parametrize(("fix", "drift"), [(False, 1), (True, 0)])
def test_metrics_give_the_drift_once_it_has_been_checked(web, release, fix, drift):
    def drifts():
        found = scrape(web).items()
        return {key[2]: value for key, value in found if key[0] == "gcounter_drift_counters"}

    pack(release, counted, 3)
    with release(counted):
        assert drifts() == {}
        gcounter.Counter.incr("sealed")
        gcounter.recount(fix=fix)
        assert drifts() == {"crates:%s": 0, "sealed": drift, "weight": 0}


def test_a_conflict_is_noted_beside_the_figure(web, release):
    for default in "free", "trial":
        with release(version(default=default)) as Member:
            Member(plan="pro").put()
    with release():
        page = web.get("/counters/plan")
        assert "has two versions in use on Member" in words(page.html)
        assert texts(page, ".count") == ["Count", "2"]


def test_what_no_running_code_holds_is_marked_and_can_be_purged(web, release, clock):
    for places in 1, 2:
        clock.advance(minutes=16)
        with release(version(("plan",) * (places == 1), revenue=revenue(places=places))) as Member:
            Member(plan="pro", paid=5).put()
            Member.revenue.get()
    with release():
        template, aggregate = texts(web.get("/"), ".state")
        assert template.startswith("plan:%s is held by no running code. It was last held on ")
        assert aggregate.startswith("revenue has an earlier version on Member")
        page = web.get("/aggregates/revenue")
        [purge] = {form for form in page.forms.values() if "purge" in form.action}
        purge.submit()
        run_due_jobs()
        assert texts(web.get("/aggregates/revenue"), ".state") == []
        assert str(gcounter.aggregate("revenue").get()) == "10.00"
