"""A declaration that cannot work fails when its class is defined."""

import pytest
from google.cloud import ndb

import gcounter
from gcounter import ModelTrackingError
from tests.library.models import Town, Track, actions_of


class Inner(ndb.Model):
    text = ndb.StringProperty()


BAD = [
    (lambda: gcounter.BooleanProperty("on:%s"), "cannot have %s.*Write a name like"),
    (lambda: gcounter.BooleanProperty("on:<co>"), "cannot have <co>"),
    (lambda: gcounter.BooleanProperty("on", repeated=True), "cannot be repeated"),
    (lambda: gcounter.IntegerProperty("n:%s"), "cannot have %s"),
    (lambda: gcounter.IntegerProperty("n", repeated=True), "cannot be repeated"),
    (lambda: gcounter.SumProperty("n:%s"), "cannot have %s.*plays:<author>"),
    (lambda: gcounter.StringProperty("s:%Y"), "cannot have %Y"),
    (lambda: gcounter.DateProperty("d:%s"), "cannot have %s.*%Y:%m:%d"),
    (lambda: gcounter.DateTimeProperty("d:%H"), "stray %"),
    (lambda: gcounter.StringProperty("100%"), "stray %"),
    (lambda: gcounter.StringProperty("s:%s:%s"), "repeats a % code"),
    (lambda: gcounter.StringProperty("s:<co:%s"), "stray < or >"),
    (lambda: gcounter.StringProperty("s:<nope>:%s"), "<nope> is not a property.*<co>"),
    (lambda: gcounter.StringProperty("s:<tags>:%s"), "<tags> is repeated"),
    (lambda: gcounter.StringProperty("s:<inner>:%s"), "<inner> is structured"),
    (lambda: gcounter.StringProperty("s:<bad>"), "this property itself"),
    (lambda: gcounter.StringProperty("s" * 900 + ":%s"), "over 1,000 bytes"),
    (lambda: gcounter.SumProperty("<co>"), "is empty while.*'by:<co>'"),
    (lambda: gcounter.StringProperty(""), "1 to 1,000 bytes"),
    (lambda: gcounter.StringProperty(5), "must be a str"),
    (lambda: gcounter.StringProperty(), "needs a counter_name"),
    (lambda: gcounter.StringProperty("s:%s", slug="yes"), "slug must be"),
    (lambda: gcounter.ComputedProperty(len, "c", behaviour="Float"), "Unknown behaviour.*Sum"),
    (lambda: gcounter.ComputedProperty(len, "c:%s", "BooleanProperty"), "cannot have %s"),
    (lambda: gcounter.ComputedProperty("c"), r"Write ComputedProperty\(func"),
    (lambda: ndb.StructuredProperty(Track), "cannot count inside another entity"),
    (lambda: ndb.LocalStructuredProperty(Track), "cannot count inside another entity"),
]


@pytest.mark.parametrize(("declare", "message"), BAD)
def test_bad_declaration(declare, message):
    with pytest.raises(ModelTrackingError, match=message):

        class Bad(gcounter.CountedModel):
            co = ndb.StringProperty()
            tags = ndb.StringProperty(repeated=True)
            inner = ndb.StructuredProperty(Inner)
            bad = declare()

    assert "Bad" not in ndb.Model._kind_map


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: gcounter.StringProperty("s"), r"must derive from gcounter\.CountedModel"),
        (lambda: ndb.StructuredProperty(Track, repeated=False), "inside another entity"),
    ],
)
def test_on_a_plain_ndb_model(declare, message):
    with pytest.raises(ModelTrackingError, match=message):

        class Bad(ndb.Model):
            bad = declare()


def test_a_refused_class_leaves_its_kind_alone():
    with pytest.raises(ModelTrackingError):
        type("Town", (gcounter.CountedModel,), {"co": gcounter.StringProperty("<nope>")})
    assert ndb.Model._kind_map["Town"] is Town


def test_a_class_that_lost_its_kind_refuses_to_save_uncounted(context):
    type("Town", (ndb.Model,), {})
    with pytest.raises(ModelTrackingError, match="a later class took its kind"):
        Town(co="us").put()
    with pytest.raises(ModelTrackingError, match="a later class took its kind"):
        gcounter.recount(Town, fix=True)


def test_the_base_classes_take_no_kind():
    assert not {"Model", "CountedModel"} & ndb.Model._kind_map.keys()


def test_ndb_arguments_still_apply(context):
    class Shirt(gcounter.Model):
        size = gcounter.StringProperty("size:{%s}", choices=["S", "M"], required=True, name="z")

    assert actions_of(Shirt(size="M")) == {"size:{m}": 1}
    assert "StringProperty('size:{%s}')" in repr(Shirt)
    with pytest.raises(ndb.exceptions.BadValueError):
        Shirt(size="XL")
    with pytest.raises(ndb.exceptions.BadValueError):
        Shirt().put()


@pytest.mark.parametrize(
    ("behaviour", "value"),
    [("StringProperty", False), ("BooleanProperty", "x"), ("IntegerProperty", "5")],
)
def test_a_computed_value_must_suit_its_behaviour(context, behaviour, value):
    class Adult(gcounter.CountedModel):
        grown = gcounter.ComputedProperty(lambda self: value, "adults", behaviour)

    with pytest.raises(ModelTrackingError, match="pass another behaviour"):
        Adult().put()
    assert Adult.query().fetch() == []
