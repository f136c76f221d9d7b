"""Which counters an entity is in, and the actions that a plain `Model` hands to its caller."""

import math

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter, ModelTrackingNotSaved
from tests.library.models import Member, Town, Track, Village, actions_of, tree

pytestmark = pytest.mark.usefixtures("context")


def save(entity):
    """Put, and run the loop that a `gcounter.Model` needs."""
    entity.put()
    actions = entity.get_counter_actions()
    for name, delta in actions.items():
        Counter.change_counter(name, delta)
    return actions


def edit(entity, **values):
    loaded = entity.key.get()
    loaded.populate(**values)
    return save(loaded)


def test_boolean():
    member = Member()
    assert save(member) == {}
    assert edit(member, confirmed=True) == {"confirmed_email": 1}
    assert edit(member, confirmed=False) == {"confirmed_email": -1}


def test_integer_counts_entities_and_does_not_add():
    member = Member(favorite_count=3)
    assert save(member) == {"favorites": 1}
    assert edit(member, favorite_count=9) == {}
    assert edit(member, favorite_count=-1) == {"favorites": -1}


def test_simple_string_and_computed():
    member = Member(first_name="Ann")
    assert save(member) == {"first_name_set": 1, "named": 1}
    assert edit(member, first_name="Anna") == {}
    assert edit(member, first_name="") == {"first_name_set": -1, "named": -1}


def test_complex_and_repeated_strings():
    assert save(Track(author="Bob Dylan")) == {"song_author:bob-dylan": 1}
    track = Track(codecs=["mp3", "aac", "MP3"])
    assert save(track) == {"song_codec:mp3": 1, "song_codec:aac": 1}
    loaded = Track.query(Track.codecs == "aac").get()
    loaded.codecs.remove("aac")
    assert save(loaded) == {"song_codec:aac": -1}


def test_dependent_strings():
    village = Village(co="us", reg="ca", ci="Costa Mesa")
    before = {"loc:us": 1, "loc:us:ca": 1, "loc:us:ca:costa-mesa": 1}
    after = {"loc:pl": 1, "loc:pl:ca": 1, "loc:pl:ca:costa-mesa": 1}
    assert save(village) == before
    assert edit(village, co="pl") == after | dict.fromkeys(before, -1)
    assert tree() == after
    assert save(Village(co="us", ci="Costa Mesa")) == {"loc:us": 1, "loc:us::costa-mesa": 1}


def test_a_name_may_point_at_any_plain_property():
    class Parcel(gcounter.Model):
        zone = ndb.IntegerProperty(default=-5, name="z")
        weight = ndb.FloatProperty()
        fragile = ndb.BooleanProperty()
        note = ndb.TextProperty()
        kind = gcounter.StringProperty("p:<zone>:<weight>:<fragile>:<note>")

    parcel = Parcel(weight=1.5, fragile=False, note="This Way", kind="box")
    assert actions_of(parcel) == {"p:-5:1.5:false:this-way": 1}


def test_an_entity_is_in_a_counter_once():
    class Trip(gcounter.Model):
        start = gcounter.StringProperty("visits:%s", default="Paris")
        end = gcounter.StringProperty("visits:%s")
        stops = gcounter.StringProperty("has_stops", repeated=True)

    assert actions_of(Trip(end="paris", stops=["a", "b"])) == {"visits:paris": 1, "has_stops": 1}


def test_actions_are_handed_over_once():
    member = Member(confirmed=True)
    member.put()
    assert tree() == {}
    assert member.last_counter_actions == {"confirmed_email": 1}
    assert member.get_counter_actions() == {"confirmed_email": 1}
    assert member.get_counter_actions() == {}
    assert member.last_counter_actions == {"confirmed_email": 1}
    loaded = member.key.get()
    assert (loaded.get_counter_actions(), loaded.last_counter_actions) == ({}, {})


def test_a_counted_model_hands_over_nothing():
    town = Town(co="us")
    assert save(town) == {}
    assert town.last_counter_actions == tree() == {"loc:us": 1}


@pytest.mark.parametrize(
    "change",
    [
        lambda member: setattr(member, "uname", "bob"),
        lambda member: member.tags.append("x"),
        lambda member: member.populate(confirmed=True),
        lambda member: delattr(member, "first_name"),
    ],
)
def test_unsaved_edits(change):
    saved = Member(first_name="Ann")
    for member in saved, saved.put().get():
        assert not member.is_dirty
        change(member)
        assert member.is_dirty
        with pytest.raises(ModelTrackingNotSaved, match="unsaved edits"):
            member.get_counter_actions()


