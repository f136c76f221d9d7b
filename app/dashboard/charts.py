"""The geometry of a chart, whatever it follows. Positions are percentages, from the top left."""

import itertools
import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

Number = int | Decimal

_MOST_STEPS = 4
_ABBREVIATE_FROM = 10**6


class Reading(NamedTuple):
    """A value, the words for its time, and a label for the axis if it gets one."""

    time: str
    value: Number
    tick: str = ""


class Tick(NamedTuple):
    """A label on an axis."""

    position: float
    label: str


class Dot(NamedTuple):
    """A point of the line, with what its tooltip shows."""

    x: float
    y: float
    time: str
    value: Number


class Chart:
    """Evenly spaced readings, laid out for an SVG. `phrase` names the time that they cover."""

    def __init__(self, readings: Sequence[Reading], *, phrase: str, zone: str) -> None:
        self.phrase, self.zone = phrase, zone
        self._readings = readings
        values = [reading.value for reading in readings]
        self._levels = _levels(min(values), max(values))
        self.change = values[-1] - values[0]
        self.dots = [
            Dot(self._x(i), self._y(reading.value), reading.time, reading.value)
            for i, reading in enumerate(readings)
        ]

    @property
    def line(self) -> str:
        """The points of an SVG polyline."""
        return " ".join(f"{dot.x},{dot.y}" for dot in self.dots)

    @property
    def dot_width(self) -> float:
        return self._x(1)

    @property
    def value_ticks(self) -> list[Tick]:
        return [Tick(self._y(level), _abbreviate(level)) for level in self._levels]

    @property
    def time_ticks(self) -> list[Tick]:
        ticks = [Tick(self._x(i), each.tick) for i, each in enumerate(self._readings) if each.tick]
        return [tick for tick in ticks if tick.position < 93]  # Leave room for the zone's name.

    def _x(self, index: int) -> float:
        return round(100 * index / max(len(self._readings) - 1, 1), 2)

    def _y(self, value: Number) -> float:
        bottom, top = self._levels[0], self._levels[-1]
        return round(float(100 * (top - value) / (top - bottom)), 2)


def _levels(low: Number, high: Number) -> list[Number]:
    """A few round values that span `low` to `high`. No floats, as totals have no cap."""
    # Start from 0 if the line is flat, and so has no range of its own, or if the values are so
    # large that close ones would all be labelled "1.2M".
    if low == high or max(-low, high) >= _ABBREVIATE_FROM:
        low, high = min(low, 0), max(high, 1)
    span = high - low
    unit = Decimal(1).scaleb(span.adjusted() - 1) if isinstance(span, Decimal) and span < 10 else 1
    steps = (unit * factor * 10**power for power in itertools.count() for factor in (1, 2, 5))
    step = next(step for step in steps if step * _MOST_STEPS >= span)
    first, last = (Fraction(value) / Fraction(step) for value in (low, high))
    return [step * number for number in range(math.floor(first), math.ceil(last) + 1)]


def _abbreviate(value: Number) -> str:
    size = max(value, -value)
    if size < _ABBREVIATE_FROM:
        return f"{value:,}"
    for suffix, unit in (("M", 10**6), ("B", 10**9), ("T", 10**12)):
        if size < 1000 * unit:
            return f"{value / unit:g}{suffix}"
    return f"{Decimal(value):.1e}"
