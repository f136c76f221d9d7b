"""A visitor's writes. Each is safe to send twice, and never overwrites an unseen change."""

import re
from typing import Any

from google.cloud import ndb

from .forms import EntityForm, Seen
from .kinds import Kind
from .models import User
from .records import digest, note_delete
from .user_names import namesake, without_name_clashes

_NUMERIC_ID = re.compile(r"[1-9][0-9]{0,17}")


class Gone(Exception):
    """The entity has been deleted."""


class NameTaken(Exception):
    """Another user has that name."""


class SavedAlready(Exception):
    """The same form has been stored before: its reply was lost, or it was sent twice."""

    def __init__(self, entity: Any) -> None:
        self.entity = entity


class EditedSince(Exception):
    """The same form has been stored before, but the entity has been edited since."""

    def __init__(self, entity: Any) -> None:
        self.entity = entity


class Changed(Exception):
    """The stored entity is no longer as the visitor saw it."""

    def __init__(self, seen: Seen, entity: Any) -> None:
        self.seen, self.entity = seen, entity


def get(kind: Kind, id: str) -> Any:
    """Load an entity by its id as written in a URL. Raises `Gone` if there is no such entity."""
    entity = kind.model.get_by_id(int(id) if _NUMERIC_ID.fullmatch(id) else id)
    if entity is None:
        raise Gone
    return entity


def create(kind: Kind, form: EntityForm, token: str | None) -> Any:
    """Store a new entity.

    The id is a hash of the form's token and fields, so a form that is sent twice finds the entity
    that it stored the first time.
    """
    form.fill_in_defaults()
    values = form.values()
    id = digest(repr((token, form.texts()))) if token else None

    def insert() -> Any:
        # Two requests that race past this check store the same entity, so it needs no transaction.
        stored = kind.model.get_by_id(id) if id else None
        if stored and form.is_stored_in(stored):
            raise SavedAlready(stored)
        if stored and not _was_last_saved_by(form, token, stored):
            raise EditedSince(stored)
        entity = stored or kind.model(id=id, **values)
        # If this same form last saved the user who has this name, the visitor is correcting that
        # user. Update it, instead of refusing the name as taken.
        if (user := namesake(entity)) and _was_last_saved_by(form, token, user):
            entity = user
        return _put(_filled(entity, form, token))

    return ndb.transaction(insert) if kind.model is User else insert()


def update(
    kind: Kind, id: str, form: EntityForm, seen: Seen | None, token: str | None
) -> tuple[Any, Any]:
    """Store the form's values in an entity. Returns the entity before and after.

    Raises `Changed` if the entity no longer matches `seen`, unless this same form made the last
    change. That happens when a form stays open after a save, because the reply was lost or the
    visitor kept typing.
    """
    values = form.values()

    def change() -> tuple[Any, Any]:
        entity = get(kind, id)
        if seen is not None and seen != form.seen(entity):
            if form.is_stored_in(entity):
                raise SavedAlready(entity)
            if not _was_last_saved_by(form, token, entity):
                raise Changed(seen, entity)
        before = kind.model(**entity.to_dict(include=values))
        return before, _put(_filled(entity, form, token))

    before, after = ndb.transaction(change)
    return before, after


def delete(kind: Kind, id: str, seen: Seen | None) -> Any:
    """Delete the entity and return it. Raises `Changed` if it no longer matches `seen`."""

    def remove() -> Any:
        entity = get(kind, id)
        if seen is not None and seen != kind.form.seen(entity):
            raise Changed(seen, entity)
        entity.key.delete()
        note_delete(kind.plural)
        return entity

    return ndb.transaction(remove)


def _filled(entity: Any, form: EntityForm, token: str | None) -> Any:
    entity.populate(made_by=None, **form.values())
    entity.receipt = _receipt(form, token, entity)
    return entity


def _was_last_saved_by(form: EntityForm, token: str | None, entity: Any) -> bool:
    return bool(token and entity.receipt == _receipt(form, token, entity))


def _receipt(form: EntityForm, token: str | None, entity: Any) -> str:
    return digest(repr((token, form.seen(entity))))


def _put(entity: Any) -> Any:
    if not without_name_clashes([entity]):
        raise NameTaken
    entity.put()
    return entity
