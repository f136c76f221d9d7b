"""Keeping an `Expando`'s dynamic fields, which NDB can lose in two ways."""

from collections.abc import Set
from typing import Any

from google.cloud import ndb

from .._errors import ModelTrackingError
from .._ndb import models
from .._ndb.models import Values


def keep_edits(cls: Any) -> None:
    """Patch an `Expando` class so that assigning to an existing dynamic field is stored.

    Without the patch, NDB keeps the new value as an ordinary Python attribute, which can be read
    back but is never put.
    """
    own = vars(cls).get("__setattr__")

    def set_attribute(self: Any, name: str, value: object) -> None:
        models.forget_dynamic_property(self, name)
        if own:
            own(self, name, value)
        else:
            super(cls, self).__setattr__(name, value)

    cls.__setattr__ = set_attribute


def recover_edits(inner: ndb.Model) -> None:
    """Turn such attributes back into dynamic fields, in the value of a structured property.

    The value's class may be a plain `ndb.Expando`, which `keep_edits` has not patched.
    """
    if isinstance(inner, ndb.Expando):
        for name in list(vars(inner)):
            if models.forget_dynamic_property(inner, name):
                setattr(inner, name, vars(inner).pop(name))


def refuse_hidden_fields(instance: ndb.Model, values: Values, ours: Set[str]) -> None:
    """Raise if a stored field has the name of one of gcounter's attributes, such as `is_new`.

    NDB drops a dynamic field that has the name of a class attribute.
    """
    declared = {models.shape_of(prop).stored_name for prop in models.properties_of(instance)}
    if hidden := (values.keys() & ours) - declared:
        name = next(iter(hidden))
        raise ModelTrackingError(
            f"Loading this {type(instance).__name__} would lose its field {name!r}, "
            "which gcounter hides with an attribute of that name. Declare the field as a property."
        )
