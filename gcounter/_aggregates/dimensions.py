"""The read side of an aggregate's dimensions: working out which groups pass a condition.

Within its dimension, a group is known by its *key*, which sorts as the group's value does. The key
is the segment of the group's counter name. A `Day` has several levels, so there it is the segments
down to that group, with spaces between them. The key `""` stands for the whole dimension.
"""

import calendar
import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from typing import Any, NamedTuple

from .._errors import InvalidArgument, quote
from .._ndb.wire import Partition
from .._rules import segments, words, zones
from .._rules.conditions import NOWHERE, ORDERINGS
from .._rules.dates import DateRange, Period, WeekStart
from .._rules.levels import CALENDAR_NUMBERS, Incomplete, Level, is_number, plain_number
from .._rules.segments import UNSET
from .selections import END, Range, Selection

_DEPTHS: dict[Period, int] = {"hour": 4, "day": 3, "week": 3, "month": 2, "year": 1}
"""How many levels of a calendar lead to the groups that make up each period."""
_FIRST_NUMBERS = [numbers[0] for numbers in CALENDAR_NUMBERS.values()]
_MAX_KNOWN_PERIODS = 60
"""Above this many years or weeks, scanning for those that exist beats looking each one up."""
_DATE_TEXT = re.compile(r"\s*(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?)(?:[Tt ](\d\d.*?))?)?)?\s*")


def child_key(key: str, segment: str) -> str:
    return f"{key} {segment}" if key else segment


class Children(NamedTuple):
    """The groups one level below a key that a selection reaches."""

    whole: list[str] | None
    """The keys of the groups that are entirely selected. None if only a scan can list them."""
    partial: list[str]
    """The keys of the partly selected groups, such as a month in which a range of days starts."""


