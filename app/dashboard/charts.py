"""The geometry of line and bar charts. Positions are percentages, measured from the top left."""

import itertools
import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import ClassVar, NamedTuple

from .tables import Figure

Number = int | Decimal

_MOST_STEPS = 4
_ABBREVIATE_FROM = 10**6


class Reading(NamedTuple):
    """One data point: its label, its value, and its label on the x axis if it has one."""

    label: str
    value: Figure
    tick: str = ""
    cells: Sequence[object] = ()
    """The data point's cells in a downloaded file."""


class Tick(NamedTuple):
    """A label on an axis."""

    position: float
    label: str


class Dot(NamedTuple):
    """Where a reading is drawn, with what its tooltip shows."""

    x: float
    y: float
    label: str
    value: Figure


class Chart:
    """Evenly spaced readings, laid out for an SVG. `phrase` says what they cover."""

    shape: ClassVar[str]
    noun: ClassVar[str]
    """The key under which a JSON download lists the rows."""
    columns: ClassVar[Sequence[str]]

    def __init__(
        self, readings: Sequence[Reading], *, phrase: str, heading: str = "Time", zone: str = ""
    ) -> None:
        self.phrase, self.heading, self.zone = phrase, heading, zone
        self.readings = readings
        self._levels = _levels(*self._range([reading.value or 0 for reading in readings]))
        self.dots = [
            Dot(self._x(i), self._y(reading.value or 0), reading.label, reading.value)
            for i, reading in enumerate(readings)
        ]

    @property
    def dot_width(self) -> float:
        return round(self._x(1) - self._x(0), 3)

    @property
    def value_ticks(self) -> list[Tick]:
        return [Tick(self._y(level), abbreviate(level)) for level in self._levels]

    @property
    def ticks(self) -> list[Tick]:
        ticks = [Tick(self._x(i), each.tick) for i, each in enumerate(self.readings) if each.tick]
        return [tick for tick in ticks if tick.position < 93]  # Later labels would overflow.

    def _range(self, values: list[Number]) -> tuple[Number, Number]:
        return min(values), max(values)

    def _x(self, index: int) -> float:
        raise NotImplementedError

    def _y(self, value: Number) -> float:
        bottom, top = self._levels[0], self._levels[-1]
        return round(float(100 * (top - value) / (top - bottom)), 2)


class LineChart(Chart):
    """One value as time passes."""

    shape, noun, columns = "line", "history", ("time", "value")

    @property
    def change(self) -> Number:
        return (self.dots[-1].value or 0) - (self.dots[0].value or 0)

    @property
    def line(self) -> str:
        """The points of an SVG polyline."""
        return " ".join(f"{dot.x},{dot.y}" for dot in self.dots)

    def _x(self, index: int) -> float:
        return round(100 * index / max(len(self.readings) - 1, 1), 3)


class BarChart(Chart):
    """A bar from 0 for each group."""

    shape = "bars"

    @property
    def outline(self) -> str:
        """An SVG path around the bars."""
        half, zero = min(self.dot_width * 0.42, 8), self._y(0)
        return "".join(
            f"M{dot.x - half:.3f} {zero}V{dot.y}h{2 * half:.3f}V{zero}z"
            for dot in self.dots
            if dot.value
        )

    def _range(self, values: list[Number]) -> tuple[Number, Number]:
        return min(0, *values), max(0, *values)

    def _x(self, index: int) -> float:
        return round(100 * (index + 0.5) / len(self.readings), 3)


class Histogram(BarChart):
    """Bars of ranges. Each tick is at the left of its bar, where the range starts."""

    noun, columns = "bands", ("value", "label", "result")

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(round(x - self.dot_width / 2, 3), label) for x, label in super().ticks]


def _levels(low: Number, high: Number) -> list[Number]:
    """A few round values for the y axis, which span `low` to `high`.

    Floats are avoided, because a total can be too large for one.
    """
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


def abbreviate(value: Number) -> str:
    size = max(value, -value)
    if size < _ABBREVIATE_FROM:
        return f"{Decimal(value).normalize():,f}"
    for suffix, unit in (("M", 10**6), ("B", 10**9), ("T", 10**12)):
        if size < 1000 * unit:
            return f"{float(value / unit):g}{suffix}"
    return f"{Decimal(value):.1e}"
