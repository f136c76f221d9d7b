"""Counters that are building, or no longer declared."""

from playwright.sync_api import expect

import gcounter
from tests.browser.accessibility import violations
from tests.building.conftest import clock, release, tiny_limits  # noqa: F401
from tests.building.helpers import run_due_jobs
from tests.dashboard.depot import app, building, counted, pack, undeclared  # noqa: F401

# ruff: noqa: F811


def test_numbers_take_the_place_of_progress_when_the_build_ends(new_page, release, building):
    overview, group = new_page(), new_page()
    with release(counted):
        overview.goto("/")
        group.goto("/aggregates/weight")
        expect(overview.locator(".unready strong")).to_have_text(["Building"] * 3)
        expect(group.locator("#value")).to_contain_text("Building")
        gcounter.recount(fix=True)
        expect(overview.locator(".figure")).to_have_text(["3.1", "31", "31"])
        expect(group.locator("#value dd")).to_have_text("3.1 All dates")
        expect(overview.locator(".state")).to_have_count(0)
        for page in overview, group:
            page.close()


def test_purging_takes_a_second_click(new_page, release, undeclared):
    page = new_page(viewport={"width": 360, "height": 800})
    with release():
        page.goto("/")
        notice = page.get_by_role("note").filter(has_text="crates:%s")
        expect(notice.get_by_role("button", name="Purge for good")).to_be_hidden()
        notice.get_by_text("Purge", exact=True).click()
        assert violations(page) == []
        notice.get_by_role("button", name="Purge for good").click()
        expect(notice).to_contain_text("Being purged")
        run_due_jobs()
        expect(page.locator(".summary h2")).to_have_text(["sealed"])
        page.close()


def test_a_page_of_something_purged_says_so(page, web, release, clock):
    pack(release, counted, 3)
    clock.advance(minutes=16)
    with release():
        page.goto("/aggregates/weight")
        web.post(web.get("/aggregates/weight").html.select_one(".purge form")["action"])
        run_due_jobs()
        expect(page.get_by_role("alert")).to_contain_text("It may have been purged")
        expect(page.locator("#live")).to_have_text("Stopped")
