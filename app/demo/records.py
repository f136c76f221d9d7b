"""What the demo keeps about each entity for its own sake. None of it is counted."""

import hashlib
import unicodedata
from typing import Any

from google.cloud import ndb


class Recorded:
    """A mixin: when an entity was stored, and by what."""

    added = ndb.DateTimeProperty(auto_now_add=True)
    changed = ndb.DateTimeProperty(auto_now=True)
    # Unset for a visitor's entity, which any entity becomes when a visitor edits it.
    made_by = ndb.StringProperty(choices=["sample", "example", "traffic"])
    # Tells the form that saved the entity last that nobody else has changed it since.
    receipt = ndb.TextProperty()


class UniquelyNamed(Recorded):
    """A mixin for users: the property by which a name that is taken is found."""

    name_digest = ndb.ComputedProperty(lambda self: digest_name(self.uname))


class LastDelete(ndb.Model):
    """When a visitor last deleted an entity of the kind that the id names. Pages watch it."""

    time = ndb.DateTimeProperty(auto_now=True, indexed=False)


def note_delete(plural: str) -> None:
    model: Any = LastDelete
    model(id=plural).put()


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def digest_name(uname: str | None) -> str:
    """Equal for user names that differ only in case, width, spacing or invisible characters."""
    visible = "".join(char for char in uname or "" if unicodedata.category(char) != "Cf")
    return digest(" ".join(unicodedata.normalize("NFKC", visible).casefold().split()))
