"""A value with its recent history, in bounded space."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec


class Period(NamedTuple):
    """One resolution of a history: the length of a point, and the number of points kept."""

    minutes: int
    kept: int


PERIODS = {"minute": Period(1, 60), "hour": Period(60, 48), "day": Period(24 * 60, 90)}

Changes = dict[int, int]
"""The net change in each minute, hour or day. Those are numbered from the start of 1970."""


class Point(NamedTuple):
    """The value at the end of the minute, hour or UTC day that starts at `time`."""

    time: datetime
    value: int


class Series(msgspec.Struct, omit_defaults=True, gc=False):
    """A value, and its net change in each recent minute, hour and day. This is its stored form.

    Earlier values are worked out backwards from the present one. So changes may arrive in any
    order, and a wrong clock can misplace a change but cannot alter the value.
    """

    value: int
    minute: Changes = {}
    hour: Changes = {}
    day: Changes = {}

    def add(self, delta: int, minute: int) -> None:
        self.value += delta
        for period, changes in self._resolutions():
            index = minute // period.minutes
            changes[index] = changes.get(index, 0) + delta

    def add_history(self, earlier: "Series") -> None:
        """Add the changes of an earlier series, which ended at 0."""
        for name in PERIODS:
            changes: Changes = getattr(self, name)
            for index, delta in getattr(earlier, name).items():
                changes[index] = changes.get(index, 0) + delta

    def points(self, period: str, now: float) -> list[Point]:
        minutes, kept = PERIODS[period]
        changes: Changes = getattr(self.trimmed(now), period)
        latest = int(now // 60) // minutes
        points, value = [], self.value
        for index in range(latest, latest - kept, -1):
            points.append(Point(datetime.fromtimestamp(index * minutes * 60, UTC), value))
            value -= changes.get(index, 0)
        return points[::-1]

    def has_history(self, now: float) -> bool:
        return any(changes for _, changes in self.trimmed(now)._resolutions())

    def trimmed(self, now: float) -> "Series":
        """A copy without the changes that are too old. Any from the future are moved to now."""
        if not (self.minute or self.hour or self.day):
            return Series(self.value)
        minute = int(now // 60)
        return Series(self.value, *[_recent(*each, minute) for each in self._resolutions()])

    def _resolutions(self) -> Iterator[tuple[Period, Changes]]:
        return zip(PERIODS.values(), (self.minute, self.hour, self.day), strict=True)


def _recent(period: Period, changes: Changes, minute: int) -> Changes:
    recent: Changes = {}
    latest = minute // period.minutes
    for index, delta in changes.items():
        if delta and index > latest - period.kept:
            index = min(index, latest)
            recent[index] = recent.get(index, 0) + delta
    return recent
