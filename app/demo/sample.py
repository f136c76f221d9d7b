"""The sample data. Loading it adds what is missing, and leaves alone what a visitor has edited."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

from google.cloud import ndb

import gcounter

from ..dashboard import limits
from . import inventions
from .models import Place
from .records import digest_name
from .user_names import without_name_clashes

BATCH = 200
_PAGES_OF_TIME = 4
"""A batch's time limit, as a multiple of a page's. Small instances store batches slowly."""

_COLOURS = ["amber", "azure", "coral", "indigo", "ivory", "jade", "olive", "ruby", "slate", "teal"]
_ANIMALS = ["badger", "falcon", "gecko", "heron", "lynx", "marten", "otter", "puffin", "tapir"]
_HANDLES = [f"{colour}-{animal}" for colour, animal in itertools.product(_COLOURS, _ANIMALS)]


class SampleProgress(ndb.Model):
    """How much of the sample is loaded. Each batch commits it, so an interrupted load shows."""

    done = ndb.IntegerProperty(default=0)
    total = ndb.IntegerProperty()


def progress() -> Any:
    """The stored progress, or that of a load that has not begun."""
    model: Any = SampleProgress
    return model.get_by_id("sample") or model(id="sample")


def load() -> int:
    """Store whatever is missing of the sample, and return how many entities that was."""
    entities = list(_entities(random.Random(0)))

    def commit(start: int) -> Any:
        with gcounter.time_limit(_PAGES_OF_TIME * limits.SECONDS):
            return ndb.transaction(lambda: _load_batch(entities, start))

    return sum(map(commit, range(0, len(entities), BATCH)))


def _load_batch(entities: list[Any], start: int) -> int:
    batch = entities[start : start + BATCH]
    stored = ndb.get_multi([entity.key for entity in batch])
    missing = []
    for entity, found in zip(batch, stored, strict=True):
        if found is None:
            missing.append(entity)
        elif _lacks_only_its_population(found, entity):
            found.population = entity.population
            missing.append(found)
    for entity in missing:
        entity.made_by = "sample"
    missing = without_name_clashes(missing)
    record = progress()
    record.populate(done=max(record.done, start + len(batch)), total=len(entities))
    ndb.put_multi([*missing, record])
    return len(missing)


def _lacks_only_its_population(stored: Any, city: Any) -> bool:
    """Whether `stored` is this city as 1.0.0 loaded it, with no `population` and no `changed`."""
    names = ["co", "reg", "ci"]
    is_from_1_0 = isinstance(stored, Place) and stored.changed is None
    return is_from_1_0 and stored.to_dict(include=names) == city.to_dict(include=names)


def _entities(rng: random.Random) -> Iterator[Any]:
    for city in reversed(inventions.table("cities")):  # The largest come last, so are listed first.
        yield inventions.place(f"geonames-{city['geonameid']}", city)
    for number, song in enumerate(inventions.table("songs")):
        yield inventions.song(f"sample-{number}", song, rng)
    for handle in rng.sample(_HANDLES, len(_HANDLES)):
        days_ago = int(rng.expovariate(1 / 120))  # Most are recent, so the last 7 days have some.
        yield inventions.user(digest_name(handle), handle, rng, days_ago=days_ago)
