"""Spelling a value as a segment of a template's name. Stored names depend on every detail."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any, Literal
from urllib.parse import quote

from google.cloud import ndb

from .._ndb.wire import Key, Partition
from .code import Environment
from .fields import Data, Field
from .properties import SlugSetting
from .slugs import escape, slugify
from .templates import MAX_SEGMENT_BYTES
from .views import View
from .zones import UTC_ZONE, Zone


class Placeholder(Data, frozen=True):
    """A field that a template reads, with the settings that decide how its values are spelled."""

    field: Field
    slug: bool | Literal["function"] = True
    zone: Zone = UTC_ZONE
    is_time_of_day: bool = False

    @property
    def can_fail(self) -> bool:
        return self.slug == "function" or self.zone != UTC_ZONE


@dataclass(frozen=True, eq=False)
class Speller:
    """Spells the values of one placeholder. Its methods are converters."""

    slug: SlugSetting
    zone: Callable[[], tzinfo]
    is_time_of_day: bool

    def segment(self, field: Field, value: Any, view: View) -> str:
        """A value as part of a name. It is empty if the value counts as unset."""
        if isinstance(value, str):
            usual = self.slug is True and len(value) <= MAX_SEGMENT_BYTES
            return _cached_slug(value) if usual else self.text(field, value)
        if isinstance(value, Key):
            return _shorten(_spell_key(value, view.home))
        if isinstance(value, datetime) and self.is_time_of_day:
            return f"{value:%H-%M-%S}"
        if isinstance(value, date):
            return "-".join(self.date_segments(field, value, view))
        if isinstance(value, bytes):
            return self.text(field, value.decode(errors="backslashreplace"))
        if isinstance(value, ndb.GeoPt):
            return self.text(field, f"{value.latitude} {value.longitude}")
        return self.text(field, str(value))

    def date_segments(self, field: Field, value: Any, view: View) -> tuple[str, str, str]:
        """The year, month and day, in the property's own zone."""
        if not isinstance(value, date):
            raise TypeError("it is not a date")
        day = value.astimezone(self.zone()) if isinstance(value, datetime) else value
        text = date.isoformat(day)  # Faster than padding three numbers.
        return text[:4], text[5:7], text[8:]

    def text(self, field: Field, text: str) -> str:
        if self.slug is True:
            return _default_slug(text)
        slug = (self.slug(text) or "") if self.slug and text else text
        if not isinstance(slug, str):
            raise TypeError(f"The slug function of {field.label} must return a str.")
        return _shorten(escape(slug))


@functools.lru_cache(maxsize=4096)
def speller_of(placeholder: Placeholder, environment: Environment) -> Speller:
    """Templates that read the same placeholder get the same speller, and so share its work."""
    slug = placeholder.slug
    return Speller(
        functools.partial(environment.slug, placeholder.field) if slug == "function" else slug,
        functools.partial(environment.resolve, placeholder.zone),
        placeholder.is_time_of_day,
    )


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
