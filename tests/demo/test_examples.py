import csv
from collections import Counter
from pathlib import Path

import gcounter
from app.demo import sample
from app.demo.models import Place, Song, User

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


def test_remove_a_codec(web, steps):
    assert steps(run(web, "remove-a-codec"))[1] == ["−1 song_codec:aac"]


def test_a_rollback_counts_nothing(web, steps):
    assert steps(run(web, "roll-back")) == [[]]
    assert web.get("/api/counters/").json["children"] == []


def test_costa_mesa_is_moved_or_first_saved(web, steps):
    web.post("/demo/places", {"co": "us", "reg": "ca", "ci": "Costa Mesa"})
    assert steps(run(web, "move-costa-mesa")) == [MOVE]
    assert steps(run(web, "move-costa-mesa"))[1] == MOVE


def test_a_write_behind_the_librarys_back_is_drift(web, steps, client):
    page = run(web, "behind-its-back")
    assert steps(page) == [[]]
    assert "AQ" in page.html.select_one(".entities .saved").get_text()
    assert drift(client) == {"loc:aq": gcounter.Drift(0, 1)}


def test_the_sample_matches_its_file_and_loads_once(web, client):
    with Path(sample.__file__).with_name("data").joinpath("cities.csv").open(encoding="utf-8") as f:
        countries = Counter(f"loc:{city['country'].lower()}" for city in csv.DictReader(f))
    for _ in range(2):
        web.post("/demo/sample", status=303)
        children = web.get("/api/counters/loc?limit=1000").json["children"]
        assert {child["name"]: child["count"] for child in children} == countries
    assert countries.total() == 1000
    assert drift(client) == {}


def test_traffic_is_counted_and_bounded(web, client, monkeypatch):
    monkeypatch.setattr(sample, "TRAFFIC_SLOTS", 6)
    for _ in range(10):
        web.post("/demo/traffic", status=303)
    assert 3 <= web.get("/api/counters/loc").json["sum"] <= 6
    assert drift(client) == {}
