"""Finding the property that an aggregate names, such as `"status"` or `"lines.sku"`."""

import difflib
import re
from datetime import tzinfo

from google.cloud import ndb

from .._errors import ModelTrackingError
from .._rules.properties import ModelProperty, properties_of
from .._rules.zones import Zone

_OPAQUE = (ndb.JsonProperty, ndb.PickleProperty, ndb.UserProperty)
_EXPRESSION = re.compile(r"[-+*/%(\[]")


class Unworkable(ModelTrackingError):
    """A declaration is invalid. The code that catches this adds the declaration's name."""


class Paths:
    """The properties of one model, by their paths."""

    def __init__(self, model: type) -> None:
        self._model = model
        self.has_no_code = False
        """True while binding an aggregate that cannot be rebuilt, and so may call no user code."""
        self.custom_zones: dict[Zone, tzinfo] = {}
        """The custom `tzinfo` objects that the model's aggregates were given as `tz`."""

    def find(self, path: object, *types: str) -> ModelProperty:
        """The property at a path. With `types`, it must be of one of them, or of no fixed type."""
        if not isinstance(path, str):
            raise Unworkable(f"name a property with a str, such as 'price', in place of {path!r}")
        if _EXPRESSION.search(path) and path not in properties_of(self._model):
            raise Unworkable(
                f"{path!r} is an expression, not the name of a property. "
                "Name an ndb.ComputedProperty that works it out"
            )
        found = None
        for attribute in path.split("."):
            found = self._step(found, attribute)
        assert found is not None
        if found.shape.inner_model:
            inner = next(iter(properties_of(found.shape.inner_model)), "name")
            raise Unworkable(f"{path!r} is structured. Name a value in it, as in '{path}.{inner}'")
        if found.shape.compressed or isinstance(found.prop, _OPAQUE):
            raise Unworkable(
                f"{path!r} is stored in a packed form. Name an ndb.ComputedProperty that reads it"
            )
        if sum(outer.shape.repeated for outer in found.steps[:-1]) > 1:
            raise Unworkable(
                f"{path!r} is in a list inside a list. Name an ndb.ComputedProperty that reads it"
            )
        if types and found.type not in (*types, "any"):
            raise Unworkable(
                f"{path!r} is a {type(found.prop).__name__}, but here it must hold values of type "
                f"{' or '.join(types)}. Name an ndb.ComputedProperty that converts it"
            )
        return found

    def _step(self, holder: ModelProperty | None, attribute: str) -> ModelProperty:
        if holder and holder.type == "key":
            raise Unworkable(
                f"{holder.label} is a key, and an aggregate cannot read the {attribute!r} of "
                f"another entity. Copy that value into a property of {self._model.__name__} when "
                "you save it. A computed property that looks it up would go stale when the other "
                "entity changes"
            )
        if holder and not holder.shape.inner_model:
            raise Unworkable(
                f"{holder.label} is not structured, so it has no {attribute!r}. "
                "Name an ndb.ComputedProperty that gives that value"
            )
        known = properties_of(holder.shape.inner_model if holder else self._model, holder)
        if attribute not in known:
            close = difflib.get_close_matches(attribute, known, n=1)
            raise Unworkable(
                f"{holder.label if holder else self._model.__name__} has no property "
                f"{attribute!r}. Write {' or '.join(map(repr, close or known)) or 'one first'}"
            )
        # With `has_no_code`, a computed property is treated as an ordinary one: if its value is not
        # stored, it counts as unset.
        known[attribute].is_computed &= not self.has_no_code
        return known[attribute]
