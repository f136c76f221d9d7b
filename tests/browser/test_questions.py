"""Asking a new question, from the form to the live result and its purge."""

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import violations


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_a_question_goes_from_the_form_to_a_live_result(new_page, web, scheme, width):
    page = new_page(color_scheme=scheme, viewport={"width": width, "height": 800})

    def audit():
        assert violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width

    def press(name):
        page.get_by_role("button", name=name).click()

    web.post("/demo/places", {"co": "US", "reg": "CA", "ci": "Costa Mesa", "population": "110"})
    page.goto("/")
    page.get_by_role("link", name="Ask", exact=True).click()
    expect(page.get_by_role("navigation", name="Model")).not_to_contain_text("SampleProgress")
    page.get_by_role("link", name="Place", exact=True).click()
    for unneeded in page.get_by_label("Decimal places"), page.get_by_label("Dimension 2"):
        expect(unneeded).to_be_hidden()
    page.get_by_label("Function").select_option("Sum")
    page.get_by_label("Dimension 1").select_option("ranges of population")
    page.get_by_role("textbox", name="Where each range starts").fill("1000, 100")
    page.get_by_label("Property of condition 1").select_option("co")
    page.get_by_label("Value of condition 1").fill("US")
    page.get_by_label("Name", exact=True).fill("People by size")
    press("See what it costs")
    expect(page.locator("#refusal")).to_contain_text("rising order")
    audit()

    page.get_by_role("textbox", name="Where each range starts").fill("100, 1000")
    web.post("/demo/places", {"co": "PL"})
    with page.expect_response(lambda reply: "since=" in reply.url and reply.status == 200):
        pass  # An update leaves what has been typed.
    press("See what it costs")
    expect(page.locator(".stats dd")).to_have_text(["2", "Under $0.01"])
    audit()

    press("Build it")
    expect(page.locator("#standing b")).to_have_text("Ready")
    expect(page.locator(".figure")).to_have_text("110")
    expect(page.locator("#python")).to_contain_text('gcounter.Bands("population", [100, 1000])')
    audit()
    web.post("/demo/places", {"co": "US", "ci": "Boston", "population": "5000"})
    expect(page.locator(".figure")).to_have_text("5,110")

    page.get_by_text("Purge", exact=True).click()
    press("Purge for good")
    expect(page.get_by_role("heading", name="Ask a new question")).to_be_visible()
    expect(page.locator("#asked li")).to_have_count(0)
