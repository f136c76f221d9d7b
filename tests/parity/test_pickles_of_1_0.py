"""Entities that 1.0.0 pickled still load. Never regenerate the fixture with a later release."""

import pickle
from pathlib import Path

import pytest
from google.cloud import ndb

import gcounter
from tests.parity.helpers import counts


@pytest.fixture
def crates(context, monkeypatch):
    """One that is new, one that was put and whose loop has not run, and one that was loaded."""

    class Crate(gcounter.Model):
        state = gcounter.StringProperty("crate:%s")

    monkeypatch.setitem(globals(), "Crate", Crate)
    return pickle.loads(Path(__file__).with_name("pickled_by_1_0.pickle").read_bytes())


def test_each_knows_what_it_had_saved(crates):
    assert {name: (c.is_new, c.is_dirty, c.last_counter_actions) for name, c in crates.items()} == {
        "new": (True, True, {}),
        "put": (False, False, {"crate:packed": 1}),
        "loaded": (False, False, {}),
    }


def test_unread_actions_are_given_once(crates):
    assert crates["put"].get_counter_actions() == {"crate:packed": 1}
    assert crates["put"].get_counter_actions() == crates["loaded"].get_counter_actions() == {}


@pytest.mark.parametrize("name", ["new", "put", "loaded"])
def test_each_can_be_edited_and_put(crates, name):
    crate = crates[name]
    crate.populate(state="sent")
    crate.key = ndb.Key("Crate", "here")
    assert crate.is_dirty
    crate.put()
    gcounter.Counter.apply(crate.get_counter_actions())
    assert counts("crate") == {"sent": 1}
