"""What differs between the demo's three pages."""

import abc
from collections.abc import Iterator
from typing import Any, ClassVar

from gcounter import Group

from .forms import EntityForm, PlaceForm, SongForm, UserForm
from .models import Place, Song, User


class Kind(abc.ABC):
    """One of the demo's models, with its form and what its page shows."""

    plural: ClassVar[str]
    model: ClassVar[type[User | Song | Place]]
    form: ClassVar[type[EntityForm]]
    aggregates: ClassVar[tuple[Group[Any], ...]]
    lesson: ClassVar[str]

    @property
    def noun(self) -> str:
        return self.model.__name__.lower()

    def describe(self, entity: Any) -> str:
        """The title with the facts that tell same-named entities apart: `Paris (FR · 11)`."""
        facts = " · ".join(self.facts(entity))
        return f"{self.title(entity)} ({facts})"

    @abc.abstractmethod
    def title(self, entity: Any) -> str: ...

    @abc.abstractmethod
    def facts(self, entity: Any) -> Iterator[str]:
        """What the list shows under the title."""

    def tags(self, entity: Any) -> list[str]:
        return []

    @abc.abstractmethod
    def counters(self, entity: Any) -> Iterator[str]:
        """The names of the counters that the entity is in."""

    @abc.abstractmethod
    def groups(self, entity: Any) -> Iterator[Group[Any]]:
        """The aggregate groups whose results are shown after the entity is saved or deleted."""


class Users(Kind):
    plural, model, form = "users", User, UserForm
    aggregates = User.fans, User.newcomers
    lesson = (
        "A user is in a counter while a value is true, above zero or set, "
        "and in an aggregate while all its conditions hold."
    )

    def title(self, entity: Any) -> str:
        return str(entity.uname)

    def facts(self, entity: Any) -> Iterator[str]:
        yield from filter(None, [entity.email, entity.first_name])
        if entity.favorite_count:
            yield _counted(entity.favorite_count, "favorite", "favorites")
        if entity.signed_up:
            yield entity.signed_up.isoformat()

    def tags(self, entity: Any) -> list[str]:
        return ["confirmed"] if entity.confirmed else []

    def counters(self, entity: Any) -> Iterator[str]:
        if entity.confirmed:
            yield User.confirmed.counter_name()
        if entity.favorite_count:
            yield User.favorite_count.counter_name()
        if entity.first_name:
            yield from (User.first_name.counter_name(), User.name_length.counter_name())
        if entity.signed_up:
            yield User.signed_up.counter_name(entity.signed_up)

    def groups(self, entity: Any) -> Iterator[Group[Any]]:
        yield User.fans


class Songs(Kind):
    plural, model, form = "songs", Song, SongForm
    aggregates = Song.codec_plays, Song.average_plays
    lesson = (
        "Each distinct value gets a counter of its own. "
        "A song's plays add to each of its codecs, but only once to the whole."
    )

    def title(self, entity: Any) -> str:
        return entity.title or "Untitled"

    def facts(self, entity: Any) -> Iterator[str]:
        if entity.author:
            yield entity.author
        yield _counted(entity.plays, "play", "plays")

    def tags(self, entity: Any) -> list[str]:
        return list(entity.codecs)

    def counters(self, entity: Any) -> Iterator[str]:
        if entity.author:
            yield Song.author.counter_name(entity.author)
        if entity.plays:
            yield Song.plays.counter_name(author=entity.author)
        yield from map(Song.codecs.counter_name, entity.codecs)

    def groups(self, entity: Any) -> Iterator[Group[Any]]:
        yield from (Song.codec_plays[codec] for codec in entity.codecs)
        yield Song.average_plays[entity.author]


class Places(Kind):
    plural, model, form = "places", Place, PlaceForm
    aggregates = Place.people, Place.sizes
    lesson = (
        "A name can depend on other properties, which makes a tree of counters. "
        "A sum rolls up the same way."
    )

    def title(self, entity: Any) -> str:
        return entity.ci or "No city"

    def facts(self, entity: Any) -> Iterator[str]:
        yield from (entity.co, entity.reg or "no region")
        if entity.population is not None:
            yield _counted(entity.population, "person", "people")

    def counters(self, entity: Any) -> Iterator[str]:
        yield Place.co.counter_name(entity.co)
        if entity.reg:
            yield Place.reg.counter_name(entity.reg, co=entity.co)
        if entity.ci:
            yield Place.ci.counter_name(entity.ci, co=entity.co, reg=entity.reg)

    def groups(self, entity: Any) -> Iterator[Group[Any]]:
        if entity.population is not None:
            yield from (Place.people[entity.co], Place.sizes[entity.population])


KINDS = {kind.plural: kind for kind in (Users(), Songs(), Places())}


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
