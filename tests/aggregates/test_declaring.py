"""Declarations that cannot work, puts that cannot be counted, and what makes a new version."""

import math
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Ancestor, Average, Bands, Count, Counter, Day, Slug, Sum


class Part(ndb.Model):
    code = ndb.StringProperty()


class Item(ndb.Model):
    sku = ndb.StringProperty()
    parts = ndb.LocalStructuredProperty(Part, repeated=True)


def declare(aggregate, base=gcounter.CountedModel, **changed):
    properties = {
        "status": ndb.StringProperty(choices=["paid", "open"]),
        "zone": ndb.StringProperty(),
        "tags": ndb.StringProperty(repeated=True),
        "sizes": ndb.IntegerProperty(repeated=True),
        "price": ndb.FloatProperty(),
        "qty": ndb.IntegerProperty(),
        "at": ndb.DateTimeProperty(),
        "on": ndb.DateProperty(),
        "product": ndb.KeyProperty(),
        "meta": ndb.JsonProperty(),
        "items": ndb.LocalStructuredProperty(Item, repeated=True),
    }
    return type(base)("Sale", (base,), properties | changed | {"it": aggregate})


@pytest.mark.parametrize(
    ("aggregate", "advice"),
    [
        (Count("n", by="statsu"), "no property 'statsu'. Write 'status'"),
        (Count("n", by="items.skew"), "Sale.items has no property 'skew'"),
        (Count("n", by="items"), "as in 'items.parts'"),
        (Count("n", by="items.parts.code"), "a list inside a list"),
        (Count("n", by="meta"), "ComputedProperty"),
        (Count("n", by="at.year"), "not structured"),
        (Count("n", by="product.category"), "Copy that value into a property of Sale.*go stale"),
        (Sum("n", of="qty * price", places=2), "is an expression.*ndb.ComputedProperty"),
        (Sum("n", of="price*1.2", places=2), "is an expression.*ndb.ComputedProperty"),
        (Sum("n", of="price-qty", places=2), "is an expression.*ndb.ComputedProperty"),
        (Count("n", by=len), "For a function, name an ndb.ComputedProperty"),
        (Count("n", by={"status"}), "or a list of those"),
        (Count("n", by=["status", "status"]), "twice"),
        (Count("n", by=["status", "zone", "tags", "price", "qty", "at", "on"]), "up to 6"),
        (Count("n", by=Day("price")), "date or datetime"),
        (Count("n", by=Day("at", tz="Europe/Warsaw")), r"ZoneInfo\('Europe/Warsaw'\)"),
        (Count("n", by=Day("at", tz="tags")), "only one zone"),
        (Count("n", by=Day("on", tz=UTC)), "leave tz out"),
        (Count("n", by=Bands("price", [10, 0])), "rising order"),
        (Count("n", by=Bands("price", [])), "rising order"),
        (Count("n", by=Bands("price", [0, math.inf])), "finite"),
        (Count("n", by=Bands("price", [0, "9"])), "numbers"),
        (Count("n", by=Bands("status", [0])), "integer or float"),
        (Count("n", by=Slug("qty")), "type text"),
        (Count("n", by=Ancestor("")), "such as 'Blog'"),
        (Count("n", where=lambda sale: True), "where must be a dict"),
        (Count("n", where={"price ==": 1}), "alone for equality"),
        (Count("n", where={"price >": None}), "Write 'price !='"),
        (Count("n", where={"price >": "0"}), "Sale.price cannot hold"),
        (Count("n", where={"price": math.nan}), "NaN"),
        (Count("n", where={"at >": date(2026, 1, 1)}), "Sale.at cannot hold"),
        (Count("n", where={"status in": "paid"}), r"\['paid'\]"),
        (Count("n", where={"status": ["paid"]}), "write 'in'"),
        (Count("n", where={"status": "Paid"}), "Write 'open' or 'paid'"),
        (Sum("n", of="price"), "places=2"),
        (Average("n", of="price"), "places=2"),
        (Sum("n", of="price", places=19), "0 to 18"),
        (Sum("n", of="status", places=0), "integer or float"),
        (Sum("n", of=None), "with a str"),
    ],
)
def test_a_declaration_that_cannot_work_says_what_to_write(aggregate, advice):
    with pytest.raises(gcounter.ModelTrackingError, match=f"^Sale.it: .*{advice}"):
        declare(aggregate)
    assert "Sale" not in ndb.Model._kind_map


@pytest.mark.parametrize("name", ["", " ", "x" * 81, None])
def test_a_bad_name(name):
    with pytest.raises(gcounter.ModelTrackingError, match="An aggregate's name must be"):
        Count(name)


@pytest.mark.parametrize("base", [ndb.Model, gcounter.Model])
def test_only_a_counted_model_has_aggregates(base):
    with pytest.raises(gcounter.ModelTrackingError, match=r"derive from gcounter\.CountedModel"):
        declare(Count("n"), base)


def test_an_aggregate_on_no_model_cannot_be_read():
    with pytest.raises(gcounter.ModelTrackingError, match="in no model's class"):
        Count("n").get()