class Dimension:
    """One entry of an aggregate's `by`. This class has one group for each value."""

    periods: Sequence[Period] = ()
    """The periods that `series` accepts, shortest first. Only a time dimension has any."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self.levels, self._level = levels, levels[0]
        self.name, self.repeated = self._level.name, self._level.repeated

    def __repr__(self) -> str:
        """As it is written in `by`."""
        role = self.levels[-1].role
        return repr(self.name) if role == "value" else f"{role.capitalize()}({self.name!r})"

    @property
    def is_numeric(self) -> bool:
        """Whether its values can be numbers, which have percentiles."""
        level = self._level
        return level.role in ("value", "band") and level.type in ("integer", "float", "any")

    # Keys

    def depth(self, key: str) -> int:
        """How many of the dimension's levels a key specifies: 2 for a year and a month."""
        return len(self.levels) if key else 0

    def span(self, key: str) -> Range:
        """The keys of a group and of those below it."""
        return (key, key + "\0") if key else ("", END)

    def shortened(self, key: str, depth: int) -> str:
        """The key of the group that is `depth` levels down on the way to this one."""
        return key

    def stored_values(self, key: str, home: Partition) -> list[Any]:
        """The stored value of each level that a key specifies."""
        return [self._level.read(key, home)]

    def value(self, key: str, home: Partition) -> Any:
        """The reader's value for a group of the last level."""
        return self._level.load(self._level.read(key, home))

    def children(self, key: str, selection: Selection) -> Children:
        known = self._known_children(key, selection)
        whole = known and [child for child in known if selection.contains(self.span(child))]
        return Children(whole, [])

    def _known_children(self, key: str, selection: Selection) -> list[str] | None:
        """The only children that a selection could reach, if they can be listed with no scan."""
        keys = [low for low, high in selection.ranges if (low, high) == (low, low + "\0")]
        return keys if len(keys) == len(selection.ranges) else None

    # Conditions. An *operand* is a condition's value, checked and in its stored form.

    def operand(self, value: Any) -> Any:
        if value is None or isinstance(value, Incomplete):
            return self._level.accept(value)
        if self.is_numeric and is_number(value) and math.isnan(plain_number(value)):
            return self._level.accept(value) if self._level.role == "band" else math.nan
        return self._level.bound(value)

    def select(self, test: str, operands: Sequence[Any], home: Partition) -> Selection:
        """The groups that pass a condition. Raises if the condition would split a group."""
        if test not in ORDERINGS:
            equal = Selection.of(*(self._equal_to(operand, home) for operand in operands))
            return ~equal if test in ("!=", "not in") else equal
        [operand] = operands
        if operand is None:
            raise InvalidArgument(
                f"Nothing is {test} None or a blank. "
                f"To ask for a set value, write {{'{self.name} !=': None}}."
            )
        bound = self._start(operand, home) if test in ("<", ">=") else self._end(operand, home)
        least, past = self._comparable_with(bound)
        return Selection.of((least, bound) if test in ("<", "<=") else (bound, past))

    def between(self, key: str, first: object, last: object, home: Partition) -> Selection:
        """The groups below `key` from one value to another. None is an open end."""
        low = segments.LEAST if first is None else self._start(self.operand(first), home)
        return Selection.of((low, END if last is None else self._end(self.operand(last), home)))

    def conditions_for(self, key: str, home: Partition) -> list[tuple[str, Any]]:
        """The tests and operands that pass one group of the last level, and no other."""
        return [("=", self._level.read(key, home))]

    def _equal_to(self, operand: Any, home: Partition) -> Range:
        return self.span(self._level.segment(operand, home))

    def _start(self, operand: Any, home: Partition) -> str:
        """The lower bound of the keys whose values are at least the operand."""
        return segments.span(self._whole_segment(operand, home))[0]

    def _end(self, operand: Any, home: Partition) -> str:
        """The lower bound of the keys whose values are greater than the operand."""
        return segments.span(self._whole_segment(operand, home))[1] + "\0"

    def _comparable_with(self, bound: str) -> Range:
        """The keys of one type. Values of different types have no order."""
        return bound[0], chr(ord(bound[0]) + 1)

    def _whole_segment(self, operand: Any, home: Partition) -> str:
        segment = self._level.segment(operand, home)
        if segment < segments.LEAST or segments.start_of_cut(segment) is not None:
            problem = "not a number" if segment == segments.NAN else "blank, or too long,"
            raise InvalidArgument(f"{quote(operand)} is {problem} and cannot end a range.")
        return segment

    # Operands as text

    def parse(self, text: str) -> Any:
        """The operand that a text spells."""
        stored = words.read(self._level, text)
        return stored if self._level.role == "value" else words.group_of(self._level, text)

    def text(self, operand: Any) -> str:
        return words.word_of(self._level, operand)

    def load(self, operand: Any) -> Any:
        """An operand as a reader would pass it."""
        return self._level.load(operand)

    def text_of_group(self, key: str, home: Partition) -> str:
        return words.word_of(self._level, self._level.read(key, home))

    def text_of_value(self, value: object) -> str:
        """The text of a value that a read has given."""
        try:
            return self.text(self.operand(value))
        except InvalidArgument:  # An old value, of another type than the property's.
            return str(value)


class RangeDimension(Dimension):
    """A dimension whose every group holds a range of values, which a condition must not cut."""

    def _equal_to(self, operand: Any, home: Partition) -> Range:
        if operand is None:
            return self.span(UNSET)
        return self._start(operand, home), self._end(operand, home)

    def _comparable_with(self, bound: str) -> Range:
        return segments.LEAST, END


