"""Questions that a person asks of aggregates and of dates."""

from datetime import datetime

import pytest
from google.cloud import ndb
from playwright.sync_api import expect

from tests.dashboard import shop


@pytest.fixture(autouse=True)
def sales(client):
    with client.context():
        shop.fill()


@pytest.mark.parametrize("javascript", [True, False])
def test_from_the_overview_to_a_stalls_takings_in_a_range(new_page, javascript):
    page = new_page(java_script_enabled=javascript)
    page.goto("/")
    page.get_by_role("link", name="Hats & Co").click()
    expect(page.locator("#peak")).to_have_text("Busiest day 30.80 Mon 9 Mar 2026")
    page.get_by_label("First date").fill("2026-01-15")
    page.get_by_label("Last date").fill("2026-03-31")
    page.get_by_role("button", name="Month").click()
    expect(page.locator("#value")).to_have_text("Sum 30.80 15 Jan 2026 to 31 Mar 2026")
    expect(page.locator("#peak")).to_have_text("Busiest month 30.80 Mar 2026")
    page.get_by_label("Last date").fill("")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#value")).to_have_text("Sum 35.80 From 15 Jan 2026")
    empty = "" if javascript else "&last="
    expect(page).to_have_url(f"/aggregates/takings?at=Stall%3A1&first=2026-01-15{empty}&step=month")
    page.get_by_label("Last date").fill("2026-02-02")
    page.get_by_role("link", name="All dates").click()
    expect(page.locator("#value")).to_have_text("Sum 56.79 All dates")
    for end in "First date", "Last date":
        expect(page.get_by_label(end)).to_have_value("")
    page.go_back()
    expect(page.locator("#value")).to_have_text("Sum 35.80 From 15 Jan 2026")


def test_a_total_keeps_its_own_dates_when_show_fails(page, errors):
    page.goto("/aggregates/takings?at=Stall:1")
    page.route("**/*first=*", lambda route: route.abort())
    page.get_by_label("First date").fill("2026-01-15")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#trouble")).not_to_be_empty()
    expect(page.locator("#value")).to_have_text("Sum 56.79 All dates")
    errors.clear()


def test_a_chart_of_dates_is_live_and_leaves_a_date_that_is_being_picked(page, client):
    page.goto("/aggregates/takings?at=Stall:1")
    page.get_by_label("First date").fill("2026-02-01")
    page.get_by_label("Last date").focus()
    with client.context():
        shop.Sale(stall=ndb.Key("Stall", 1), price=99, paid_at=datetime(2026, 2, 14, 12)).put()
    expect(page.locator("#peak")).to_have_text("Busiest day 99.00 Sat 14 Feb 2026")
    expect(page.get_by_label("First date")).to_have_value("2026-02-01")


def test_the_keyboard_reads_a_histogram(page):
    page.goto("/aggregates/price_bands")
    page.locator("#chart").press("Home")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#chart-reading")).to_have_text("2 · 10 to under 50")
