"""`DateRange`: calendar arithmetic on days and hours, with no regard to time zones."""

import calendar
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Literal, get_args

from .._names import check_choice

Period = Literal["hour", "day", "week", "month", "year"]
WeekStart = Literal["monday", "sunday"]
PERIODS: tuple[Period, ...] = get_args(Period)
WEEK_STARTS: tuple[WeekStart, ...] = get_args(WeekStart)

_FIRST_WEEKDAYS = {"monday": calendar.MONDAY, "sunday": calendar.SUNDAY}


@dataclass(frozen=True, order=True)
class DateRange:
    """The days from `first` to `last`, both included.

    If an end is a datetime, it is a range of hours, and each end stands for its whole hour.
    """

    first: date
    last: date

    @classmethod
    def around(cls, moment: date, period: Period, week_starts: WeekStart = "monday") -> "DateRange":
        """The whole hour, day, week, month or year that holds a date or a datetime."""
        check_choice("period", period, PERIODS)
        check_choice("week_starts", week_starts, WEEK_STARTS)
        first = last = day = date(moment.year, moment.month, moment.day)
        match period:
            case "hour":
                hour = datetime.combine(day, time(getattr(moment, "hour", 0)))
                return cls(hour, hour)
            case "week":
                start = day.toordinal() - (day.weekday() - _FIRST_WEEKDAYS[week_starts]) % 7
                first = date.fromordinal(max(start, 1))
                last = date.fromordinal(min(start + 6, date.max.toordinal()))
            case "month":
                length = calendar.monthrange(day.year, day.month)[1]
                first, last = day.replace(day=1), day.replace(day=length)
            case "year":
                first, last = date(day.year, 1, 1), date(day.year, 12, 31)
        return cls(first, last).in_hours() if isinstance(moment, datetime) else cls(first, last)

    @property
    def _has_hours(self) -> bool:
        return isinstance(self.first, datetime) or isinstance(self.last, datetime)

    def in_hours(self) -> "DateRange":
        """The same range, with datetimes for its first and last hours."""
        first, last = (
            end if isinstance(end, datetime) else datetime.combine(end, time(hour))
            for end, hour in [(self.first, 0), (self.last, 23)]
        )
        return DateRange(first, last)

    def widened(self, period: Period, week_starts: WeekStart = "monday") -> "DateRange":
        """The range of all the whole periods that this one touches."""
        days = self.in_hours() if period == "hour" or self._has_hours else self
        first, last = (self.around(end, period, week_starts) for end in (days.first, days.last))
        return DateRange(first.first, last.last)

    def split(
        self, period: Period, week_starts: WeekStart = "monday", *, reverse: bool = False
    ) -> Iterator["DateRange"]:
        """Split the range into periods, earliest first, or with `reverse`, latest first.

        The first and last periods are clipped to the range.
        """
        rest, step = self, timedelta(days=1)
        if period == "hour" or self._has_hours:
            rest, step = self.widened("hour"), timedelta(hours=1)
        while part := rest & self.around(rest.last if reverse else rest.first, period, week_starts):
            yield part
            if part == rest:
                return
            if reverse:
                rest = DateRange(rest.first, part.first - step)
            else:
                rest = DateRange(part.last + step, rest.last)

    def __and__(self, other: "DateRange") -> "DateRange | None":
        """What two ranges have in common, if anything. It is in hours if either of them is."""
        both = [self, other]
        if self._has_hours or other._has_hours:
            both = [each.in_hours() for each in both]
        shared = DateRange(max(each.first for each in both), min(each.last for each in both))
        return shared if shared.first <= shared.last else None
