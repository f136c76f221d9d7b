"""Which groups an entity is in, and what it adds to them."""

import decimal
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Ancestor, Average, Bands, Count, CountedModel, Day, Drift, Slug, Sum
from tests.aggregates.cents import Cents
from tests.support.console import edit_in_the_console


def model(aggregate, **properties):
    return type(CountedModel)("Thing", (CountedModel,), properties | {"it": aggregate})


def listed(group):
    return [(item.value, item.result) for item in group.groups(order="value").items]


@pytest.mark.parametrize(
    ("prop", "values"),
    [
        (ndb.StringProperty, ["", " ", "Bob", "a:b", "a;b", "bob", "bán", "bạn", "山西"]),
        (ndb.IntegerProperty, [-(2**63), -10, 0, 9, 10, 100, 2**63 - 1]),
        (ndb.FloatProperty, [-math.inf, -1.5, 0.0, 1e-9, 2.0, 1e300]),
        (ndb.BooleanProperty, [False, True]),
        (ndb.BlobProperty, [b"", b"\0", b"\xff"]),
        (ndb.DateProperty, [date(1, 1, 1), date(2026, 3, 9)]),
        (ndb.TimeProperty, [time(9), time(10, 0, 0, 5)]),
        (ndb.DateTimeProperty, [datetime(1969, 1, 1), datetime(2026, 3, 9, 0, 0, 0, 1)]),
        (ndb.GeoPtProperty, [ndb.GeoPt(-1, 5), ndb.GeoPt(2, 3)]),
        (ndb.GenericProperty, [True, datetime(2026, 1, 1, tzinfo=UTC), 1, 1.5, "1"]),
    ],
)
def test_exact_values_come_back_in_order_with_their_type(prop, values, settle):
    Thing = model(Count("n", by="v"), v=prop())
    ndb.put_multi([Thing(v=value) for value in [*reversed(values), None]])
    settle()
    found = listed(Thing.it)
    assert found == [(value, 1) for value in [None, *values]]
    assert [type(value) for value, _ in found[1:]] == list(map(type, values))
    assert [Thing.it[value].get() for value, _ in found] == [1] * len(found)


def test_a_time_is_one_group_in_whichever_zone_it_is_given():
    Thing = model(Count("n", by="v"), v=ndb.DateTimeProperty(tzinfo=ZoneInfo("Asia/Tokyo")))
    Thing(v=datetime(2026, 3, 9, tzinfo=UTC)).put()
    [(value, _)] = listed(Thing.it)
    assert (value.hour, Thing.it[value].get()) == (9, 1)


def test_keys():
    Thing = model(Count("n", by="v"), v=ndb.KeyProperty())
    keys = [ndb.Key("A", 9), ndb.Key("A", 9, "B", 1), ndb.Key("A", 10), ndb.Key("A", "10")]
    keys += [ndb.Key("A", 9, namespace="other"), ndb.Key("A", 9, project="elsewhere")]
    ndb.put_multi([Thing(v=key) for key in keys])
    assert listed(Thing.it) == [(key, 1) for key in keys]
    assert Thing.it.get_many(keys) == dict.fromkeys(keys, 1)


def test_a_custom_property_reads_and_gives_its_own_values():
    Thing = model(Count("n", by="v", where={"v >": 1}), v=Cents())
    ndb.put_multi([Thing(v="0.5"), Thing(v="2.5")])
    assert listed(Thing.it) == [(Decimal("2.5"), 1)]
    assert Thing.it.between(2, 3) == 1


def test_long_texts_stay_distinct_and_come_back_cut():
    names = "abcdef"
    Thing = model(Count("n" * 80, by=list(names)), **{name: ndb.TextProperty() for name in names})
    texts = ["é:" * 3000 + end for end in "xyy"]
    ndb.put_multi([Thing(**dict.fromkeys(names, text)) for text in texts])
    gcounter.fold()
    items = Thing.it.groups().items
    assert [(item.result, Thing.it[item.value].get()) for item in items] == [(2, 2), (1, 1)]
    assert all(len(item.value) > 20 and texts[0].startswith(item.value) for item in items)
    x = texts[0]
    assert Thing.it[x][x][x][x][x][x].get() == 1


