"""Reading one property of a stored entity, and spelling its values as segments of a name."""

import functools
import hashlib
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Any
from urllib.parse import quote

from google.cloud import ndb
from google.cloud.datastore import helpers

from .. import _seam
from .._errors import InvalidArgument, ModelTrackingError
from .._wire import Entity, Key, Partition, Value, new_key
from .slugs import escape, slugify
from .templates import MAX_SEGMENT_BYTES

Slug = bool | Callable[[str], str | None]

# What a computed property's function raises on an old entity that lacks its inputs.
_CANNOT_COMPUTE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_MAY_HOLD_DATES = (ndb.DateTimeProperty, ndb.GenericProperty)


class Field:
    """One property of a model, as the counters see it."""

    def __init__(self, model: type, prop: ndb.Property, slug: Slug) -> None:
        self.model, self.prop, self.slug = model, prop, slug
        self.shape = _seam.shape_of(prop)
        self.label = f"{model.__name__}.{self.shape.attribute}"
        has_time = not isinstance(prop, ndb.DateProperty)
        self._zone = (has_time and self.shape.zone) or UTC

    def read(self, entity: Entity) -> list[Any]:
        """The values that are set. Any stored type is accepted, since others may write too."""
        stored = entity.properties.get(self.shape.stored_name)
        if stored is not None:
            text = stored.string_value  # Most values are text, which needs no decoding.
            return [text] if text else self._decode(stored)
        if not isinstance(self.prop, ndb.ComputedProperty):
            return self._default
        instance = _seam.to_instance(helpers.entity_from_protobuf(entity), self.model)
        try:
            return self._as_stored(getattr(instance, self.shape.attribute))
        except _CANNOT_COMPUTE:
            return []

    def accept(self, value: object) -> list[Any]:
        """What `read` would give for an entity with this value. A plain date is taken as a day."""
        if isinstance(value, date) and isinstance(self.prop, _MAY_HOLD_DATES):
            if not isinstance(value, datetime):
                return [value]
            return [value.replace(tzinfo=value.tzinfo or UTC).astimezone(self._zone)]
        try:
            return [] if value is None else self._as_stored(_seam.validated(self.prop, value))
        except (ndb.exceptions.BadValueError, TypeError, ValueError) as error:
            raise InvalidArgument(f"{self.label} cannot hold this value: {error}") from error

    def segment(self, value: Any, entity: Entity) -> str:
        """A value as part of a name. It is empty if the value counts as unset."""
        if isinstance(value, str):
            usual = self.slug is True and len(value) <= MAX_SEGMENT_BYTES
            return _cached_slug(value) if usual else self._slug(value)
        if isinstance(value, new_key):
            return _shorten(_spell_key(value, Partition.of(entity.key)))
        if isinstance(value, datetime) and isinstance(self.prop, ndb.TimeProperty):
            return f"{value:%H-%M-%S}"
        if isinstance(value, date):
            return value.isoformat()[:10]
        return self._slug(str(value))

    def _slug(self, text: str) -> str:
        if self.slug is True:
            return _default_slug(text)
        slug = (self.slug(text) or "") if self.slug and text else text
        if not isinstance(slug, str):
            raise ModelTrackingError(f"The slug function of {self.label} must return a str.")
        return _shorten(escape(slug))

    @functools.cached_property
    def _default(self) -> list[Any]:
        return self._as_stored(self.shape.default)

    def _as_stored(self, value: Any) -> list[Any]:
        items = value if self.shape.repeated and isinstance(value, list | tuple) else [value]
        stored = (_seam.stored_value(self.prop, item) for item in items if item is not None)
        return [found for item in stored for found in self._decode(item)]

    def _decode(self, stored: Value) -> list[Any]:
        match form := stored.WhichOneof("value_type"):
            case "string_value" | "integer_value" | "boolean_value" | "double_value" | "key_value":
                return [getattr(stored, form)]
            case "array_value":
                return [found for item in stored.array_value.values for found in self._decode(item)]
            case "timestamp_value":
                return [stored.timestamp_value.ToDatetime(self._zone)]
            case "blob_value":
                return [stored.blob_value.decode(errors="backslashreplace")]
            case "geo_point_value":
                return [f"{stored.geo_point_value.latitude} {stored.geo_point_value.longitude}"]
        return []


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
