"""What each kind of tracked property stands for in a rule."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, date
from typing import Any

from google.cloud import ndb

from . import spelling
from .fields import Field
from .rules import Segments
from .templates import DATE_CODES, VALUE
from .views import Converter, View


@dataclass(frozen=True)
class Spelled:
    """The dimension behind `%s`: one group for each value that is not blank."""

    field: Field

    @property
    def fields(self) -> Sequence[Field]:
        return [self.field]

    @property
    def can_fail(self) -> bool:
        return callable(self.field.slug) or self.field.zone is not UTC

    def groups(self, view: View) -> Sequence[Segments]:
        return [(text,) for text in view.convert(self.field, spelling.segment) if text]


class Referenced(Spelled):
    """The dimension behind `<name>`: always one group, which is empty if the value is unset."""

    def groups(self, view: View) -> Sequence[Segments]:
        segments = view.convert(self.field, spelling.segment)
        return [(segments[0] if segments else "",)]


class Dated(Spelled):
    """The dimension behind `%Y`, `%m` and `%d`."""

    def groups(self, view: View) -> Sequence[Segments]:
        return view.convert(self.field, spelling.date_segments)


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
    """The part of a rule that a property's own value plays: a test, a dimension or an amount."""

    name: str
    example: str
    computes: tuple[type, ...]
    """What a computed property must return, unless `%s` spells the value out."""
    test: Converter[bool] | None = None
    dimension: Callable[[Field], Spelled] | None = None
    amount: Converter[int] | None = None
    codes: Collection[str] = ()


BOOLEAN = Behaviour(name="BooleanProperty", example="confirmed", computes=(bool,), test=_is_true)
INTEGER = Behaviour(
    name="IntegerProperty", example="favorites", computes=(int, float), test=_is_positive
)
SUM = Behaviour(name="SumProperty", example="plays:<author>", computes=(int,), amount=_whole_number)
STRING = Behaviour(
    name="StringProperty", example="loc:<co>:%s", computes=(str,), dimension=Spelled, codes=[VALUE]
)
KEY = Behaviour(
    name="KeyProperty", example="comments:%s", computes=(ndb.Key,), dimension=Spelled, codes=[VALUE]
)
DATE = Behaviour(
    name="DateProperty",
    example="signups:%Y:%m:%d",
    computes=(date,),
    dimension=Dated,
    codes=DATE_CODES,
)
