"""Aggregates by name, and their groups by text, with and without the model."""

import math
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Ancestor, Average, Bands, Count, Day, InvalidArgument, Slug, Sum
from gcounter._aggregates import directory
from gcounter._rules.declarations import decode
from gcounter._rules.held import held
from tests.support.console import edit_in_the_console


def model(by, prop):
    base = gcounter.CountedModel
    return type(base)("Thing", (base,), {"v": prop, "it": Count("things", by=by)})


@pytest.fixture(params=["model", "definition alone"])
def find(request, monkeypatch):
    """`gcounter.aggregate`, also as it is when it has only what went through JSON."""

    def through_json():
        declarations = (decode(each.encode()) for each in held().values())
        return {each.name: each.definition for each in declarations if each.is_aggregate}

    if request.param != "model":
        monkeypatch.setattr(directory, "known_definitions", through_json)
    return gcounter.aggregate


@pytest.fixture
def Sale():
    class Sale(gcounter.CountedModel):
        shop = ndb.StringProperty()
        price = ndb.FloatProperty()
        at = ndb.DateTimeProperty(tzinfo=ZoneInfo("Asia/Tokyo"))
        takings = Sum(
            "Paid takings", of="price", places=2, by=[Day("at"), "shop"], where={"price >": 0}
        )
        mean = Average("mean", of="price", places=2, by=Bands("price", [0, 10]))

    return Sale


def test_an_aggregate_describes_itself(Sale, find):
    takings = find(" paid  TAKINGS")
    assert takings.definition == Sale.takings.definition
    assert takings.definition.title == "Sum of Sale.price where price > 0"
    assert [(level.title, level.type, level.zone) for level in takings.levels[2:]] == [
        ("day of at", "integer", "Asia/Tokyo"),
        ("shop", "text", ""),
    ]
    assert list(map(repr, gcounter.aggregates())) == ["Paid takings", "mean"]


def test_a_group_knows_its_neighbours(Sale, find):
    Sale(shop="hats", price=1.5, at=datetime(2026, 3, 9, tzinfo=UTC)).put()
    top = find("Paid takings")
    shop = top.at("2026-03-09", "hats")
    assert (shop.path, shop.get(), shop.next_level) == (["2026", "3", "9", "hats"], 1.5, None)
    assert shop.parent.parent.path == top.at("2026/3").path == top.at("2026").at("03").path
    assert top[None]["hats"].parent.next_level.name == "shop"
    assert top.at("null").parent.parent is None


def test_an_unknown_name_says_what_to_write(Sale):
    with pytest.raises(InvalidArgument, match=r"named 'meen'\. Write 'mean'"):
        gcounter.aggregate("meen")


@pytest.mark.parametrize(
    ("prop", "spelled"),
    [
        (ndb.StringProperty, {"AC/DC": "AC/DC", "5": "5", "山西": "山西", None: "null"}),
        (ndb.StringProperty, {"": '""', "null": '"null"', " a": '" a"', "\x1b[0m": r'"\u001b[0m"'}),
        (ndb.StringProperty, {'"a"': r'"\"a\""', '12" LP': '12" LP', "~key:a": '"~key:a"'}),
        (ndb.IntegerProperty, {-5: "-5", 2**63 - 1: "9223372036854775807"}),
        (ndb.FloatProperty, {5.0: "5.0", 1e-9: "1e-09", -math.inf: "-inf", math.nan: "nan"}),
        (ndb.BooleanProperty, {True: "true", False: "false"}),
        (ndb.BlobProperty, {b"\0\xff": "00ff", b"": "~bytes:"}),
        (ndb.DateProperty, {date(1, 1, 1): "0001-01-01"}),
        (ndb.TimeProperty, {time(14, 30): "14:30:00"}),
        (ndb.DateTimeProperty, {datetime(2026, 3, 9, 1): "2026-03-09T01:00:00Z"}),
        (ndb.GenericProperty, {5: "5", "5": '"5"', "007": "007", 1.5: "1.5", "a:b": "a:b"}),
        (ndb.GenericProperty, {True: "true", "True": '"True"', b"a": "~bytes:61"}),
    ],
)
def test_values_as_text(prop, spelled, find):
    Thing = model("v", prop())
    ndb.put_multi([Thing(v=value) for value in spelled])
    top = find("things")
    assert [Thing.it[value].path for value in spelled] == [[word] for word in spelled.values()]
    assert {item.group.path[0] for item in top.groups().items} == set(spelled.values())
    assert [top.at(word).get() for word in spelled.values()] == [1] * len(spelled)


