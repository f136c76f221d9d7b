"""What each kind of property counts, and what its `counter_name` may hold."""

from collections.abc import Callable, Collection
from datetime import date
from typing import Any, NamedTuple

from google.cloud import ndb

from .._wire import Entity
from .fields import Field
from .templates import DATE_CODES, VALUE

Parts = dict[str, str]


class Behaviour(NamedTuple):
    parts: Callable[[Field, Any, Entity], Parts | None]
    """The text of the % codes for one value, or None if the value is not counted."""
    example: str
    codes: Collection[str] = ()
    references: bool = True
    repeats: bool = True
    adds: bool = False
    """Whether the value is added to the counter, instead of the entity being counted once."""
    needs: tuple[type, ...] = (str,)
    """What a computed property must return, unless `%s` spells the value out."""


def _if_true(field: Field, value: Any, entity: Entity) -> Parts | None:
    return {} if isinstance(value, int) and value else None


def _if_positive(field: Field, value: Any, entity: Entity) -> Parts | None:
    return {} if isinstance(value, int | float) and value > 0 else None


def _if_integer(field: Field, value: Any, entity: Entity) -> Parts | None:
    return {} if isinstance(value, int) else None


def _by_value(field: Field, value: Any, entity: Entity) -> Parts | None:
    segment = field.segment(value, entity)
    return {VALUE: segment} if segment else None


def _by_date(field: Field, value: Any, entity: Entity) -> Parts | None:
    if not isinstance(value, date):
        return None
    return {"%Y": f"{value.year:04}", "%m": f"{value.month:02}", "%d": f"{value.day:02}"}


_DATES = Behaviour(_by_date, "signups:%Y:%m:%d", DATE_CODES, needs=(date,))

BEHAVIOURS = {
    "BooleanProperty": Behaviour(
        _if_true, "confirmed", references=False, repeats=False, needs=(bool,)
    ),
    "IntegerProperty": Behaviour(
        _if_positive, "favorites", references=False, repeats=False, needs=(int, float)
    ),
    "SumProperty": Behaviour(_if_integer, "plays:<author>", repeats=False, adds=True, needs=(int,)),
    "StringProperty": Behaviour(_by_value, "loc:<co>:%s", [VALUE]),
    "KeyProperty": Behaviour(_by_value, "comments:%s", [VALUE], needs=(ndb.Key,)),
    "DateProperty": _DATES,
    "DateTimeProperty": _DATES,
}