def test_names_are_unique_except_when_a_model_is_defined_again():
    declare(Count("n"))
    declare(Count("n", by="status"))
    with pytest.raises(gcounter.ModelTrackingError, match=r"Sale\.it already has the name 'n'"):

        class Other(gcounter.CountedModel):
            n = Count("n")


def test_subclasses_count_in_what_they_inherit():
    class Animal(gcounter.CountedModel, ndb.PolyModel):
        legs = ndb.IntegerProperty()
        all_legs = Sum("legs", of="legs", by="class_")

    class Cat(Animal):
        cats = Count("cats")

    ndb.put_multi([Animal(legs=2), Cat(legs=4)])
    assert Cat.all_legs.get_many(["Animal", "Cat"]) == {"Animal": 6, "Cat": 4}
    assert Cat.cats.get() == 1
    with pytest.raises(gcounter.ModelTrackingError, match="inherited from Animal"):

        class Spider(Animal):
            legs = ndb.IntegerProperty(default=8)


def test_an_aggregate_adds_nothing_to_the_entity_or_to_other_counters():
    Sale = declare(Count("n", by="status"), seen=gcounter.BooleanProperty("n"))
    with gcounter.record_actions() as recorded:
        sale = Sale(status="paid", seen=True)
        sale.put()
    Counter.incr("n")
    assert recorded == sale.last_counter_actions == {"n": 1}
    assert "it" not in sale.to_dict()
    for _ in range(2):
        page = Counter.children()
        assert ([child.name for child in page.items], page.total, page.sum) == (["n"], 1, 2)
        assert Sale.it.get() == 1
        gcounter.fold()
    with pytest.raises(gcounter.InvalidArgument, match="reserved"):
        Counter.incr(Sale.it.definition.top)


@pytest.mark.parametrize(
    ("aggregate", "values", "cause"),
    [
        (Sum("n", of="price", places=2), {"price": math.nan}, "Sale.price.*not a finite number"),
        (Average("n", of="price", places=2), {"price": -math.inf}, "not a finite number"),
        (Sum("n", of="price", places=0, where={"qty": 1}), {"price": math.inf}, "not a finite"),
        (Count("n", by=Bands("price", [0])), {"price": math.nan}, "not a number"),
        (Count("n", by=Day("at", "zone")), {"at": datetime.min, "zone": "Mars"}, "a time zone"),
        (Count("n", by="sizes"), {"sizes": range(5000)}, "5,000 groups"),
        (
            Count("n", by=["sizes", "tags"]),
            {"sizes": range(3000), "tags": map(str, range(3000))},
            "5,000 groups",
        ),
    ],
)
def test_a_put_that_cannot_be_counted_is_refused(aggregate, values, cause):
    Sale = declare(aggregate)
    lists = {name: list(values[name]) for name in values.keys() & {"sizes", "tags"}}
    with pytest.raises(gcounter.InvalidArgument, match=cause):
        Sale(**values | lists).put()
    assert Sale.query().count() == 0


def fingerprint(aggregate, **changed):
    return declare(aggregate, **changed).it.definition.fingerprint


def test_whatever_decides_a_result_makes_a_new_version():
    fingerprints = [
        fingerprint(Count("n")),
        fingerprint(Count("n", by="qty")),
        fingerprint(Count("n", by="qty"), qty=ndb.IntegerProperty(default=1)),
        fingerprint(Count("n", by="qty"), qty=ndb.IntegerProperty("q")),
        fingerprint(Count("n", by=Bands("qty", [1]))),
        fingerprint(Count("n", by=Bands("qty", [2]))),
        fingerprint(Count("n", by=["qty", "zone"])),
        fingerprint(Count("n", by=["zone", "qty"])),
        fingerprint(Count("n", by=[Slug("zone"), "qty"])),
        fingerprint(Count("n", by=Day("at"))),
        fingerprint(Count("n", by=Day("at", "zone"))),
        fingerprint(Count("n", by=Day("at", timezone(timedelta(hours=1))))),
        fingerprint(Count("n", by=Day("at")), at=ndb.DateTimeProperty(tzinfo=ZoneInfo("CET"))),
        fingerprint(Count("n", where={"qty": 1})),
        fingerprint(Count("n", where={"qty": 2})),
        fingerprint(Count("n", where={"qty !=": 1})),
        fingerprint(Count("n", where={"qty >": 1})),
        fingerprint(Sum("n", of="qty")),
        fingerprint(Sum("n", of="qty", places=1)),
        fingerprint(Average("n", of="qty")),
    ]
    assert len(set(fingerprints)) == len(fingerprints)


def test_a_fingerprint_is_pinned_and_ignores_spelling():
    one = Count("n", by="qty", where={"zone in": ["a", "b"], "price >": 0})
    two = Count("n", by=["qty"], where={" price>": 0.0, "zone  IN": {"b", "a"}})
    assert fingerprint(one) == fingerprint(two) == "2fa6907f042e"
