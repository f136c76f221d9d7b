"""The demo's own bookkeeping about each entity. None of it is counted."""

import hashlib
import unicodedata
from typing import Any

from google.cloud import ndb


class Recorded:
    """A mixin: when an entity was stored, and by what."""

    added = ndb.DateTimeProperty(auto_now_add=True)
    changed = ndb.DateTimeProperty(auto_now=True)
    # Unset if a visitor created the entity, or has edited it.
    made_by = ndb.StringProperty(choices=["sample", "example", "traffic"])
    # A hash of the last form's token and the values that it saved. With it, that form can tell that
    # nobody else has changed the entity since.
    receipt = ndb.TextProperty()


class UniquelyNamed(Recorded):
    """A mixin for users: a hash of the user name, which is queried to see if a name is taken."""

    name_digest = ndb.ComputedProperty(lambda self: digest_name(self.uname))


class LastDelete(ndb.Model):
    """When a visitor last deleted an entity of one kind. Pages poll it to notice deletes.

    The id is the kind's plural, such as "songs".
    """

    time = ndb.DateTimeProperty(auto_now=True, indexed=False)


def note_delete(plural: str) -> None:
    model: Any = LastDelete
    model(id=plural).put()


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def digest_name(uname: str | None) -> str:
    """A hash of a user name that ignores case, width, spacing and invisible characters."""
    visible = "".join(char for char in uname or "" if unicodedata.category(char) != "Cf")
    return digest(" ".join(unicodedata.normalize("NFKC", visible).casefold().split()))
