from collections import Counter

import pytest
from google.api_core.exceptions import PermissionDenied

import gcounter
from app.demo import inventions, sample
from app.demo.models import Place, Song, User
from tests.demo.reading import delete_form, open_editor, texts, titles


@pytest.fixture
def small(monkeypatch):
    """Two cities, two songs and the 90 users."""
    table = inventions.table
    monkeypatch.setattr(inventions, "table", lambda name: table(name)[:2])
    monkeypatch.setattr(sample, "BATCH", 40)


def test_the_sample_matches_its_file_and_loads_once(web, client):
    countries = Counter(f"loc:{city['country'].lower()}" for city in inventions.table("cities"))
    assert "Entities stored: 1,130" in web.post("/demo/sample/places")
    assert "Nothing was missing" in web.post("/demo/sample/places")
    children = web.get("/api/counters/loc?limit=1000").json["children"]
    assert {child["name"]: child["count"] for child in children} == countries
    with client.context():
        assert gcounter.recount(User, Song, Place) == {}


def test_it_is_offered_until_it_is_loaded_whatever_else_is_stored(web, small):
    web.post("/demo/traffic")
    for address in "/", "/demo/users", "/demo/songs", "/demo/places":
        assert texts(web.get(address), "#sample button") == ["Load sample data"]
    assert not texts(web.get("/").forms["sample"].submit().follow(), "#sample")


def test_an_interrupted_load_says_so_and_can_be_finished(web, small, stored, monkeypatch):
    load_batch = sample._load_batch

    def fail_the_second(entities, start):
        if start:
            raise PermissionDenied("No.")
        return load_batch(entities, start)

    monkeypatch.setattr(sample, "_load_batch", fail_the_second)
    web.post("/demo/sample", status=503)
    for address in "/", "/demo/places":
        assert "only partly loaded: 40 of 94 entities" in web.get(address)
    monkeypatch.setattr(sample, "_load_batch", load_batch)
    assert "partly" not in web.get("/demo/places").forms["sample"].submit()
    assert len(stored(User)) == 90


def test_loading_restores_what_was_deleted_and_keeps_what_is_a_visitors(web, small, stored):
    web.post("/demo/users", {"uname": "Teal-Otter", "email": "mine@example.com"})
    delete_form(web.post("/demo/sample/places")).submit()
    form = open_editor(web, "places")
    form["ci"] = "Peking"
    page = form.submit().forms["sample"].submit()
    assert (titles(page), texts(page, ".maker")) == (["Shanghai", "Peking"], ["sample"])
    otters = [user for user in stored(User) if user.uname.lower() == "teal-otter"]
    assert [user.email for user in otters] == ["mine@example.com"]


def test_the_cities_of_1_0_open_and_get_their_population_unless_edited(web, small, store_as_1_0):
    store_as_1_0("Place", "geonames-1816670", co="CN", reg="22", ci="Peking")
    store_as_1_0("Place", "geonames-1796236", co="CN", reg="23", ci="Shanghai")
    assert texts(web.get("/demo/places"), ".entity p") == ["CN · 23", "CN · 22"]
    page = web.post("/demo/sample/places")
    assert texts(page, ".entity p") == ["CN · 23 · 24,874,500 people", "CN · 22"]
