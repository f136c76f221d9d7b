"""Simulated traffic. It replaces and deletes only entities that are still marked as its own."""

import random
from typing import Any

from google.cloud import ndb

from ..dashboard.limits import in_time
from . import inventions
from .models import Place, Song, User
from .user_names import without_name_clashes

# Traffic reuses a fixed set of keys, so it never stores more than this many entities of a kind.
SLOTS = 300


@in_time
def burst() -> None:
    """A few creates, overwrites and deletes."""
    rng = random.Random()
    ids = [f"simulated-{slot}" for slot in rng.sample(range(SLOTS), 5)]
    made: list[Any] = [
        *(inventions.place(id, rng.choice(inventions.table("cities"))) for id in ids[:3]),
        inventions.song(ids[0], rng.choice(inventions.table("songs")), rng),
        inventions.user(ids[0], ids[0], rng, days_ago=0),
    ]
    for entity in made:
        entity.made_by = "traffic"
    doomed = [ndb.Key(Place, ids[3]), ndb.Key(Song, ids[4]), ndb.Key(User, ids[4])]

    def write() -> None:
        stored = filter(None, ndb.get_multi([entity.key for entity in made] + doomed))
        adopted = {entity.key for entity in stored if entity.made_by != "traffic"}
        ndb.put_multi(without_name_clashes([each for each in made if each.key not in adopted]))
        ndb.delete_multi([key for key in doomed if key not in adopted])

    ndb.transaction(write)
