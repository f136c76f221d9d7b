import random
from types import SimpleNamespace

import gcounter
from app.demo import traffic
from app.demo.examples import EXAMPLES
from app.demo.models import Place, Song, User
from tests.demo.reading import delete_form, open_editor, results, texts

MOVE = [
    "−1 loc:us",
    "−1 loc:us:ca",
    "−1 loc:us:ca:costa-mesa",
    "+1 loc:pl",
    "+1 loc:pl:ca",
    "+1 loc:pl:ca:costa-mesa",
]


def run(web, slug):
    return web.post(f"/demo/examples/{slug}")


def drift(client):
    with client.context():
        return gcounter.recount(User, Song, Place)


def test_confirm_an_email(web, steps):
    saved, confirmed = steps(run(web, "confirm-an-email"))
    assert "+1 confirmed_email" not in saved
    assert confirmed == ["+1 confirmed_email"]


def test_two_stale_copies_leave_once(web, steps, count):
    assert steps(run(web, "stale-copies"))[1:] == [["−1 confirmed_email"], []]
    assert count("confirmed_email") == 0


def test_the_stale_copies_show_whether_the_store_enforces_guards(web, steps, monkeypatch):
    monkeypatch.setattr("gcounter._ndb.rpc.guard", lambda mutation, version: mutation)
    assert steps(run(web, "stale-copies"))[1:] == [["−1 confirmed_email"]] * 2


def test_change_an_author(web, steps):
    assert steps(run(web, "change-an-author")) == [
        ["+1 song_author:bob-dylan"],
        ["−1 song_author:bob-dylan", "+1 song_author:joan-baez"],
    ]


def test_remove_a_codec(web, steps):
    page = run(web, "remove-a-codec")
    assert steps(page)[1] == ["−1 song_codec:aac"]
    assert results(page)[1] == [
        "Song.codec_plays now 100",
        "Song.codec_plays['mp3'] now 100",
        "Song.codec_plays['aac'] now 0",
    ]


def test_a_rollback_counts_nothing(web, steps):
    assert steps(run(web, "roll-back")) == [[]]
    assert web.get("/api/counters/").json["children"] == []


def test_the_example_moves_a_costa_mesa_of_its_own(web, steps, stored):
    web.post("/demo/places", {"co": "US", "reg": "CA", "ci": "Costa Mesa"})
    page = run(web, "move-costa-mesa")
    assert steps(page)[1] == MOVE
    assert results(page)[1] == ["Place.people['us'] now 0", "Place.people['pl'] now 113,204"]
    assert {place.made_by: place.co for place in stored(Place)} == {None: "US", "example": "PL"}


def test_all_that_an_example_stores_is_marked_as_its_own(web, stored):
    for slug in EXAMPLES:
        run(web, slug)
    assert [each.made_by for model in (User, Song, Place) for each in stored(model)] == [
        "example"
    ] * 7
    assert texts(web.get("/demo/songs"), ".maker") == ["example"] * 2


def test_a_fan_is_made_by_the_second_condition(web):
    assert results(run(web, "make-a-fan")) == [["User.fans now 0"], ["User.fans now 1"]]


def test_a_write_behind_the_librarys_back_is_drift(web, steps, client):
    page = run(web, "behind-its-back")
    assert steps(page) == [[]]
    assert "AQ" in page.html.select_one(".entities .saved").get_text()
    assert drift(client) == {"loc:aq": gcounter.Drift(0, 1)}


def test_deleting_the_uncounted_place_explains_the_negative_count(web, count):
    page = delete_form(run(web, "behind-its-back")).submit()
    assert count("loc:aq") == -1
    assert texts(page, ".below-zero")[0].startswith("loc:aq is now below zero")
    assert "Repair it" in texts(page, "#outcome button")

    counted = delete_form(web.post("/demo/places", {"co": "PL"})).submit()
    assert texts(counted, ".below-zero, #outcome button") == []


def test_traffic_is_counted_and_bounded(web, client, monkeypatch):
    monkeypatch.setattr(traffic, "SLOTS", 6)
    for _ in range(10):
        web.post("/demo/traffic", status=303)
    assert 3 <= web.get("/api/counters/loc").json["sum"] <= 6
    assert drift(client) == {}


def test_traffic_leaves_alone_what_a_visitor_has_edited(web, stored, monkeypatch):
    monkeypatch.setattr(traffic, "SLOTS", 5)
    seeded = random.Random(0)
    monkeypatch.setattr(traffic, "random", SimpleNamespace(Random=lambda: seeded))
    web.post("/demo/traffic")
    adopted = [(Place, "ci"), (Song, "title"), (User, "first_name")]
    for model, field in adopted:
        form = open_editor(web, f"{model.__name__.lower()}s")
        form[field] = "Mine"
        form.submit()
    for _ in range(12):
        web.post("/demo/traffic")
    for model, field in adopted:
        assert [getattr(each, field) for each in stored(model) if not each.made_by] == ["Mine"]


def test_traffic_takes_no_visitors_user_name(web, stored, monkeypatch):
    monkeypatch.setattr(traffic, "SLOTS", 5)
    for slot in range(5):
        web.post("/demo/users", {"uname": f"Simulated-{slot}", "email": "a@example.com"})
    web.post("/demo/traffic")
    assert [user.made_by for user in stored(User)] == [None] * 5
