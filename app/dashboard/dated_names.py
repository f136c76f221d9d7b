"""Counters whose names end in dates, as those of the template `signups:%Y:%m:%d` do."""

import dataclasses
import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from gcounter import Child, Counter, DateRange

from .timelines import ALL_TIME, STEPS, DateChoice, Dated, Step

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
        """The counter name for another date, with the same prefix and date format."""
        return self.head + self.spelling.format(day)


def are_dates(children: Sequence[Child]) -> bool:
    """Whether there are children, and all of their names end in dates.

    Any four digits parse as a year, so at least half of the years must be from 1900 to 2099.
    """
    dated = [DatedName.parse(child.name) for child in children]
    likely = sum(each.dates.first.year in _LIKELY_YEARS for each in dated if each)
    return bool(dated) and all(dated) and 2 * likely >= len(dated)


@dataclass(kw_only=True)
class DatedCounters(Dated):
    """The counters at and below a name, read as a time series."""

    extent: DateRange
    counted: dict[Step, DatedName]
    """For each step (year, month or day) that has counts, one name as an example of its format."""
    children: list[Child]

    @classmethod
    def below(cls, parent: str, choice: DateChoice) -> "DatedCounters | None":
        """The time series of a parent's children. None unless all the children are dates."""
        children = _dated_children(parent)
        if not children:
            return None
        earliest, latest = _descend(children, min), _descend(children, max)
        counted = {dated.step: dated for dated, count in earliest + latest if count}
        if not counted:
            return None
        within = None if earliest[0][0].head == f"{parent}:" else DatedName.parse(parent)
        return cls(
            choice=choice,
            periods=STEPS[min(map(STEPS.index, counted)) :],
            limits=within.dates if within else ALL_TIME,
            extent=DateRange(earliest[-1][0].dates.first, latest[-1][0].dates.last),
            counted=counted,
            children=children,
        )

    @classmethod
    def at(cls, name: str, choice: DateChoice) -> "DatedCounters | None":
        """The time series of a counter with no children. None unless its name ends in a date."""
        if not (own := DatedName.parse(name)):
            return None
        return cls(
            choice=choice,
            periods=[own.step],
            limits=own.dates,
            extent=own.dates,
            counted={own.step: own},
            children=[],
        )

    def read_extent(self) -> DateRange:
        return self.extent

    def read_series(self, parts: Sequence[DateRange], step: Step) -> Sequence[int]:
        names = [self._names(part) for part in parts]
        counts = Counter.get_counts(name for some in names for name in some)
        return [sum(counts[name] for name in some) for some in names]

    def read_total(self) -> int:
        return self.read_series([self.dates], "year")[0] if self.dates else 0

    @property
    def python(self) -> str:
        """The line of Python that reads the total."""
        names = json.dumps(self._names(self.dates) if self.dates else [], ensure_ascii=False)
        return f"sum(gcounter.Counter.get_counts({names}).values())"

    def cut_to_range(self, children: Sequence[Child]) -> list[Child]:
        """The children that have a count in the date range, each with only that part of it."""
        parts = {
            child: part
            for child in children
            if (dated := DatedName.parse(child.name)) and (part := self.part_of(dated.dates))
        }
        counts = zip(parts, self.read_series(list(parts.values()), "year"), strict=True)
        return [dataclasses.replace(child, count=count) for child, count in counts if count]

    def _names(self, dates: DateRange) -> list[str]:
        """The fewest counters that add up to a range: whole years, then months, then days."""
        steps = sorted(self.counted, key=STEPS.index, reverse=True)

        def cover(part: DateRange, step: Step, *shorter: Step) -> Iterator[str]:
            for each in part.split(step):
                if not shorter or each == each.widened(step) & self.extent:
                    yield self.counted[step].on(each.first)
                else:
                    yield from cover(each, *shorter)

        inside = dates & self.extent
        years = inside.split("year") if inside else []
        return [
            name for year in years if year.first.year in self._years for name in cover(year, *steps)
        ]

    @functools.cached_property
    def _years(self) -> set[int]:
        """The years that have counters. Other years are skipped when a range is read.

        Otherwise one stray date in 9999 would cost a read for each day until then.
        """
        dated = filter(None, (DatedName.parse(child.name) for child in self.children))
        return {self.extent.first.year, *(each.dates.first.year for each in dated)}


def _dated_children(parent: str) -> list[Child]:
    children = Counter.iter_children(parent, order="name", limit=MOST_CHILDREN)
    listed = list(children) if children.total <= MOST_CHILDREN else []
    return listed if are_dates(listed) else []


def _descend(children: list[Child], pick: Callable[..., Child]) -> list[tuple[DatedName, int]]:
    """Follow the first (`min`) or last (`max`) child down the tree while the names are dates.

    Returns each name on that path, with its count.
    """
    way: list[tuple[DatedName, int]] = []
    while children:
        child = pick(children, key=lambda child: child.name)
        dated = DatedName.parse(child.name)
        if not dated or (way and dated.head != way[0][0].head):
            break
        way.append((dated, child.count))
        children = _dated_children(child.name) if child.has_children and dated.step != "day" else []
    return way
