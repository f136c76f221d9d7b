"""Numbers as whole units of their last decimal place, so that counters can add them exactly."""

import decimal
import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from .fields import Field
from .levels import is_number
from .views import View

MAX_PLACES = 18

_EXACT = decimal.Context(prec=decimal.MAX_PREC, rounding=decimal.ROUND_HALF_EVEN)
_AVERAGE_DIGITS = 28  # As in Python's default context, but whatever the caller has set.


@dataclass(frozen=True)
class Units:
    """Converts a stored number. With no `places`, it must be whole."""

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
class One:
    """Counts 1 for each number that `units` can add: the divisor of an average."""

    units: Units

    def __call__(self, field: Field, value: Any, view: View) -> int:
        self.units(field, value, view)
        return 1


def total(units: int, places: int | None) -> int | Decimal:
    return units if places is None else _EXACT.scaleb(units, -places)


def average(units: int, count: int, places: int | None) -> Decimal | None:
    if count <= 0:
        return None
    digits = max(_AVERAGE_DIGITS, len(str(abs(units))) + 9)
    return decimal.Context(digits, decimal.ROUND_HALF_EVEN).divide(total(units, places), count)
