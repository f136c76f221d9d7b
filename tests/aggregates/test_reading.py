"""Each read of a group."""

import math
from datetime import date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Average, Count, Day, InvalidArgument, Sum


@pytest.fixture
def Sale():
    class Sale(gcounter.CountedModel):
        shop = ndb.StringProperty()
        on = ndb.DateProperty()
        qty = ndb.IntegerProperty()
        tags = ndb.StringProperty(repeated=True)
        days = ndb.DateProperty(repeated=True)

        units = Sum("units", of="qty", by=["shop", Day("on")])
        mean = Average("mean", of="qty", by=["shop", Day("on")])
        sizes = Count("sizes", by="qty")
        tagged = Count("tagged", by="tags")
        open_on = Count("open_on", by=Day("days"))

    return Sale


@pytest.fixture
def sales(Sale, settle):
    """Some are folded, and then edited, so that the index and the pending shards disagree."""
    rows = [
        ("a", date(2025, 12, 31), 1),
        ("a", date(2026, 1, 1), 2),
        ("a", date(2026, 2, 28), 4),
        ("a", None, 8),
        ("b", date(2026, 1, 1), 15),
        ("c", date(2026, 1, 1), -3),
        ("d", date(2026, 1, 1), None),
        (None, date(2026, 1, 1), 20),
    ]
    ndb.put_multi([Sale(id=n, shop="abcxy"[n % 5], qty=100 - n) for n in range(1, 10)])
    gcounter.fold()
    ndb.put_multi([Sale(id=n, shop=s, on=on, qty=q) for n, (s, on, q) in enumerate(rows, 1)])
    ndb.Key(Sale, 9).delete()
    settle()
    return SimpleNamespace(**{name: getattr(Sale, name) for name in dir(Sale)})


def pages(group, **options):
    found, cursor = [], None
    while True:
        page = group.groups(limit=3, cursor=cursor, **options)
        found += [(item.value, item.result) for item in page.items]
        assert [item.group.get() for item in page.items] == [item.result for item in page.items]
        if not (cursor := page.cursor):
            assert page.total == len(found)
            return found


def test_get_many(sales):
    assert sales.units.get_many(["b", None, "z"]) == {"b": 15, None: 20, "z": 0}
    assert sales.mean.get_many(iter("ad")) == {"a": Decimal("3.75"), "d": None}
    assert sales.units.get_many([]) == {}


def test_an_inexact_read_is_as_of_the_last_fold(Sale):
    Sale(shop="a", qty=1).put()
    gcounter.fold()
    Sale(shop="a", qty=2).put()
    assert (Sale.units.get(exact=False), Sale.units.get()) == (1, 3)
    assert Sale.mean.get_many(["a"], exact=False) == {"a": 1}


@pytest.mark.parametrize("reverse", [False, True])
def test_groups(sales, reverse):
    def check(group, order, expected):
        assert pages(group, order=order, reverse=reverse) == expected[:: -1 if reverse else 1]

    check(sales.units, "result", [(None, 20), ("a", 15), ("b", 15), ("c", -3)])
    check(sales.units, "value", [(None, 20), ("a", 15), ("b", 15), ("c", -3)])
    check(sales.mean, "result", [(None, 20), ("b", 15), ("a", Decimal("3.75")), ("c", -3)])
    check(sales.mean, "value", [(None, 20), ("a", Decimal("3.75")), ("b", 15), ("c", -3)])
    check(sales.sizes, "value", [(qty, 1) for qty in (None, -3, 1, 2, 4, 8, 15, 20)])


@pytest.mark.parametrize("name", ["units", "mean"])
def test_a_cursor_stays_at_its_snapshot(Sale, name):
    ndb.put_multi([Sale(shop="a", qty=2), Sale(shop="b", qty=1)])
    group = getattr(Sale, name)
    first = group.groups(limit=1)
    Sale(shop="b", qty=9).put()
    assert [item.result for item in group.groups(cursor=first.cursor).items] == [1]
    assert group.groups(cursor=first.bookmark).items == []
    with pytest.raises(InvalidArgument, match="another parent or order"):
        group.groups(cursor=first.cursor, reverse=True)


def test_rank(sales):
    shops = [None, "a", "b", "c", "d"]
    assert [sales.units[shop].rank() for shop in shops] == [1, 2, 2, 4, 4]
    assert [sales.mean[shop].rank() for shop in shops] == [1, 3, 2, 4, None]
    assert sales.units.rank() == sales.mean.rank() == 1
    assert sales.units["a"][2026].rank() == 2