class BandDimension(RangeDimension):
    """`Bands`."""

    def __repr__(self) -> str:
        return f"Bands({self.name!r}, {list(self._level.edges)})"

    @property
    def _edges(self) -> list[float]:
        return [-math.inf, *self._level.edges]

    def _known_children(self, key: str, selection: Selection) -> list[str]:
        return [UNSET, *map(segments.number, self._edges)]

    def between(self, key: str, first: object, last: object, home: Partition) -> Selection:
        """Unlike a condition, this takes the bands whose lower edge is in the range."""
        return Dimension(self.levels).between(key, first, last, home)

    def conditions_for(self, key: str, home: Partition) -> list[tuple[str, Any]]:
        if key == UNSET:
            return [("=", None)]
        low = self._level.read(key, home)
        return [(">=", low), *[("<", edge) for edge in self._edges if edge > low][:1]]

    def _start(self, operand: Any, home: Partition) -> str:
        return self._band_from(operand, operand)

    def _end(self, operand: Any, home: Partition) -> str:
        if operand == math.inf:
            return END
        if self._level.holds_integers and math.isfinite(operand):
            return self._band_from(math.floor(operand) + 1, operand)
        return self._band_from(math.nextafter(operand, math.inf), operand)

    def _band_from(self, least: float, operand: float) -> str:
        """The key of the band whose smallest possible value is `least`. Raises if there is none."""

        def reached(number: float) -> float:
            is_rounded = self._level.holds_integers and math.isfinite(number)
            return math.ceil(number) if is_rounded else number

        for edge in self._edges:
            if reached(edge) == reached(least):
                return segments.number(edge)
        raise InvalidArgument(
            f"This condition on {operand!r} cuts a band of {self!r}. Compare with an edge, by >= "
            f"or <. To ask about any value, declare an aggregate with {self.name!r} itself in by."
        )

    def parse(self, text: str) -> Any:
        return self.operand(words.read(self._level, text))

    def text(self, operand: Any) -> str:
        return words.UNSET if operand is None else repr(operand)


