"""A number that remembers how it came to be, in bounded room."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from .layout import integer


class Period(NamedTuple):
    """How long one point of a history is, and how many are kept."""

    minutes: int
    kept: int


PERIODS = {"minute": Period(1, 60), "hour": Period(60, 48), "day": Period(24 * 60, 90)}


class Point(NamedTuple):
    """The value at the end of the minute, hour or UTC day that starts at `time`."""

    time: datetime
    value: int


class Series:
    """A value, and its net change in each recent minute, hour and day.

    Earlier values are worked out backwards from the present one. So changes may arrive in any
    order, and a wrong clock can misplace a change but cannot alter the value.
    """

    __slots__ = ("_changes", "value")

    def __init__(self) -> None:
        self.value = 0
        self._changes: dict[tuple[str, int], int] = {}

    def add(self, delta: int, minute: int) -> None:
        self.value += delta
        for name, period in PERIODS.items():
            slot = name, minute // period.minutes
            self._changes[slot] = self._changes.get(slot, 0) + delta

    def points(self, period: str, now: float) -> list[Point]:
        minutes, kept = PERIODS[period]
        changes = self._recent(now).get(period, {})
        latest = int(now // 60) // minutes
        points, value = [], self.value
        for index in range(latest, latest - kept, -1):
            points.append(Point(datetime.fromtimestamp(index * minutes * 60, UTC), value))
            value -= changes.get(index, 0)
        return points[::-1]

    def dump(self, now: float) -> dict[str, Any]:
        return (
            {"value": self.value, **self._recent(now)} if self._changes else {"value": self.value}
        )

    def load(self, data: dict[str, Any]) -> None:
        self.value = integer(data["value"])
        self._changes = _changes_in(data)

    def add_history(self, data: dict[str, Any]) -> None:
        """Take in the changes of an earlier series, which ended at 0."""
        for slot, delta in _changes_in(data).items():
            self._changes[slot] = self._changes.get(slot, 0) + delta

    def has_history(self, now: float) -> bool:
        return bool(self._recent(now))

    def _recent(self, now: float) -> dict[str, dict[int, int]]:
        """The changes that are still needed. Any from the future are taken to be from now."""
        recent: dict[str, dict[int, int]] = {}
        minute = int(now // 60)
        for (name, index), delta in self._changes.items():
            minutes, kept = PERIODS[name]
            latest = minute // minutes
            if delta and index > latest - kept:
                changes, index = recent.setdefault(name, {}), min(index, latest)
                changes[index] = changes.get(index, 0) + delta
        return recent


def _changes_in(data: dict[str, Any]) -> dict[tuple[str, int], int]:
    return {
        (name, int(index)): integer(delta)
        for name in PERIODS
        for index, delta in data.get(name, {}).items()
    }
