import pytest

from app.dashboard import search
from tests.dashboard.test_pages import rows, words

NAMES = [
    "city:αθήνα",
    "city:орёл",
    "city:東京都",
    "city:washington-d-c",
    "city:Mixed Case",
    "city:c#",
    "song_author:bob-dylan",
    "loc:us:ca:los-angeles",
    "loc:us:or:portland",
    "loc:us:me:portland",
]


@pytest.mark.parametrize(
    ("at", "typed", "name"),
    [
        ("/counters/city", "ΑΘΗΝΑ", "city:αθήνα"),
        ("/counters/city", "Орел", "city:орёл"),
        ("/counters/city", "京都", "city:東京都"),
        ("/counters/city", "Washington DC", "city:washington-d-c"),
        ("/counters/city", "mixed", "city:Mixed Case"),
        ("/counters/city", "C#", "city:c#"),
        ("/counters/song_author", "Dylan", "song_author:bob-dylan"),
        ("/", "dylan, bob", "song_author:bob-dylan"),
        ("/counters/loc", "Los Angeles", "loc:us:ca:los-angeles"),
        ("/", "Portland, ME", "loc:us:me:portland"),
    ],
)
def test_enter_opens_the_sole_match_however_it_is_typed(web, apply, at, typed, name):
    apply(dict.fromkeys(NAMES, 1))
    form = web.get(at).forms["find"]
    form["prefix"] = typed
    assert form.submit().follow().html.select_one(".snippet code").get_text() == name


def test_enter_lists_several_matches(web, apply):
    apply(dict.fromkeys(NAMES, 1))
    page = web.get("/find", {"at": "loc", "prefix": "Portland"}).follow()
    assert rows(page) == ["us › me › portland 1", "us › or › portland 1"]
    assert words(page.html.select_one("#position")) == "2 matches"


def test_a_cut_search_says_so_and_its_download_is_whole(web, apply, monkeypatch):
    monkeypatch.setattr(search, "MOST_CHILDREN", 2)
    apply({"n:big-oak": 9, "n:elm": 8, "n:oak-hill": 2, "n:old-oak": 1})
    page = web.get("/counters/n?prefix=oak")
    assert [row.split()[0] for row in rows(page)] == ["big-oak", "oak-hill"]
    assert "Of the 4 children, it covers the 2 largest" in words(page.html.select_one("#cut"))
    assert len(page.click("JSON").json["children"]) == 3


def test_the_only_match_of_a_cut_search_is_not_taken_for_the_only_one(web, apply, monkeypatch):
    monkeypatch.setattr(search, "MOST_DESCENDANTS", 1)
    apply({"n:a:big-oak": 1, "n:b:elm": 1, "n:c:old-oak": 1})
    page = web.get("/find", {"at": "n", "prefix": "oak"}).follow()
    assert rows(page) == ["a › big-oak 1"]
    assert "the first 1 counters" in words(page.html.select_one("#cut"))
