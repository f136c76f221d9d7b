"""A declaration as data: what tells two apart, which a process holds, and the code they need."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Average, Count, Day, InvalidArgument, ModelTrackingError, Sum
from gcounter._declare.aggregates import bind
from gcounter._names import add
from gcounter._rules.computed import stale_computed, with_fresh_computed
from gcounter._rules.declarations import decode
from gcounter._rules.held import available_code, declarations_of, held, is_plain, missing_code
from tests.rules.helpers import count, declare, rules_for, stored, through_json
from tests.rules.random_models import Summer

POLYMODEL = gcounter.CountedModel, ndb.PolyModel


def only(**members):
    [declaration] = declarations_of(declare(**members))
    return declaration


# Identity


def test_names_in_the_code_and_the_base_class_do_not_make_a_new_declaration():
    counted = only(plan=gcounter.StringProperty("plan:%s"))
    assert not is_plain(counted)
    plain = only(base=gcounter.Model, tier=gcounter.StringProperty("plan:%s", name="plan"))
    assert (plain.id, is_plain(counted)) == (counted.id, True)

    one = only(qty=ndb.IntegerProperty(), it=Sum("n", of="qty", where={"qty >": 1}))
    two = only(units=ndb.IntegerProperty("qty"), n=Sum("n", of="units", where={"units >": 1}))
    assert one.id == two.id


def test_whatever_decides_a_templates_values_makes_a_new_version():
    def version(others=None, **options):
        model = declare(plan=gcounter.StringProperty("plan:%s", **options), **others or {})
        return next(d.fingerprint for d in declarations_of(model) if d.name == "plan:%s")

    versions = [
        version(),
        version(default="free"),
        version(name="p"),
        version(repeated=True),
        version(slug=False),
        version(slug=str.lower),
        version({"trial": gcounter.BooleanProperty("plan:trial")}),
        version({"trial": gcounter.BooleanProperty("plan:trial", default=True)}),
    ]
    assert len(set(versions)) == len(versions)
    assert version({"trial": gcounter.BooleanProperty("trial")}) == versions[0] == "c7433c1b7258"


def test_a_structured_default_matters_only_where_it_is_read():
    def version(**default):
        Address = declare("Address", ndb.Model, city=ndb.StringProperty(), zip=ndb.StringProperty())
        home = ndb.StructuredProperty(Address, default=Address(**default))
        return only(home=home, it=Count("n", by="home.city")).fingerprint

    assert version(city="Oslo") == version(city="Oslo", zip="1") != version(city="Bergen")


def test_models_that_share_an_aggregate_have_a_declaration_each_with_one_fingerprint():
    Base = declare("Base", it=Count("n"))
    [cat], [dog] = (declarations_of(declare(name, Base)) for name in ("Cat", "Dog"))
    assert (cat.fingerprint, cat.family.text) == (dog.fingerprint, dog.family.text)
    assert cat.id != dog.id


@pytest.mark.parametrize(
    "change",
    [
        {"is": "event"},
        {"sampled": 0.5},
        {"behaviour": "FloatProperty"},
        {"name": "plan:%H"},
        {"own": {"field": {"name": "plan", "label": "Thing.plan", "type": "text", "trim": True}}},
    ],
)
def test_a_later_releases_declaration_is_not_understood(change):
    declaration = only(plan=gcounter.StringProperty("plan:%s"))
    data = json.loads(declaration.encode())
    assert decode(json.dumps(data).encode()) == declaration
    assert decode(json.dumps(data | change).encode()) is None


@pytest.mark.parametrize("data", [b"", b"null", b"{", b'{"is": "\xff"}'])
def test_damaged_data_is_not_understood(data):
    assert decode(data) is None


def test_an_aggregate_can_lie_under_other_rows():
    Thing = declare(v=ndb.FloatProperty(), it=Average("n", of="v", places=1, by="v"))
    [declaration] = through_json(Thing)
    moved = decode(declaration.at("older").encode())
    assert (moved.id, moved.rows, moved.at(moved.fingerprint)) == (
        declaration.id,
        "older",
        declaration,
    )
    assert moved.definition == Thing.it.definition.at("older")
    counts, _ = count(rules_for([moved]), stored(Thing(id=1, v=2.5)))
    assert all(name.startswith("%Aggregates:n@older:") for name in counts)
    assert dict(moved.family.show(*each) for each in counts.items()) == {
        "n (sum)": Decimal("2.5"),
        "n[2.5] (sum)": Decimal("2.5"),
        "n (count)": 1,
        "n[2.5] (count)": 1,
    }


def test_a_family_names_the_groups_below_an_unset_date():
    Thing = declare(
        at=ndb.DateProperty(), v=ndb.StringProperty(), it=Count("n", by=[Day("at"), "v"])
    )
    [declaration] = through_json(Thing)
    counts, _ = count(rules_for([declaration]), stored(Thing(id=1, v="7")))
    assert list(map(declaration.family.group_of, counts)) == [
        ["n"],
        ["n", "null"],
        ["n", "null", "7"],
    ]


def test_a_declaration_lists_the_stored_properties_that_it_reads():
    Line = declare("Line", ndb.Model, qty=ndb.IntegerProperty())
    declaration = only(
        lines=ndb.StructuredProperty(Line, "l", repeated=True),
        status=ndb.StringProperty(),
        note=ndb.StringProperty(),
        it=Sum("n", of="lines.qty", where={"status": "paid"}),
    )
    assert declaration.stored_names == ("l", "status")


def test_bytes_that_become_text_are_taken_out_of_the_group_that_they_were_counted_in():
    Old = declare(v=ndb.GenericProperty(), it=Count("n", by="v"))
    entity, [old] = stored(Old(id=1, v=b"abc")), through_json(Old)
    saved, _ = count(rules_for([old]), entity)

    New = declare(v=ndb.StringProperty(), it=Count("n", by="v"))
    [new] = through_json(New)
    built, _ = count(rules_for([new]), entity)
    deleted, _ = count(rules_for([old, new]), entity)
    assert new.id != old.id
    assert [new.family.group_of(name) for name in built] == [["n"], ["n", "abc"]]
    assert add(add(saved, built), deleted, -1) == {}


# Holding


def test_held_is_one_dict_until_the_tracked_models_change():
    first = only(plan=gcounter.StringProperty("plan:%s"))
    before = held()
    declare("Unrelated", ndb.Model)
    assert held() is before == {first.id: first}
    declare("Thing", ndb.Model)
    assert held() == {}


def test_bind_gives_the_declaration_that_the_class_could_have_but_does_not_hold_it():
    def refunds():
        return Sum("refunds", of="qty", by="shop")

    def members():
        return {
            "qty": ndb.IntegerProperty(),
            "shop": ndb.StringProperty(validator=lambda _, v: v.lower()),
        }

    declaration, top = bind(declare("Order", ndb.Model, **members()), refunds())
    assert (held(), top["HATS"].values) == ({}, ["hats"])
    assert declaration.id == only(name="Order", it=refunds(), **members()).id


@pytest.mark.parametrize(
    ("model", "aggregate", "advice"),
    [
        ("Thing", Count("n"), "on an NDB model class, not 'Thing'"),
        (None, "n", "Pass a Count, Sum or Average"),
        (None, Count("n", by="ta"), r"Count\('n'\) on Thing: Thing has no property 'ta'"),
        (None, Count("n", by=Day("at", Summer())), "Pass a ZoneInfo"),
    ],
)
def test_bind_refuses(model, aggregate, advice):
    with pytest.raises(ModelTrackingError, match=advice):
        bind(model or declare(base=ndb.Model, at=ndb.DateTimeProperty()), aggregate)


# PolyModel


def test_a_polymodel_entity_counts_by_its_stored_classes():
    class Animal(*POLYMODEL):
        legs = gcounter.SumProperty("legs", default=2)
        animals = Count("animals")

    Dog = declare("Dog", Animal, breed=gcounter.StringProperty("breed:%s"))
    pug = stored(declare("Pug", Dog)(id=1, legs=4, breed="pug"))
    bird = stored(Animal(id=2))
    bird.properties["breed"].string_value = "stray"
    assert sorted((d.model, d.name) for d in held().values()) == [
        ("Animal", "animals"),
        ("Animal", "legs"),
        ("Dog", "breed:%s"),
    ]
    rules, top = rules_for(through_json(Dog)), Animal.animals.definition.top
    for name in "Animal", "Dog", "Pug":
        del ndb.Model._kind_map[name]
    assert count(rules, pug) == ({"legs": 4, "breed:pug": 1, top: 1}, set())
    assert count(rules, bird) == ({"legs": 2, top: 1}, set())


def test_a_subclass_that_declares_a_template_again_counts_only_by_its_own_version():
    Animal = declare("Animal", POLYMODEL, home=gcounter.StringProperty("in:%s", default="zoo"))
    Dog = declare("Dog", Animal, home=gcounter.StringProperty("in:%s", default="kennel"))
    rules = rules_for(through_json(Dog))
    assert count(rules, stored(Dog(id=1), without=["home"]))[0] == {"in:kennel": 1}
    assert count(rules, stored(Animal(id=2), without=["home"]))[0] == {"in:zoo": 1}


# Code


def double(thing):
    return 2 * thing.qty


def test_a_slug_function_is_needed_only_for_a_value_that_is_set():
    Thing = declare(
        plan=gcounter.StringProperty("plan:%s", name="p", slug=str.upper),
        active=gcounter.BooleanProperty("active", default=True),
    )
    plan = next(each for each in through_json(Thing) if each.source == "p")
    rules, pro, unset = rules_for(through_json(Thing)), stored(Thing(plan="pro")), stored(Thing())
    assert (plan.needs, missing_code(plan)) == (("the slug function of Thing.p",), [])

    declare(base=ndb.Model, plan=ndb.StringProperty("p"))
    assert (missing_code(plan), available_code()["Thing"]) == (list(plan.needs), [])
    assert count(rules, pro) == ({"active": 1}, {plan.id})
    assert count(rules, unset) == ({"active": 1}, set())

    declare(tier=gcounter.StringProperty(name="p", slug=str.upper))  # It declares no counter.
    assert (missing_code(plan), available_code()["Thing"]) == ([], list(plan.needs))
    assert count(rules, pro) == ({"active": 1, "plan:PRO": 1}, set())


def test_a_computed_property_is_needed_only_where_its_value_is_not_stored():
    Thing = declare(
        qty=ndb.IntegerProperty(),
        total=ndb.ComputedProperty(double),
        it=Average("n", of="total", places=0),
    )
    [declaration] = through_json(Thing)
    rules, (sums, counts) = rules_for([declaration]), declaration.definition.trees
    new, old = stored(Thing(id=1, qty=3)), stored(Thing(id=1, qty=3), without=["total"])
    assert (declaration.needs, declaration.reads_computed) == (
        ("the computed property Thing.total",),
        True,
    )

    declare(base=ndb.Model, qty=ndb.IntegerProperty(), total=ndb.IntegerProperty())
    assert missing_code(declaration) == list(declaration.needs)
    assert count(rules, new) == ({sums: 6, counts: 1}, set())
    assert count(rules, old) == ({}, {declaration.id})
    assert with_fresh_computed([declaration], old) is None

    declare(base=ndb.Model, qty=ndb.IntegerProperty(), twice=ndb.ComputedProperty(double, "total"))
    assert missing_code(declaration) == []
    assert count(rules, old) == ({sums: 6, counts: 1}, set())


def test_a_computed_value_inside_a_line_item_is_found_by_its_stored_path():
    Line = declare("Line", ndb.Model, qty=ndb.IntegerProperty(), total=ndb.ComputedProperty(double))
    Thing = declare(
        lines=ndb.StructuredProperty(Line, "l", repeated=True),
        it=Sum("n", of="lines.total", places=0),
    )
    [declaration] = through_json(Thing)
    old = stored(Thing(id=1, lines=[Line(qty=1), Line(qty=10)]), without=["l.total"])
    assert (
        available_code()["Thing"]
        == list(declaration.needs)
        == ["the computed property Thing.l.total"]
    )
    assert count(rules_for([declaration]), old) == ({declaration.definition.top: 22}, set())


def test_an_entitys_own_subclass_computes_its_missing_value():
    Animal = declare(
        "Animal",
        POLYMODEL,
        legs=gcounter.ComputedProperty(lambda a: a.usual, "legs", "SumProperty"),
        usual=2,
    )
    dog, [legs] = (
        stored(declare("Dog", Animal, usual=4)(id=1), without=["legs"]),
        through_json(Animal),
    )
    assert count(rules_for([legs]), dog) == ({"legs": 4}, set())
    del ndb.Model._kind_map["Dog"]
    assert count(rules_for([legs]), dog) == ({}, {legs.id})


def test_stale_and_missing_computed_values_are_found_and_rewritten():
    Thing = declare(
        qty=ndb.IntegerProperty(), total=gcounter.ComputedProperty(double, "n", "SumProperty")
    )
    declarations, right = through_json(Thing), stored(Thing(id=1, qty=3))
    missing, stale = stored(Thing(id=1, qty=3), without=["total"]), stored(Thing(id=1, qty=4))
    stale.properties["qty"].integer_value = 3
    found = [stale_computed(declarations, entity, []) for entity in (right, missing, stale)]
    assert found == [[], [], ["Thing.total"]]
    fresh = [with_fresh_computed(declarations, entity) for entity in (right, missing, stale)]
    assert fresh == [None, right, right]
    assert stale.properties["total"].integer_value == 8

    problems, stale.properties["qty"].null_value = [], 0
    assert stale_computed(declarations, stale, problems) == []
    assert [(each.label, type(each.error)) for each in problems] == [("Thing.total", TypeError)]


def test_a_refused_datetime_is_quoted_in_full():
    Thing = declare(at=ndb.DateTimeProperty(), it=Count("n", by=Day("at")))
    with pytest.raises(InvalidArgument, match=r"datetime\.datetime\(2026, 3, 9, 14, 30, tzinfo="):
        Thing.it[datetime(2026, 3, 9, 14, 30, tzinfo=UTC)]
