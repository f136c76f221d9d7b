"""Finding a stored entity: by pages, by its text, and from a counter."""

import pytest

from app.demo import listing, sample
from app.demo.models import Place
from tests.demo.reading import delete_form, texts, titles


@pytest.fixture
def places(client):
    def places(*names, co="US"):
        with client.context():
            for name in names:
                Place(co=co, ci=name).put()

    return places


@pytest.mark.parametrize(("query", "of"), [({}, ""), ({"search": "us"}, " of 25 places")])
def test_the_list_is_paged_both_ways_newest_first(web, places, query, of):
    names = [f"<i>{number}" for number in range(25)]
    places(*reversed(names))
    first = web.get("/demo/places", query)
    second = first.click("Next page")
    third = second.click("Next page")
    assert titles(first) + titles(second) + titles(third) == names
    assert texts(third, "#position") == [f"21–25{of}"]
    assert "Previous page" not in first and "Next page" not in third
    assert titles(third.click("Previous page")) == titles(second)
    assert "ends before this page" in web.get("/demo/places", query | {"offset": 90})


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        (" san FRAN", ["San Francisco"]),
        ("francisco us", ["San Francisco"]),
        ("lodz", ["Łódź"]),
        ("ΑΘΗΝΑ", ["Αθήνα"]),
        ("paris", []),
    ],
)
def test_a_search_takes_text_as_people_type_it(web, places, typed, found):
    places("San Francisco", "San Diego", "Łódź", "Αθήνα")
    assert titles(web.get("/demo/places", {"search": typed})) == found


def test_a_search_says_when_it_is_cut(web, places, monkeypatch):
    monkeypatch.setattr(listing, "MOST_SCANNED", 2)
    places("Reno 1", "Reno 2")
    assert not texts(web.get("/demo/places?search=reno"), "#cut")
    places("Reno 3")
    page = web.get("/demo/places?search=reno")
    assert titles(page) == ["Reno 3", "Reno 2"]
    assert texts(page, "#cut") == ["This covers only the newest 2 places."]


def test_a_delete_keeps_the_search(web, places):
    places("Reno 1", "Reno 2", "Elko")
    assert titles(delete_form(web.get("/demo/places?search=reno")).submit()) == ["Reno 1"]


def test_a_bad_offset_is_400(web):
    assert "offset must be" in web.get("/demo/places?offset=-1", status=400)


def test_a_counter_leads_to_exactly_its_entities(web, count, monkeypatch):
    table = sample.inventions.table
    monkeypatch.setattr(sample.inventions, "table", lambda name: table(name)[-30:])
    web.post("/demo/sample")
    web.post("/demo/places", {"co": "usa", "ci": "No Region"})
    year = web.get("/api/counters/signups").json["children"][0]["name"]

    def entities(name):
        page = web.get(f"/counters/{name}").click("Show the entities")
        return int(texts(page, "#position")[0].split()[-2])

    names = ["loc:us", "loc:us:ca", "loc:us:ca:costa-mesa", "loc:usa::no-region", year]
    names += ["confirmed_email", "favorites", "first_name_set", "named"]
    names += ["song_author:bjork", "song_codec:flac"]
    assert {name: entities(name) for name in names} == {name: count(name) for name in names}
    assert (entities("loc"), entities("plays:bjork")) == (31, 2)
    assert "Show the entities" not in web.get("/counters/visits")
