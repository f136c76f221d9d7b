"""A visitor's writes. Each is safe to send twice, and changes only what the visitor has seen."""

import re
from typing import Any

from google.cloud import ndb

from .forms import EntityForm, Seen
from .kinds import Kind
from .models import User
from .records import digest
from .user_names import without_name_clashes

_NUMERIC_ID = re.compile(r"[1-9][0-9]{0,17}")


class Gone(Exception):
    """The entity has been deleted."""


class NameTaken(Exception):
    """Another user has that name."""


class SavedAlready(Exception):
    """The same form has been stored before: its reply was lost, or it was sent twice."""

    def __init__(self, entity: Any) -> None:
        self.entity = entity


class Changed(Exception):
    """The stored entity is no longer as the visitor saw it."""

    def __init__(self, seen: Seen, entity: Any) -> None:
        self.seen, self.entity = seen, entity


def get(kind: Kind, id: str) -> Any:
    """The entity whose id an address spells."""
    entity = kind.model.get_by_id(int(id) if _NUMERIC_ID.fullmatch(id) else id)
    if entity is None:
        raise Gone
    return entity


def create(kind: Kind, form: EntityForm, token: str | None) -> Any:
    """Store a new entity. Its id comes from the token and the text, so a repeat finds it."""
    # What is left blank gets the model's default, such as today for the date of a sign-up.
    values = {name: value for name, value in form.values().items() if value is not None}
    id = digest(repr((token, form.texts()))) if token else None

    def insert() -> Any:
        # Two requests that race past this check store the same entity, so it needs no transaction.
        if id and (stored := kind.model.get_by_id(id)):
            raise SavedAlready(stored) if form.has_password_of(stored) else NameTaken
        return _put(kind.model(id=id, **values))

    return ndb.transaction(insert) if kind.model is User else insert()


def update(kind: Kind, id: str, form: EntityForm, seen: Seen | None) -> tuple[Any, Any]:
    """Store the form's values over those that were seen. Returns the entity before and after."""
    values = form.values()

    def change() -> tuple[Any, Any]:
        entity = get(kind, id)
        if seen is not None and seen != form.seen(entity):
            raise SavedAlready(entity) if form.is_stored_in(entity) else Changed(seen, entity)
        before = kind.model(**entity.to_dict(include=values))
        entity.populate(made_by=None, **values)
        return before, _put(entity)

    before, after = ndb.transaction(change)
    return before, after


def delete(kind: Kind, id: str, seen: Seen | None) -> Any:
    """Delete the entity if it is as it was seen, and return it."""

    def remove() -> Any:
        entity = get(kind, id)
        if seen is not None and seen != kind.form.seen(entity):
            raise Changed(seen, entity)
        entity.key.delete()
        return entity

    return ndb.transaction(remove)


def _put(entity: Any) -> Any:
    if not without_name_clashes([entity]):
        raise NameTaken
    entity.put()
    return entity