@pytest.mark.parametrize(
    ("where", "passing"),
    [
        ({"v": None}, "u"),
        ({"v !=": None}, "ab"),
        ({"v": 1}, "a"),
        ({"v !=": 1}, "ub"),
        ({"v <": 2}, "a"),
        ({"v <=": 2}, "ab"),
        ({"v >": 1.5}, "b"),
        ({"v >=": -math.inf}, "ab"),
        ({"v in": [None, 2]}, "ub"),
        ({"v not in": [2]}, "ua"),
        ({"v in": []}, ""),
        ({"v >": 0, "v <": 2}, "a"),
        ({"tags": "x"}, "ab"),
        ({"tags": None}, "u"),
        ({"tags !=": "y"}, "ua"),
        ({"tags >": "x"}, "b"),
        ({"tags not in": ["y", None]}, "a"),
    ],
)
def test_conditions(where, passing):
    Thing = model(
        Count("n", by="name", where=where),
        name=ndb.StringProperty(),
        v=ndb.IntegerProperty(),
        tags=ndb.StringProperty(repeated=True),
    )
    ndb.put_multi(
        [Thing(name="u"), Thing(name="a", v=1, tags=["x"]), Thing(name="b", v=2, tags=["x", "y"])]
    )
    assert listed(Thing.it) == [(name, 1) for name in sorted(passing)]


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([0.7, 0.1], "0.80"),
        ([2.675, 0.125], "2.80"),
        ([-0.005, 0.001], "0.00"),
        ([1e30, 0.01], "1000000000000000000000000000000.01"),
        ([], "0.00"),
    ],
)
def test_values_are_rounded_half_to_even_and_added_exactly(values, total, settle):
    Thing = model(Sum("n", of="v", places=2), v=ndb.FloatProperty())
    with decimal.localcontext(prec=2, rounding=decimal.ROUND_UP):
        ndb.put_multi([Thing(v=value) for value in values])
        settle()
        assert repr(Thing.it.get()) == repr(Decimal(total))


def test_an_average_leaves_out_unset_values():
    Thing = model(Average("n", of="v"), v=ndb.IntegerProperty())
    assert Thing.it.get() is None
    ndb.put_multi([Thing(v=value) for value in (0, 0, 1, None)])
    assert Thing.it.get() == Decimal(1) / 3


@pytest.mark.parametrize(
    ("tz", "own", "zone", "day"),
    [
        (None, None, None, 9),
        (ZoneInfo("Europe/Warsaw"), None, None, 10),
        (timezone(timedelta(hours=-24, minutes=1)), None, None, 8),
        (None, ZoneInfo("Asia/Tokyo"), None, 10),
        ("zone", None, "Asia/Tokyo", 10),
        ("zone", None, " asia/ho chi minh ", 10),
        ("zone", ZoneInfo("Asia/Tokyo"), None, 9),
    ],
)
def test_days_are_in_their_zone(tz, own, zone, day):
    Thing = model(
        Count("n", by=[Day("at", tz), "zone"]),
        at=ndb.DateTimeProperty(tzinfo=own),
        zone=ndb.StringProperty(),
    )
    ndb.put_multi([Thing(at=datetime(2026, 3, 9, 23, 30, tzinfo=own and UTC), zone=zone), Thing()])
    assert listed(Thing.it) == [(None, 1), (2026, 1)]
    assert listed(Thing.it[2026][3]) == [(day, 1)]
    assert Thing.it[date(2026, 3, day)][zone].get() == Thing.it[None][None].get() == 1


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_the_first_and_last_times_have_a_day_in_every_zone(zone):
    Thing = model(Count("n", by=Day("at", ZoneInfo(zone))), at=ndb.DateTimeProperty())
    ndb.put_multi([Thing(at=datetime.min), Thing(at=datetime.max)])
    assert Thing.it.get_many([date.min, date.max]) == {date.min: 1, date.max: 1}


def test_bands():
    Thing = model(Count("n", by=Bands("v", [0, 10, 50])), v=ndb.FloatProperty())
    ndb.put_multi([Thing(v=value) for value in (-1, 0, 9.99, 10, 1e9, None)])
    assert listed(Thing.it) == [(None, 1), (-math.inf, 1), (0, 2), (10, 1), (50, 1)]
    assert Thing.it.get_many([-math.inf, 0.0, 7]) == {-math.inf: 1, 0: 2, 7: 2}
    assert Thing.it.between(None, 10) == 4


