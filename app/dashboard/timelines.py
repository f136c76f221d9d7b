"""The range of dates that governs a page, and the chart of its figures over those dates."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from typing import Literal, NamedTuple, get_args

from gcounter import DateRange

from .charts import BarChart, Reading
from .tables import Figure

Step = Literal["hour", "day", "week", "month", "year"]

STEPS: tuple[Step, ...] = get_args(Step)
ALL_TIME = DateRange(date.min, date.max)
MOST_BARS = 2000
PAGE_BARS = 366
"""The most bars that a page's chart aims for. The default step is the shortest that fits."""
CARD_BARS = 92
_TICKS = 6


class Preset(NamedTuple):
    """A date range relative to today, such as the last 7 days."""

    label: str
    on: Callable[[date], DateRange]


PRESETS = {
    "7d": Preset("Last 7 days", lambda today: DateRange(today - timedelta(6), today)),
    "30d": Preset("Last 30 days", lambda today: DateRange(today - timedelta(29), today)),
    "month": Preset("This month", lambda today: DateRange.around(today, "month")),
    "year": Preset("This year", lambda today: DateRange.around(today, "year")),
}


class DateChoice(NamedTuple):
    """The dates and the step that the viewer has picked. Fields are named as in the URL's query."""

    first: date | None = None
    last: date | None = None
    range: str | None = None
    """One of `PRESETS`."""
    step: Step | None = None

    @property
    def has_range(self) -> bool:
        return bool(self.first or self.last or self.range)


ALL_DATES = DateChoice()


def in_words(dates: DateRange, step: Step = "day") -> str:
    """Such as "15 Mar 2026 to 31 Mar 2026", or "Mar 2026" for the whole of one step."""
    first, last = (_words(end) for end in (dates.first, dates.last))
    if step == "week" and _as_date(dates.last) - _as_date(dates.first) == timedelta(6):
        return f"Week of {first}"
    if step in ("month", "year") and dates == DateRange.around(dates.first, step):
        return _words(dates.first, step)
    if (dates.first == date.min) != (dates.last == date.max):
        return f"Up to {last}" if dates.first == date.min else f"From {first}"
    return first if first == last else f"{first} to {last}"


def _words(moment: date, step: Step = "day") -> str:
    skipped = {"month": 1, "year": 2}.get(step, 0)
    day = " ".join([str(moment.day), f"{moment:%b}", str(moment.year)][skipped:])
    return f"{day}, {moment:%H}:00" if isinstance(moment, datetime) else day


def _as_date(moment: date) -> date:
    return date(moment.year, moment.month, moment.day)


class Timeline(BarChart):
    """A bar for each step of a range of dates."""

    noun, columns = "dates", ("first", "last", "result")
    step: Step
    is_cut: bool
    """Whether the range has more than MOST_BARS steps, so that only the latest are drawn."""

    @property
    def peaks(self) -> list[Reading]:
        """The bars with the largest figure. Empty if every bar is 0 or has no figure."""
        known = [each.value for each in self.readings if each.value is not None]
        highest = max(known, default=None)
        return [each for each in self.readings if any(known) and each.value == highest]


