"""A group's chart: over dates if its next dimension is a `Day`, and a histogram for `Bands`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from gcounter import DateRange

from ...answers import Group
from ..charts import Histogram, Reading, abbreviate
from ..tables import Figure
from ..timelines import ALL_TIME, PAGE_BARS, STEPS, Step, Timeline
from .addresses import GroupView
from .labels import band_label, shown

_TICKS = 8


def read_timeline(view: GroupView, bars: int = PAGE_BARS) -> Timeline | None:
    dated = DatedGroups.find(view.group)
    return Timeline.read(dated, view.dates, bars) if dated else None


def read_histogram(group: Group) -> Histogram | None:
    """Every band has its place, even while it is empty."""
    level = group.next_level
    if not level or level.role != "band":
        return None
    results = group.get_many([-math.inf, *level.edges])
    if not results[-math.inf]:
        del results[-math.inf]
    every = -(-len(results) // _TICKS)
    readings = [
        Reading(
            band_label(level.edges, band),
            shown(group.definition, result),
            tick="" if index % every or band == -math.inf else abbreviate(Decimal(str(band))),
        )
        for index, (band, result) in enumerate(results.items())
    ]
    return Histogram(readings, phrase=f"by {level.title}")


@dataclass
class DatedGroups:
    """The groups below one whose next level is a year, month or day, as a `timelines.Dated`."""

    group: Group
    extent: DateRange
    limits: DateRange
    steps: Sequence[Step]
    zone: str

    @classmethod
    def find(cls, group: Group) -> "DatedGroups | None":
        """None unless it has such groups."""
        level = group.next_level
        if not level or level.role not in STEPS:
            return None
        dimension, above = group.dimensions[0], STEPS.index(level.role) + 1
        if sum(each.name == dimension.name for each in group.dimensions) > 1:
            return None  # Its name fits another dimension too, so no read can ask for its ends.
        steps = [step for step in STEPS[:above] if step in dimension.periods]
        first, last = group.min(dimension.name), group.max(dimension.name)
        if not (first and last):
            return None
        extent = DateRange(*(date(end.year, end.month, end.day) for end in (first, last)))
        limits = DateRange.around(extent.first, STEPS[above]) if STEPS[above:] else ALL_TIME
        return cls(group, extent.widened(steps[0]), limits, steps, level.zone)

    def grain(self, step: Step) -> Step:
        return step if self._is_repeated else self.steps[0]

    def read(self, parts: Sequence[DateRange], step: Step) -> tuple[list[Figure], Figure]:
        first, last, definition = parts[0].first, parts[-1].last, self.group.definition
        series = self.group.series_async(first, last, step)
        total = None if self._is_repeated else self.group.between(first, last)
        figures = [shown(definition, result) for _, result in series.result()]
        return figures, shown(definition, total)

    @property
    def _is_repeated(self) -> bool:
        """Then an entity may be in several periods, so they cannot be added up."""
        return self.group.levels[0].repeated
