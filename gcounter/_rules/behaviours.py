"""What each kind of tracked property does with its own value: test it, group by it, or add it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from google.cloud import ndb

from .fields import Field
from .rules import Segments
from .spelling import Speller
from .templates import DATE_CODES, VALUE
from .views import Converter, View

BehaviourName = Literal[
    "BooleanProperty",
    "IntegerProperty",
    "SumProperty",
    "StringProperty",
    "KeyProperty",
    "DateProperty",
]
Groups = Callable[[Field, Speller, View], Sequence[Segments]]


def _each_value(field: Field, speller: Speller, view: View) -> Sequence[Segments]:
    """For `%s`: one group for each value that is not blank."""
    return [(text,) for text in view.convert(field, speller.segment) if text]


def _each_date(field: Field, speller: Speller, view: View) -> Sequence[Segments]:
    """For `%Y`, `%m` and `%d`."""
    return view.convert(field, speller.date_segments)


def referenced_value(field: Field, speller: Speller, view: View) -> Sequence[Segments]:
    """For `<name>`: always one group, which is empty if the value is unset."""
    segments = view.convert(field, speller.segment)
    return [(segments[0] if segments else "",)]


def _whole_number(field: Field, value: Any, view: View) -> int:
    if not isinstance(value, int):
        raise TypeError("it is not a whole number")
    return value


def _is_true(field: Field, value: Any, view: View) -> bool:
    return bool(value and _whole_number(field, value, view))


def _is_positive(field: Field, value: Any, view: View) -> bool:
    return bool(value and value > 0)


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    """The part of a rule that a property's own value plays: a test, groups or an amount."""

    name: BehaviourName
    example: str
    computes: tuple[type, ...]
    """What a computed property must return, unless `%s` spells the value out."""
    test: Converter[bool] | None = None
    groups: Groups | None = None
    amount: Converter[int] | None = None
    codes: Collection[str] = ()


BOOLEAN = Behaviour(name="BooleanProperty", example="confirmed", computes=(bool,), test=_is_true)
INTEGER = Behaviour(
    name="IntegerProperty", example="favorites", computes=(int, float), test=_is_positive
)
SUM = Behaviour(name="SumProperty", example="plays:<author>", computes=(int,), amount=_whole_number)
STRING = Behaviour(
    name="StringProperty", example="loc:<co>:%s", computes=(str,), groups=_each_value, codes=[VALUE]
)
KEY = Behaviour(
    name="KeyProperty",
    example="comments:%s",
    computes=(ndb.Key,),
    groups=_each_value,
    codes=[VALUE],
)
DATE = Behaviour(
    name="DateProperty",
    example="signups:%Y:%m:%d",
    computes=(date,),
    groups=_each_date,
    codes=DATE_CODES,
)

BEHAVIOURS = {each.name: each for each in (BOOLEAN, INTEGER, SUM, STRING, KEY, DATE)}
