"""The geometry of a history chart. Positions are percentages, from the top left."""

import itertools
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

import gcounter

Period = Literal["minute", "hour", "day"]


class Span(NamedTuple):
    """How the chart of one period is worded and ticked."""

    label: str
    phrase: str
    point_format: str
    tick_format: str
    is_tick: Callable[[datetime], bool]


PERIODS: dict[Period, Span] = {
    "minute": Span("1 hour", "the last hour", "%H:%M UTC", "%H:%M", lambda t: t.minute % 10 == 0),
    "hour": Span(
        "2 days", "the last 2 days", "%a %H:00 UTC", "%a %H:00", lambda t: t.hour % 8 == 0
    ),
    "day": Span("90 days", "the last 90 days", "%a %d %b %Y", "%d %b", lambda t: t.day in (1, 15)),
}

_MOST_STEPS = 4
_ABBREVIATE_FROM = 10**6


class Tick(NamedTuple):
    """A label on an axis."""

    position: float
    label: str


class Dot(NamedTuple):
    """A point of the line, with what its tooltip shows."""

    x: float
    y: float
    time: str
    value: int


class Chart:
    """A counter's history, laid out for an SVG."""

    def __init__(self, period: Period, points: Sequence[gcounter.Point]) -> None:
        self.period = period
        self.span = PERIODS[period]
        self._times: list[datetime] = [point.time for point in points]
        self._values: list[int] = [point.value for point in points]
        self._levels = _levels(min(self._values), max(self._values))
        self.change = self._values[-1] - self._values[0]

    @property
    def line(self) -> str:
        """The points of an SVG polyline."""
        return " ".join(f"{self._x(i)},{self._y(value)}" for i, value in enumerate(self._values))

    @property
    def dots(self) -> list[Dot]:
        return [
            Dot(self._x(i), self._y(value), f"{time:{self.span.point_format}}", value)
            for i, (time, value) in enumerate(zip(self._times, self._values, strict=True))
        ]

    @property
    def value_ticks(self) -> list[Tick]:
        return [Tick(self._y(level), _abbreviate(level)) for level in self._levels]

    @property
    def time_ticks(self) -> list[Tick]:
        ticks = [
            Tick(self._x(i), f"{time:{self.span.tick_format}}")
            for i, time in enumerate(self._times)
            if self.span.is_tick(time)
        ]
        return [tick for tick in ticks if tick.position < 93]  # Leave room for the label "UTC".

    def _x(self, index: int) -> float:
        return round(100 * index / (len(self._values) - 1), 2)

    def _y(self, value: int) -> float:
        bottom, top = self._levels[0], self._levels[-1]
        return round(100 * (top - value) / (top - bottom), 2)


def _levels(low: int, high: int) -> range:
    """A few round values that span `low` to `high`. Integers throughout, as totals have no cap."""
    # Start from 0 if the line is flat, and so has no range of its own, or if the values are so
    # large that close ones would all be labelled "1.2M".
    if low == high or max(-low, high) >= _ABBREVIATE_FROM:
        low, high = min(low, 0), max(high, 1)
    steps = (factor * 10**power for power in itertools.count() for factor in (1, 2, 5))
    step = next(step for step in steps if step * _MOST_STEPS >= high - low)
    return range(low // step * step, high + step, step)


def _abbreviate(value: int) -> str:
    if abs(value) < _ABBREVIATE_FROM:
        return f"{value:,}"
    for suffix, unit in (("M", 10**6), ("B", 10**9), ("T", 10**12)):
        if abs(value) < 1000 * unit:
            return f"{value / unit:g}{suffix}"
    return f"{Decimal(value):.1e}"
