"""Aggregates through the command line and the JSON API, which give the same answers."""

import json
import sys
from datetime import date, datetime

import pytest
from click.testing import CliRunner
from google.cloud import ndb

import gcounter
from app import cli, demo
from app.dashboard import files
from gcounter import Average, Bands, Count, Day, Sum
from gcounter.testing import fresh_process
from tests.support.console import edit_in_the_console


@pytest.fixture(autouse=True)
def sales(client):
    demo.import_models()  # Or a request might, and they would be forgotten with ours.
    rows = [("hats", 0.7, 1, "a/b"), ("hats", 0.1, 3, "a/b"), (7, 20, 3, "\x1b[2J")]
    with fresh_process(writers_fold=False):

        class Sale(gcounter.CountedModel):
            shop = ndb.KeyProperty()
            note = ndb.StringProperty()
            price = ndb.FloatProperty()
            on = ndb.DateProperty()

            revenue = Sum("revenue", of="price", places=2, by=["shop", Day("on")])
            basket = Average("a/basket", of="price", places=2, by="note")
            prices = Count("prices", by="price")
            bands = Count("bands", by=Bands("price", [1, 10]), where={"price >": 0})

        with client.context():
            keys = ndb.put_multi(
                [
                    Sale(shop=ndb.Key("Shop", shop), price=price, on=date(2026, 3, day), note=note)
                    for shop, price, day, note in rows
                ]
            )
        yield keys


@pytest.fixture
def command(namespace, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def command(line, status=0):
        result = CliRunner().invoke(cli.main, [*line.split(), "--namespace", namespace])
        assert result.exit_code == status, result.output
        return result.stderr if status == 2 else result.stdout

    return command


@pytest.mark.parametrize(
    ("line", "lines"),
    [
        ("get revenue", ["20.80"]),
        ("get Revenue Shop:hats 2026-03-01", ["0.70"]),
        ("get a/basket nothing", ["null"]),
        ("groups revenue", ["20.00  Shop:7", " 0.80  Shop:hats"]),
        ("groups revenue --reverse --limit 1", ["0.80  Shop:hats", "      ... of 2 groups"]),
        ("groups revenue Shop:8", ["No groups yet."]),
        ("groups a/basket", [r'20.00  "\u001b[2J"', " 0.40  a/b"]),
        ("rank revenue Shop:hats", ["2"]),
        ("between revenue Shop:hats --first 2026-03-02", ["0.10"]),
        ("between prices --first -1 --last 1", ["2"]),
        (
            "series revenue Shop:hats --first 2026-03-01 --last 2026-03-02",
            ["0.70  2026-03-01", "0.00  2026-03-02"],
        ),
        ("percentile prices -p 50", ["0.7"]),
        ("percentile prices -p 0 -p 50,100", ["0.1", "0.7", "20.0"]),
        ("get revenue --filter on>=2026-03-02 --filter shop!=Shop:7", ["0.10"]),
        ("groups revenue --by on", ["20.10  2026-03-03", " 0.70  2026-03-01"]),
        ("groups a/basket --min-count 2", ["0.40  a/b"]),
        ("count-distinct revenue --dimension on", ["2"]),
        ("min revenue --dimension shop", ["Shop:7"]),
        ("max a/basket --dimension note --filter note<a", [r"\x1b[2J"]),
        (
            "series revenue --first 2026-03-01 --last 2026-03-03 --period week",
            [" 0.70  2026-02-23", "20.10  2026-03-02"],
        ),
        ("rows revenue --by shop", ["shop       result", "Shop:7     20.00", "Shop:hats  0.80"]),
        (
            "rows revenue Shop:hats --csv",
            ['"on","result"', '"2026-03-01",0.70', '"2026-03-03",0.10'],
        ),
    ],
)
def test_what_a_command_prints(command, line, lines):
    assert command(f"aggregate {line}").splitlines() == lines


def test_the_list_says_what_each_counts(command):
    listed = command("aggregate list").splitlines()
    assert "bands: Count of Sale where price > 0, by band of price" in listed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("get revenu", "Write 'revenue'"),
        ("get revenue hats", "such as Shop:7"),
        ("get prices 1 1", "no more dimensions"),
        ("series revenue Shop:7 --first today --last today", "such as 2026-03-09"),
        ("get revenue --filter on", "is not a condition"),
        ("get revenue --filter price>1", "Write 'shop' or 'on'"),
        ("rows revenue --csv --json", "Choose one"),
        ("percentile prices -p half", "from 0 to 100"),
        ("percentile prices -p sNaN", "from 0 to 100"),
    ],
)
def test_a_bad_command_names_its_cause(command, line, cause):
    assert cause in command(f"aggregate {line}", status=2)