@dataclass(kw_only=True)
class Dated(abc.ABC):
    """Counters or groups that have a figure for each date, under the viewer's choice of dates."""

    choice: DateChoice
    periods: Sequence[Step]
    """The steps by which the stored figures can be added up, shortest first."""
    limits: DateRange | None
    """The page's own period, such as one year. None for the group whose date is unset."""
    today: date = field(default_factory=lambda: datetime.now(UTC).date())
    zone: str = ""
    week_starts: Literal["monday", "sunday"] = "monday"
    is_repeated: bool = False
    """Whether an entity may be in several periods. If so, a bar cannot be cut to the date range."""

    @abc.abstractmethod
    def read_extent(self) -> DateRange | None:
        """The range from the first date that has data to the last."""

    @abc.abstractmethod
    def read_series(self, parts: Sequence[DateRange], step: Step) -> Sequence[Figure]:
        """The figure of each part of a range that has been split by `step`."""

    def show(self, figure: Figure) -> Figure:
        """Round a figure for display."""
        return figure

    # The range

    @property
    def asked(self) -> DateRange:
        first, last, preset, _ = self.choice
        if preset:
            return PRESETS[preset].on(self.today)
        return DateRange(first or date.min, last or date.max)

    @property
    def whole_periods(self) -> DateRange:
        """The range that was asked for, widened to the shortest periods that are stored."""
        shortest = self.periods[0]
        return self.asked if shortest == "hour" else self.asked.widened(shortest, self.week_starts)

    @property
    def dates(self) -> DateRange | None:
        """The dates that the page's figures cover. None if the range is outside `limits`."""
        return self.limits and self.part_of(self.limits)

    def part_of(self, period: DateRange) -> DateRange | None:
        return period & self.whole_periods

    @property
    def words(self) -> str:
        """The dates that the figures really cover, as text to print beside a figure."""
        if not self.choice.has_range:
            return "All dates" if self.limits == ALL_TIME else self._own_words
        return in_words(self.dates) if self.dates else "None of the chosen dates"

    @property
    def note(self) -> str:
        """A note that explains why the figures do not cover exactly the chosen dates, or ""."""
        chosen = f"You chose {in_words(self.asked).replace('From', 'from').replace('Up', 'up')}"
        if not self.choice.has_range:
            return ""
        if self.limits is None:
            return f"{chosen}, but nothing on this page has a date."
        if self.dates is None:
            return f"{chosen}, but this page is only of {self._own_words}."
        if self.dates.in_hours() != self.whole_periods.in_hours():
            return f"{chosen}. This page has only the part that is in {self._own_words}."
        if self.whole_periods != self.asked:
            return f"{chosen}. These figures are kept by {self.periods[0]}, so the range is wider."
        return ""

    @property
    def _own_words(self) -> str:
        if self.limits is None:
            return "No date"
        is_year = self.limits == DateRange.around(self.limits.first, "year")
        return in_words(self.limits, "year" if is_year else "month")

    def cut_words(self, period: DateRange | None) -> str:
        """The dates that a row's figure covers, as text, if the range covers part of its period."""
        part = period and self.part_of(period)
        return in_words(part) if part and part != period else ""

    # The chart

    @property
    def steps(self) -> list[Step]:
        """The steps that split the page's period into more than one bar."""
        return [
            step for step in self.periods if self.limits and self._exceeds(self.limits, step, 1)
        ]

    def read_timeline(self, bars: int = PAGE_BARS) -> Timeline | None:
        if not (self.dates and self.steps):
            return None
        span = self.dates
        if not (self.choice.range or (self.choice.first and self.choice.last)):
            extent = self.read_extent()
            if extent is None:
                return None
            span = self._closed(extent)
        step = self._step_for(span, bars)
        if step != "hour":  # Widen the span to whole steps, as far as the bounds allow.
            whole = span.widened(step, self.week_starts)
            bounds = self.limits if self.is_repeated else self.dates
            span = whole & (bounds or whole) or span

        latest = list(islice(span.split(step, self.week_starts, reverse=True), MOST_BARS + 1))
        parts = latest[:MOST_BARS][::-1]
        every = -(-len(parts) // _TICKS)
        readings = [
            Reading(
                _bar_label(part, step),
                self.show(figure),
                "" if index % every else _tick(part.first, step, span),
                cells=(part.first.isoformat(), part.last.isoformat(), figure),
            )
            for index, (part, figure) in enumerate(
                zip(parts, self.read_series(parts, step), strict=True)
            )
        ]
        phrase = f"by {step}, {in_words(DateRange(parts[0].first, parts[-1].last))}"
        timeline = Timeline(readings, phrase=phrase, heading=step.capitalize(), zone=self.zone)
        timeline.step, timeline.is_cut = step, len(latest) > MOST_BARS
        return timeline

    def _closed(self, extent: DateRange) -> DateRange:
        """The range, with each open end replaced by the first or last date that has data."""
        assert self.dates
        first = self.choice.first or min(_as_date(extent.first), self.dates.last)
        last = self.choice.last or max(_as_date(extent.last), first)
        return DateRange(first, last) & self.dates or self.dates

    def _step_for(self, span: DateRange, bars: int) -> Step:
        if self.choice.step in self.steps:
            return self.choice.step
        # Weeks are added up from days, so they take far more reads than months do.
        steps = [step for step in self.steps if step != "week"] or self.steps
        return next((step for step in steps if not self._exceeds(span, step, bars)), steps[-1])

    def _exceeds(self, dates: DateRange, step: Step, parts: int) -> bool:
        return len(list(islice(dates.split(step, self.week_starts), parts + 1))) > parts


def _bar_label(part: DateRange, step: Step) -> str:
    weekday = f"{part.first:%a} " if step in ("hour", "day") else ""
    return weekday + in_words(part, step)


def _tick(moment: date, step: Step, span: DateRange) -> str:
    if step != "hour":
        return _words(moment, step)
    is_one_day = _as_date(span.first) == _as_date(span.last)
    return f"{moment:%H}:00" if is_one_day else f"{moment.day} {moment:%b %H}:00"
