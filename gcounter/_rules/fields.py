"""A property as plain data, and how to read it from a stored entity without its model."""

import functools
from collections.abc import Sequence
from datetime import UTC
from typing import Any

from google.cloud import ndb
from msgspec import Struct

from .._ndb import models
from .._ndb.wire import Entity, Value


class Data(
    Struct, frozen=True, dict=True, cache_hash=True, omit_defaults=True, forbid_unknown_fields=True
):
    """A part of a declaration. It is stored as JSON, so the names of its fields cannot change.

    A later release may add fields. A declaration that uses one is not decoded here, because this
    release would count it differently.
    """


class Field(Data, frozen=True):
    """One property of a model, or of the model that a structured property holds.

    Its values are each a str, bytes, number, bool, `GeoPt`, protobuf key, or datetime in UTC.
    """

    name: str
    """The name that the property is stored under."""
    label: str
    """How the code names it, for messages: `Order.lines.sku`."""
    type: str
    """The type of its property, as `Level.type` lists them. It decides no count."""
    holder: "Field | None" = None
    """The structured property that this one lies in."""
    repeated: bool = False
    is_computed: bool = False
    is_text: bool = False
    """Whether stored bytes are read as text, which is how Python 2 stored it."""
    default: bytes = b""
    """What an entity that lacks the property is loaded with, as a serialized `Value`."""

    @functools.cached_property
    def steps(self) -> "list[Field]":
        """The structured properties around this field, outermost first, and then the field."""
        return [*(self.holder.steps if self.holder else []), self]

    @functools.cached_property
    def path(self) -> tuple[str, ...]:
        """The stored name of each step."""
        return tuple(step.name for step in self.steps)

    @functools.cached_property
    def lists(self) -> "list[Field]":
        """The repeated structured properties that this field lies in."""
        return [outer for outer in self.steps[:-1] if outer.repeated]

    @property
    def attribute(self) -> str:
        """How a declaration names it: `lines.sku`."""
        return self.label.partition(".")[2]

    def read(self, entity: Entity) -> list[Any] | None:
        """The values that are set. None for a computed property whose value is not stored."""
        stored = entity.properties.get(self.name)
        if stored is not None:
            text = stored.string_value  # Most values are text, which needs no decoding.
            return [text] if text else decode(stored, self.is_text)
        return None if self.is_computed else self._default_values

    def read_structured(self, entity: Entity) -> list[Entity]:
        """The values of a structured property, each as an entity of its own."""
        if flattened := self.unflatten(entity):
            return flattened
        stored = entity.properties.get(self.name)
        items = []
        for value in _each(Value.FromString(self.default) if stored is None else stored):
            if value.HasField("entity_value"):
                items.append(value.entity_value)
            elif value.HasField("blob_value"):
                items.append(models.unpack_entity(value.blob_value))
        return items

    def unflatten(self, entity: Entity) -> list[Entity]:
        """Undo NDB's default format, which stores `lines.sku` and `lines.qty` as two lists."""
        prefix = self.name + "."
        items: list[Entity] = []
        for name in entity.properties:
            if name.startswith(prefix):
                stored = entity.properties[name]
                values = _each(stored) if self.repeated else [stored]
                items += [Entity() for _ in range(len(values) - len(items))]
                for item, value in zip(items, values, strict=False):
                    item.properties[name.removeprefix(prefix)].CopyFrom(value)
        return items

    @functools.cached_property
    def _default_values(self) -> list[Any]:
        return decode(Value.FromString(self.default), self.is_text)


def decode(stored: Value, is_text: bool) -> list[Any]:
    """The values in a stored value, which may be a list. A null has none."""
    match form := stored.WhichOneof("value_type"):
        case "string_value" | "integer_value" | "boolean_value" | "double_value" | "key_value":
            return [getattr(stored, form)]
        case "timestamp_value":
            return [stored.timestamp_value.ToDatetime(UTC)]
        case "array_value":
            return [found for item in stored.array_value.values for found in decode(item, is_text)]
        case "blob_value" if is_text:
            return [stored.blob_value.decode(errors="backslashreplace")]
        case "blob_value":
            return [stored.blob_value]
        case "geo_point_value":
            point = stored.geo_point_value
            return [ndb.GeoPt(point.latitude, point.longitude)]
    return []


def _each(stored: Value) -> Sequence[Value]:
    values: Sequence[Value] = stored.array_value.values
    return values if stored.HasField("array_value") else [stored]


def classes_of(entity: Entity) -> list[str]:
    """The classes that a `PolyModel` entity was stored with, base first."""
    stored = entity.properties.get("class")
    return [] if stored is None else decode(stored, is_text=True)