@pytest.mark.parametrize(
    ("prop", "flat", "word"),
    [
        (ndb.KeyProperty, ["Shop", 7], "Shop:7"),
        (ndb.KeyProperty, ["Shop", "7"], 'Shop:"7"'),
        (ndb.KeyProperty, ["Blog", "a b", "Post", "c:d"], 'Blog:a b:Post:"c:d"'),
        (ndb.GenericProperty, ["Shop", 7], "~key:Shop:7"),
    ],
)
def test_keys_as_text(prop, flat, word, find):
    Thing = model("v", prop())
    assert Thing.it[ndb.Key(*flat)].path == [word]
    assert find("things").at(word).values == [ndb.Key(*flat)]


@pytest.mark.parametrize("by", ["v", Slug("v")])
def test_every_group_has_a_path_that_leads_back(by, find):
    Thing = model(by, ndb.TextProperty())
    odd = [5, ndb.Key("A", 1, namespace="other")._key, "x\n" * 900, "x\n" * 901, ":::", "Null"]
    for value in odd:
        edit_in_the_console(Thing().put(), v=value)
    gcounter.recount(Thing, fix=True)
    top = find("things")
    items = top.groups().items
    assert sum(item.result for item in items) == len(odd)
    for item in items:
        assert item.group.path[0].isprintable()
        assert top.at(*item.group.path).get() == item.result


@pytest.mark.parametrize(
    ("by", "prop", "typed", "word"),
    [
        ("v", ndb.BooleanProperty, " TRUE ", "true"),
        ("v", ndb.FloatProperty, "19.90", "19.9"),
        ("v", ndb.IntegerProperty, "NULL", "null"),
        ("v", ndb.DateTimeProperty, "2026-03-09 02:00+01:00", "2026-03-09T01:00:00Z"),
        ("v", ndb.DateTimeProperty, "2026/3/9 02:00", "2026-03-09T02:00:00Z"),
        ("v", ndb.DateProperty, " 2026-3-9", "2026-03-09"),
        ("v", ndb.GeoPtProperty, "52.2, 21", "52.2,21.0"),
        (Slug("v"), ndb.StringProperty, "Bób Dylan", "bob-dylan"),
        (Bands("v", [0, 10]), ndb.FloatProperty, "19.99", "10"),
        (Bands("v", [0, 10]), ndb.FloatProperty, "-1", "-inf"),
        (Ancestor("Blog"), ndb.FloatProperty, "Blog: 1", "Blog:1"),
    ],
)
def test_text_as_people_type_it(by, prop, typed, word, find):
    model(by, prop())
    assert find("things").at(typed).path == [word]


def test_the_ends_of_a_range(Sale, find):
    takings = find("Paid takings")
    assert takings.parse("2026-3-9") == takings[2026].parse("2026-03-09") == date(2026, 3, 9)
    assert (takings.parse("2026"), takings.parse("null")) == (2026, None)
    assert find("mean").parse("7.5") == 7.5
    with pytest.raises(InvalidArgument, match="such as 2026-03-09"):
        takings.parse("2026-02-30")


@pytest.mark.parametrize(
    ("by", "prop", "word", "advice"),
    [
        ("v", ndb.IntegerProperty, "five", "write a number"),
        ("v", ndb.BooleanProperty, "", "true or false"),
        ("v", ndb.KeyProperty, "hats", "such as Shop:7"),
        ("v", ndb.KeyProperty, "Shop:", "such as Shop:7"),
        ("v", ndb.KeyProperty, "Shop:9999999999999999999", "such as Shop:7"),
        ("v", ndb.StringProperty, "\ud800", "valid Unicode"),
        ("v", ndb.StringProperty, "~stored:junk", "a page of groups gave"),
        ("v", ndb.StringProperty, "~stored:", "a page of groups gave"),
        ("v", ndb.StringProperty, 5, "must be a str"),
        (Day("v"), ndb.DateProperty, "today", "the year as a number"),
        (Day("v"), ndb.DateProperty, "2026-13", "from 1 to 12"),
        (Bands("v", [0]), ndb.FloatProperty, "nan", "not a number"),
        (Ancestor("Blog"), ndb.FloatProperty, "Shop:1", "the key of a Blog"),
    ],
)
def test_bad_text_says_what_to_write(by, prop, word, advice, find):
    model(by, prop())
    with pytest.raises(InvalidArgument, match=advice):
        find("things").at(word)
