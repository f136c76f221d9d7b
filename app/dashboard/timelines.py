"""Figures over the dates that they are grouped by, whether by a `Day` or by a name's template."""

import calendar
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice
from typing import Literal, NamedTuple, Protocol

from .charts import BarChart, Reading
from .tables import Figure

Step = Literal["day", "month", "year"]

STEPS: tuple[Step, ...] = "day", "month", "year"
MOST_BARS = 2000
PAGE_BARS = 366
"""Unless a step is asked for, it is the shortest that needs no more bars than this."""
CARD_BARS = 92
_TICKS = 6


class Interval(NamedTuple):
    """Some days, with both ends included."""

    first: date
    last: date

    @classmethod
    def around(cls, day: date, step: Step) -> "Interval":
        """The whole day, month or year."""
        if step == "year":
            return cls(day.replace(month=1, day=1), day.replace(month=12, day=31))
        if step == "month":
            length = calendar.monthrange(day.year, day.month)[1]
            return cls(day.replace(day=1), day.replace(day=length))
        return cls(day, day)

    def __and__(self, other: "Interval") -> "Interval | None":
        shared = Interval(max(self.first, other.first), min(self.last, other.last))
        return shared if shared.first <= shared.last else None

    def widened(self, step: Step) -> "Interval":
        return Interval(self.around(self.first, step).first, self.around(self.last, step).last)

    def parts(self, step: Step) -> Iterator["Interval"]:
        """Its days, months or years, latest first. Those at its ends are cut to it."""
        last = self.last
        while (first := self.around(last, step).first) > self.first:
            yield Interval(first, last)
            last = first - timedelta(days=1)
        yield Interval(self.first, last)

    def label(self, step: Step) -> str:
        """Words for one part, such as "Mar 2026", or "15 Mar 2026 to 31 Mar 2026" if it is cut."""
        if self != self.around(self.first, step):
            return str(self)
        return (
            f"{self.first:%a} {_words(self.first)}" if step == "day" else _words(self.first, step)
        )

    def __str__(self) -> str:
        return " to ".join(dict.fromkeys(map(_words, self)))


def _words(day: date, step: Step = "day") -> str:
    return " ".join([str(day.day), f"{day:%b}", str(day.year)][STEPS.index(step) :])


ALL_TIME = Interval(date.min, date.max)


class DateChoice(NamedTuple):
    """What the viewer has picked. The rest is chosen to suit the data."""

    first: date | None = None
    last: date | None = None
    step: Step | None = None


ALL_DATES = DateChoice()


class Dated(Protocol):
    """Something that has a figure for each date."""

    extent: Interval
    """From its first date to its last."""
    limits: Interval
    """The dates that it could have: all of them, or those of one year or month."""
    steps: Sequence[Step]
    """Those that it can be charted by, shortest first."""
    zone: str

    def grain(self, step: Step) -> Step:
        """The shortest periods that a bar of this step can be made up from."""

    def read(self, parts: Sequence[Interval], step: Step) -> tuple[list[Figure], Figure]:
        """The figure of each part, and that of them all. The parts are in order, with no gaps."""


@dataclass(frozen=True)
class Timeline:
    """A range of dates, with a figure for each step in it."""

    steps: Sequence[Step]
    step: Step
    figures: dict[Interval, Figure]
    total: Figure
    zone: str
    is_cut: bool  # The range that was asked for has too many steps, so it starts later.

    @classmethod
    def read(cls, source: Dated, choice: DateChoice, bars: int = PAGE_BARS) -> "Timeline":
        steps = [step for step in source.steps if step == choice.step] or source.steps
        step = _fitting(steps, _wanted(choice, source.extent), bars)
        wanted = _wanted(choice, source.extent.widened(step)) & source.limits or source.extent
        latest = list(islice(wanted.widened(source.grain(step)).parts(step), MOST_BARS + 1))
        parts = latest[:MOST_BARS][::-1]
        figures, total = source.read(parts, step)
        by_part = dict(zip(parts, figures, strict=True))
        return cls(source.steps, step, by_part, total, source.zone, len(latest) > MOST_BARS)

    @property
    def dates(self) -> Interval:
        return Interval(min(self.figures).first, max(self.figures).last)

    @property
    def peaks(self) -> list[Interval]:
        """The parts with the largest figure. None, if there is nothing in the range."""
        known = [figure for figure in self.figures.values() if figure is not None]
        highest = max(known, default=None)
        return [part for part, figure in self.figures.items() if any(known) and figure == highest]

    @property
    def chart(self) -> BarChart:
        every = -(-len(self.figures) // _TICKS)
        readings = [
            Reading(
                part.label(self.step), figure, "" if i % every else _words(part.first, self.step)
            )
            for i, (part, figure) in enumerate(self.figures.items())
        ]
        return BarChart(readings, phrase=f"by {self.step}, {self.dates}", zone=self.zone)


def _wanted(choice: DateChoice, extent: Interval) -> Interval:
    first = choice.first or min(extent.first, choice.last or date.max)
    last = choice.last or max(extent.last, first)
    return Interval(*sorted([first, last]))


def _fitting(steps: Sequence[Step], dates: Interval, bars: int) -> Step:
    """The shortest step that needs no more than so many bars, or else the longest."""
    fit = (step for step in steps if len(list(islice(dates.parts(step), bars + 1))) <= bars)
    return next(fit, steps[-1])
