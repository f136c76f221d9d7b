"""Reading one property of a stored entity, however NDB or another program has stored it."""

import functools
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from google.cloud import ndb

from .._errors import InvalidArgument
from .._ndb import models
from .._ndb.wire import Entity, Value

SlugSetting = bool | Callable[[str], str | None]


class Field:
    """One property of a model, or of a structured property's model, as the counters see it.

    A value is a str, bytes, number, bool, `GeoPt`, protobuf key, or datetime in UTC.
    """

    def __init__(self, model: type, prop: Any, holder: "Field | None" = None) -> None:
        self.model, self.prop, self.shape = model, prop, models.shape_of(prop)
        self.holder = holder
        """The structured property that this one lies in."""
        self.label: str = f"{holder.label if holder else model.__name__}.{self.shape.attribute}"
        self.path: list[Field] = [*(holder.path if holder else []), self]
        self.lists: list[Field] = [outer for outer in self.path[:-1] if outer.shape.repeated]
        """The repeated structured properties that this one lies in."""
        self.slug: SlugSetting = vars(prop).get("_slug", True)
        self.is_computed = isinstance(prop, ndb.ComputedProperty)
        has_time = not isinstance(prop, ndb.DateProperty | ndb.TimeProperty)
        self.zone = (has_time and self.shape.zone) or UTC

    def __reduce__(self) -> tuple[object, ...]:
        """A page of groups holds fields, and may be cached. A property may hold a lambda."""
        return _field_of, (self.model, self.holder, self.shape.attribute)

    def read(self, entity: Entity) -> list[Any]:
        """The values that are set, or if the property is missing, those that loading gives."""
        stored = entity.properties.get(self.shape.stored_name)
        if stored is not None:
            text = stored.string_value  # Most values are text, which needs no decoding.
            return [text] if text else self._decode(stored)
        if self.is_computed:
            return self._as_stored(self._load(entity))
        return self._default

    def read_instance(self, instance: ndb.Model) -> list[Any]:
        """What `read` would give once the instance had been put."""
        return self._as_stored(getattr(instance, self.shape.attribute))

    def read_structured(self, entity: Entity) -> list[Entity]:
        """A structured property's values, each as an entity of its own."""
        if flattened := self._unflatten(entity):
            return flattened
        stored = entity.properties.get(self.shape.stored_name)
        if stored is None or any(value.blob_value for value in _each(stored)):
            # Only NDB knows the default, and the forms that a local structured property can take.
            loaded = self._load(entity)
            instances = loaded if self.shape.repeated else [loaded]
            return [models.unload(instance) for instance in instances if instance is not None]
        return [value.entity_value for value in _each(stored) if value.HasField("entity_value")]

    def accept(self, value: object, *, validate: bool = True) -> list[Any]:
        """What `read` would give for an entity that had been put with this value."""
        is_day = isinstance(self.prop, ndb.DateProperty)
        if isinstance(value, datetime) and self.may_hold_dates and not is_day:
            return [value.replace(tzinfo=value.tzinfo or UTC)]
        try:
            if validate and value is not None:
                value = models.validated(self.prop, value)
            return self._as_stored(value)
        except (ndb.exceptions.BadValueError, TypeError, ValueError) as error:
            raise InvalidArgument(f"{self.label} cannot hold this value: {error}") from error

    def defaults(self) -> list[list[Any]]:
        """What it reads as when it is missing, or when a structured property around it is."""
        found = []
        for depth, outer in enumerate(self.path, 1):
            value = outer.shape.default
            for inner in self.path[depth:]:
                value = getattr(value, inner.shape.attribute, None)
            found.append(self._as_stored(value))
        return found

    @property
    def may_hold_dates(self) -> bool:
        dated = isinstance(self.prop, ndb.DateTimeProperty | ndb.GenericProperty)
        return dated and not isinstance(self.prop, ndb.TimeProperty)

    @functools.cached_property
    def _default(self) -> list[Any]:
        return self._as_stored(self.shape.default)

    def _load(self, entity: Entity) -> Any:
        return getattr(models.load(entity, self.model), self.shape.attribute)

    def _as_stored(self, value: Any) -> list[Any]:
        items = value if self.shape.repeated and isinstance(value, list | tuple) else [value]
        stored = (models.to_stored(self.prop, item) for item in items if item is not None)
        return [found for item in stored for found in self._decode(item)]

    def _decode(self, stored: Value) -> list[Any]:
        match form := stored.WhichOneof("value_type"):
            case "string_value" | "integer_value" | "boolean_value" | "double_value" | "key_value":
                return [getattr(stored, form)]
            case "timestamp_value":
                return [stored.timestamp_value.ToDatetime(UTC)]
            case "array_value":
                return [found for item in stored.array_value.values for found in self._decode(item)]
            case "blob_value" if isinstance(self.prop, ndb.TextProperty):  # Python 2 stored these.
                return [stored.blob_value.decode(errors="backslashreplace")]
            case "blob_value":
                return [stored.blob_value]
            case "geo_point_value":
                point = stored.geo_point_value
                return [ndb.GeoPt(point.latitude, point.longitude)]
        return []

    def _unflatten(self, entity: Entity) -> list[Entity]:
        """By default NDB stores `lines.sku` and `lines.qty` as two lists of the outer entity."""
        prefix = self.shape.stored_name + "."
        inner: list[Entity] = []
        for name in entity.properties:
            if name.startswith(prefix):
                stored = entity.properties[name]
                values = _each(stored) if self.shape.repeated else [stored]
                inner += [Entity() for _ in range(len(values) - len(inner))]
                for one, value in zip(inner, values, strict=False):
                    one.properties[name.removeprefix(prefix)].CopyFrom(value)
        return inner


def _each(stored: Value) -> Sequence[Value]:
    values: Sequence[Value] = stored.array_value.values
    return values if stored.HasField("array_value") else [stored]


def fields_of(model: type, holder: Field | None = None) -> dict[str, Field]:
    """A model's fields, by the names that code uses for them."""
    fields = (Field(model, prop, holder) for prop in models.properties_of(model))
    return {field.shape.attribute: field for field in fields}


def _field_of(model: type, holder: Field | None, attribute: str) -> Field:
    return fields_of(model, holder)[attribute]
