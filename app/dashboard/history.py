"""A counter's history as a chart."""

import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import gcounter

from .charts import LineChart, Reading

Period = Literal["minute", "hour", "day"]


class Span(NamedTuple):
    """The labels and axis ticks of the history chart for one period."""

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

_SECONDS = {"minute": 60, "hour": 3600, "day": 86_400}


def history_chart(period: Period, points: Sequence[gcounter.Point]) -> LineChart:
    span = PERIODS[period]
    readings = [
        Reading(
            f"{point.time:{span.point_format}}",
            point.value,
            tick=f"{point.time:{span.tick_format}}" if span.is_tick(point.time) else "",
            cells=(point.time.isoformat(), point.value),
        )
        for point in points
    ]
    return LineChart(readings, phrase=span.phrase, zone="UTC")


def current_point(period: Period | None) -> float:
    """The index of the current minute, hour or day, which is the chart's newest point.

    A page depends on this value, because its history chart advances even when nothing is saved.
    """
    return time.time() // _SECONDS[period or "minute"]
