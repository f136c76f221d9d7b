import pytest

from app.dashboard import limits, nodes
from tests.dashboard.test_pages import rows, words

NAMES = [
    "city:αθήνα",
    "city:орёл",
    "city:東京都",
    "city:washington-d-c",
    "city:Mixed Case",
    "city:c#",
    "song_author:bob-dylan",
    "song_author:florence+machine",
    "song_author:$uicideboy$",
    "loc:us:ca:los-angeles",
    "loc:us:or:portland",
    "loc:us:me:portland",
    "loc:us:dc:washington",
    "loc:us:pa:washington",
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
        ("/counters/song_author", "Machine", "song_author:florence+machine"),
        ("/counters/song_author", "uicide", "song_author:$uicideboy$"),
        ("/", "dylan, bob", "song_author:bob-dylan"),
        ("/counters/loc", "Los Angeles", "loc:us:ca:los-angeles"),
        ("/counters/loc", "Washington, D.C.", "loc:us:dc:washington"),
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


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("2026-03", ["a:2026:03", "b:2026-03-09", "c:20260309"]),
        ("2026/3/9", ["a:2026:03:09", "b:2026-03-09", "c:20260309"]),
        ("2026-1", ["a:2026:01"]),
    ],
)
def test_a_date_matches_only_that_date(web, apply, typed, found):
    days = ["a:2026:03:09", "a:2026:01:03", "a:2026:09:03", "a:2026:11:01"]
    apply(dict.fromkeys([*days, "b:2026-03-09", "c:20260309", "c:20261003"], 1))
    listed = web.get("/download/", {"prefix": typed, "format": "json"}).json["children"]
    assert sorted(row["name"] for row in listed) == found


def test_a_cut_search_says_so_and_its_download_is_whole(web, apply, monkeypatch):
    monkeypatch.setattr(nodes, "MOST_SCANNED", 2)
    apply({"n:big-oak": 9, "n:elm": 8, "n:oak": 2, "n:old-oak": 1})
    page = web.get("/counters/n?prefix=oak")
    assert [row.split()[0] for row in rows(page)] == ["big-oak"]
    assert words(page.html.select_one("#cut")).endswith("press Enter. Did you mean n:oak ?")
    assert len(page.click("JSON", href="order=").json["children"]) == 3


def test_of_many_matches_the_largest_are_listed(web, apply, monkeypatch):
    monkeypatch.setattr(nodes, "MOST_MATCHES", 2)
    apply({"n:a-oak": 1, "n:b-oak": 8, "n:c-oak": 2})
    page = web.get("/counters/n?prefix=oak")
    assert [row.split()[0] for row in rows(page)] == ["b-oak", "c-oak"]
    assert "only 2 of the matches" in page


def test_the_only_match_of_a_cut_search_is_not_taken_for_the_only_one(web, apply, monkeypatch):
    monkeypatch.setattr(nodes, "MOST_SCANNED", 3)
    apply({"n:a:big-oak": 1, "n:b:elm": 1, "n:c:old-oak": 1})
    page = web.get("/find", {"at": "n", "prefix": "oak"}).follow()
    assert rows(page) == ["a › big-oak 1"]
    assert "stopped after 3 names" in words(page.html.select_one("#cut"))


def test_a_search_that_runs_out_of_time_is_no_outage(web, apply, monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_SECONDS", 0)
    apply({"n:oak": 2})
    page = web.get("/counters/n?prefix=oak")
    assert words(page.html.select_one("#cut")).startswith("This search ran out of time.")
    assert page.html.select_one(".blank a[href='/counters/n:oak']")
