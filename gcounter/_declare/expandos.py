"""Keeping an `Expando`'s dynamic fields, which NDB can lose in two ways."""

from collections.abc import Set
from typing import Any

from google.cloud import ndb

from .._errors import ModelTrackingError
from .._ndb import models
from .._ndb.models import Values


def keep_edits(cls: Any) -> None:
    """Have a class store a new value for a dynamic field that it already has.

    NDB makes that value an ordinary attribute, which it reads back but never puts.
    """
    own = vars(cls).get("__setattr__")

    def set_attribute(self: Any, name: str, value: object) -> None:
        models.forget_dynamic_property(self, name)
        own(self, name, value) if own else super(cls, self).__setattr__(name, value)

    cls.__setattr__ = set_attribute


def recover_edits(inner: ndb.Model) -> None:
    """Restore such edits in a structured value, whose class `keep_edits` has not changed."""
    if isinstance(inner, ndb.Expando):
        for name in list(vars(inner)):
            if models.forget_dynamic_property(inner, name):
                setattr(inner, name, vars(inner).pop(name))


def refuse_hidden_fields(instance: ndb.Model, values: Values, ours: Set[str]) -> None:
    """NDB drops a dynamic field that has the name of a class attribute, such as `is_new`."""
    declared = {models.shape_of(prop).stored_name for prop in models.properties_of(instance)}
    for name in (values.keys() & ours) - declared:
        raise ModelTrackingError(
            f"Loading this {type(instance).__name__} would lose its field {name!r}, "
            "which gcounter hides with an attribute of that name. Declare the field as a property."
        )
