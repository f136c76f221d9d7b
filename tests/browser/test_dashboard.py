import re

import pytest
from playwright.sync_api import expect

PLACES = {
    "loc:us": 5,
    "loc:us:ca": 3,
    "loc:us:ca:san-diego": 2,
    "loc:us:ca:costa-mesa": 1,
    "loc:us:az": 2,
}
AWKWARD = ["c#", "東京", "a/b", "/lead", "a/../b", "a//b", "?", "%", "%2F", "..", ".", "a\\b"]
AWKWARD += ["two\nlines", "cr\r\nlf", " space ", "a&b=c+d", ":colon", "nul\0"]


def names(page):
    return page.locator("#rows bdi")


def test_sample_data_then_drilling_down_and_back(page):
    page.goto("/")
    page.get_by_role("button", name="Load sample data").click()
    page.get_by_role("link", name="us 311").click()
    page.get_by_role("link", name=re.compile("^ca ")).click()
    page.wait_for_url("/counters/loc:us:ca")
    page.keyboard.press("/")
    page.keyboard.type("Costa Mesa")
    expect(names(page)).to_have_text(["costa-mesa"])
    page.keyboard.press("Enter")
    expect(page).to_have_url("/counters/loc:us:ca:costa-mesa")
    page.go_back()
    expect(page.locator("#search")).to_have_value("Costa Mesa")
    expect(names(page)).to_have_text(["costa-mesa"])


@pytest.mark.parametrize("javascript", [True, False])
def test_every_state_has_a_url_and_back_works(new_page, apply, javascript):
    apply(PLACES | {"loc:us:ak": 1})
    page = new_page(java_script_enabled=javascript)
    page.goto("/counters/loc:us")
    page.get_by_role("link", name="By name").click()
    expect(names(page)).to_have_text(["ak", "az", "ca"])
    page.get_by_role("link", name="90 days").click()
    expect(page).to_have_url("/counters/loc:us?order=name&period=day")
    expect(page.locator("#history")).not_to_contain_text("In the last hour")
    page.go_back()
    expect(page.locator("#history")).to_contain_text("In the last hour")
    page.go_back()
    expect(names(page)).to_have_text(["ca", "az", "ak"])
    page.locator("#search").fill("A")
    page.keyboard.press("Enter")
    expect(page).to_have_url("/counters/loc:us?prefix=A")
    expect(names(page)).to_have_text(["az", "ak"])


def test_back_is_followed_while_the_scripts_are_still_loading(page, apply):
    apply(PLACES | {"loc:us:ak": 1})
    page.goto("/counters/loc:us")
    page.get_by_role("link", name="By name").click()
    expect(names(page)).to_have_text(["ak", "az", "ca"])
    held = []
    page.route("**/htmx-*.js", lambda route: held.append(route), times=1)
    page.reload(wait_until="commit")
    expect(names(page)).to_have_text(["ak", "az", "ca"])
    page.evaluate("history.back()")
    page.wait_for_url("/counters/loc:us", wait_until="commit")
    held[0].continue_()
    expect(names(page)).to_have_text(["ca", "az", "ak"])


def test_every_listed_name_opens_and_can_be_searched(new_page, apply):
    for number, name in enumerate(AWKWARD, 1):
        apply({name: number, f"{name}:x": 100 + number})
    page = new_page(java_script_enabled=False)
    page.goto("/")
    links = [link.get_attribute("href") for link in page.locator("a.headline").all()]
    opened = []
    for link in links:
        page.goto(link)
        number = int(page.locator("#value .figure").inner_text())
        api = page.locator("#usage a").get_attribute("href")
        page.locator("#search").fill("x")
        page.keyboard.press("Enter")
        expect(page.locator("#value .figure")).to_have_text(str(100 + number))
        opened.append((number, page.goto(api).json()["name"]))
    assert sorted(opened) == list(enumerate(AWKWARD, 1))


def test_an_update_flashes_its_row_and_keeps_focus_typing_and_scroll(page, apply):
    apply({f"n:a{number:02}": 100 - number for number in range(40)})
    page.goto("/counters/n")
    page.evaluate("""() => {
        window.flashed = [];
        const animate = Element.prototype.animate;
        Element.prototype.animate = function (...args) {
            flashed.push(this.querySelector("bdi")?.textContent ?? "figure");
            return animate.apply(this, args);
        };
    }""")
    page.locator("#search").press_sequentially("a")
    expect(page).to_have_url("/counters/n?prefix=a")
    page.evaluate("scrollTo(0, 300)")
    apply({"n:a01": 50})
    expect(names(page).first).to_have_text("a01")
    assert page.evaluate("[scrollY, flashed]") == [300, ["figure", "a01"]]
    page.keyboard.type("0")
    expect(names(page)).to_have_count(10)

    link = page.get_by_role("link", name="a05")
    link.focus()
    apply({"n:a05": 500})
    expect(names(page).first).to_have_text("a05")
    expect(link).to_be_focused()


def test_polling_pauses_stops_when_hidden_and_slows_when_quiet(page):
    page.clock.install(time=0)
    page.goto("/")
    page.clock.pause_at(30)
    # Count the polls and answer them at once, so that only the page's own clock matters.
    page.evaluate("() => { window.polls = 0; htmx.ajax = async () => { polls++ } }")

    def polls_in(seconds):
        page.evaluate("polls = 0")
        page.clock.run_for(seconds * 1000)
        return page.evaluate("polls")

    def hide(hidden):
        page.evaluate(
            """(value) => {
                Object.defineProperty(document, "hidden", {value, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    page.get_by_role("button", name="Live").click()
    assert polls_in(10) == 0
    page.get_by_role("button", name="Paused").click()
    assert polls_in(10) == 10
    hide(True)
    assert polls_in(10) == 0
    hide(False)
    assert polls_in(10) == 10
    polls_in(300)
    assert polls_in(80) == 10


def test_a_sign_in_page_in_place_of_an_update_is_not_taken_for_live(page):
    page.goto("/")
    page.route("**/?since=*", lambda route: route.fulfill(body="<h1>Sign in</h1>"))
    expect(page.locator("#live")).to_have_text("Stopped")
    expect(page.get_by_role("alert")).to_contain_text("unexpected answer")


def test_the_name_and_its_line_of_python_can_be_copied(new_page, apply):
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto('/counters/it\'s "x"')
    for button, text in [
        ("#copy-name", 'it\'s "x"'),
        ("#copy-python", 'gcounter.Counter.get_count("it\'s \\"x\\"")'),
    ]:
        page.locator(button).click()
        expect(page.locator(f"{button} .icon-tick")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()") == text
