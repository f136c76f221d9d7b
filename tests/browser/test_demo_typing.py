"""Nothing that a visitor types or clicks in the demo is dropped in silence."""

import pytest
from playwright.sync_api import expect


def button(page, name):
    return page.get_by_role("button", name=name)


@pytest.fixture
def places(page, web):
    for city in "Elko", "Reno", "Łódź":
        web.post("/demo/places", {"co": "US", "ci": city})
    page.goto("/demo/places")
    return page


@pytest.fixture
def hold(page):
    """Hold back the next POST. Returns the function that lets it go, or fails it."""

    def hold():
        held = []

        def intercept(route):
            if route.request.method == "POST" and not held:
                held.append(route)
            else:
                route.fallback()

        page.route("**/demo/**", intercept)
        return lambda fail=False: held[0].abort() if fail else held[0].fallback()

    return hold


def test_long_text_and_a_password_outlive_a_refusal(page, web):
    page.goto("/demo/users")
    page.get_by_label("User name").fill("x" * 231)
    page.locator("#new-email").fill("otter@example.com")
    page.get_by_label("Password").fill("sesame")
    button(page, "Save user").click()
    expect(page.locator("#new-uname-message")).to_contain_text("This has 231")
    expect(page.get_by_label("Password")).to_have_value("sesame")
    expect(page.get_by_text("Type the password again")).to_be_hidden()

    page.get_by_label("User name").fill("otter")
    with page.expect_request(lambda request: request.method == "POST") as sent:
        page.keyboard.press("Enter")
    assert sent.value.post_data_json["upass"] == "sesame"
    expect(page.get_by_label("Password")).to_have_value("")

    page.get_by_role("link", name="Edit otter").click()
    page.locator("#edit-signed_up").clear()
    button(page, "Save changes").click()
    expect(page.locator(".entity p")).to_have_text("otter@example.com")


def test_without_the_script_a_refusal_asks_for_the_password(new_page):
    page = new_page(java_script_enabled=False)
    page.goto("/demo/users")
    for field, text in ("uname", "otter"), ("email", "otter"), ("upass", "sesame"):
        page.locator(f"#new-{field}").fill(text)
    button(page, "Save user").click()
    expect(page.get_by_text("Type the password again")).to_be_visible()


def test_both_forms_outlive_whatever_else_is_done(places, web):
    page = places
    page.locator("#new-co").fill("DE")
    page.get_by_role("link", name="Edit Reno").click()
    page.locator("#edit-reg").fill("NV")

    button(page, "Delete Elko").click()
    expect(page.locator(".step > p")).to_have_text("Deleted Elko (US · no region).")
    button(page, "Move Costa Mesa").click()
    expect(page.locator(".step")).to_have_count(2)
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("link", name="Edit Łódź").click()
    page.get_by_role("searchbox").fill("reno")
    page.keyboard.press("Enter")
    expect(page.locator(".entity strong")).to_have_text(["Reno"])

    button(page, "Save changes").click()
    expect(page.locator(".entity p")).to_have_text(["US · NV"])
    expect(page.locator("#editor")).to_be_hidden()
    expect(page.locator("#new-co")).to_have_value("DE")
    expect(page).to_have_url("/demo/places?search=reno")


def test_quick_clicks_are_all_carried_out_and_all_reported(places, hold):
    release = hold()
    for city in "Elko", "Łódź":
        button(places, f"Delete {city}").click()
    release()
    expect(places.locator(".step > p bdi")).to_contain_text(["Elko", "Łódź"])
    expect(places.locator(".entity strong")).to_have_text(["Reno"])


def test_a_click_that_fails_is_not_covered_up_by_the_next(places, hold, errors):
    release = hold()
    for city in "Elko", "Łódź":
        button(places, f"Delete {city}").click()
    release(fail=True)
    expect(places.locator(".entity strong")).to_have_text(["Reno", "Elko"])
    expect(places.get_by_role("alert")).to_contain_text("may not have been saved")
    errors.clear()


@pytest.mark.parametrize(("population", "shows"), [("7", "a.chip"), ("many", ".field .error")])
def test_typing_may_go_on_while_a_form_is_on_its_way(places, hold, population, shows):
    places.get_by_label("Country").fill("DE")
    places.get_by_label("Population").fill(population)
    release = hold()
    button(places, "Save place").click()
    places.locator("#new-ci").fill("Bonn")
    release()
    expect(places.locator(shows).first).to_be_visible()
    expect(places.get_by_label("Country")).to_have_value("DE")
    expect(places.locator("#new-ci")).to_have_value("Bonn")
    expect(places.locator("#new-ci")).to_be_focused()


def test_a_lost_reply_is_reported_through_traffic_and_saving_again_is_safe(page, errors):
    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.goto("/demo/users")
    for field, text in ("uname", "otter"), ("email", "otter@example.com"), ("upass", "sesame"):
        page.locator(f"#new-{field}").fill(text)
    page.route("/demo/users", lose_the_reply, times=1)
    button(page, "Save user").click()
    expect(page.get_by_role("alert")).to_contain_text("may not have been saved")

    button(page, "Simulate traffic").click()
    expect(page.locator(".maker").nth(1)).to_have_text("traffic")
    expect(page.get_by_role("alert")).to_contain_text("may not have been saved")
    button(page, "Save user").click()
    expect(page.locator("#outcome")).to_contain_text("saved already")
    expect(page.locator("#trouble")).to_be_empty()
    errors.clear()


@pytest.mark.parametrize("waits_for_the_reply", [True, False])
def test_a_correction_during_a_slow_save_is_saved_next(places, hold, waits_for_the_reply):
    page = places
    page.get_by_role("link", name="Edit Reno").click()
    page.locator("#edit-co").fill("UA")
    release = hold()
    page.keyboard.press("Enter")
    page.locator("#edit-co").fill("US")
    page.locator("#edit-reg").fill("NV")
    if waits_for_the_reply:
        release()
        expect(page.locator("#edit .typed-since")).to_be_visible()
        page.keyboard.press("Enter")
    else:
        page.keyboard.press("Enter")
        release()
    expect(page.locator(".saved .entity p")).to_have_text("US · NV")
    expect(page.locator("#editor")).to_be_hidden()


def test_leaving_asks_first_only_while_something_is_unsaved(places):
    page, asked = places, []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    page.get_by_role("link", name="Edit Reno").click()
    page.locator("#edit-reg").fill("NV")
    with page.expect_event("dialog"):
        page.get_by_role("link", name="Songs").click(no_wait_after=True)
    button(page, "Save changes").click()
    expect(page.locator(".saved .entity p")).to_have_text("US · NV")
    page.get_by_role("link", name="Songs").click()
    expect(page.locator("h1")).to_have_text("Songs")
    assert asked == ["beforeunload"]
