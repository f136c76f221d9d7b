"""The aggregate functions: what each adds to its counters, and the result that those give.

Numbers are kept as whole units of their last decimal place, so that counters add them exactly.
"""

import decimal
import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from .fields import Field
from .levels import is_number
from .rules import Measure
from .views import View

FunctionName = Literal["count", "sum", "average"]

MAX_PLACES = 18

_EXACT = decimal.Context(prec=decimal.MAX_PREC, rounding=decimal.ROUND_HALF_EVEN)
_AVERAGE_DIGITS = 28  # As in Python's default context, but whatever the caller has set.


class Function:
    """An aggregate function. It keeps one tree of counters for each of its `parts`."""

    parts: Sequence[str] = [""]
    """The names of the function's trees of counters. A single tree has the name `""`."""
    marks_zeros = False
    """Whether a group that has entities could have all its counters at 0."""

    def measures(self, field: Field | None, places: int | None) -> Sequence[Measure | None]:
        """What an entity adds to each tree."""
        raise NotImplementedError

    def result(self, values: Sequence[int], places: int | None) -> Any:
        """A group's result, from its counter in each tree."""
        return total(values[0], places)

    def show(self, part: str, value: int, places: int | None) -> int | Decimal:
        """One counter's value, as a person would read it."""
        return total(value, places)


class _Count(Function):
    def measures(self, field: Field | None, places: int | None) -> Sequence[Measure | None]:
        return [None]


class _Sum(Function):
    marks_zeros = True

    def measures(self, field: Field | None, places: int | None) -> Sequence[Measure | None]:
        assert field is not None
        return [Measure(field, _Units(places), can_fail=field.type != "integer")]


class _Average(_Sum):
    parts = ("sum", "count")
    marks_zeros = False

    def measures(self, field: Field | None, places: int | None) -> Sequence[Measure | None]:
        assert field is not None
        return [*super().measures(field, places), Measure(field, _One(_Units(places)))]

    def result(self, values: Sequence[int], places: int | None) -> Decimal | None:
        units, count = values
        if count <= 0:
            return None
        digits = max(_AVERAGE_DIGITS, len(str(abs(units))) + 9)
        return decimal.Context(digits, decimal.ROUND_HALF_EVEN).divide(total(units, places), count)

    def show(self, part: str, value: int, places: int | None) -> int | Decimal:
        return value if part == "count" else total(value, places)


FUNCTIONS: dict[FunctionName, Function] = {"count": _Count(), "sum": _Sum(), "average": _Average()}


def total(units: int, places: int | None) -> int | Decimal:
    return units if places is None else _EXACT.scaleb(units, -places)


@dataclass(frozen=True)
class _Units:
    """Converts a stored number to units. With no `places`, the number must be whole."""

    places: int | None

    def __call__(self, field: Field, value: Any, view: View) -> int:
        if type(value) is int:
            return int(value * 10 ** (self.places or 0))
        if not (is_number(value) and math.isfinite(value)):
            raise ValueError("it is not a finite number")
        if self.places is None and not value.is_integer():
            raise ValueError("it is not a whole number")
        return int(_EXACT.to_integral_value(_EXACT.scaleb(Decimal(repr(value)), self.places or 0)))


@dataclass(frozen=True)
class _One:
    """Counts 1 for each number that `units` can add: the divisor of an average."""

    units: _Units

    def __call__(self, field: Field, value: Any, view: View) -> int:
        self.units(field, value, view)
        return 1
