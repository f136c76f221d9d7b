"""The check page, in two tabs and with much to say."""

import threading

import pytest
from playwright.sync_api import expect

from gcounter._jobs.runner import Runner
from tests.browser.accessibility import violations
from tests.exactness.models import put_raw


@pytest.fixture
def write_uncounted(web, client):
    def write(kind, rows):
        web.get("/check")  # So that the demo's counters are ready, and no build counts these.
        with client.context():
            put_raw(kind, rows)

    return write


def press(page, name):
    page.get_by_role("button", name=name).click()


def heading(page):
    return page.locator("#check h1")


def test_a_second_tab_is_shown_the_fix_that_is_running(new_page, write_uncounted, monkeypatch):
    write_uncounted("Place", {"a": {"co": "US"}})
    first, second = new_page(), new_page()
    first.goto("/check")
    press(first, "Check counters")
    expect(heading(first)).to_contain_text("wrong")
    second.goto("/check")
    second.locator("#live").click()  # Paused, so that it still offers "Check again".

    may_go_on, step = threading.Event(), Runner.step
    monkeypatch.setattr(Runner, "step", lambda worker: may_go_on.wait(60) and step(worker))
    press(first, "Fix")
    expect(heading(first)).to_have_text("Fixing the counters")
    press(second, "Check again")
    expect(heading(second)).to_have_text("Fixing the counters")
    may_go_on.set()

    expect(heading(first)).to_contain_text("Fixed")
    expect(first.locator("#declarations")).not_to_contain_text("Never checked")
    first.get_by_role("link", name="loc:us", exact=True).click()
    expect(first.locator("#value .figure")).to_have_text("1")


def test_long_findings_fit_a_phone_and_stay_open(new_page, write_uncounted, apply):
    odd = {f"{'k' * 200}{n}": {"co": "w" * 150, "population": "many"} for n in range(8)}
    write_uncounted("Place", odd)
    page = new_page(viewport={"width": 360, "height": 800})
    page.goto("/check")
    press(page, "Check counters")
    page.locator("#uncountable summary").click()
    expect(page.locator("#uncountable dd").first).to_contain_text("'many'")

    apply({"unrelated": 1})
    with page.expect_response(lambda reply: "since=" in reply.url and reply.status == 200):
        pass
    expect(page.locator("#uncountable dd").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert violations(page) == []


def test_the_doctor_shows_that_it_is_at_work(page):
    page.goto("/doctor")
    expect(page.get_by_role("progressbar")).to_be_hidden()
    page.route("/doctor", lambda route: route.fulfill(status=204))  # The page stays, as in a wait.
    page.get_by_role("button", name="Run the doctor").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
