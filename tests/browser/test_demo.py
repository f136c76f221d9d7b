import re

import pytest
from playwright.sync_api import expect

from tests.demo.reading import delete_form


def button(page, name):
    return page.get_by_role("button", name=name)


@pytest.mark.parametrize("javascript", [True, False])
def test_a_song_is_refused_saved_edited_and_deleted(new_page, javascript):
    page = new_page(java_script_enabled=javascript)
    page.goto("/demo/songs")
    page.get_by_label("Title").fill("Isis")
    page.get_by_label("Codecs").fill("mp3; aac")
    page.get_by_label("Plays").fill("lots")
    button(page, "Save song").click()
    expect(page.locator("#new-plays-message")).to_contain_text("whole number")
    expect(page.get_by_label("Plays")).to_be_focused()

    page.get_by_label("Plays").fill("")
    page.keyboard.press("Enter")
    expect(page.locator("a.chip")).to_have_text(["+1 song_codec:aac", "+1 song_codec:mp3"])
    expect(page.get_by_label("Title")).to_have_value("")

    page.get_by_role("link", name="Edit Isis").click()
    page.locator("#edit-codecs").fill("mp3")
    button(page, "Save changes").click()
    expect(page.locator("a.chip")).to_have_text(["−1 song_codec:aac"])

    button(page, "Delete Isis").click()
    page.get_by_role("link", name="−1 song_codec:mp3").click()
    expect(page.locator("#value .figure")).to_have_text("0")


def test_the_focus_follows_the_work(page, web):
    web.post("/demo/places", {"co": "PL", "ci": "Łódź"})
    page.goto("/demo/places")
    edit = page.get_by_role("link", name="Edit Łódź")
    edit.press("Enter")
    expect(page.locator("#edit-co")).to_be_focused()
    page.get_by_role("link", name="Cancel").press("Enter")
    expect(edit).to_be_focused()

    page.get_by_label("Country").fill(" ")
    page.keyboard.press("Enter")
    expect(page.locator("#new-co-message")).to_be_visible()
    button(page, "Move Costa Mesa").press("Enter")
    expect(page.locator("#outcome")).to_be_focused()


def test_a_double_click_saves_once_and_deletes_once(page, web):
    web.post("/demo/places", {"co": "PL", "ci": "Łódź"})
    page.goto("/demo/places")
    page.get_by_label("Country").fill("US")
    button(page, "Save place").dblclick(delay=150)
    expect(page.locator("a.chip")).to_have_text(["+1 loc:us"])
    expect(page.locator(".entity")).to_have_count(2)
    button(page, "Delete").first.dblclick(delay=150)
    expect(page.locator("a.chip")).to_have_text(["−1 loc:us"])
    page.reload()
    expect(page.locator(".entity strong")).to_have_text(["Łódź"])


def test_typing_survives_examples_updates_and_a_failed_save(page, web, errors):
    page.goto("/demo/places")
    page.get_by_label("Country").fill("DE")
    button(page, "Move Costa Mesa").click()
    expect(page.locator("#counters bdi")).to_have_text(["pl"])
    web.post("/demo/places", {"co": "FR"})
    expect(page.locator("#counters bdi")).to_have_text(["fr", "pl"])
    assert errors == []

    outage = '<p id="problem">Datastore kept failing.</p>'
    page.route("/demo/places", lambda route: route.fulfill(status=503, body=outage), times=1)
    button(page, "Save place").click()
    expect(page.get_by_role("alert")).to_contain_text("Datastore kept failing.")
    button(page, "Save place").click()
    expect(page.locator("a.chip")).to_have_text(["+1 loc:de"])
    expect(page.locator("#trouble")).to_be_empty()
    errors.clear()


def test_two_tabs_see_each_others_edits_and_undo_none(new_page, web):
    web.post("/demo/places", {"co": "US", "reg": "CA", "ci": "Reno"})
    first, second = new_page(), new_page()
    for tab in first, second:
        tab.goto("/demo/places")
        tab.get_by_role("link", name="Edit Reno").click()
    second.locator("#edit-population").fill("7")
    second.mouse.move(0, 0)
    first.locator("#edit-reg").fill("NV")
    button(first, "Save changes").click()
    expect(second.locator(".entity p")).to_have_text("US · NV")

    button(second, "Save changes").click()
    expect(second.locator("#conflict")).to_contain_text("Region: from “CA” to “NV”")
    expect(second.locator("#conflict")).to_be_focused()
    first.locator("#live").click()  # Pause, so that its row goes stale.
    button(second, "Save changes").click()
    expect(second.locator(".entity p")).to_have_text("US · NV · 7 people")

    button(first, "Delete Reno").click()
    expect(first.locator("#outcome")).to_contain_text("was not deleted")
    expect(first.locator(".entity p")).to_have_text("US · NV · 7 people")


