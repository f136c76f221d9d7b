"""Saving, listing and deleting the demo's entities."""

import hashlib
import unicodedata
import uuid
from dataclasses import dataclass
from typing import Any

from google.cloud import ndb

from ..dashboard.limits import NDB_LIMITS, transaction
from .forms import EntityForm, PlaceForm, SongForm, UserForm
from .models import Place, Song, User

PAGE_SIZE = 10


class Gone(Exception):
    """The entity has been deleted."""


class Taken(Exception):
    """Another entity has the key that this one needs."""


@dataclass(frozen=True)
class Kind:
    plural: str
    model: type[User | Song | Place]
    form: type[EntityForm]
    counters: tuple[str, ...]
    lesson: str

    @property
    def noun(self) -> str:
        return self.model.__name__.lower()

    def get(self, id: str) -> Any:
        return self.model.get_by_id(id, use_cache=False, **NDB_LIMITS)

    def newest(self, cursor: ndb.Cursor | None) -> tuple[dict[str, Any], str | None]:
        """A page of entities by id, and the cursor of the next."""
        query = self.model.query().order(-self.model.added)
        # NDB's own `more` is only a guess, so look one entity ahead.
        found = query.iter(limit=PAGE_SIZE + 1, start_cursor=cursor, **NDB_LIMITS)
        page = [(entity, found.cursor_after()) for entity in found]
        after = page[PAGE_SIZE - 1][1].urlsafe().decode() if len(page) > PAGE_SIZE else None
        return {entity.key.id(): entity for entity, _ in page[:PAGE_SIZE]}, after

    def create(self, values: dict[str, Any], token: str | None) -> str:
        """Store a new entity. The same token and values a second time raise Taken."""
        id = self._own_id(values) or _digest(repr((token or uuid.uuid4(), values)))

        def insert() -> None:
            if self.get(id):
                raise Taken
            self.model(id=id, **values).put()

        transaction(insert)
        return id

    def update(self, id: str, values: dict[str, Any]) -> str:
        new_id = self._own_id(values) or id

        def change() -> None:
            entity = self.get(id)
            if entity is None:
                raise Gone
            if new_id != id:
                if self.get(new_id):
                    raise Taken
                entity.key.delete()
                entity.key = ndb.Key(self.model, new_id)
            entity.populate(**values)
            entity.put()

        transaction(change)
        return new_id

    def delete(self, id: str) -> None:
        entity = self.get(id)
        if entity is None:
            raise Gone
        entity.key.delete(**NDB_LIMITS)

    def _own_id(self, values: dict[str, Any]) -> str | None:
        return user_id(values["uname"]) if self.model is User else None


KINDS = {
    kind.plural: kind
    for kind in (
        Kind(
            "users",
            User,
            UserForm,
            ("confirmed_email", "favorites", "first_name_set", "named", "signups"),
            "A user is in a counter while a value is true, above zero or set.",
        ),
        Kind(
            "songs",
            Song,
            SongForm,
            ("song_author", "song_codec", "plays"),
            "Each distinct value gets a counter of its own, and a sum adds its value.",
        ),
        Kind(
            "places",
            Place,
            PlaceForm,
            ("loc",),
            "A name can depend on other properties, which makes a tree of counters.",
        ),
    )
}


def user_id(uname: str) -> str:
    """A user's key comes from the name, so two users cannot share one, even in a race."""
    return _digest(" ".join(unicodedata.normalize("NFKC", uname).casefold().split()))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
