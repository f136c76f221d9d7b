"""Covering a range of dates with as few whole years, months and days as possible."""

import calendar
from collections.abc import Iterator
from datetime import date, timedelta

Period = tuple[int, ...]
"""A year, `(2026,)`, a month, `(2026, 3)`, or a day. `()` is all time."""

DEPTHS = {"year": 1, "month": 2, "day": 3}


def first_day(period: Period) -> date:
    return date(*period, *(1, 1, 1)[len(period) :])


def last_day(period: Period) -> date:
    year, month, *day = (*period, *(date.max.year, 12)[len(period) :])
    return date(year, month, *day or [calendar.monthrange(year, month)[1]])


def split(first: date, last: date, depth: int) -> Iterator[tuple[date, date, date]]:
    """Each year, month or day in a range: its first day, and the ends of its part of the range."""
    while first <= last:
        period = first.timetuple()[:depth]
        end = min(last_day(period), last)
        yield first_day(period), first, end
        if end == last:
            return
        first = end + timedelta(days=1)


def cover(first: date, last: date, depth: int = 1) -> Iterator[Period]:
    for start, low, high in split(first, last, depth):
        period = start.timetuple()[:depth]
        if (low, high) == (start, last_day(period)):
            yield period
        else:
            yield from cover(low, high, depth + 1)
