"""Keeping user names unique, which needs a transaction. Counting does not."""

from collections.abc import Generator
from typing import Any

from google.cloud import ndb

from .models import User
from .records import digest_name


def without_name_clashes(entities: list[Any]) -> list[Any]:
    """The entities, without any user whose name is taken by another stored user."""
    checks = [ndb.tasklet(_find_namesake)(entity) for entity in entities]
    return [entity for entity, check in zip(entities, checks, strict=True) if not check.result()]


def namesake(entity: Any) -> Any:
    """The other stored user with the same name. None if there is none, or this is not a user."""
    return ndb.tasklet(_find_namesake)(entity).result()


def _find_namesake(entity: Any) -> Generator[Any, Any, Any]:
    if not isinstance(entity, User):
        return None
    name = digest_name(entity.uname)
    # A user that 1.0.0 stored has the name's digest as its id, and not as a property.
    by_property, by_id = yield (
        User.query(User.name_digest == name).fetch_async(),
        ndb.Key(User, name).get_async(),
    )
    others = [user for user in (*by_property, by_id) if user and user.key != entity.key]
    return next((user for user in others if digest_name(user.uname) == name), None)
