"""A sum and a count whose different templates can give one name are refused."""

import pytest
from google.cloud import ndb

import gcounter
from gcounter import BooleanProperty, DateProperty, KeyProperty, StringProperty, SumProperty

COLLIDING = {
    "a slug spells a literal": ("till:<shop>:revenue", lambda: StringProperty("till:<shop>:%s")),
    "an exact value does": ("till:_total", lambda: StringProperty("till:%s", slug=False)),
    "a custom slug may": ("till:Revenue", lambda: StringProperty("till:%s", slug=str.title)),
    "a reference does": ("till:<shop>", lambda: BooleanProperty("till:open")),
    "a key does": ("till:Shop.1", lambda: KeyProperty("till:%s")),
    "a level of a date does": ("till:2026", lambda: DateProperty("till:%Y:%m")),
    "two placeholders meet": ("till:<shop>", lambda: StringProperty("till:%s")),
}
ALLOWED = {
    "the same template": ("till:<shop>", lambda: StringProperty("till:<shop>")),
    "an underscore": ("till:<shop>:_total", lambda: StringProperty("till:<shop>:%s")),
    "a capital": ("till:<shop>:Revenue", lambda: StringProperty("till:<shop>:%s")),
    "a word against a key": ("till:_total", lambda: KeyProperty("till:%s")),
    "a word against a year": ("till:revenue", lambda: DateProperty("till:%Y")),
    "different first segments": ("takings:<shop>", lambda: StringProperty("till:%s")),
    "different prefixes": ("till:sum-<shop>", lambda: StringProperty("till:tag-%s")),
    "different depths": ("till:<shop>:revenue", lambda: StringProperty("till:%s")),
}


def define(kind, **properties):
    return type(kind, (gcounter.CountedModel,), properties | {"shop": ndb.StringProperty()})


def in_one_model(total, count):
    return [define("Till", total=total, count=count)]


def sum_first(total, count):
    return [define("Till", total=total), define("Receipt", count=count)]


def count_first(total, count):
    return [define("Receipt", count=count), define("Till", total=total)]


@pytest.fixture(params=[in_one_model, sum_first, count_first])
def declare(request):
    return request.param


@pytest.mark.parametrize("pair", COLLIDING)
def test_a_pair_that_can_collide_is_refused(declare, pair):
    template, count = COLLIDING[pair]
    total, count = SumProperty(template), count()
    with pytest.raises(gcounter.ModelTrackingError, match=template):
        declare(total, count)


@pytest.mark.parametrize("pair", ALLOWED)
def test_other_pairs_are_allowed(declare, pair):
    template, count = ALLOWED[pair]
    assert set(declare(SumProperty(template), count())) <= set(gcounter.tracked_models())


def test_a_model_does_not_collide_with_the_one_that_it_replaces():
    define("Till", total=SumProperty("till:revenue"))
    assert define("Till", count=StringProperty("till:%s")) in gcounter.tracked_models()
