"""A page says that it is live only while it is, and says truly what is wrong."""

import time
from types import SimpleNamespace

import pytest
from flask import redirect
from google.api_core.exceptions import ServiceUnavailable
from playwright.sync_api import expect

import gcounter
from app.access import Access
from app.dashboard import errors as error_pages
from app.dashboard import history


def names(page):
    return page.locator("#rows bdi")


@pytest.fixture
def lost_requests(errors):
    """Chromium logs each request that a test makes fail."""
    yield
    errors[:] = [each for each in errors if "net::ERR" not in each]


def test_a_quiet_page_moves_on_with_the_clock(page, apply, client, monkeypatch):
    apply({"a": 7})
    with client.context():
        gcounter.fold()
    page.goto("/counters/a")
    expect(page.locator("#change")).to_have_text("In the last hour +7")
    monkeypatch.setattr(history, "time", SimpleNamespace(time=lambda: time.time() + 7200))
    monkeypatch.setattr("gcounter._process.process.clock", history.time.time)
    expect(page.locator("#change")).to_have_text("In the last hour 0")


@pytest.mark.parametrize("verdict", [False, redirect("/sign-in")], ids=["403", "redirect"])
def test_a_signed_out_page_stops_asking_until_it_is_resumed(page, app, verdict):
    page.clock.install()
    page.goto("/")
    page.get_by_role("button", name="Simulate traffic").click()
    app.extensions["gcounter"].access = Access(lambda: verdict)
    expect(page.get_by_role("alert")).to_contain_text("You are signed out")
    expect(page.locator("#live")).to_have_text("Stopped")
    expect(page.locator("#traffic button")).to_have_attribute("aria-pressed", "false")

    page.evaluate("document.addEventListener('htmx:config:request', () => (window.asked = true))")
    page.clock.run_for(30_000)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    assert not page.evaluate("window.asked")

    app.extensions["gcounter"].access = Access()
    page.locator("#live").click()
    expect(page.locator("#trouble")).to_be_empty()
    expect(page.locator("#live")).to_have_text("Live")


def test_the_outage_page_comes_back_by_itself(page, apply, errors, monkeypatch):
    def backlog(name=""):
        raise ServiceUnavailable("down")

    apply({"a": 7})
    monkeypatch.setattr(error_pages, "RETRY_SECONDS", 1)
    with monkeypatch.context() as outage:
        outage.setattr(gcounter, "backlog", backlog)
        page.goto("/counters/a")
        expect(page.locator("h1")).to_have_text("The store is not answering")
    expect(page.locator("#value")).to_have_text("Count 7")
    errors[:] = [each for each in errors if "status of 503" not in each]


def test_the_banner_of_a_failed_click_goes_once_the_server_answers(page, apply, lost_requests):
    apply({"n:a": 1})
    page.clock.install()
    page.goto("/counters/n")
    page.route("**/*order=name", lambda route: route.abort(), times=1)
    page.get_by_role("link", name="By name").click()
    expect(page.get_by_role("alert")).to_contain_text("Your last click did not go through")
    page.clock.fast_forward(5000)
    expect(page.locator("#trouble")).to_be_empty()


def test_a_search_whose_request_was_lost_is_applied_all_the_same(page, apply, lost_requests):
    apply({"n:a": 2, "n:b": 1})
    page.goto("/counters/n")
    page.route("**/*prefix=b", lambda route: route.abort(), times=1)
    page.locator("#search").fill("b")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(names(page)).to_have_text(["b"])


def test_the_page_stays_put_when_the_focused_row_changes_rank(page, apply):
    apply({f"n:a{number:02}": 100 - number for number in range(50)})
    page.goto("/counters/n")
    link = page.get_by_role("link", name="a45")
    link.focus()
    scrolled = page.evaluate("scrollY")
    apply({"n:a45": 500})
    expect(names(page).first).to_have_text("a45")
    expect(link).to_be_focused()
    assert page.evaluate("scrollY") == scrolled > 500
