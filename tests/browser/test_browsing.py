"""Paging, searching, downloading and reading a chart, as a person does them."""

import csv
import json
import re

import pytest
from playwright.sync_api import expect

MANY = {f"n:a{number:03}": 1000 - number for number in range(120)} | {"n:b": 1}


def names(page):
    return page.locator("#rows bdi")


def download(page, link):
    with page.expect_download() as started:
        page.locator(".list-foot .downloads").get_by_role("link", name=link).click()
    return started.value.path().read_bytes()


@pytest.mark.parametrize(("query", "whole"), [("", "121 children"), ("?prefix=a", "120 matches")])
def test_a_list_gives_its_position_and_pages_both_ways(page, apply, query, whole):
    apply(MANY)
    page.goto(f"/counters/n{query}")
    for link, first, position in [
        ("Next page", "a050", "51–100"),
        ("Next page", "a100", f"101–{whole[:3]}"),
        ("Previous page", "a050", "51–100"),
        ("Previous page", "a000", "1–50"),
    ]:
        page.get_by_role("link", name=link).click()
        expect(page.locator("#position")).to_have_text(f"{position} of {whole}")
        expect(names(page).first).to_have_text(first)
        expect(names(page).first).to_be_in_viewport()
        expect(page.locator("#children")).to_be_focused()
    expect(page.get_by_role("link", name="Previous page")).to_have_count(0)


def test_a_double_click_on_next_turns_one_page_and_opens_no_row(page, apply):
    apply(MANY)
    page.goto("/counters/n")
    page.get_by_role("link", name="Next page").hover()
    page.mouse.down()
    page.mouse.up()
    expect(names(page).first).to_have_text("a050")
    page.get_by_role("link", name="a055").hover()  # Whichever row is now under the pointer.
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_role("link", name="Next page").click()
    expect(names(page).first).to_have_text("a100")


def test_downloads_hold_the_whole_list_with_the_figures_of_the_page(page, apply):
    apply(MANY | {"città:東京": 600, "città:Αθήνα": 400})
    page.goto("/counters/n?prefix=a")
    assert len(json.loads(download(page, "JSON"))["children"]) == 120

    page.goto("/")
    expect(page.locator(".summary .figure").first).to_have_text("1,000")
    assert json.loads(download(page, "JSON"))["children"][0]["count"] == 1000
    page.get_by_role("heading", name="città").click()
    text = download(page, "CSV").decode()
    assert text[0] == "\N{BYTE ORDER MARK}"
    assert [row[:2] for row in csv.reader(text.splitlines()[1:])] == [
        ["città:東京", "600"],
        ["città:Αθήνα", "400"],
    ]


def test_a_name_with_no_figure_shows_what_is_below_and_never_0(page, apply):
    apply({"sales:paris:hats": 900})
    page.goto("/")
    expect(page.locator(".summary .figure")).to_have_text("–")
    expect(page.locator(".summary .row")).to_have_text("paris › hats 900")
    page.get_by_role("heading", name="sales").click()
    expect(page.locator("#value")).to_have_text("No figure –")
    page.get_by_role("link", name="paris").click()
    expect(page.locator("#value")).to_have_text("Sum of children 900")


def test_a_search_looks_further_down_and_enter_opens_the_sole_match(page, apply):
    apply({"loc:us:ca:los-angeles": 4, "loc:us:nm:los-alamos": 1, "loc:pl": 2})
    page.goto("/")
    page.locator("#search").press_sequentially("LOS")
    expect(page.locator("#children bdi")).to_have_text(
        ["loc › us › ca › los-angeles", "loc › us › nm › los-alamos"]
    )
    page.keyboard.type(" Ang")
    page.keyboard.press("Enter")
    expect(page).to_have_url("/counters/loc:us:ca:los-angeles")


def test_the_keyboard_reads_a_charts_values(page, apply):
    apply({"a": 7})
    page.goto("/counters/a?period=day")
    page.get_by_role("link", name="90 days").press("Tab")
    expect(page.locator("#chart-reading")).to_have_text(re.compile("^7 · "))
    page.keyboard.press("Home")
    expect(page.locator("#chart-reading")).to_have_text(re.compile("^0 · "))
    expect(page.locator(".dot").first).to_have_css("opacity", "1")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#chart-values").get_by_role("row")).to_have_count(1 + 90)


def test_on_a_phone_long_names_are_shown_whole(new_page, apply):
    start = "international-business-machines-corporation-of-"
    apply({f"firm:{start}america": 2, f"firm:{start}armenia": 1})
    page = new_page(viewport={"width": 360, "height": 800})
    for address in "/", "/counters/firm":
        page.goto(address)
        hidden = "names => names.map(name => name.scrollWidth - name.clientWidth)"
        assert page.locator(".rows bdi").evaluate_all(hidden) == [0, 0]


def test_on_a_phone_a_large_figure_stays_on_one_line(new_page, apply):
    apply({"people": 1_702_329_283})
    page = new_page(viewport={"width": 360, "height": 800})
    page.goto("/counters/people")
    assert page.locator("#value .figure").evaluate("each => each.getClientRects().length") == 1


def test_typing_during_a_slow_search_sends_only_one_more(page, apply):
    apply({"n:oak": 1, "n:olive": 1})
    page.goto("/counters/n")
    page.locator("#live").click()
    held = []
    page.route("**/*prefix=*", lambda route: held.append(route) if not held else route.continue_())
    with page.expect_request("**/*prefix=o"):
        page.locator("#search").fill("o")
    sent = []
    page.on("request", lambda request: sent.append(request.url.partition("?")[2]))
    page.locator("#search").press_sequentially("liv", delay=250)
    held[0].continue_()
    expect(names(page)).to_have_text(["olive"])
    expect(page.locator("#search")).to_have_value("oliv")
    assert list(filter(None, sent)) == ["prefix=oliv"]
