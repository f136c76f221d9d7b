"""An aggregate read from text, and the line of Python that declares the same."""

import datetime
import zoneinfo
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Proposal
from tests.exactness.models import put_raw

PROPERTIES = """
    status, zone = ndb.StringProperty(), ndb.StringProperty()
    qty, price = ndb.IntegerProperty(), ndb.FloatProperty()
    gift, shop, spot = ndb.BooleanProperty(), ndb.KeyProperty(), ndb.GeoPtProperty()
    at, due, opens = ndb.DateTimeProperty(), ndb.DateProperty(), ndb.TimeProperty()
    local = ndb.DateTimeProperty(tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo"))
    blob, anything, extra = ndb.BlobProperty(), ndb.GenericProperty(), ndb.JsonProperty()
    tags = ndb.StringProperty("t", repeated=True)
    lines = ndb.StructuredProperty(Part, repeated=True)
"""


def parcel(base="ndb.Model", line=""):
    """Declare the model from its source, as a user who pasted `line` into it would."""
    names = {"ndb": ndb, "gcounter": gcounter, "datetime": datetime, "zoneinfo": zoneinfo}
    names["__name__"] = __name__
    exec("class Part(ndb.Model):\n    sku = ndb.StringProperty()", names)
    exec(f"class Parcel({base}):{PROPERTIES}    {line}", names)
    return names["Parcel"]


@pytest.fixture
def Parcel():
    return parcel()


DIMENSIONS = {
    "status": '"status"',
    " lines.sku ": '"lines.sku"',
    "slug:status": 'gcounter.Slug("status")',
    "ancestor:Shop": 'gcounter.Ancestor("Shop")',
    "Bands:price:0, 9.5 50": 'gcounter.Bands("price", [0, 9.5, 50])',
    "month:due": 'gcounter.Month("due")',
    "day:at:zone": 'gcounter.Day("at", tz="zone")',
    "hour:at:america/new york": 'gcounter.Hour("at", tz=zoneinfo.ZoneInfo("America/New_York"))',
    "week:at": 'gcounter.Week("at")',
    "week:at:Sunday": 'gcounter.Week("at", starts="sunday")',
    "week:at:UTC:sunday": 'gcounter.Week("at", tz=zoneinfo.ZoneInfo("UTC"), starts="sunday")',
}
CONDITIONS = {
    "status=5": '"status": "5"',
    'status = it\'s "so"': '"status": \'it\\\'s "so"\'',
    "status != null": '"status !=": None',
    'status IN paid, "a, b", 東京': '"status in": ["paid", "a, b", "東京"]',
    "tags not in x": '"tags not in": ["x"]',
    "qty<5": '"qty <": 5',
    "price <= inf": '"price <=": float("inf")',
    "gift = True": '"gift": True',
    "due > 2026-03-09": '"due >": datetime.date(2026, 3, 9)',
    "opens >= 14:30": '"opens >=": datetime.time(14, 30)',
    "at >= 2026-03-09": '"at >=": datetime.datetime(2026, 3, 9, 0, 0',
    "local < 2026-03-09T10:00Z": '"local <": datetime.datetime(2026, 3, 9, 19, 0',
    "blob = ff00": "\"blob\": b'\\xff\\x00'",
    "spot = 52.2,21": '"spot": ndb.GeoPt(52.2, 21.0)',
    "anything in 1, one": '"anything in": [1, "one"]',
    "shop = Shop:7": '"shop": ndb.Key("Shop", 7, project=',
}


@pytest.mark.parametrize(
    ("option", "text", "python"),
    [
        *(("by", *pair) for pair in DIMENSIONS.items()),
        *(("where", *pair) for pair in CONDITIONS.items()),
    ],
)
def test_the_printed_line_declares_the_same_aggregate(Parcel, option, text, python):
    proposal = Proposal("Parcel", "average", "mean", of="price", places=2, **{option: [text]})
    assert python in proposal.source
    with ThreadPoolExecutor() as outside_any_context:
        pasted = outside_any_context.submit(
            parcel, "gcounter.CountedModel", proposal.source
        ).result()
    assert pasted.mean.definition.fingerprint == proposal.definition.fingerprint


def test_conditions_select_what_they_say(Parcel):
    hats, late = ndb.Key("Shop", "hats"), datetime.datetime(2026, 3, 9, 12)
    passing = {"shop": hats, "at": late, "status": "5", "qty": 2}
    others = {"shop": ndb.Key("Shop", 7)}, {"at": late.replace(day=8)}, {"status": None}
    ndb.put_multi([Parcel(**passing | other) for other in ({}, *others)])
    where = ["shop = Shop:hats", "at >= 2026-3-9", "status in 4, 5"]
    proposal = Proposal("parcel", "Sum", "sold", of="qty", where=where)
    assert gcounter.define(proposal.model, proposal.aggregate).get() == 2
    assert [each.source for each in gcounter.status()] == [proposal.source]


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("Top shops!", "top_shops"), ("status", "status_aggregate"), ("put", "put_aggregate")],
)
def test_the_attribute_hides_nothing_of_the_model(Parcel, name, attribute):
    assert Proposal("Parcel", "count", name).source.startswith(f"{attribute} = gcounter.Count(")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "Parcle"}, "Write 'Parcel'"),
        ({"model": "CountedModel"}, "No imported model"),
        ({"function": "median"}, "No function is named 'median'"),
        ({"function": "sum"}, "which property to take the sum of"),
        ({"function": "sum", "of": "price"}, "how many decimal places"),
        ({"of": "qty"}, "A count reads no number"),
        ({"name": " "}, "name"),
        ({"by": ["year:at"]}, "'year:at' is not a dimension"),
        ({"by": ["day:status"]}, "must hold values of type"),
        ({"by": ["day:at:Europe/Warsow"]}, "Write 'Europe/Warsaw'"),
        ({"by": ["bands:qty:a,b"]}, "are numbers"),
        ({"where": ["status"]}, "is not a condition"),
        ({"where": ["qty > many"]}, "'many': write a number"),
        ({"where": ["qty != 1", "qty != 2"]}, "Two conditions start with 'qty !='"),
        ({"where": ["status in"]}, "no value"),
        ({"where": ["extra = 1"]}, "packed form"),
    ],
)
def test_bad_text_is_refused_with_its_cause(Parcel, given, message):
    with pytest.raises(gcounter.InvalidArgument, match=message):
        Proposal(**{"model": "Parcel", "function": "count", "name": "n"} | given)


def test_only_what_an_aggregate_can_read_is_offered(Parcel):
    offered = Proposal.properties(Parcel)
    assert (offered["lines.sku"], offered["tags"], offered["due"]) == ("text", "text", "date")
    assert not {"extra", "lines"} & offered.keys()


@pytest.mark.parametrize(
    ("stored", "counted"), [(1, (1, True)), (9, (9, True)), (101, (100, False))]
)
def test_counting_the_entities_stops_at_a_bound(Parcel, timings, stored, counted):
    timings(huge_kind=100)
    put_raw("Parcel", {f"p{n}": {} for n in range(stored)})
    assert Proposal("Parcel", "count", "n").count_entities() == counted
