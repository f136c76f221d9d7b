"""The loop of a copied `Model` runs on one of the two, before either is put again."""

import copy
import pickle

import pytest

import gcounter
from tests.parity.helpers import counts


def run_loop(entity):
    for name, delta in entity.get_counter_actions().items():
        gcounter.Counter.change_counter(name, delta)


@pytest.fixture
def Parcel(monkeypatch):
    class Parcel(gcounter.Model):
        __qualname__ = "PicklableParcel"
        state = gcounter.StringProperty("parcel:%s")

    monkeypatch.setitem(globals(), Parcel.__qualname__, Parcel)
    return Parcel


def through_pickle(entity):
    return pickle.loads(pickle.dumps(entity))


@pytest.mark.parametrize("duplicate", [through_pickle, copy.deepcopy])
@pytest.mark.parametrize(
    ("looped", "edited"), [("original", "original"), ("original", "copy"), ("copy", "copy")]
)
def test_one_loop_before_the_next_put_counts_once(context, Parcel, duplicate, looped, edited):
    original = Parcel(state="x")
    original.put()
    both = {"original": original, "copy": duplicate(original)}
    run_loop(both[looped])
    assert counts("parcel") == {"x": 1}

    both[edited].state = "y"
    both[edited].put()
    run_loop(both[edited])
    assert counts("parcel") == {"y": 1}