def test_a_sample_city_is_found_by_pages_by_search_and_from_its_counter(page):
    page.goto("/demo/places")
    button(page, "Move Costa Mesa").click()
    expect(page.locator(".maker")).to_have_text(["example"])
    button(page, "Load sample data").click()
    expect(page.locator("#sample")).to_contain_text("The sample data is loaded")
    for name, position in ("Next", "11–20"), ("Next", "21–30"), ("Previous", "11–20"):
        page.get_by_role("link", name=f"{name} page").click(delay=50)
        expect(page.locator("#position")).to_have_text(position)
        page.mouse.move(0, 0)

    page.keyboard.press("/")
    page.keyboard.type("san francisco")
    expect(page.locator(".entity p")).to_have_text(["US · CA · 827,526 people"])

    page.goto("/counters/loc:us:ca:costa-mesa")
    page.get_by_role("link", name="Show the entities counted here").click()
    expect(page.locator(".entity p")).to_have_text(["US · CA · 113,204 people"])
    page.get_by_role("searchbox").fill("costa")
    expect(page).to_have_url(re.compile("search=costa"))
    page.get_by_role("link", name="Show the others too").click()
    expect(page.locator(".maker")).to_have_text(["sample", "example"])


def test_a_write_behind_the_librarys_back_is_found_and_fixed(page):
    page.goto("/demo/places")
    button(page, "Write behind").click()
    button(page, "Only check").click()
    expect(page.locator(".drift td")).to_have_text(["loc:aq", "0", "1", "+1"])
    button(page, "Fix 1 counter").click()
    expect(page.locator("h1")).to_have_text("Fixed 1 counter")
    button(page, "Check again").click()
    expect(page.locator("h1")).to_have_text("Every counter is right")


def test_simulated_traffic_moves_the_dashboard_then_stops_by_itself(page):
    page.clock.install()
    page.goto("/")
    switch = button(page, "Simulate traffic")
    switch.click()
    page.get_by_role("heading", name="loc", exact=True).click()
    expect(page).to_have_url("/counters/loc")
    expect(switch).to_have_attribute("aria-pressed", "true")
    figure = page.locator("#value .figure")
    expect(figure).not_to_have_text(figure.inner_text())
    page.clock.set_system_time(page.evaluate("Date.now()") / 1000 + 61)
    expect(switch).to_have_attribute("aria-pressed", "false")


def test_without_the_script_a_reload_does_nothing_again(new_page, web):
    page = new_page(java_script_enabled=False)
    page.goto("/demo/places")
    page.get_by_label("Country").fill("US")
    button(page, "Save place").click()
    expect(page.locator("a.chip")).to_have_text(["+1 loc:us"])
    delete_form(web.get("/demo/places")).submit()
    page.reload()
    expect(page.locator(".entity")).to_have_count(0)

    button(page, "Move Costa Mesa").click()
    expect(page.locator(".step")).to_have_count(2)
    page.reload()
    expect(page.locator(".entity")).to_have_count(1)


def test_a_place_saved_during_a_search_is_shown(page, web):
    web.post("/demo/places", {"co": "US", "ci": "Reno"})
    page.goto("/demo/places")
    page.get_by_role("searchbox").fill("reno")
    expect(page).to_have_url("/demo/places?search=reno")
    page.get_by_label("Country").fill("DE")
    page.locator("#new-ci").fill("Bonn")
    button(page, "Save place").click()
    expect(page.locator(".entity strong")).to_have_text(["Bonn", "Reno"])
    expect(page.get_by_role("searchbox")).to_have_value("")
    expect(page).to_have_url("/demo/places")


def test_today_is_the_visitors_own_day(new_page):
    page = new_page(timezone_id="America/Los_Angeles")
    page.clock.set_fixed_time("2026-03-10T03:00:00Z")
    page.goto("/demo/users")
    page.get_by_label("User name").fill("otter")
    page.locator("#new-email").fill("otter@example.com")
    button(page, "Save user").click()
    expect(page.locator(".entity p")).to_contain_text("2026-03-09")
    button(page, "Confirm an email").click()
    expect(page.locator(".entity p")).to_contain_text(["2026-03-09"] * 2)


@pytest.mark.parametrize("width", [360, 1280])
def test_a_long_figure_breaks_neither_its_label_nor_itself(new_page, web, width):
    web.post("/demo/songs", {"author": "Radiohead", "codecs": "vorbis", "plays": 2**63 - 1})
    page = new_page(viewport={"width": width, "height": 800})
    broken = """elements => elements.filter(element => {
        const range = document.createRange();
        range.selectNodeContents(element);
        return new Set([...range.getClientRects()].map(line => line.top)).size > 1;
    }).map(element => element.textContent)"""
    for address in "/demo/songs", "/", "/counters/plays":
        page.goto(address)
        words = page.locator(
            ".rows bdi, .rows .count, .figure, #change dd, .counter-group > .row .track"
        )
        assert words.count() > 1 and words.evaluate_all(broken) == []
