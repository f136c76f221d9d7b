"""The loop of a copied `Model` runs on one of the two, before either is put again."""

import copy
import pickle

import pytest

import gcounter
from tests.parity.helpers import counts


def run_loop(entity):
    for name, delta in entity.get_counter_actions().items():
        gcounter.Counter.change_counter(name, delta)


@pytest.mark.parametrize("duplicate", [lambda e: pickle.loads(pickle.dumps(e)), copy.deepcopy])
@pytest.mark.parametrize("edited", ["original", "copy"])
@pytest.mark.parametrize("looped", ["original", "copy"])
def test_one_loop_before_the_next_put_counts_once(context, duplicate, looped, edited):
    class Parcel(gcounter.Model):
        state = gcounter.StringProperty("parcel:%s")

    original = Parcel(state="x")
    original.put()
    both = {"original": original, "copy": duplicate(original)}
    run_loop(both[looped])
    assert counts("parcel") == {"x": 1}

    both[edited].state = "y"
    both[edited].put()
    run_loop(both[edited])
    assert counts("parcel") == {"y": 1}