@pytest.mark.parametrize(
    ("first", "last", "units"),
    [
        (date(2025, 12, 31), date(2026, 2, 28), 7),
        (date(2026, 1, 1), date(2026, 2, 27), 2),
        (date(2026, 1, 2), None, 4),
        (None, date(2025, 12, 31), 1),
        (None, None, 7),
        (date.min, date.max, 7),
        (date(2026, 2, 1), date(2026, 1, 1), 0),
        (2026, None, 6),
    ],
)
def test_between_dates(sales, first, last, units):
    assert sales.units["a"].between(first, last) == units


def test_between_inside_a_year(sales):
    year = sales.units["a"][2026]
    assert year.between(date(2020, 1, 1), date(2026, 1, 31)) == year.between(1, 1) == 2
    assert year.between(None, None) == 6
    assert year[2].series(date(2026, 1, 1), date(2026, 12, 31), "year") == [(date(2026, 1, 1), 4)]


def test_between_values(sales):
    assert [sales.sizes.between(*ends) for ends in [(2, 8), (1.5, None), (None, None)]] == [3, 5, 7]
    assert sales.units.between("a", "b") == 30
    assert (sales.mean.between("a", "b"), sales.mean.between("x", "z")) == (6, None)


def test_series(sales):
    first, last = date(2025, 12, 31), date(2026, 2, 27)
    days = sales.units["a"].series(first, date(2026, 1, 2))
    assert days == [(first, 1), (date(2026, 1, 1), 2), (date(2026, 1, 2), 0)]
    months = sales.mean["a"].series(first, last, "month")
    assert months == [(date(2025, 12, 1), 1), (date(2026, 1, 1), 2), (date(2026, 2, 1), None)]
    years = sales.units["a"].series(first, last, period="year")
    assert years == [(date(2025, 1, 1), 1), (date(2026, 1, 1), 2)]
    assert sum(units for _, units in sales.units["a"].series(date(2023, 1, 1), last)) == 3


def test_percentile(sales):
    shares = [0, 14, 15, 50, Decimal("85.8"), 100]
    assert [sales.sizes.percentile(p) for p in shares] == [-3, -3, 1, 4, 20, 20]


def test_reads_of_nothing(Sale):
    assert Sale.sizes.percentile(50) is Sale.mean.rank() is Sale.mean.between("a", "z") is None
    assert Sale.mean.groups() == Sale.units.groups() == gcounter.GroupPage([], None, None, 0)


def test_each_read_has_an_async_twin(sales):
    day = date(2026, 1, 1)
    reads = {
        "get": (sales.units,),
        "get_many": (sales.units, ["a"]),
        "groups": (sales.units["z"],),
        "rank": (sales.units["a"],),
        "between": (sales.units["a"], day, None),
        "series": (sales.units["a"], day, day),
        "percentile": (sales.sizes, 50),
    }
    futures = {name: getattr(g, f"{name}_async")(*rest) for name, (g, *rest) in reads.items()}
    for name, (group, *arguments) in reads.items():
        assert isinstance(futures[name], ndb.Future)
        assert futures[name].result() == getattr(group, name)(*arguments)


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda S: S.units[5], "Sale.shop cannot hold this value"),
        (lambda S: S.units["a"]["2026"], "pass the year as an int"),
        (lambda S: S.units["a"][datetime(2026, 1, 1)], "not datetime.datetime.2026, 1, 1"),
        (lambda S: S.units["a"][2026][13], "from 1 to 12"),
        (lambda S: S.sizes[1][1], "no more dimensions"),
        (lambda S: S.units.get_many("ab"), "a list of values"),
        (lambda S: S.units.groups(order="count"), "'result' or 'value'"),
        (lambda S: S.units.groups(limit=1001), "1 to 1,000"),
        (lambda S: S.units.groups(cursor="junk"), "damaged"),
        (lambda S: S.tagged.between("a", "b"), "tags is repeated"),
        (lambda S: S.open_on.series(date(2026, 1, 5), date(2026, 1, 9), "month"), "repeated"),
        (lambda S: S.sizes.between(math.nan, 1), "not a number"),
        (lambda S: S.units.between("a" * 1000, None), "too long"),
        (lambda S: S.units["a"].between("2026-01-01", None), "takes dates"),
        (lambda S: S.units["a"].series(None, date.max), "takes dates"),
        (lambda S: S.units["a"].series(date.min, date.max), "10,000 points"),
        (lambda S: S.units["a"].series(date.min, date.min, "fortnight"), "'week' or 'month'"),
        (lambda S: S.sizes.series(date.min, date.min), "needs a Day"),
        (lambda S: S.tagged.percentile(50), "next dimension is a number"),
        (lambda S: S.sizes.percentile(101), "from 0 to 100"),
    ],
)
def test_a_bad_read_names_its_cause(Sale, read, cause):
    with pytest.raises(InvalidArgument, match=cause):
        read(Sale)
