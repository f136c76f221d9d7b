"""Filters, `by=`, the reads of one dimension's values, time dimensions, and what is refused."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Average, Bands, Count, DateRange, Day, Hour, InvalidArgument, Month, Sum, Week
from gcounter._aggregates import walks
from gcounter._rules import segments
from gcounter._rules.definitions import AggregateFamily
from tests.support.tap import Tap

WARSAW = ZoneInfo("Europe/Warsaw")
RECENT = {"at >=": date(2026, 3, 2), "at <=": date(2026, 3, 31)}


class Line(ndb.Model):
    sku, qty = ndb.StringProperty(), ndb.IntegerProperty()


@pytest.fixture
def Sale():
    class Sale(gcounter.CountedModel):
        shop, product, buyer = ndb.StringProperty(), ndb.StringProperty(), ndb.StringProperty()
        at, qty = ndb.DateTimeProperty(), ndb.IntegerProperty()
        price, result = ndb.FloatProperty(), ndb.StringProperty()
        tags = ndb.StringProperty(repeated=True)
        lines = ndb.LocalStructuredProperty(Line, repeated=True)

        units = Sum("units", of="qty", by=["shop", Day("at"), "product"])
        buyers = Count("buyers", by=["shop", Day("at"), "buyer"])
        basket = Average("basket", of="qty", by=["shop", "product"])
        sizes = Count("sizes", by=["shop", "qty"])
        monthly = Count("monthly", by=Month("at"))
        weekly = Count("weekly", by=Week("at"))
        hourly = Count("hourly", by=Hour("at", tz=WARSAW))
        banded = Count("banded", by=[Bands("qty", [2, 5]), Bands("price", [10, 50])])
        tagged = Count("tagged", by=["tags", "shop"])
        holding = Count("holding", by=["lines.sku", "shop"])
        sold = Sum("sold", of="lines.qty", by=["lines.sku", "shop"])
        twice = Count("twice", by=["qty", Bands("qty", [2]), "result"])

    return Sale


@pytest.fixture
def sales(Sale, settle):
    rows = [
        ("hats", "cap", "ann", datetime(2026, 3, 1), 9),
        ("hats", "cap", "ann", datetime(2026, 3, 2), 1),
        ("hats", "beret", "ann", datetime(2026, 3, 9), 3),
        ("hats", "cap", "bob", datetime(2026, 3, 31, 23), 4),
        ("hats", None, None, None, 7),
        ("books", "atlas", "cy", datetime(2026, 3, 9), 10),
    ]
    lines = [Line(sku="a", qty=1), Line(sku="b", qty=2)]
    ndb.put_multi(
        [
            Sale(shop=shop, product=product, buyer=buyer, at=at, qty=qty, price=10.0 * qty)
            for shop, product, buyer, at, qty in rows
        ]
        + [Sale(shop="mixed", tags=["x", "y"], lines=lines)]
    )
    settle()
    return Sale


def listed(group, **options):
    return [(item.value, item.result) for item in group.groups(**options).items]


def test_one_declaration_answers_questions_in_any_order(sales):
    units, buyers = sales.units, sales.buyers
    assert listed(units["hats"].filter(RECENT), by="product", limit=10) == [
        ("cap", 5),
        ("beret", 3),
    ]
    assert listed(units.filter(RECENT), limit=10) == [("books", 10), ("hats", 8)]
    assert (units.filter(RECENT)["hats"].rank(), units["hats"].rank()) == (2, 1)
    assert buyers["hats"].filter(RECENT).count_distinct("buyer") == 2
    assert buyers["hats"][2026][3].count_distinct("buyer") == 2
    assert listed(units["hats"]) == [(2026, 17), (None, 7)]
    assert listed(units["hats"], by="at", limit=2) == [(date(2026, 3, 1), 9), (None, 7)]
    assert units.filter(RECENT).get_many(["hats", "none"]) == {"hats": 8, "none": 0}

    hats = units.filter({"product in": ["cap", "beret"]})
    weeks = hats.series(date(2026, 1, 1), date(2026, 3, 31), "week")
    assert (weeks[0], weeks[-1]) == ((date(2025, 12, 29), 0), (date(2026, 3, 30), 4))
    assert [units for _, units in weeks[8:11]] == [9, 1, 3]
    sundays = hats.series(date(2026, 3, 1), date(2026, 3, 7), "week", week_starts="sunday")
    assert sundays == [(date(2026, 3, 1), 10)]


def test_rows(sales):
    rows = sales.units.rows()
    assert next(rows) == {"shop": "books", "at": date(2026, 3, 9), "product": "atlas", "result": 10}
    assert next(rows) == {"shop": "hats", "at": None, "product": None, "result": 7}
    by_product = sales.basket["hats"].rows("product")
    assert [row["result"] for row in by_product] == [7, 3, Decimal(14) / 3]
    assert list(sales.units.rows([])) == [{"result": 34}]


def test_the_values_of_a_dimension(sales):
    assert (sales.units.min("at"), sales.units.max("at")) == (date(2026, 3, 1), date(2026, 3, 31))
    assert (sales.sizes["hats"].min("qty"), sales.sizes.max("qty")) == (1, 10)
    assert sales.sizes["none"].min("qty") is None
    assert sales.sizes.percentile([0, 50, 100], by="qty") == [1, 4, 10]
    assert sales.basket["hats"].count_distinct("product") == 2


def test_min_count_leaves_out_averages_of_few_values(sales):
    page = sales.basket.groups(by="product", min_count=2)
    assert ([(item.value, item.count) for item in page.items], page.total) == ([("cap", 3)], 1)


def test_a_cursor_belongs_to_one_filter_and_dimension(sales):
    cursor = sales.units.groups(by="product", limit=1).cursor
    assert listed(sales.units, by="product", cursor=cursor, limit=1) == [("atlas", 10)]
    for group, by in (sales.units, "at"), (sales.units.filter(RECENT), "product"):
        with pytest.raises(InvalidArgument, match="another parent or order"):
            group.groups(by=by, cursor=cursor)


def test_each_read_joins_a_transaction_and_has_an_async_twin(sales, client):
    group, day = sales.sizes.filter({"qty >": 1}), date(2026, 3, 9)
    reads = {
        "get": (group,),
        "count_distinct": (group, "qty"),
        "min": (group, "qty"),
        "max": (group, "shop"),
        "percentile": (group, [50], "qty"),
        "series": (sales.units, day, day, "week"),
        "rows": (group,),
    }

    def answers(suffix):
        found = [getattr(g, name + suffix)(*rest) for name, (g, *rest) in reads.items()]
        *found, rows = [each.result() for each in found] if suffix else found
        return [*found, list(rows)]

    outside, tap = answers(""), Tap(client)
    assert ndb.transaction(lambda: answers("_async")) == outside
    requests = [call.request for call in tap.take() if call.name in ("lookup", "run_query")]
    assert {bool(request.read_options.transaction) for request in requests} == {True}


def test_an_inexact_read_of_a_filter_is_as_of_the_last_fold(Sale):
    Sale(shop="a", product="cap", qty=1).put()
    gcounter.fold()
    Sale(shop="b", product="cap", qty=2).put()
    caps = Sale.units.filter({"product": "cap"})
    assert (caps.get(exact=False), caps.get()) == (1, 3)


def test_month_and_week(sales):
    assert sales.monthly[2026][3].get() == sales.monthly[date(2026, 3, 15)].get() == 5
    assert sales.monthly.series(date(2026, 3, 1), date(2026, 3, 31)) == [(date(2026, 3, 1), 5)]
    assert sales.monthly.filter({"at": DateRange.around(date(2026, 3, 9), "month")}).get() == 5
    assert sales.weekly[date(2026, 3, 15)].values == [date(2026, 3, 9)]
    assert sales.weekly[date(2026, 3, 15)].get() == sales.weekly.at("2026-03-10").get() == 2
    assert sales.weekly.between(date(2026, 3, 2), date(2026, 3, 15)) == 3


def test_the_hour_that_occurs_twice_is_one_group(Sale, settle):
    ndb.put_multi([Sale(at=datetime(2026, 10, 25, hour, 30)) for hour in (0, 1, 2)])
    settle()
    two, three = datetime(2026, 10, 25, 2), datetime(2026, 10, 25, 3)
    assert Sale.hourly[2026][10][25][2].get() == Sale.hourly.at("2026-10-25T02").get() == 2
    assert Sale.hourly.series(two, three, "hour") == [(two, 2), (three, 1)]
    assert Sale.hourly.filter({"at <": datetime(2026, 10, 25, 2, tzinfo=UTC)}).get() == 2
    assert Sale.hourly[date(2026, 10, 25)].get() == 3
    with pytest.raises(InvalidArgument, match="cuts the hour"):
        Sale.hourly.filter({"at >=": datetime(2026, 10, 25, 1, tzinfo=UTC)})


@pytest.mark.parametrize("name", ["monthly", "weekly", "hourly"])
def test_the_ends_of_the_calendar(Sale, name):
    ndb.put_multi([Sale(at=datetime(1, 1, 1, 12)), Sale(at=datetime.max)])
    group = getattr(Sale, name)
    assert group.between(date.min, date.max) == group.count_distinct("at") == 2


def test_conditions_that_cut_no_band(sales):
    conditions = [{"qty <=": 4}, {"qty >": 4.5}, {"price >=": 50}, {"price <=": math.inf}]
    assert [sales.banded.filter(each).get() for each in conditions] == [3, 3, 3, 6]


def test_what_a_repeated_dimension_can_answer(sales):
    assert listed(sales.tagged.filter({"tags": "x"}), by="shop") == [("mixed", 1)]
    assert listed(sales.tagged.filter({"tags in": ["x", "y"]})) == [("x", 1), ("y", 1)]
    assert sales.tagged.count_distinct("shop") == 3
    assert listed(sales.sold, by="shop") == [("mixed", 3)]
    assert sales.sold.between("a", "b") == 3


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda S: S.monthly.filter({"at >=": date(2026, 3, 15)}), r"cuts the month.*Day\('at'\)"),
        (lambda S: S.monthly.filter({"at": date(2026, 3, 1)}), "cuts the month"),
        (lambda S: S.weekly.between(date(2026, 3, 2), date(2026, 3, 9)), "end it on 2026-03-15"),
        (lambda S: S.hourly.filter({"at <": datetime(2026, 3, 9, 1, 30)}), "cuts the hour"),
        (lambda S: S.units.filter({"at <": datetime(2026, 3, 9)}), r"Hour\('at'\)"),
        (lambda S: S.banded.filter({"price >": 10}), "cuts a band.*'price' itself"),
        (lambda S: S.banded.filter({"qty": 2}), "cuts a band"),
        (lambda S: S.monthly.series(date(2026, 3, 1), date(2026, 3, 31), "day"), r"Day\('at'\)"),
        (lambda S: S.weekly.series(date.min, date.min, "month"), "by month"),
        (lambda S: S.weekly.series(date.min, date.min, week_starts="sunday"), "from Sunday"),
        (lambda S: S.units.series(date.min, date.min, "hour"), r"Hour\('at'\)"),
        (lambda S: S.tagged.groups(by="shop"), r"count it twice.*Count\(\.\.\., by=\['shop'\]\)"),
        (lambda S: S.tagged.filter({"tags in": ["x", "y"]}).get(), "count it twice"),
        (lambda S: S.holding.filter({"shop": "mixed"}).get(), "lines.sku is repeated"),
        (lambda S: S.tagged.filter({"tags !=": "x"}), "{'tags !=': 'x'} in its where"),
        (lambda S: S.sold.filter({"lines.sku not in": ["a"]}), "is repeated"),
        (lambda S: S.tagged.filter({"tags": "x"}).filter({"tags": "y"}), "two of its values"),
        (lambda S: S.tagged.filter({"tags": "x"})["y"], "two of its values"),
        (lambda S: S.tagged.filter({"tags in": ["x", "z"]}).at("y"), "two of its values"),
        (lambda S: S.twice.groups(by="qty"), r"fits two dimensions.*by=\['qty', 'result'\]"),
        (lambda S: S.twice[1].rows(), "under the key 'result'"),
        (lambda S: S.units["hats"].filter({"shop": "hats"}), "further up"),
        (lambda S: S.units.min("buyer"), r"by=\['shop', Day\('at'\), 'product', 'buyer'\]"),
        (lambda S: S.units.filter({"product in": "cap"}), "takes a list"),
        (lambda S: S.units.filter({"product": ["cap"]}), "takes one value"),
        (lambda S: S.units.filter({"product =>": "cap"}), "not a condition"),
        (lambda S: S.units.filter({"product >": None}), "Nothing is > None.*{'product !=': None}"),
        (lambda S: S.units.filter("product"), "takes a dict"),
        (lambda S: S.units.groups(by=S.product), "named by one str"),
        (lambda S: S.units.groups(min_count=2), "for an Average"),
        (lambda S: S.basket.groups(min_count="2"), "min_count must be"),
        (lambda S: S.sizes.percentile([50, "x"], by="qty"), "from 0 to 100"),
    ],
)
def test_a_read_that_would_approximate_is_refused(Sale, read, cause):
    with pytest.raises(InvalidArgument, match=cause):
        read(Sale)


def test_a_read_stops_as_soon_as_it_knows_that_it_is_too_large(Sale, client, monkeypatch):
    ndb.put_multi([Sale(shop=f"s{n}", product="cap", qty=n) for n in range(30)])
    gcounter.fold()
    Sale.basket.get()
    tap = Tap(client)
    monkeypatch.setattr(walks, "MAX_QUERIES", 20)
    with pytest.raises(InvalidArgument, match=r"20 queries.*of='qty', by=\['product'\]"):
        Sale.basket.groups(by="product")
    assert tap.names() == ["run_query"] * 2
    monkeypatch.setattr(walks, "MAX_GROUPS", 29)
    with pytest.raises(InvalidArgument, match="more than 29 groups"):
        Sale.basket.groups()
    assert tap.names() == ["run_query"]
    with pytest.raises(InvalidArgument, match="more than 29 groups"):
        Sale.basket.rows()


def test_a_sum_lists_counts_and_ranks_a_group_that_adds_up_to_0(Sale, settle):
    sold = [("a", 5), ("b", 0), ("c", -2), ("d", 3), ("d", -3)]
    keys = ndb.put_multi([Sale(shop=shop, qty=qty) for shop, qty in sold])
    settle()
    assert listed(Sale.units) == [("a", 5), ("b", 0), ("d", 0), ("c", -2)]
    assert [Sale.units[shop].rank() for shop in "abdc"] == [1, 2, 2, 4]
    assert Sale.units.groups().total == Sale.units.count_distinct("shop") == 4
    assert Sale.units["b"][None][None].groups().items == []
    ndb.delete_multi(keys[1:])
    settle()
    assert [row["shop"] for row in Sale.units.rows()] == ["a"]
    assert Sale.units.groups().total == 1


@pytest.mark.parametrize(
    ("new_property", "value"),
    [(ndb.FloatProperty, 4.0), (ndb.IntegerProperty, 4), (ndb.GenericProperty, 4)],
)
def test_equal_numbers_are_one_group(new_property, value, settle):
    class Review(ndb.Model):
        stars = ndb.GenericProperty()

    ndb.put_multi([Review(stars=4), Review(stars=4), Review(stars=4.0)])

    class Review(gcounter.CountedModel):
        stars = new_property()
        n = Count("n", by="stars")

    Review(stars=4).put()
    settle()
    assert Review.n[4].get() == Review.n[4.0].get() == Review.n.at("4.0").get() == 4
    [item] = Review.n.groups().items
    assert (item.value, type(item.value)) == (4, type(value))


def test_a_computed_number_compares_with_any_number():
    class Order(gcounter.CountedModel):
        qty = ndb.IntegerProperty()
        total = ndb.ComputedProperty(lambda order: order.qty * 2.5)

        totals = Count("totals", by="total", where={"total >": Decimal("2.5")})

    ndb.put_multi([Order(qty=qty) for qty in (1, 2, 3, 3)])
    assert Order.totals[Decimal("7.50")].get() == 2
    assert Order.totals.filter({"total >=": Decimal(5), "total <": 10**30}).get() == 3


def test_groups_are_equal_if_they_mean_the_same_entities(Sale):
    assert Sale.units["a"] == Sale.units["a"] == gcounter.aggregate("units").at("a")
    assert Sale.units["a"][date(2026, 3, 9)] == Sale.units["a"][2026][3][9]
    assert Sale.units.filter(RECENT)["a"] == Sale.units["a"].filter(RECENT)
    different = [Sale.units["a"], Sale.units["b"], Sale.buyers["a"], Sale.units["a"].filter(RECENT)]
    assert len({*different, Sale.units["a"]}) == len(different)


@pytest.mark.parametrize("value", ["a, b", '"a', "null", "", " a", "x" * 1000, None])
def test_a_filters_text_leads_back_to_it(Sale, value):
    group = Sale.units.filter({"product in": [value, 'b"'], "shop !=": value})
    assert Sale.units.filter_text(*group.conditions) == group


def test_a_date_range_splits_into_periods_from_either_end():
    days = DateRange(date(2025, 12, 30), date(2026, 1, 6))
    weeks = [DateRange(days.first, date(2026, 1, 4)), DateRange(date(2026, 1, 5), days.last)]
    assert list(days.split("week")) == list(days.split("week", reverse=True))[::-1] == weeks
    assert days.widened("month") == DateRange(date(2025, 12, 1), date(2026, 1, 31))
    hours = DateRange(datetime(2026, 1, 6, 22, 30), date(2026, 1, 6))
    assert [part.first.hour for part in hours.split("hour")] == [22, 23]
    assert weeks[0] & hours is None


@pytest.mark.parametrize(
    ("prop", "stale"),
    [(ndb.FloatProperty, 4), (ndb.GenericProperty, 4.0), (ndb.IntegerProperty, 4.0)],
)
def test_a_counter_that_2_0_kept_apart_from_its_equal_is_recognised(prop, stale):
    class Review(gcounter.CountedModel):
        stars = prop()
        n = Count("n", by="stars")

    family = AggregateFamily(Review.n.definition)
    names = {repr(n): f"{family.definition.top}:{segments.number(n)}" for n in (4, 4.0, 4.5)}
    assert [n for n in names if family.has_other_number_form(names[n])] == [repr(stale)]


def test_every_read_counts_a_small_unbuilt_kind_in_memory():
    class Sale(ndb.Model):
        shop, at, qty = ndb.StringProperty(), ndb.DateTimeProperty(), ndb.IntegerProperty()

    ndb.put_multi([Sale(shop=shop, at=datetime(2026, 3, 9), qty=n) for n, shop in enumerate("abc")])

    class Sale(gcounter.CountedModel):
        shop, at, qty = ndb.StringProperty(), ndb.DateTimeProperty(), ndb.IntegerProperty()
        units = Sum("units", of="qty", by=["shop", Day("at")])

    with gcounter.read_only():
        rows = Sale.units.rows()
        assert listed(Sale.units.filter(RECENT)) == [("c", 2), ("b", 1), ("a", 0)]
        assert (Sale.units.count_distinct("shop"), Sale.units.min("shop")) == (3, "a")
    assert [row["result"] for row in rows] == [0, 1, 2]
    assert gcounter.backlog().shards == 0  # No build was stored.


def test_a_whole_decimal_is_not_rounded_to_a_float(context):
    class Serial(gcounter.CountedModel):
        number = ndb.IntegerProperty()
        serials = gcounter.Count("serials", by="number")

    Serial(number=2**53).put()
    assert [Serial.serials[Decimal(2**53 + more)].get() for more in (0, 1)] == [1, 0]
