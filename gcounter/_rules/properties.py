"""A property of an imported model, which knows how its own values are validated and converted."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from google.cloud import ndb

from .._errors import InvalidArgument
from .._ndb import models
from .._ndb.wire import Value
from .fields import Field, decode

SlugSetting = bool | Callable[[str], str | None]

TYPES: dict[str, type] = {  # A subclass comes before its base.
    "text": ndb.TextProperty,
    "integer": ndb.IntegerProperty,
    "float": ndb.FloatProperty,
    "boolean": ndb.BooleanProperty,
    "key": ndb.KeyProperty,
    "date": ndb.DateProperty,
    "time": ndb.TimeProperty,
    "datetime": ndb.DateTimeProperty,
    "bytes": ndb.BlobProperty,
    "point": ndb.GeoPtProperty,
    "any": ndb.Property,
}


class ModelProperty:
    """One property of a model class, or of the class that a structured property holds."""

    def __init__(self, model: type, prop: Any, holder: "ModelProperty | None" = None) -> None:
        self.model, self.prop, self.shape = model, prop, models.shape_of(prop)
        self.holder = holder
        """The structured property that this one lies in."""
        self.label: str = f"{holder.label if holder else model.__name__}.{self.shape.attribute}"
        self.steps: list[ModelProperty] = [*(holder.steps if holder else []), self]
        self.type = next(name for name, cls in TYPES.items() if isinstance(prop, cls))
        self.slug: SlugSetting = vars(prop).get("_slug", True)
        self.is_computed = isinstance(prop, ndb.ComputedProperty)
        self.zone = (self.type not in ("date", "time") and self.shape.zone) or UTC

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle by name: a page of groups may be cached, and a property may hold a lambda."""
        return _property_of, (self.model, self.holder, self.shape.attribute)

    @property
    def may_hold_dates(self) -> bool:
        return self.type in ("date", "datetime") or isinstance(self.prop, ndb.GenericProperty)

    def as_field(self) -> Field:
        """All that counting needs to know of this property, as plain data."""
        field = None
        for depth, step in enumerate(self.steps):
            default = _to_stored(self.steps[depth:], step.shape.default)
            field = Field(
                name=step.shape.stored_name,
                label=step.label,
                type=step.type,
                holder=field,
                repeated=step.shape.repeated,
                is_computed=step.is_computed,
                is_text=step.type == "text",
                default=default.SerializeToString(deterministic=True),
            )
        assert field is not None
        return field

    def read_instance(self, instance: ndb.Model) -> list[Any]:
        """What `Field.read` would give once the instance had been put."""
        return self._as_stored(getattr(instance, self.shape.attribute))

    def accept(self, value: object, *, validate: bool = True) -> list[Any]:
        """What `Field.read` would give for an entity that had been put with this value."""
        if isinstance(value, datetime) and self.may_hold_dates and self.type != "date":
            return [value.replace(tzinfo=value.tzinfo or UTC)]
        try:
            if validate and value is not None:
                value = models.validated(self.prop, value)
            return self._as_stored(value)
        except (ndb.exceptions.BadValueError, TypeError, ValueError) as error:
            raise InvalidArgument(f"{self.label} cannot hold this value: {error}") from error

    def _as_stored(self, value: Any) -> list[Any]:
        return decode(_to_stored([self], value), self.type == "text")


def _to_stored(steps: list[ModelProperty], value: Any) -> Value:
    """Convert `value`, which belongs to the property `steps[0]`, to a stored list.

    Of a structured value, only the inner property that the remaining steps lead to is kept.
    """
    step, *inner = steps
    stored = Value()
    for item in value if step.shape.repeated and isinstance(value, list | tuple) else [value]:
        if item is not None and inner:
            item = step.shape.inner_model(**item) if isinstance(item, dict) else item
            held = _to_stored(inner, getattr(item, inner[0].shape.attribute))
            entity = stored.array_value.values.add().entity_value
            entity.properties[inner[0].shape.stored_name].CopyFrom(held)
        elif item is not None:
            stored.array_value.values.append(models.to_stored(step.prop, item))
    return stored


def properties_of(model: type, holder: ModelProperty | None = None) -> dict[str, ModelProperty]:
    """A model's properties, by the names that code uses for them."""
    found = (ModelProperty(model, prop, holder) for prop in models.properties_of(model))
    return {each.shape.attribute: each for each in found}


def _property_of(model: type, holder: ModelProperty | None, attribute: str) -> ModelProperty:
    return properties_of(model, holder)[attribute]