def test_is_new_and_is_dirty():
    member = Member(id="ann", confirmed=False)
    assert (member.is_new, member.is_dirty) == (True, False)
    with pytest.raises(ModelTrackingNotSaved, match="never saved"):
        member.get_counter_actions()
    member.confirmed = True
    assert (member.is_new, member.is_dirty) == (True, True)
    loaded = member.put().get()
    loaded.confirmed = False
    loaded.confirmed = True
    assert (member.is_new, loaded.is_new, loaded.is_dirty) == (False, False, False)


@pytest.mark.parametrize("legacy_data", [True, False])
def test_is_dirty_sees_inside_every_kind_of_value(context, legacy_data):
    class Line(ndb.Model):
        text = ndb.StringProperty()

    class Letter(gcounter.Model):
        sent = gcounter.BooleanProperty("sent")
        lines = ndb.StructuredProperty(Line, repeated=True)
        head = ndb.LocalStructuredProperty(Line)
        meta = ndb.JsonProperty(compressed=True)
        extra = ndb.PickleProperty()
        score = ndb.FloatProperty()
        at = ndb.DateTimeProperty(auto_now=True)

    changes = [
        lambda letter: setattr(letter.lines[0], "text", "b"),
        lambda letter: setattr(letter.head, "text", "b"),
        lambda letter: letter.meta["to"].append(2),
        lambda letter: letter.extra.add(2),
    ]
    with context.new(legacy_data=legacy_data).use():
        for change in changes:
            lines = [Line(text="a"), Line()]
            saved = Letter(lines=lines, head=Line(), meta={"to": [1]}, extra={1}, score=math.nan)
            for letter in saved, saved.put().get():
                assert not letter.is_dirty
                change(letter)
                assert letter.is_dirty


def test_what_cannot_be_handed_over_is_stored():
    village = Village(co="us")
    village.put()
    village.co = "pl"
    assert save(village) == {"loc:us": -1, "loc:pl": 1}  # The first put's actions went unread.
    assert tree() == {"loc:pl": 1}

    edit(village, co="de")
    village.co = "fr"
    assert save(village) == {"loc:pl": -1, "loc:fr": 1}  # Stale.
    assert tree() == {"loc:fr": 1}

    assert save(Village(key=village.key, co="it")) == {"loc:it": 1}  # Overwrites.
    assert tree() == {"loc:it": 1}

    village.key.delete()
    assert tree() == {}


def test_a_copy_under_a_new_key_counts_as_new():
    village = Village(co="us")
    save(village)
    village.key = None
    assert save(village) == {"loc:us": 1}
    assert tree() == {"loc:us": 2}


def test_a_rollback_restores_the_baseline_and_the_unread_actions():
    village = Village(co="us")
    village.put()

    def move():
        Counter.apply(village.get_counter_actions())
        village.co = "pl"
        save(village)
        raise KeyError

    with pytest.raises(KeyError):
        ndb.transaction(move)
    assert village.is_dirty
    village.co = "us"
    assert village.get_counter_actions() == {"loc:us": 1}
    assert tree() == {}


def test_before_is_the_stored_value_of_a_computed_property():
    today = ["monday"]

    class Shift(gcounter.CountedModel):
        day = gcounter.ComputedProperty(lambda self: today[0], "day:%s")

    key = Shift().put()
    today[0] = "tuesday"
    assert not key.get().is_dirty
    assert actions_of(key.get()) == {"day:monday": -1, "day:tuesday": 1}
    assert tree() == {"day:tuesday": 1}


def test_a_property_that_an_older_entity_lacks_has_the_value_it_loads_with():
    class Aged(ndb.Model):
        name = ndb.StringProperty()

    keys = ndb.put_multi([Aged(name="Ann"), Aged()])

    class Aged(gcounter.CountedModel):
        name = ndb.StringProperty()
        active = gcounter.BooleanProperty("active", default=True)
        initial = gcounter.ComputedProperty(lambda self: self.name[0], "initial:%s")

    gcounter.recount(Aged, fix=True)
    assert tree() == {"active": 2, "initial:a": 1}
    assert actions_of(keys[0].get()) == {}
    ndb.delete_multi(keys)
    assert tree() == {}


def test_record_actions_shows_what_was_really_stored():
    key = Town(co="us").put()
    stale = key.get()
    with gcounter.record_actions() as deleted:
        key.delete()
    with gcounter.record_actions() as restored:
        stale.put()
    assert (deleted, restored, stale.last_counter_actions) == ({"loc:us": -1}, {"loc:us": 1}, {})
