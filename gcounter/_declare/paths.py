"""Finding the property that a declaration names, such as `"status"` or `"lines.sku"`."""

import difflib

from google.cloud import ndb

from .._errors import ModelTrackingError
from .._rules.fields import Field, fields_of
from .._rules.levels import type_of

_OPAQUE = (ndb.JsonProperty, ndb.PickleProperty, ndb.UserProperty)


class Unworkable(ModelTrackingError):
    """What is wrong with a declaration. Whoever catches it adds which declaration that is."""


class Paths:
    """The fields of one model. A path always gives the same `Field`, so rules share its work."""

    def __init__(self, model: type) -> None:
        self._model = model
        self._inside: dict[Field | None, dict[str, Field]] = {None: fields_of(model)}

    def find(self, path: object, *types: str) -> Field:
        """The field at a path. With `types`, it must be of one of them, or of no fixed type."""
        if not isinstance(path, str):
            raise Unworkable(f"name a property with a str, such as 'price', in place of {path!r}")
        field = None
        for attribute in path.split("."):
            field = self._step(field, attribute)
        assert field is not None
        if field.shape.inner_model:
            inner = next(iter(self._fields_in(field)), "name")
            raise Unworkable(f"{path!r} is structured. Name a value in it, as in '{path}.{inner}'")
        if field.shape.compressed or isinstance(field.prop, _OPAQUE):
            raise Unworkable(
                f"{path!r} is stored in a packed form. Name an ndb.ComputedProperty that reads it"
            )
        if len(field.lists) > 1:
            raise Unworkable(
                f"{path!r} is in a list inside a list. Name an ndb.ComputedProperty that reads it"
            )
        if types and type_of(field) not in (*types, "any"):
            raise Unworkable(
                f"{path!r} is a {type(field.prop).__name__}, but here it must hold values of type "
                f"{' or '.join(types)}. Name an ndb.ComputedProperty that converts it"
            )
        return field

    def _step(self, holder: Field | None, attribute: str) -> Field:
        if holder and not holder.shape.inner_model:
            raise Unworkable(
                f"{holder.label} is not structured, so it has no {attribute!r}. "
                "Name an ndb.ComputedProperty that gives that value"
            )
        fields = self._fields_in(holder)
        if attribute not in fields:
            close = difflib.get_close_matches(attribute, fields, n=1)
            raise Unworkable(
                f"{holder.label if holder else self._model.__name__} has no property "
                f"{attribute!r}. Write {' or '.join(map(repr, close or fields)) or 'one first'}"
            )
        return fields[attribute]

    def _fields_in(self, holder: Field | None) -> dict[str, Field]:
        if holder and holder not in self._inside:
            self._inside[holder] = fields_of(holder.shape.inner_model, holder)
        return self._inside[holder]
