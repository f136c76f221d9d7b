"""Sample data and simulated traffic. data/README.md credits the sources."""

import csv
import functools
import itertools
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from importlib import resources

from google.cloud import ndb

from ..dashboard.limits import in_time
from .entities import user_id
from .models import Place, Song, User

BATCH = 250
# Traffic writes to a fixed set of keys, so however long it runs it stores no more than this.
TRAFFIC_SLOTS = 300

_COLOURS = ["amber", "azure", "coral", "indigo", "ivory", "jade", "olive", "ruby", "slate", "teal"]
_ANIMALS = ["badger", "falcon", "gecko", "heron", "lynx", "marten", "otter", "puffin", "tapir"]
_HANDLES = [f"{colour}-{animal}" for colour, animal in itertools.product(_COLOURS, _ANIMALS)]
_CODECS = {"mp3": 0.9, "aac": 0.6, "flac": 0.4, "opus": 0.25, "wav": 0.1}


def load() -> int:
    """Store whatever is missing of the sample, and return how many entities that was."""
    entities = list(_sample(random.Random(0)))
    return sum(_put_missing(entities[i : i + BATCH]) for i in range(0, len(entities), BATCH))


@in_time
def traffic() -> None:
    """One burst: a few creates, overwrites and a delete."""
    rng = random.Random()
    slots = [f"traffic-{slot}" for slot in rng.sample(range(TRAFFIC_SLOTS), 5)]
    entities = [
        *(_place(id, rng.choice(_table("cities"))) for id in slots[:3]),
        _song(slots[0], rng.choice(_table("songs")), rng),
        _user(slots[0], rng, days_ago=0),
    ]
    ndb.put_multi(entities)
    gone = [ndb.Key(Place, slots[3]), ndb.Key(Song, slots[4]), ndb.Key(User, user_id(slots[4]))]
    ndb.delete_multi(gone)


@in_time
def _put_missing(entities: list[ndb.Model]) -> int:
    stored = ndb.get_multi([entity.key for entity in entities])
    missing = [entity for entity, found in zip(entities, stored, strict=True) if found is None]
    ndb.put_multi(missing)
    return len(missing)


def _sample(rng: random.Random) -> Iterator[ndb.Model]:
    for city in reversed(_table("cities")):  # The largest come last, and so are listed first.
        yield _place(f"geonames-{city['geonameid']}", city)
    for number, song in enumerate(_table("songs")):
        yield _song(f"sample-{number}", song, rng)
    for handle in rng.sample(_HANDLES, len(_HANDLES)):
        yield _user(handle, rng, days_ago=int(rng.triangular(0, 1000, 0)))


def _place(id: str, city: dict[str, str]) -> Place:
    co, reg, ci = city["country"], city["region"] or None, city["name"]
    return Place(id=id, co=co, reg=reg, ci=ci, population=int(city["population"]))


def _song(id: str, song: dict[str, str], rng: random.Random) -> Song:
    codecs = [codec for codec, chance in _CODECS.items() if rng.random() < chance]
    return Song(id=id, codecs=codecs, plays=int(rng.lognormvariate(7.5, 1)), **song)


def _user(handle: str, rng: random.Random, *, days_ago: int) -> User:
    return User(
        id=user_id(handle),
        uname=handle,
        email=f"{handle}@example.com",
        confirmed=rng.random() < 0.75,
        favorite_count=max(rng.randint(-12, 20), 0),
        first_name=handle.partition("-")[0].title() if rng.random() < 0.55 else None,
        signed_up=(datetime.now(UTC) - timedelta(days=days_ago)).date(),
    )


@functools.cache
def _table(name: str) -> list[dict[str, str]]:
    text = (resources.files(__package__) / "data" / f"{name}.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))
