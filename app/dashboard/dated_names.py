"""Counters whose names end in dates, as those of the template `signups:%Y:%m:%d` do."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from gcounter import Child, Counter, DateRange

from .tables import Figure
from .timelines import ALL_TIME, STEPS, Step

MOST_CHILDREN = 10_000

_DATE = re.compile(r"(.*:)?([0-9]{4})(?:([-:/._]?)([01][0-9])(?:([-:/._]?)([0-3][0-9]))?)?", re.S)
_LIKELY_YEARS = range(1900, 2100)


class DatedName(NamedTuple):
    """A name that ends in a year, a month or a day."""

    step: Step
    dates: DateRange
    head: str
    spelling: str  # A format string for the date that follows the head.

    @classmethod
    def parse(cls, name: str) -> "DatedName | None":
        if not (found := _DATE.fullmatch(name)):
            return None
        head, year, before_month, month, before_day, day = found.groups("")
        step: Step = "day" if day else "month" if month else "year"
        spelling = "{0.year:04}" + (month and before_month + "{0.month:02}")
        spelling += day and before_day + "{0.day:02}"
        try:
            first = date(int(year), int(month or 1), int(day or 1))
        except ValueError:
            return None
        return cls(step, DateRange.around(first, step), head, spelling)

    def on(self, day: date) -> str:
        """The name of the same form for another date."""
        return self.head + self.spelling.format(day)


def are_dates(children: Sequence[Child]) -> bool:
    """Four digits alone could be anything, so at least half of the years must be likely ones."""
    dated = [DatedName.parse(child.name) for child in children]
    likely = sum(each.dates.first.year in _LIKELY_YEARS for each in dated if each)
    return bool(dated) and all(dated) and 2 * likely >= len(dated)


@dataclass
class DatedCounters:
    """The counters below a name, as a `timelines.Dated`."""

    extent: DateRange
    limits: DateRange
    steps: Sequence[Step]
    counted: dict[Step, DatedName]  # The levels that have counts, with one name from each.
    zone: str = ""  # Only the model knows it.

    @classmethod
    def find(cls, parent: str) -> "DatedCounters | None":
        """None unless all the children are dates."""
        children = _dated_children(parent)
        if not children:
            return None
        earliest, latest = _descend(children, min), _descend(children, max)
        counted = {dated.step: dated for dated, count in earliest + latest if count}
        if not counted:
            return None
        within = None if earliest[0][0].head == f"{parent}:" else DatedName.parse(parent)
        steps = STEPS[min(map(STEPS.index, counted)) : STEPS.index(within.step) if within else None]
        extent = DateRange(earliest[-1][0].dates.first, latest[-1][0].dates.last)
        return cls(extent, within.dates if within else ALL_TIME, steps, counted)

    def grain(self, step: Step) -> Step:
        return self.steps[0]

    def read(self, parts: Sequence[DateRange], step: Step) -> tuple[list[Figure], Figure]:
        names = [self._names(part, step) for part in parts]
        counts = Counter.get_counts(name for some in names for name in some)
        sums = [sum(counts[name] for name in some) for some in names]
        return list(sums), sum(sums)

    def _names(self, part: DateRange, step: Step) -> list[str]:
        """The counters that add up to a part: its own if it has one, or else the shortest."""
        inside = part & self.extent
        if inside is None:
            return []
        if step not in self.counted or inside != part.widened(step) & self.extent:
            step = self.steps[0]
        return [self.counted[step].on(each.first) for each in inside.split(step)]


def _dated_children(parent: str) -> list[Child]:
    children = Counter.iter_children(parent, order="name", limit=MOST_CHILDREN)
    listed = list(children) if children.total <= MOST_CHILDREN else []
    return listed if are_dates(listed) else []


def _descend(children: list[Child], pick: Callable[..., Child]) -> list[tuple[DatedName, int]]:
    """The first or last child, then its own first or last, as far as they are dates."""
    way: list[tuple[DatedName, int]] = []
    while children:
        child = pick(children, key=lambda child: child.name)
        dated = DatedName.parse(child.name)
        if not dated or (way and dated.head != way[0][0].head):
            break
        way.append((dated, child.count))
        children = _dated_children(child.name) if child.has_children and dated.step != "day" else []
    return way
