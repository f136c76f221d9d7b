"""What `where` takes: `{"status": "paid", "price >": 0}`."""

import operator
import re
from collections.abc import Collection, Mapping
from datetime import date, time
from typing import Any, NamedTuple

from google.cloud import ndb

from .._errors import InvalidArgument
from .._ndb.wire import Partition
from .._rules import segments
from .._rules.fields import Field
from .._rules.levels import compares_as_number, plain_number
from .._rules.rules import Condition
from .._rules.views import View
from .paths import Paths, Unworkable

_KEY = re.compile(r"\s*([\w.]+)\s*(!=|<=|>=|<|>|(?<=\s)(?:not\s+)?in|)\s*", re.IGNORECASE)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NOWHERE = Partition("", "", "")


class Clause(NamedTuple):
    """One entry of `where`."""

    condition: Condition
    facts: list[object]
    """All that decides which entities pass, for the fingerprint."""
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
    wanted = list(map(_sort_key, stored))
    shown = ", ".join(sorted(map(_shown, values, stored)))
    text = f"{path} {test} [{shown}]" if test.endswith("in") else f"{path} {test or '='} {shown}"

    if test in _ORDERINGS:
        if given is None:
            raise Unworkable(f"nothing is {test} None. Write '{path} !=' to ask for a set value")
        return Clause(_ordering(field, test, wanted[0]), [field, test, wanted], text)
    negated = test in ("!=", "not in")
    if not negated:
        _check_choices(field, values)
    facts: list[object] = [field, "not in" if negated else "in", sorted(set(wanted))]
    return Clause(_membership(field, frozenset(wanted), negated), facts, text)


def _shown(given: object, stored: object) -> str:
    """As a person would write it, and the same in every process."""
    if isinstance(given, date | time):
        return given.isoformat()
    return f"Key{given.flat()!r}" if isinstance(given, ndb.Key) else repr(stored)


def _membership(field: Field, wanted: frozenset[str], negated: bool) -> Condition:
    def matches(field: Field, value: Any, view: View) -> bool:
        return _sort_key(value) in wanted

    return Condition(field, matches, unset_passes=segments.UNSET in wanted, negated=negated)


def _ordering(field: Field, test: str, bound: str) -> Condition:
    def matches(field: Field, value: Any, view: View) -> bool:
        ours = _sort_key(value)
        return ours[0] == bound[0] and bool(_ORDERINGS[test](ours, bound))  # Of the same type.

    return Condition(field, matches)


def _sort_key(stored: Any) -> str:
    """Values compare as their segments do, except that 5 equals 5.0."""
    return segments.span(segments.spell(stored, _NOWHERE))[0]


def _listed(key: str, given: object) -> list[Any]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Collection):
        raise Unworkable(f"{key!r} takes a list of values, such as [{given!r}]")
    return list(given)


def _stored(field: Field, key: str, value: object) -> Any:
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


def _check_choices(field: Field, values: list[Any]) -> None:
    for value in values:
        if field.shape.choices and value is not None and value not in field.shape.choices:
            choices = " or ".join(sorted(map(repr, field.shape.choices)))
            raise Unworkable(f"{field.label} is never {value!r}. Write {choices}")
