"""Writing a declaration as the Python that a user would put in a model."""

import dataclasses
import keyword
import math
import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

from google.cloud import ndb

from .._ndb import models
from .._rules.properties import properties_of
from .dimensions import Dimension


def assignment(model: type, function: str, name: str, options: Mapping[str, object]) -> str:
    """Such as `sales = gcounter.Count("sales", by="shop")`. Unset options are left out."""
    given = [f"{key}={_literal(value)}" for key, value in options.items() if value is not None]
    return f"{_attribute(model, name)} = gcounter.{function}({', '.join([_literal(name), *given])})"


def _attribute(model: type, name: str) -> str:
    """A name for the class attribute that hides none of the model's properties or methods."""
    attribute = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name).lower()).strip("_")
    if not attribute.isidentifier():
        attribute = "aggregate"
    is_taken = attribute in properties_of(model) or hasattr(ndb.Model, attribute)
    return f"{attribute}_aggregate" if is_taken or keyword.iskeyword(attribute) else attribute


def _literal(value: object) -> str:
    match value:
        case str():
            text = repr(value)
            return text if '"' in value else f'"{text[1:-1]}"'
        case float() if math.isinf(value):
            return f'float("{value}")'
        case Mapping():
            return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
        case list() | tuple() | set() | frozenset():
            return f"[{', '.join(map(_literal, value))}]"
        case type() if issubclass(value, ndb.Model):
            return _literal(models.kind_of(value))
        case ZoneInfo():
            return f"zoneinfo.ZoneInfo({_literal(value.key)})"
        case tzinfo() if value is UTC:
            return "datetime.UTC"
        case ndb.GeoPt():
            return f"ndb.GeoPt({value.latitude!r}, {value.longitude!r})"
        case ndb.Key():  # A class body runs outside any context, so the key has to be complete.
            place = {
                "project": value.project(),
                "database": value.database() or "",
                "namespace": value.namespace() or "",
            }
            named = (f"{key}={_literal(text)}" for key, text in place.items())
            return f"ndb.Key({', '.join([*map(_literal, value.flat()), *named])})"
    if isinstance(value, Dimension) and not isinstance(value, str):
        arguments = [
            _literal(given)
            if field.default is dataclasses.MISSING
            else f"{field.name}={_literal(given)}"
            for field in dataclasses.fields(value)
            if (given := getattr(value, field.name)) != field.default
        ]
        return f"gcounter.{type(value).__name__}({', '.join(arguments)})"
    return repr(value)
