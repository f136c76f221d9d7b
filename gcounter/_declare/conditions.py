"""What `where` takes: `{"status": "paid", "price >": 0}`."""

import re
from collections.abc import Collection, Mapping
from datetime import date, time
from typing import Any, NamedTuple

from google.cloud import ndb

from .._errors import InvalidArgument
from .._rules.conditions import ORDERINGS, Condition, sort_key
from .._rules.levels import compares_as_number, plain_number
from .._rules.properties import ModelProperty
from .paths import Paths, Unworkable

_KEY = re.compile(r"\s*([\w.]+)\s*(!=|<=|>=|<|>|(?<=\s)(?:not\s+)?in|)\s*", re.IGNORECASE)
_SAME_AS = {"": "in", "!=": "not in"}
"""Equality is membership in a list of one."""


class Clause(NamedTuple):
    """One entry of `where`, as data and as text."""

    condition: Condition
    text: str


def parse(where: Mapping[str, object] | None, paths: Paths) -> list[Clause]:
    if not isinstance(where, Mapping | None):
        raise Unworkable("where must be a dict, such as {'status': 'paid', 'price >': 0}")
    return [_clause(key, value, paths) for key, value in (where or {}).items()]


def _clause(key: str, given: Any, paths: Paths) -> Clause:
    parts = _KEY.fullmatch(key) if isinstance(key, str) else None
    if parts is None:
        raise Unworkable(
            f"{key!r} is not a condition. Write a property's name, alone for equality or followed "
            "by !=, <, <=, >, >=, in or not in"
        )
    path, test = parts[1], " ".join(parts[2].lower().split())
    field = paths.find(path)
    values = _listed(key, given) if test.endswith("in") else [given]
    stored = [_stored(field, key, value) for value in values]
    shown = ", ".join(sorted(map(_shown, values, stored)))
    text = f"{path} {test} [{shown}]" if test.endswith("in") else f"{path} {test or '='} {shown}"

    operator: Any = _SAME_AS.get(test, test)
    if operator in ORDERINGS and given is None:
        raise Unworkable(f"nothing is {test} None. Write '{path} !=' to ask for a set value")
    if operator == "in":
        _check_choices(field, values)
    sort_keys = tuple(sorted(set(map(sort_key, stored))))
    return Clause(Condition(field.as_field(), operator, sort_keys), text)


def _shown(given: object, stored: object) -> str:
    """A condition's value as readable text, which is the same in every process."""
    if isinstance(given, date | time):
        return given.isoformat()
    return f"Key{given.flat()!r}" if isinstance(given, ndb.Key) else repr(stored)


def _listed(key: str, given: object) -> list[Any]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Collection):
        raise Unworkable(f"{key!r} takes a list of values, such as [{given!r}]")
    return list(given)


def _stored(field: ModelProperty, key: str, value: object) -> Any:
    if isinstance(value, list | tuple | set | frozenset):
        raise Unworkable(f"{key!r} takes one value. For several, write 'in' after the name")
    if callable(value) or isinstance(value, ndb.Property):
        raise Unworkable(f"{key!r} takes a plain value. Compare in an ndb.ComputedProperty instead")
    try:
        is_number = compares_as_number(field, value)
        stored = plain_number(value) if is_number else next(iter(field.accept(value)), None)
    except InvalidArgument as error:
        raise Unworkable(str(error).rstrip(".")) from None
    if stored != stored:
        raise Unworkable(f"{key!r} cannot compare with NaN. Test it in an ndb.ComputedProperty")
    return stored


def _check_choices(field: ModelProperty, values: list[Any]) -> None:
    for value in values:
        if field.shape.choices and value is not None and value not in field.shape.choices:
            choices = " or ".join(sorted(map(repr, field.shape.choices)))
            raise Unworkable(f"{field.label} is never {value!r}. Write {choices}")