def test_slugs():
    Thing = model(Count("n", by=Slug("v")), v=ndb.StringProperty())
    ndb.put_multi([Thing(v=value) for value in ("Bob Dylan", "BOB-DYLAN", " ", None, ":::")])
    found = listed(Thing.it)
    assert found == [(None, 2), ("%3A%3A%3A", 1), ("bob-dylan", 2)]
    assert [(value, Thing.it[value].get()) for value, _ in found] == found
    assert Thing.it["bób  dylan"].get() == 2


def test_the_nearest_ancestor_of_a_kind():
    Thing = model(Count("n", by=Ancestor("Thing")))
    outer, inner = ndb.Key("Thing", 1), ndb.Key("Thing", 1, "Thing", 2)
    parents = [None, outer, ndb.Key("Other", 1, parent=inner)]
    ndb.put_multi([Thing(parent=parent) for parent in parents])
    assert listed(Thing.it) == [(None, 1), (outer, 1), (inner, 1)]


def test_an_entity_is_once_in_each_group_above_its_repeated_values():
    tags, sizes = ndb.StringProperty(repeated=True), ndb.IntegerProperty(repeated=True)
    Thing = model(
        Sum("n", of="v", by=["tags", "sizes"]), v=ndb.IntegerProperty(), tags=tags, sizes=sizes
    )
    ndb.put_multi([Thing(v=5, tags=["a", "b", "a"], sizes=[1, 2]), Thing(v=7)])
    assert Thing.it.get() == 12
    assert listed(Thing.it) == [(None, 7), ("a", 5), ("b", 5)]
    assert listed(Thing.it["b"]) == [(1, 5), (2, 5)]


@pytest.mark.parametrize("legacy_data", [True, False])
@pytest.mark.parametrize("structured", [ndb.StructuredProperty, ndb.LocalStructuredProperty])
def test_line_items(structured, legacy_data, context):
    class Line(ndb.Model):
        sku = ndb.StringProperty()
        qty = ndb.IntegerProperty()
        gift = ndb.BooleanProperty(default=False)

    class Order(CountedModel):
        lines = structured(Line, repeated=True)
        first = structured(Line)
        units = Sum("units", of="lines.qty", by="lines.sku", where={"lines.gift": False})
        holding = Count("holding", by="lines.sku")
        mean = Average("mean", of="lines.qty", by="first.sku")

    lines = [Line(sku="a", qty=2), Line(sku="a", qty=2), Line(sku="b", qty=8, gift=True), Line()]
    with context.new(legacy_data=legacy_data).use():
        ndb.put_multi([Order(lines=lines, first=Line(sku="z")), Order()])
    assert (Order.units.get(), listed(Order.units)) == (4, [("a", 4)])
    assert (Order.holding.get(), listed(Order.holding)) == (2, [(None, 2), ("a", 1), ("b", 1)])
    assert listed(Order.mean) == [("z", 4)]


def test_recount_repairs_from_the_real_fields_and_names_the_groups():
    class Thing(CountedModel):
        shop = ndb.StringProperty()
        price = ndb.FloatProperty()
        revenue = Sum("revenue", of="price", places=2, by="shop")
        basket = Average("basket", of="price", places=1)

    key = Thing(shop="hats", price=1.5).put()
    assert Thing.revenue.get() == Decimal("1.50")
    edit_in_the_console(key, price=2.0)
    assert gcounter.recount(Thing, fix=True) == {
        "basket (sum)": Drift(Decimal("1.5"), Decimal("2.0")),
        "revenue": Drift(Decimal("1.50"), Decimal("2.00")),
        "revenue['hats']": Drift(Decimal("1.50"), Decimal("2.00")),
    }
    assert Thing.revenue["hats"].get() == Thing.basket.get() == 2

    edit_in_the_console(key, price=math.nan)  # It counts as unset, and blocks nothing.
    gcounter.recount(Thing, fix=True)
    key.get().put()
    key.delete()
    assert (Thing.revenue.get(), Thing.basket.get()) == (0, None)
