"""An edit of a dynamic field is stored, and makes its entity dirty."""

import pytest
from google.cloud import ndb

import gcounter
from tests.parity.helpers import counts

pytestmark = pytest.mark.usefixtures("context")


@pytest.fixture(params=["counted first", "expando first"])
def Shirt(request):
    bases = (gcounter.CountedModel, ndb.Expando)

    class Label(ndb.Expando):
        pass

    class Shirt(*(bases if request.param == "counted first" else reversed(bases))):
        label = ndb.LocalStructuredProperty(Label)
        tag = ndb.StructuredProperty(Label)
        shade = gcounter.ComputedProperty(lambda s: str(getattr(s, "colour", "")), "shade:%s")

    return Shirt


@pytest.mark.parametrize("deletes_first", [False, True])
@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(
    ("old", "new"),
    [("red", "blue"), ("red", ["blue", "green"]), (["red"], "blue"), (["red"], ["blue"])],
    ids=str,
)
def test_a_new_value_is_stored(Shirt, old, new, loaded, deletes_first):
    shirt = Shirt(colour=old)
    key = shirt.put()
    shirt = key.get() if loaded else shirt
    assert not shirt.is_dirty

    if deletes_first:
        del shirt.colour
    shirt.colour = new
    assert shirt.is_dirty
    shirt.put()

    assert not shirt.is_dirty
    assert key.get().colour == new
    assert counts("shade") == {gcounter.slugify(str(new)): 1}


def test_a_deleted_field_is_gone(Shirt):
    shirt = Shirt(colour="red").put().get()
    del shirt.colour
    assert shirt.is_dirty
    assert not hasattr(shirt.put().get(), "colour")
    assert counts("shade") == {}


def test_an_added_field_is_stored(Shirt):
    shirt = Shirt().put().get()
    shirt.colour = "red"
    assert shirt.is_dirty
    assert shirt.put().get().colour == "red"


@pytest.mark.parametrize("holder", ["label", "tag"])
def test_an_edit_of_a_nested_expando_is_stored(Shirt, holder):
    Label = ndb.Model._lookup_model("Label")
    shirt = Shirt(**{holder: Label(size="small")}).put().get()
    getattr(shirt, holder).size = "large"
    assert shirt.is_dirty
    assert getattr(shirt.put().get(), holder).size == "large"