class TimeDimension(RangeDimension):
    """`Month`, `Day`, `Hour` or `Week`. An operand is a `DateRange` in the dimension's zone."""

    week_starts: WeekStart = "monday"

    def start_of(self, key: str) -> date:
        """The first day of a group's period, or for an hour, its datetime."""
        raise NotImplementedError

    def depth_for(self, period: Period) -> int:
        """How many levels down the groups lie that make up such a period."""
        raise NotImplementedError

    def _key_from(self, moment: datetime) -> str:
        """The key of the longest period that starts at this moment."""
        raise NotImplementedError

    def key_around(self, moment: date) -> str:
        """The key of the deepest group that holds the whole of a date, or of a datetime's hour."""
        raise NotImplementedError

    def value(self, key: str, home: Partition) -> date | None:
        return None if key == UNSET else self.start_of(key)

    def _known_children(self, key: str, selection: Selection) -> list[str] | None:
        """The years or weeks from the selection's first date to its last, if they are few."""
        dated = (selection & Selection.of((segments.LEAST, END))).bounds
        if not dated:
            return [UNSET]
        if dated[0] == segments.LEAST or dated[-1] == END:
            return None
        first, last = (self.start_of(end.rstrip("!\0")) for end in (dated[0], dated[-1]))
        longest = self.periods[-1]
        days = DateRange(first, last).in_hours().widened(longest, self.week_starts)
        periods = list(islice(days.split(longest, self.week_starts), _MAX_KNOWN_PERIODS + 1))
        if len(periods) > _MAX_KNOWN_PERIODS:
            return None
        return [UNSET, *(self._start(period, NOWHERE) for period in periods)]

    def operand(self, value: Any) -> DateRange | None:
        if value is None:
            return None
        first, last = (value.first, value.last) if isinstance(value, DateRange) else (value, value)
        return DateRange(self._local(first), self._local(last))

    def _local(self, value: object) -> date:
        by_hour = "hour" in self.periods
        if not isinstance(value, date) or (isinstance(value, datetime) and not by_hour):
            message = f"{self!r} takes dates, such as date(2026, 3, 9), not {quote(value)}."
            if isinstance(value, datetime):
                message += f" For times, declare Hour({self.name!r})."
            raise InvalidArgument(message)
        if not isinstance(value, datetime):
            return date(value.year, value.month, value.day)
        if value.utcoffset() is None:
            return datetime.combine(value.date(), value.time())
        zone = self._level.fixed_zone
        if zone is None or zone.is_custom:
            raise InvalidArgument(
                f"{self!r} has no one named zone to convert {value} to. Pass a local time, "
                "with no zone."
            )
        try:
            local = value.astimezone(zones.installed(zone))
        except OverflowError:  # As in counting, `datetime.max` keeps its own hour.
            local = value
        return datetime.combine(local.date(), local.time())

    def conditions_for(self, key: str, home: Partition) -> list[tuple[str, Any]]:
        return [("=", None if key == UNSET else self._period_around(self.start_of(key)))]

    def _period_around(self, moment: date) -> DateRange:
        return DateRange.around(moment, self.periods[0], self.week_starts)

    def _start(self, operand: DateRange, home: Partition) -> str:
        first = operand.in_hours().first
        assert isinstance(first, datetime)
        if first != self._period_around(first).first or first.fold:  # `fold` is the second 02:00.
            raise self._cut_by(operand.first)
        return self._key_from(first)

    def _end(self, operand: DateRange, home: Partition) -> str:
        given = operand.in_hours().last
        last = self._period_around(given).last
        assert isinstance(last, datetime)
        if given not in (last, datetime.combine(last, time.max.replace(hour=last.hour))):
            raise self._cut_by(operand.last)
        is_last_ever = last == datetime.combine(date.max, time(23))
        return END if is_last_ever else self._key_from(last + timedelta(hours=1))

    def _cut_by(self, bound: date) -> InvalidArgument:
        whole, period = self._period_around(bound), self.periods[0]
        if period == "hour":
            advice = f"Pass {whole.first}, which stands for that whole hour"
            finer = repr(self.name)
        else:
            advice = f"Start a range on {whole.first}, or end it on {whole.last}"
            finer = f"Day({self.name!r})"
        return InvalidArgument(
            f"{bound} cuts the {period} that it is in, which is one group of {self!r}. {advice}. "
            f"To ask about a part of it, declare an aggregate with {finer} in by."
        )

    def parse(self, text: str) -> DateRange | None:
        """`2026`, `2026-03`, `2026-03-09`, `2026-03-09T14`, or two of those with `..` between."""
        if text.strip().lower() == words.UNSET:
            return None
        ends = [self._parse_period(end) for end in text.split("..", 1)]
        return self.operand(DateRange(ends[0].first, ends[-1].last))

    def _parse_period(self, text: str) -> DateRange:
        try:
            year, month, day, clock = _DATE_TEXT.fullmatch(text).groups()  # type: ignore[union-attr]
            first = date(int(year), int(month or 1), int(day or 1))
            if clock:
                first = datetime.combine(first, time.fromisoformat(clock.upper()))
        except (AttributeError, ValueError):
            wanted = "a date, such as 2026-03-09"
            if "hour" in self.periods:
                wanted += ", or an hour, such as 2026-03-09T14"
            raise InvalidArgument(
                f"{self.name} has no group for {quote(text)}: write {wanted}."
            ) from None
        if day:
            return DateRange(first, first)
        return DateRange.around(first, "month" if month else "year")

    def text(self, operand: DateRange | None) -> str:
        if operand is None:
            return words.UNSET
        first, last = operand.first.isoformat(), operand.last.isoformat()
        return first if first == last else f"{first}..{last}"

    def load(self, operand: DateRange | None) -> date | DateRange | None:
        return operand.first if operand and operand.first == operand.last else operand

    def text_of_group(self, key: str, home: Partition) -> str:
        return words.UNSET if key == UNSET else self.start_of(key).isoformat()


