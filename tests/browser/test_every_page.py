"""Each page in each of its states: no finding by axe-core, and nothing wider than the screen."""

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import violations
from tests.dashboard import shop


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_every_page_is_accessible_and_fits(new_page, web, apply, client, scheme, width):
    page = new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
    findings = []

    def audit(address=None):
        if address:
            page.goto(address)
        for live in page.locator("#live").all():
            live.click()  # Pause, so that no row is caught in a flash.
        findings.extend((page.url, *each) for each in violations(page))
        if page.evaluate("document.documentElement.scrollWidth") > width:
            findings.append((page.url, "too wide"))

    def click(name, shows):
        page.get_by_role("button", name=name).click()
        expect(page.locator(shows).first).to_be_visible()

    for address in "/", "/counters/unknown", "/check", "/nothing":
        audit(address)

    for example in "stale-copies", "remove-a-codec", "behind-its-back":
        web.post(f"/demo/examples/{example}")
    long = "w" * 300
    apply(
        {
            long: -(2**62),
            f"{long}:{long}": 2**62,
            "w" * 299: 123_456_789,
            "loc:us": 3,
            "loc:us:ca": 1,
            "loc:us::x": 1,
        }
    )
    for address in "/", "/counters/loc:us", f"/counters/{long}", "/?prefix=none", "/demo/songs":
        audit(address)

    with client.context():
        shop.fill()
    for address in "takings", "takings?at=Stall:1&first=2026-01-01", "price_bands":
        audit(f"/aggregates/{address}")
    audit("/aggregates/newcomers?range=year&by=favorite_count&filter=confirmed != null")

    page.goto("/demo/places")
    click("Move Costa Mesa", shows="a.chip")
    audit()

    page.goto("/demo/plays")
    click("Jolene", shows="#recorded")
    audit()

    page.goto("/demo/users")
    page.locator("a[title=Edit]").click()
    page.locator("#edit-email").fill("no address")
    click("Save changes", shows=".error")
    audit()

    page.goto("/check")
    click("Check counters", shows=".drift")
    audit()

    audit("/doctor")
    click("Run the doctor", shows=".findings")
    audit()

    assert findings == []
