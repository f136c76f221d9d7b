"""Figures over the dates that they are grouped by, whether by a `Day` or by a name's template."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Literal, NamedTuple, Protocol

from gcounter import DateRange

from .charts import BarChart, Reading
from .tables import Figure

Step = Literal["day", "month", "year"]

STEPS: tuple[Step, ...] = "day", "month", "year"
MOST_BARS = 2000
PAGE_BARS = 366
"""Unless a step is asked for, it is the shortest that needs no more bars than this."""
CARD_BARS = 92
_TICKS = 6


def label(part: DateRange, step: Step) -> str:
    """Words for one part, such as "Mar 2026", or "15 Mar 2026 to 31 Mar 2026" if it is cut."""
    if part != DateRange.around(part.first, step):
        return in_words(part)
    return f"{part.first:%a} {_words(part.first)}" if step == "day" else _words(part.first, step)


def in_words(dates: DateRange) -> str:
    return " to ".join(dict.fromkeys(map(_words, (dates.first, dates.last))))


def _words(day: date, step: Step = "day") -> str:
    return " ".join([str(day.day), f"{day:%b}", str(day.year)][STEPS.index(step) :])


ALL_TIME = DateRange(date.min, date.max)


class DateChoice(NamedTuple):
    """What the viewer has picked. The rest is chosen to suit the data."""

    first: date | None = None
    last: date | None = None
    step: Step | None = None


ALL_DATES = DateChoice()


class Dated(Protocol):
    """Something that has a figure for each date."""

    extent: DateRange
    """From its first date to its last."""
    limits: DateRange
    """The dates that it could have: all of them, or those of one year or month."""
    steps: Sequence[Step]
    """Those that it can be charted by, shortest first."""
    zone: str

    def grain(self, step: Step) -> Step:
        """The shortest periods that a bar of this step can be made up from."""

    def read(self, parts: Sequence[DateRange], step: Step) -> tuple[list[Figure], Figure]:
        """The figure of each part, and that of them all. The parts are in order, with no gaps."""


@dataclass(frozen=True)
class Timeline:
    """A range of dates, with a figure for each step in it."""

    steps: Sequence[Step]
    step: Step
    figures: dict[DateRange, Figure]
    total: Figure
    zone: str
    is_cut: bool  # The range that was asked for has too many steps, so it starts later.

    @classmethod
    def read(cls, source: Dated, choice: DateChoice, bars: int = PAGE_BARS) -> "Timeline":
        steps = [step for step in source.steps if step == choice.step] or source.steps
        step = _fitting(steps, _wanted(choice, source.extent), bars)
        wanted = _wanted(choice, source.extent.widened(step)) & source.limits or source.extent
        latest = list(
            islice(wanted.widened(source.grain(step)).split(step, reverse=True), MOST_BARS + 1)
        )
        parts = latest[:MOST_BARS][::-1]
        figures, total = source.read(parts, step)
        by_part = dict(zip(parts, figures, strict=True))
        return cls(source.steps, step, by_part, total, source.zone, len(latest) > MOST_BARS)

    @property
    def dates(self) -> DateRange:
        return DateRange(min(self.figures).first, max(self.figures).last)

    @property
    def peaks(self) -> list[DateRange]:
        """The parts with the largest figure. None, if there is nothing in the range."""
        known = [figure for figure in self.figures.values() if figure is not None]
        highest = max(known, default=None)
        return [part for part, figure in self.figures.items() if any(known) and figure == highest]

    def label(self, part: DateRange) -> str:
        return label(part, self.step)

    @property
    def chart(self) -> BarChart:
        every = -(-len(self.figures) // _TICKS)
        readings = [
            Reading(self.label(part), figure, "" if i % every else _words(part.first, self.step))
            for i, (part, figure) in enumerate(self.figures.items())
        ]
        return BarChart(readings, phrase=f"by {self.step}, {in_words(self.dates)}", zone=self.zone)


def _wanted(choice: DateChoice, extent: DateRange) -> DateRange:
    first = choice.first or min(extent.first, choice.last or date.max)
    last = choice.last or max(extent.last, first)
    return DateRange(*sorted([first, last]))


def _fitting(steps: Sequence[Step], dates: DateRange, bars: int) -> Step:
    """The shortest step that needs no more than so many bars, or else the longest."""
    fit = (step for step in steps if len(list(islice(dates.split(step), bars + 1))) <= bars)
    return next(fit, steps[-1])
