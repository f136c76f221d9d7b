import csv
import io

import pytest

from app.dashboard import files
from gcounter._storage.totals import Total

PLACES = {"loc:us": 3, "loc:us:ca": 2, "loc:pl": 1, "loc:de": 1}


def names(reply):
    return [child["name"] for child in reply.json["children"]]


def test_a_node(web, apply):
    apply(PLACES)
    assert web.get("/api/counters/loc:us").json == {
        "name": "loc:us",
        "count": 3,
        "children": [{"name": "loc:us:ca", "count": 2, "has_children": False}],
        "cursor": None,
        "total": 1,
        "sum": 2,
    }


def test_the_root_lists_a_family(web, apply):
    apply(PLACES)
    root = web.get("/api/counters/").json
    assert root["children"] == [{"name": "loc", "count": 0, "has_children": True}]


def test_an_unknown_name_reads_zero(web):
    body = web.get("/api/counters/nothing").json
    assert (body["count"], body["children"]) == (0, [])


def test_order_prefix_and_paging(web, apply):
    apply(PLACES)
    assert names(web.get("/api/counters/loc")) == ["loc:us", "loc:de", "loc:pl"]
    assert names(web.get("/api/counters/loc?prefix=p")) == ["loc:pl"]
    query = {"order": "name", "limit": 2}
    first = web.get("/api/counters/loc", query)
    second = web.get("/api/counters/loc", query | {"cursor": first.json["cursor"]})
    assert (names(first), names(second)) == (["loc:de", "loc:pl"], ["loc:us"])
    assert second.json["cursor"] is None


@pytest.mark.parametrize(("period", "points"), [("minute", 60), ("hour", 48), ("day", 90)])
def test_history_ends_at_the_current_value(web, apply, period, points):
    apply(PLACES)
    own = web.get("/api/counters/loc:us", {"history": period}).json["history"]
    family = web.get("/api/counters/loc", {"history": period, "of": "sum"}).json["history"]
    assert (len(own), own[0]["value"], own[-1]["value"], family[-1]["value"]) == (points, 0, 3, 5)
    assert own[-1]["time"].endswith("+00:00")


def test_large_counts_keep_every_digit(web, apply):
    big = 2**62 + 1
    for _ in range(3):
        apply({"plays:a": big, "plays:b": 1})
    body = web.get("/api/counters/plays", {"history": "day", "of": "sum"}).json
    assert body["children"][0]["count"] == 3 * big
    assert body["sum"] == body["history"][-1]["value"] == 3 * big + 3
    assert f"{3 * big:,}" in web.get("/counters/plays:a")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"limit": "many"}, "limit"),
        ({"limit": "0"}, "limit"),
        ({"limit": "1001"}, "limit"),
        ({"order": "size"}, "order"),
        ({"history": "week"}, "history"),
        ({"history": "day", "of": "mean"}, "of"),
        ({"format": "xml"}, "format"),
        ({"cursor": "nonsense"}, "cursor"),
        ({"name": "x" * 1001}, "1,000"),
    ],
)
def test_a_bad_parameter_is_named(web, query, cause):
    assert cause in web.get("/api/counters/", query, status=400).json["error"]


def test_errors_under_the_api_are_json(web):
    assert web.get("/api/nothing", status=404).json["error"]
    assert "GET" in web.post("/api/counters/", status=405).headers["Allow"]


def test_csv_has_every_child(web, apply):
    apply({f"n:{number:04}": number for number in range(1, 1201)})
    reply = web.get("/api/counters/n?format=csv")
    rows = list(csv.reader(io.StringIO(reply.text)))
    assert rows[0] == ["name", "count", "has_children"]
    assert rows[1:] == [[f"n:{n:04}", str(n), "False"] for n in range(1200, 0, -1)]
    assert reply.headers["Content-Disposition"] == "attachment; filename=n.csv"


@pytest.mark.parametrize("address", ["/api/counters/n", "/download/n"])
def test_a_csv_with_a_prefix_reads_each_match_once(web, apply, monkeypatch, address):
    apply({f"n:a{number:02}": number for number in range(1, 61)})
    monkeypatch.setattr("gcounter._read.pages.MAX_LIMIT", 5)
    read, rows = Total.read, []
    monkeypatch.setattr(Total, "read", lambda row: rows.append(row) or read(row))
    assert len(web.get(address, {"format": "csv", "prefix": "a"}).text.splitlines()) == 61
    assert 60 <= len(rows) < 120


def test_csv_keeps_text_as_text(web, apply):
    apply({"=1+1": 5, "@x": 4, "\t+1": 3, 'a,"b"\nc': 2, "東京": -1})
    rows = list(csv.reader(io.StringIO(web.get("/api/counters/?format=csv").text)))
    assert [row[:2] for row in rows[1:]] == [
        ["'=1+1", "5"],
        ["'@x", "4"],
        ["'\t+1", "3"],
        ['a,"b"\nc', "2"],
        ["東京", "-1"],
    ]


def test_a_csv_past_the_limit_is_refused_rather_than_cut(web, apply, monkeypatch):
    monkeypatch.setattr(files, "MOST_ROWS", 2)
    apply(PLACES)
    assert "at most 2" in web.get("/api/counters/loc?format=csv", status=400).json["error"]


def test_a_counter_may_be_named_as_the_aggregates_files_are(web, apply):
    apply({"aggregates:sand": 2})
    [link] = web.get("/counters/aggregates").html.select(".downloads a[href*=csv]")[-1:]
    assert web.get(link["href"]).text.splitlines()[1] == '"aggregates:sand",2,False'
