"""The groups of an aggregate that has a time dimension, under a range of dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import gcounter
from gcounter import DateRange

from ..answers import Group
from .labels import period_of, shown
from .tables import Figure
from .timelines import ALL_TIME, DateChoice, Dated, Step


def time_dimension(top: Group, group: Group) -> gcounter.Dimension | None:
    """The time dimension that a date range applies to.

    It is the first time dimension below the group, or else the last one above it. Returns None if
    there is none, or if another dimension has the same name.
    """
    found = next(
        (each for each in [*group.dimensions, *top.dimensions[::-1]] if each.periods), None
    )
    return found if found and has_own_name(found, top) else None


def has_own_name(dimension: gcounter.Dimension, group: Group) -> bool:
    """Whether the dimension's name is unique below the group. If not, no read can select it."""
    return sum(each.name == dimension.name for each in group.dimensions) == 1


@dataclass(kw_only=True)
class DatedGroups(Dated):
    """A group, read as a time series. `group` has the page's path and filters, but no range."""

    group: Group
    dimension: gcounter.Dimension

    @classmethod
    def find(cls, top: Group, group: Group, choice: DateChoice) -> "DatedGroups | None":
        dimension = time_dimension(top, group)
        if dimension is None:
            return None
        level = dimension.levels[0]
        is_made_of_days = "day" in dimension.periods and level.overlaps
        return cls(
            group=group,
            dimension=dimension,
            choice=choice,
            periods=[
                each for each in dimension.periods if not (each == "week" and is_made_of_days)
            ],
            limits=_own_period(group, dimension),
            today=level.today(),
            zone=level.zone,
            week_starts=level.week_starts,
            is_repeated=level.overlaps,
        )

    @property
    def conditions(self) -> list[str]:
        """The chosen date range, as conditions for `filter_text`."""
        name, dates = self.dimension.name, self.whole_periods
        if not self.choice.has_range:
            return []
        if dates.last == date.max:
            return [f"{name} >= {dates.first}"]
        if dates.first == date.min:
            return [f"{name} <= {dates.last}"]
        return [f"{name} = {dates.first}..{dates.last}"]

    @property
    def words(self) -> str:
        """The label of the dates. It says if a filter such as `paid != 2026-03` excludes some."""
        name = self.dimension.name
        is_filtered = any(
            each.startswith(f"{name} ") and not each.startswith(f"{name} = ")
            for each in self.group.conditions
        )
        if not (is_filtered and self.dates):
            return super().words
        within = "" if self.dates == ALL_TIME else f"{super().words}: "
        return f"{within}Only the dates that pass the filter"

    def read_extent(self) -> DateRange | None:
        name = self.dimension.name
        reads = self.group.min_async(name), self.group.max_async(name)
        first, last = (read.result() for read in reads)
        return DateRange(first, last) if first and last else None

    def read_series(self, parts: Sequence[DateRange], step: Step) -> Sequence[Figure]:
        return [result for _, result in self.group.series(parts[0].first, parts[-1].last, step)]

    def show(self, figure: Figure) -> Figure:
        return shown(self.group.definition, figure)


def _own_period(group: Group, dimension: gcounter.Dimension) -> DateRange | None:
    """The dates to which a group's path and its `=` filters limit a time dimension."""
    steps, equals = group.steps, f"{dimension.name} = "
    passed = [index for index, (level, _) in enumerate(steps) if level in dimension.levels]
    dates = period_of(steps[: passed[-1] + 1]) if passed else ALL_TIME
    for condition in group.conditions:
        if condition.startswith(equals):
            period = dimension.parse(condition.removeprefix(equals))
            dates = dates and period and dates & period
    return dates