def test_recount_gives_decimals_in_json(command, sales):
    edit_in_the_console(sales[0], price=1.7)
    drift = json.loads(command("recount --json", status=1))["drift"]
    assert drift["revenue"] == {"stored": "20.80", "actual": "21.80"}


HATS = {"name": "revenue", "path": ["Shop:hats"]}


@pytest.mark.parametrize(
    ("line", "address", "answer"),
    [
        ("get revenue Shop:hats", "revenue?at=Shop:hats", HATS | {"result": "0.80"}),
        ("get prices", "prices/get", {"name": "prices", "path": [], "result": 3}),
        (
            "get a/basket x",
            "a/basket?at=x",
            {"name": "a/basket", "path": ["x"], "result": None},
        ),
        ("rank revenue Shop:hats", "revenue/rank?at=Shop:hats", HATS | {"rank": 2}),
        (
            "groups bands --order value --reverse",
            "bands/groups?order=value&reverse=true",
            {
                "name": "bands",
                "path": [],
                "groups": [
                    {"value": 10, "path": ["10"], "result": 1},
                    {"value": "-inf", "path": ["-inf"], "result": 2},
                ],
                "total": 2,
                "cursor": None,
            },
        ),
        (
            "between revenue Shop:hats --last 2026-03-02",
            "revenue/between?at=Shop:hats&first=&last=2026-03-02",
            HATS | {"result": "0.70"},
        ),
        (
            "series revenue Shop:hats --first 2026-03-02 --last 2026-03-31 --period month",
            "revenue/series?at=Shop:hats&first=2026-03-02&last=2026-03-31&period=month",
            HATS | {"series": [{"date": "2026-03-01", "result": "0.10"}]},
        ),
        (
            "percentile prices -p 99.9",
            "prices/percentile?p=99.9",
            {"name": "prices", "path": [], "value": 20.0},
        ),
        (
            "percentile prices -p 0 -p 100 --by price",
            "prices/percentile?p=0&p=100&by=price",
            {"name": "prices", "path": [], "values": [0.1, 20.0]},
        ),
        (
            "count-distinct revenue Shop:hats --dimension on --filter on=2026-03",
            "revenue/count_distinct?at=Shop:hats&dimension=on&filter=on=2026-03",
            HATS | {"filter": ["on = 2026-03-01..2026-03-31"], "count": 2},
        ),
        (
            "max revenue Shop:hats --dimension on",
            "revenue/max?at=Shop:hats&dimension=on",
            HATS | {"value": "2026-03-03"},
        ),
        (
            "min bands --dimension price",
            "bands/min?dimension=price",
            {"name": "bands", "path": [], "value": "-inf"},
        ),
        (
            "series revenue Shop:hats --first 2026-03-01 --last 2026-03-07 --period week"
            " --week-starts sunday",
            "revenue/series?at=Shop:hats&first=2026-03-01&last=2026-03-07&period=week"
            "&week_starts=sunday",
            HATS | {"series": [{"date": "2026-03-01", "result": "0.80"}]},
        ),
        (
            "groups revenue --by on --reverse --filter on<2026-03-02",
            "revenue/groups?by=on&reverse=true&filter=on<2026-03-02",
            {
                "name": "revenue",
                "path": [],
                "filter": ["on < 2026-03-02"],
                "groups": [
                    {
                        "value": "2026-03-01",
                        "text": "2026-03-01",
                        "path": [],
                        "filter": ["on < 2026-03-02", "on = 2026-03-01"],
                        "result": "0.70",
                    }
                ],
                "total": 1,
                "cursor": None,
            },
        ),
        (
            "rows revenue --by on --by shop --filter shop=Shop:7",
            "revenue/rows?by=on,shop&filter=shop=Shop:7",
            {
                "name": "revenue",
                "path": [],
                "filter": ["shop = Shop:7"],
                "rows": [{"on": "2026-03-03", "shop": "Shop:7", "result": "20.00"}],
            },
        ),
    ],
)
def test_json(command, web, line, address, answer):
    assert web.get(f"/api/aggregates/{address}").json == answer
    assert json.loads(command(f"aggregate {line} --json")) == answer


@pytest.mark.parametrize(
    ("address", "lines"),
    [
        ("revenue?at=Shop:7&", ['"on","result"', '"2026-03-03",20.00']),
        ("prices/rows?", ['"price","result"', "0.1,1", "0.7,1", "20.0,1"]),
        ("revenue/get?", ['"result"', "20.80"]),
        ("revenue/groups?", ['"value","result"', '"Shop:7",20.00', '"Shop:hats",0.80']),
        ("revenue/groups?at=Shop:8&", ['"value","result"']),
        ("prices/percentile?p=0,100&", ['"value"', "0.1", "20.0"]),
        (
            "revenue/series?first=2026&last=2026&period=year&",
            ['"date","result"', '"2026-01-01",20.80'],
        ),
    ],
)
def test_csv(web, address, lines):
    reply = web.get(f"/api/aggregates/{address}format=csv")
    assert (reply.content_type, reply.text.splitlines()) == ("text/csv", lines)


