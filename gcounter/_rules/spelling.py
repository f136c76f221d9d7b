"""Spelling a value as a segment of a template's name. Stored names depend on every detail."""

import functools
import hashlib
import re
from datetime import date, datetime
from typing import Any
from urllib.parse import quote

from google.cloud import ndb

from .._ndb.wire import Key, Partition
from .fields import Field
from .slugs import escape, slugify
from .templates import MAX_SEGMENT_BYTES
from .views import View

_SPELLINGS = {
    ndb.KeyProperty: ".+[.=].+",
    ndb.BooleanProperty: "true|false|True|False",
    ndb.IntegerProperty: "-?[0-9]+",
    ndb.DateTimeProperty: "[0-9]+-[0-9]+-[0-9]+",
}


def segment(field: Field, value: Any, view: View) -> str:
    """A value as part of a name. It is empty if the value counts as unset."""
    if isinstance(value, str):
        usual = field.slug is True and len(value) <= MAX_SEGMENT_BYTES
        return _cached_slug(value) if usual else _slug(field, value)
    if isinstance(value, Key):
        return _shorten(_spell_key(value, view.home))
    if isinstance(value, datetime) and isinstance(field.prop, ndb.TimeProperty):
        return f"{value:%H-%M-%S}"
    if isinstance(value, date):
        return "-".join(date_segments(field, value, view))
    if isinstance(value, bytes):
        return _slug(field, value.decode(errors="backslashreplace"))
    if isinstance(value, ndb.GeoPt):
        return _slug(field, f"{value.latitude} {value.longitude}")
    return _slug(field, str(value))


def date_segments(field: Field, value: Any, view: View) -> tuple[str, str, str]:
    """The year, month and day, in the property's own zone."""
    if not isinstance(value, date):
        raise TypeError("it is not a date")
    day = value.astimezone(field.zone) if isinstance(value, datetime) else value
    return f"{day.year:04}", f"{day.month:02}", f"{day.day:02}"


def can_spell(field: Field, text: str) -> bool:
    """Whether some value that the property accepts has this segment."""
    if callable(field.slug):
        return True
    if (choices := field.shape.choices) and all(isinstance(choice, str) for choice in choices):
        return any(_slug(field, choice) == text for choice in choices)
    for property_type, pattern in _SPELLINGS.items():
        if isinstance(field.prop, property_type):
            return bool(re.fullmatch(pattern, text))
    return isinstance(field.prop, ndb.GenericProperty) or _slug(field, text) == text


def _slug(field: Field, text: str) -> str:
    if field.slug is True:
        return _default_slug(text)
    slug = (field.slug(text) or "") if field.slug and text else text
    if not isinstance(slug, str):
        raise TypeError(f"The slug function of {field.label} must return a str.")
    return _shorten(escape(slug))


def _default_slug(text: str) -> str:
    return _shorten(slugify(text))


_cached_slug = functools.lru_cache(maxsize=4096)(_default_slug)  # For short texts only.


def _shorten(segment: str) -> str:
    encoded = segment.encode()
    if len(encoded) <= MAX_SEGMENT_BYTES:
        return segment
    tail = "~" + hashlib.blake2b(encoded, digest_size=12).hexdigest()
    return encoded[: MAX_SEGMENT_BYTES - len(tail)].decode(errors="ignore") + tail


def _spell_key(key: Key, home: Partition) -> str:
    """`Post.5` for an id, `Post=intro` for a name, and `Blog.1,Post.5` with a parent."""

    def plain(text: str) -> str:
        return "".join(quote(char) if char in "%:,=@" else char for char in text)

    path = ",".join(
        plain(step.kind).replace(".", "%2E")
        + (f"={plain(step.name)}" if step.name else f".{step.id}")
        for step in key.path
    )
    where = Partition.of(key)
    if where[:2] != home[:2]:
        return "@".join([path, *map(plain, where)])
    return path if where == home else f"{path}@{plain(where.namespace)}"
