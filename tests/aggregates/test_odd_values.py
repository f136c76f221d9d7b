"""Values and declarations that are unusual, but that programs do have."""

import decimal
import enum
import math
import pickle
import sys
from datetime import date
from decimal import Decimal

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Bands, Count, CountedModel, Day, InvalidArgument, Slug, Sum
from gcounter.testing import fresh_process
from tests.aggregates.cents import Cents


def model(aggregate, prop):
    return type(CountedModel)("Thing", (CountedModel,), {"v": prop, "it": aggregate})


def values_of(group):
    return [item.value for item in group.groups(order="value").items]


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


class Float64(float):
    """NumPy's float is a subclass with such a repr."""

    def __repr__(self):
        return f"np.float64({float(self)})"


class Date(date):
    """As pendulum and freezegun give."""


@pytest.mark.parametrize("two", [Size.LARGE, Float64(2), Decimal(2)])
def test_any_type_of_number_is_a_condition_an_edge_or_a_bound(two):
    with decimal.localcontext(traps=[decimal.FloatOperation]):
        Thing = model(
            Count("n", by=Bands("v", [0.5, two]), where={"v <=": two}), ndb.FloatProperty()
        )
        ndb.put_multi([Thing(v=v) for v in (1, 2, 3)])
        assert values_of(Thing.it) == [0.5, 2]
        assert (Thing.it[two].get(), Thing.it.between(two, two)) == (1, 1)
        assert Thing.it.percentile(two) == Thing.it.percentile(49.5) == 0.5


def test_large_numbers_compare_exactly():
    Thing = model(Count("n", by="v", where={"v >=": float(2**62)}), ndb.IntegerProperty())
    ndb.put_multi([Thing(v=2**62 - 1), Thing(v=2**62)])
    assert Thing.it.get() == Thing.it.between(-(10**600), 10**600) == 1
    assert Thing.it.percentile(Decimal("1e-999999999")) == 2**62


def test_a_subclass_of_date_is_a_date():
    Thing = model(Count("n", by=Day("v")), ndb.DateProperty())
    day = Date(2026, 1, 9)
    Thing(v=day).put()
    assert Thing.it[day].get() == Thing.it.between(day, day) == 1
    assert Thing.it[2026][Size.SMALL].series(day, day) == [(day, 1)]
    with pytest.raises(InvalidArgument, match=r"takes dates.* not 2025"):
        Thing.it.between(2025, day)


def test_a_title_spells_its_conditions_plainly():
    class Sale(CountedModel):
        size, on, shop = ndb.IntegerProperty(), ndb.DateProperty(), ndb.KeyProperty()
        it = Count("n", where={"size in": Size, "on >": date(2026, 1, 9), "shop": ndb.Key("A", 1)})

    assert Sale.it.definition.where == ["size in [1, 2]", "on > 2026-01-09", "shop = Key('A', 1)"]


def test_texts_that_are_cut_alike_stay_apart_in_a_dict():
    Thing = model(Count("n", by="v"), ndb.StringProperty())
    ndb.put_multi([Thing(v="x" * 1000 + end) for end in "abb"])
    one, other = values_of(Thing.it)
    assert one != other
    assert sorted(Thing.it.get_many([one, other]).values()) == [1, 2]


@pytest.mark.parametrize("error", [ValueError, AssertionError])
@pytest.mark.parametrize("by", ["v", Slug("v")])
def test_a_validator_tidies_what_is_read_but_refuses_nothing(by, error):
    def email(prop, value):
        if "@" not in value:
            raise error("That is no address.")
        return value.removeprefix("mailto:")

    Thing = model(Count("n", by=by), ndb.StringProperty(validator=email))
    Thing(v="bob@example.com").put()
    [value] = values_of(Thing.it)
    assert Thing.it[value].get() == Thing.it["mailto:bob@example.com"].get() == 1
    assert Thing.it.between("a", "c") == 1


def test_bands_of_a_converting_property_are_in_stored_numbers():
    Thing = model(Count("n", by=Bands("v", [0, 100, 1000])), Cents())
    ndb.put_multi([Thing(v=5), Thing(v=-1)])
    assert Thing.it.get_many(values_of(Thing.it)) == {-math.inf: 1, 100: 1}


@pytest.mark.parametrize("values", [[], ["a"], ("a", "b")])
def test_a_list_is_no_group(values):
    Thing = model(Count("n", by="v"), ndb.StringProperty(repeated=True))
    with pytest.raises(InvalidArgument, match="use get_many"):
        Thing.it[values]


def test_a_page_can_be_cached(monkeypatch):
    Thing = model(Count("n", by="v"), Cents(validator=lambda prop, value: value))
    monkeypatch.setattr(sys.modules[Thing.__module__], "Thing", Thing, raising=False)
    Thing(v=5).put()
    cached = pickle.loads(pickle.dumps(Thing.it.groups()))
    assert cached == Thing.it.groups()
    assert cached.items[0].group.parent[5].get() == 1


def test_a_mixins_results_do_not_depend_on_which_model_comes_first():
    def define(*kinds):
        mixin = type("Tallied", (), {"it": Count("n")})
        return [type(CountedModel)(kind, (mixin, CountedModel), {}) for kind in kinds]

    for kinds in ["Cat", "Dog"], ["Dog", "Cat"]:
        with fresh_process():
            for Pet in define(*kinds):
                Pet().put()
            counted = Pet.it.get()
    assert counted == 4


def test_an_aggregate_belongs_to_one_class():
    Thing = model(Count("n"), ndb.StringProperty())
    with pytest.raises(gcounter.ModelTrackingError, match="belongs to Thing"):

        class Other(CountedModel):
            it = Thing.it


def test_repeats_do_not_count_towards_the_limit_on_groups():
    class Item(ndb.Model):
        n, qty = ndb.IntegerProperty(), ndb.IntegerProperty()

    class Grid(gcounter.CountedModel):
        xs, ys = ndb.IntegerProperty(repeated=True), ndb.IntegerProperty(repeated=True)
        left = ndb.LocalStructuredProperty(Item, repeated=True)
        right = ndb.LocalStructuredProperty(Item, repeated=True)

        cells = Count("cells", by=["xs", "ys"])
        pairs = Sum("pairs", of="left.qty", by=["left.n", "right.n"])

    items = [Item(n=1, qty=2) for _ in range(400)]
    Grid(xs=[1] * 400, ys=[2] * 400, left=items, right=items).put()
    assert (Grid.cells[1][2].get(), Grid.pairs[1][1].get()) == (1, 800)


def test_an_old_entity_in_too_many_groups_counts_where_it_can():
    class Grid(ndb.Model):
        xs, ys = ndb.IntegerProperty(repeated=True), ndb.IntegerProperty(repeated=True)
        name = ndb.StringProperty()

    key = Grid(xs=list(range(80)), ys=list(range(80)), name="big").put()

    class Grid(gcounter.CountedModel):
        xs, ys = ndb.IntegerProperty(repeated=True), ndb.IntegerProperty(repeated=True)
        name = ndb.StringProperty()
        cells = Count("cells", by=["xs", "ys", "name"])

    assert Grid.cells.get() == Grid.cells[79].get() == 1
    assert list(Grid.cells[79].rows()) == [{"ys": None, "name": "big", "result": 1}]
    [problem] = gcounter.recount().findings.uncountable.examples.values()
    assert "5,000 groups" in problem
    key.delete()
    assert list(Grid.cells.rows()) == []