class CalendarDimension(TimeDimension):
    """`Month`, `Day` or `Hour`: a level of years, and below it one for each shorter period."""

    def __init__(self, levels: Sequence[Level]) -> None:
        super().__init__(levels)
        self.periods = [period for period, depth in _DEPTHS.items() if depth <= len(levels)]

    def depth(self, key: str) -> int:
        return len(self.levels) if key == UNSET else len(key.split())

    def depth_for(self, period: Period) -> int:
        return _DEPTHS[period]

    def span(self, key: str) -> Range:
        # "!" is the character after the space, and sorts before the digits.
        return super().span(key) if key in ("", UNSET) else (key, key + "!")

    def shortened(self, key: str, depth: int) -> str:
        return " ".join(key.split()[:depth])

    def stored_values(self, key: str, home: Partition) -> list[Any]:
        return [segments.read(segment, home) for segment in key.split()]

    def start_of(self, key: str) -> date:
        numbers = self.stored_values(key, NOWHERE)
        numbers += _FIRST_NUMBERS[len(numbers) : 3]
        return datetime(*numbers) if len(numbers) > 3 else date(*numbers)

    def _key_from(self, moment: datetime) -> str:
        numbers = [moment.year, moment.month, moment.day, moment.hour]
        while len(numbers) > 1 and numbers[-1] == _FIRST_NUMBERS[len(numbers) - 1]:
            numbers.pop()
        return " ".join(map(segments.number, numbers))

    def key_around(self, moment: date) -> str:
        local = self._local(moment)
        numbers = local.timetuple()[: 4 if isinstance(local, datetime) else 3]
        return " ".join(map(segments.number, numbers[: len(self.levels)]))

    def children(self, key: str, selection: Selection) -> Children:
        # A child is partly selected if one of the selection's bounds lies inside it.
        depth, start = self.depth(key) + 1, child_key(key, "")
        inside = (b for b in selection.bounds if b.startswith(start) and len(b.split()) > depth)
        partial = sorted({self.shortened(bound, depth) for bound in inside})
        return Children(super().children(key, selection).whole, partial)

    def _known_children(self, key: str, selection: Selection) -> list[str] | None:
        if key:
            role, start = self.levels[self.depth(key)].role, self.start_of(self.shortened(key, 2))
            days = calendar.monthrange(start.year, start.month)[1]
            numbers = CALENDAR_NUMBERS[role][: days if role == "day" else None]
            return [child_key(key, segments.number(number)) for number in numbers]
        return super()._known_children(key, selection)

    def between(self, key: str, first: object, last: object, home: Partition) -> Selection:
        """The ends may also be numbers of the next level: two years, say."""
        if not all(end is None or is_number(end) for end in (first, last)):
            return super().between(key, first, last, home)
        level = self.levels[self.depth(key)]

        def span(end: object) -> Range:
            return self.span(child_key(key, segments.number(level.accept(end))))

        low = segments.LEAST if first is None else span(first)[0]
        return Selection.of((low, END if last is None else span(last)[1]))


class WeekDimension(TimeDimension):
    """`Week`: one level, whose values are the weeks' first days."""

    periods = ("week",)

    def __init__(self, levels: Sequence[Level]) -> None:
        super().__init__(levels)
        self.week_starts = self._level.week_starts

    def depth_for(self, period: Period) -> int:
        return 1

    def start_of(self, key: str) -> date:
        day: date = segments.read(key, NOWHERE).date()
        return day

    def _key_from(self, moment: datetime) -> str:
        return segments.moment(moment.replace(tzinfo=UTC))

    def key_around(self, moment: date) -> str:
        return self._start(self._period_around(self._local(moment)), NOWHERE)


def dimensions_of(levels: Sequence[Level]) -> list[Dimension]:
    """Gather an aggregate's levels into its dimensions."""
    gathered: list[list[Level]] = []
    for level in levels:
        if level.continues_a_date:
            gathered[-1].append(level)
        else:
            gathered.append([level])
    classes = {"band": BandDimension, "year": CalendarDimension, "week": WeekDimension}
    return [classes.get(each[0].role, Dimension)(each) for each in gathered]
