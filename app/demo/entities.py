"""Saving, listing and deleting the demo's entities."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from google.cloud import ndb

from .forms import EntityForm, PlaceForm, SongForm, UserForm
from .models import Place, Song, User

PAGE_SIZE = 10

_NUMERIC_ID = re.compile(r"[1-9][0-9]{0,17}")


class Gone(Exception):
    """The entity has been deleted."""


class Taken(Exception):
    """Another entity has the key that this one needs."""


@dataclass(frozen=True)
class Kind:
    """One of the demo's models, with its form and the counters that its page shows."""

    plural: str
    model: type[User | Song | Place]
    form: type[EntityForm]
    counters: tuple[str, ...]
    lesson: str

    @property
    def noun(self) -> str:
        return self.model.__name__.lower()

    def get(self, id: str) -> Any:
        """The entity whose id an address spells, or None."""
        return self.model.get_by_id(int(id) if _NUMERIC_ID.fullmatch(id) else id)

    def newest(self, cursor: ndb.Cursor | None) -> tuple[dict[str, Any], str | None]:
        """A page of entities by id, and the cursor of the next."""
        query = self.model.query().order(-self.model.added)
        # NDB's own `more` is only a guess, so look one entity ahead.
        found = query.iter(limit=PAGE_SIZE + 1, start_cursor=cursor)
        page = [(entity, found.cursor_after()) for entity in found]
        after = page[PAGE_SIZE - 1][1].urlsafe().decode() if len(page) > PAGE_SIZE else None
        return {str(entity.key.id()): entity for entity, _ in page[:PAGE_SIZE]}, after

    def create(self, values: dict[str, Any], token: str | None) -> Any:
        """Store a new entity. The same token and values a second time raise Taken."""
        id = _digest(repr((token, values))) if token else None
        # No transaction is needed: two requests that race past this check store the same entity.
        if id and self.get(id):
            raise Taken
        return self.model(id=id, **values).put()

    def update(self, id: str, values: dict[str, Any]) -> Any:
        entity = self._existing(id)
        entity.populate(**values)
        return entity.put()

    def delete(self, id: str) -> None:
        self._existing(id).key.delete()

    def _existing(self, id: str) -> Any:
        entity = self.get(id)
        if entity is None:
            raise Gone
        return entity


class Users(Kind):
    """Counting needs no transaction. Keeping user names unique does."""

    def create(self, values: dict[str, Any], token: str | None) -> Any:
        return ndb.transaction(lambda: User(key=self._free_key(values["uname"]), **values).put())

    def update(self, id: str, values: dict[str, Any]) -> Any:
        def change() -> Any:
            user = self._existing(id)
            if user_id(values["uname"]) != id:
                old_key, user.key = user.key, self._free_key(values["uname"])
                old_key.delete()
            user.populate(**values)
            return user.put()

        return ndb.transaction(change)

    def _free_key(self, uname: str) -> ndb.Key:
        if self.get(user_id(uname)):
            raise Taken
        return ndb.Key(User, user_id(uname))


KINDS = {
    kind.plural: kind
    for kind in (
        Users(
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
    visible = "".join(char for char in uname if unicodedata.category(char) != "Cf")
    return _digest(" ".join(unicodedata.normalize("NFKC", visible).casefold().split()))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
