"""Edits and deletes apply to what the visitor saw, or say what has changed."""

import threading

import pytest

from app.demo import edits
from app.demo.models import Place, User
from tests.demo.reading import delete_form, open_editor, texts, titles

COSTA_MESA = {"co": "US", "reg": "CA", "ci": "Costa Mesa"}
OTTER = {"uname": "otter", "email": "otter@example.com"}


def save(form, status=200, **fields):
    for name, value in fields.items():
        form[name] = value
    return form.submit(status=status)


@pytest.fixture
def tabs(web):
    """Two edit forms of one place."""
    web.post("/demo/places", COSTA_MESA)
    return open_editor(web, "places"), open_editor(web, "places")


def test_a_second_tab_is_told_of_the_firsts_edit_and_keeps_it(tabs, stored):
    save(tabs[0], reg="NV", population="7")
    refused = save(tabs[1], 409, ci="Reno", population="8")
    assert texts(refused, "#editor .changes li") == [
        "Region: from “CA” to “NV”",
        "Population: from nothing to “7”",
    ]
    assert stored(Place)[0].ci == "Costa Mesa"
    save(refused.forms["edit"])
    [place] = stored(Place)
    assert (place.reg, place.ci, place.population) == ("NV", "Reno", 8)


def test_a_form_that_was_refused_still_knows_what_it_saw(tabs):
    save(tabs[0], reg="NV")
    save(save(tabs[1], 422, co="").forms["edit"], 409, co="US")


def test_an_edit_sent_twice_is_saved_already(tabs):
    save(tabs[0], reg="NV")
    assert "saved already" in save(tabs[0])


def test_a_form_that_stays_open_overwrites_its_own_save_and_no_other(web, tabs, stored):
    save(tabs[0], reg="NV")
    refused = save(tabs[0], 422, reg="CA", population="many")
    save(refused.forms["edit"], population="7")
    [place] = stored(Place)
    assert (place.reg, place.population) == ("CA", 7)

    save(open_editor(web, "places"), ci="Irvine")
    save(tabs[0], 409, population="8")


def test_a_renamed_user_is_reported_as_renamed(web, stored):
    web.post("/demo/users", OTTER)
    listed = web.get("/demo/users")
    first, second = open_editor(web, "users"), open_editor(web, "users")
    save(first, uname="heron", upass="sesame", confirmed=True)
    web.post("/demo/users", OTTER)  # Someone else takes the old name.

    refused = save(second, 409, first_name="Ann")
    for page in refused, delete_form(listed).submit(status=409):
        assert texts(page, ".changes li") == [
            "User name: from “otter” to “heron”",
            "Password: changed",
            "Email is confirmed: from “no” to “yes”",
        ]
    save(refused.forms["edit"])
    assert {user.uname: (user.first_name, user.confirmed) for user in stored(User)} == {
        "heron": ("Ann", True),
        "otter": (None, False),
    }


def test_delete_spares_a_row_that_has_changed_and_names_what_it_deletes(web, tabs, stored):
    stale = web.get("/demo/places")
    save(tabs[0], ci="Irvine")
    refused = delete_form(stale).submit(status=409)
    assert "was not deleted" in refused and titles(refused) == ["Irvine"]
    assert texts(delete_form(refused).submit(), ".step > p") == ["Deleted Irvine (US · CA)."]
    assert stored(Place) == []


def test_what_was_typed_for_a_deleted_place_can_be_saved_as_a_new_one(web, tabs, stored):
    listed = web.get("/demo/places")
    delete_form(listed).submit()
    refused = save(tabs[0], 404, co="PL")
    others = web.get(tabs[0].action, status=404), delete_form(listed).submit(status=404)
    assert all("has been deleted" in page for page in (refused, *others))
    assert stored(Place) == []

    invalid = save(refused.forms["edit"], 422, population="many")
    saved = save(invalid.forms["edit"], population="1")
    assert [place.co for place in stored(Place)] == ["PL"]
    assert [part["id"] for part in saved.html.select("[data-answer]")] == ["editor", "outcome"]


@pytest.mark.slow("local")  # On the emulator the delete would wait for the save's lock.
def test_a_save_does_not_bring_back_what_was_deleted_after_its_read(app, tabs, stored, monkeypatch):
    put = edits._put

    def delete_first(entity):
        monkeypatch.undo()
        deleting = threading.Thread(
            target=app.test_client().post, args=[f"{tabs[0].action}/delete"]
        )
        deleting.start()
        deleting.join()
        return put(entity)

    monkeypatch.setattr(edits, "_put", delete_first)
    save(tabs[0], 404, ci="Irvine")
    assert stored(Place) == []


@pytest.mark.parametrize("seen", ["", "{", "[]", '{"co": "US"}', "[" * 9999])
def test_a_mangled_seen_is_400(web, tabs, seen):
    assert "Reload the page" in web.post(tabs[0].action, {"co": "PL", "seen": seen}, status=400)


def test_the_list_follows_an_edit_that_moves_no_counter(app, web):
    app.extensions["gcounter"].upkeep.close()  # Or a fold would change the page too.
    web.post("/demo/songs", {"title": "Isis"})
    poll = web.get("/demo/songs").html.select_one("#status")["data-poll"]
    web.get(poll, status=204)
    save(open_editor(web, "songs"), title="Sara")
    assert titles(web.get(poll)) == ["Sara"]


def test_the_list_follows_a_delete_that_moves_no_counter(app, web):
    app.extensions["gcounter"].upkeep.close()
    web.post("/demo/users", OTTER)
    save(open_editor(web, "users"), signed_up="")
    uncounted = delete_form(web.get("/demo/users"))
    web.post("/demo/users", OTTER | {"uname": "heron"})
    poll = web.get("/demo/users").html.select_one("#status")["data-poll"]
    uncounted.submit()
    assert titles(web.get(poll)) == ["heron"]