@pytest.mark.parametrize(
    ("address", "line"),
    [("/api/aggregates/drifts?format=csv", "-1,{}"), ("/download/aggregates/drifts", "-1,-1,{}")],
)
def test_csv_has_plain_numbers_and_no_formulas(web, client, address, line):
    class Reading(gcounter.CountedModel):
        level, drift = ndb.GenericProperty(), ndb.FloatProperty()
        drifts = Sum("drifts", of="drift", places=8, by="level")

    with client.context():
        ndb.put_multi([Reading(level=-1, drift=-1e-8), Reading(level="-1+1", drift=-5.0)])
    _, number, text = web.get(address).text.splitlines()
    assert number == line.format("-0.00000001")
    assert text.startswith('"\'-1+1",')


def test_too_many_rows_are_refused_rather_than_cut(web, monkeypatch):
    monkeypatch.setattr(files, "MOST_ROWS", 2)
    assert "at most 2 rows" in web.get("/api/aggregates/prices/rows", status=400).json["error"]
    monkeypatch.setattr(gcounter.Counter, "PAGE_LIMIT", 2)
    reply = web.get("/api/aggregates/prices/groups?format=csv", status=400)
    assert "There are 3 groups" in reply.json["error"]


@pytest.mark.parametrize("dimension", [gcounter.Month, gcounter.Week, gcounter.Hour])
def test_every_level_of_a_time_dimension_has_a_page(web, client, dimension):
    class Visit(gcounter.CountedModel):
        at = ndb.DateTimeProperty()
        visits = Count("visits", by=dimension("at"))

    with client.context():
        Visit(at=datetime(2026, 3, 9, 14, 30)).put()
        path = Visit.visits[
            datetime(2026, 3, 9, 14) if dimension is gcounter.Hour else date(2026, 3, 9)
        ].path
    for depth in range(len(path)):
        page = web.get("/aggregates/visits", {"at": path[:depth]})
        assert len(page.html.select("#rows a")) == 1


def test_the_api_lists_the_definitions(web):
    listed = {each["name"]: each for each in web.get("/api/aggregates/").json["aggregates"]}
    level = {"name": "price", "title": "band of price", "role": "band", "type": "float"}
    assert listed["bands"] == {
        "name": "bands",
        "title": "Count of Sale where price > 0",
        "function": "count",
        "model": "Sale",
        "of": None,
        "places": None,
        "where": ["price > 0"],
        "levels": [level | {"repeated": False, "zone": "", "edges": [1, 10]}],
    }


def test_cursors_and_paths_lead_to_every_group(web):
    found, cursor = {}, ""
    while cursor is not None:
        page = web.get("/api/aggregates/a/basket/groups", {"limit": 1, "cursor": cursor}).json
        [item], cursor = page["groups"], page["cursor"]
        found[item["value"]] = web.get("/api/aggregates/a/basket", {"at": item["path"]}).json
    assert {value: answer["result"] for value, answer in found.items()} == {
        "\x1b[2J": "20.00",
        "a/b": "0.40",
    }


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("revenu", 404, "Write 'revenue'"),
        ("revenue?at=hats", 400, "such as Shop:7"),
        ("revenue/groups?limit=0", 400, "1 to 1,000"),
        ("revenue/groups?order=count", 400, "result or value"),
        ("revenue/groups?cursor=junk", 400, "damaged"),
        ("revenue/series?at=Shop:7&first=2026-01-01", 400, "the parameter last"),
        ("revenue/series?at=Shop:7&first=26&last=27", 400, "such as 2026-03-09"),
        ("revenue/series?first=2026&last=2026&period=hour", 400, "Hour('on')"),
        ("prices/series?first=2026&last=2026", 400, "needs a Day"),
        ("revenue/min", 400, "the parameter dimension"),
        ("revenue/rows?by=on&by=on", 400, "twice"),
        ("revenue?format=xml", 400, "json or csv"),
        ("bands?filter=price>5", 400, "cuts a band"),
        ("revenue/percentile?p=50", 400, "no percentiles"),
        ("prices/percentile?p=1e999999999", 400, "from 0 to 100"),
        ("prices/between?first=nan", 400, "not a number"),
    ],
)
def test_a_bad_request_names_its_cause(web, address, status, cause):
    assert cause in web.get(f"/api/aggregates/{address}", status=status).json["error"]
