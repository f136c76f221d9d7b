"""Each read of a group. A function checks its arguments at once, and gives the task that reads."""

import reprlib
from collections.abc import Callable, Sequence
from datetime import date
from fractions import Fraction
from itertools import chain, islice
from typing import Any

from .._errors import InvalidArgument
from .._ndb import contexts
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import T, Task
from .._read import pages
from .._read.pages import Listing
from .._ready import gate
from .._rules import segments
from .._rules.definitions import Definition
from .._rules.levels import LAST_OF_PERIOD, Level, is_date, is_number, plain_number
from . import dates
from .places import Place
from .results import Listed, Reader

MAX_POINTS = 10_000
_YEARS_BY_NAME = 30
"""Past this, as with an open end, it is cheaper to scan for the years that exist."""


def _ask(
    definition: Definition,
    question: Callable[[Reader], Task[T]],
    *,
    exact: bool = True,
    time: int | None = None,
) -> Task[T]:
    if exact:
        wanted = gate.names([definition.top])
        return gate.read(wanted, lambda snapshot: question(Reader(definition, snapshot)), time)
    return question(Reader(definition, Snapshot(contexts.current_partition()), exact=False))


def _path(place: Place) -> str:
    return place.path(contexts.current_partition())


def result(place: Place, *, exact: bool) -> Task[Any]:
    return (yield from results(place.definition, [(None, place)], exact=exact))[None]


def results(
    definition: Definition, places: Sequence[tuple[object, Place]], *, exact: bool
) -> Task[dict[object, Any]]:
    def read(reader: Reader) -> Task[dict[object, Any]]:
        found = yield from reader.values([place.path(reader.home) for _, place in places])
        return {key: definition.result(each) for (key, _), each in zip(places, found, strict=True)}

    return _ask(definition, read, exact=exact)


def page(
    place: Place, by_value: bool, reverse: bool, limit: int, cursor: str | None
) -> Task[tuple[list[tuple[Place, Any]], Listed]]:
    parent = place.definition.trees[-1] + _path(place)
    listing = Listing(parent, "name" if by_value else "count", reverse=reverse)
    time, last = pages.decode_cursor(cursor, listing) if cursor else (None, None)

    def read(reader: Reader) -> Task[tuple[list[tuple[Place, Any]], Listed]]:
        listed = yield from reader.page(listing, limit, last)
        found = listed.results.items()
        return [(place.at_segment(segment, reader.home), each) for segment, each in found], listed

    return _ask(place.definition, read, time=time)


def rank(place: Place) -> Task[int | None]:
    return _ask(place.definition, lambda reader: reader.rank(_path(place)))


def percentile(place: Place, p: Any) -> Task[Any]:
    level = place.next_level
    is_numeric = level.role in ("value", "band") and level.type in ("integer", "float", "any")
    if place.definition.function != "count" or not is_numeric:
        raise InvalidArgument(
            f"{place.label} has no percentiles: they need a Count whose next dimension is a number."
        )
    if not (is_number(p) and 0 <= plain_number(p) <= 100):
        raise InvalidArgument(f"p must be a number from 0 to 100, not {reprlib.repr(p)}.")

    share = Fraction(repr(plain_number(p))) / 100

    def read(reader: Reader) -> Task[Any]:
        segment = yield from reader.percentile(_path(place), share)
        return segment and place.at_segment(segment, reader.home).value

    return _ask(place.definition, read)


def between(place: Place, first: object, last: object) -> Task[Any]:
    level = place.next_level
    _refuse_repeated(level)
    ends = [end for end in (first, last) if end is not None]
    if level.role in LAST_OF_PERIOD and not (ends and all(map(is_number, ends))):
        return _between_dates(place, _date(first, date.min), _date(last, date.max))
    low = segments.LEAST if first is None else _span(level, first)[0]
    high = None if last is None else _span(level, last)[1]

    def read(reader: Reader) -> Task[Any]:
        groups = yield from reader.values_between(_path(place), low, high)
        return reader.result_of(list(groups.values()))

    return _ask(place.definition, read)


def _span(level: Level, bound: object) -> tuple[str, str]:
    segment = level.segment(level.bound(bound), contexts.current_partition())
    if segment == segments.UNSET or segments.start_of_cut(segment) is not None:
        raise InvalidArgument(f"{reprlib.repr(bound)} is blank, or too long, to end a range.")
    return segments.span(segment)


def _between_dates(place: Place, first: date, last: date) -> Task[Any]:
    calendar = _Calendar(place)
    periods = calendar.cover(first, last)
    years = [period[0] for period in periods if len(period) == 1]
    scanned = years if len(years) > _YEARS_BY_NAME else []

    def read(reader: Reader) -> Task[Any]:
        named = [period for period in periods if len(period) > 1 or not scanned]
        parts = yield from reader.values(list(map(calendar.path, named)))
        if scanned:
            ends = segments.number(scanned[0]), segments.number(scanned[-1])
            parts += (yield from reader.values_between(calendar.top, *ends)).values()
        return reader.result_of(parts)

    return _ask(place.definition, read)


def series(place: Place, first: object, last: object, period: str) -> Task[list[tuple[date, Any]]]:
    if place.next_level.role not in LAST_OF_PERIOD:
        raise InvalidArgument(f"series needs a Day as the next dimension of {place.label}.")
    calendar = _Calendar(place)
    spans = dates.split(_date(first), _date(last), dates.DEPTHS[period])
    covers = {start: calendar.cover(low, high) for start, low, high in islice(spans, MAX_POINTS)}
    if next(spans, None):
        raise InvalidArgument(f"A series has up to {MAX_POINTS:,} points. Take a longer period.")
    if any(len(cover) > 1 for cover in covers.values()):
        _refuse_repeated(place.next_level)

    def read(reader: Reader) -> Task[list[tuple[date, Any]]]:
        found = yield from reader.values(list(map(calendar.path, chain(*covers.values()))))
        parts = iter(found)
        return [(day, reader.result_of(list(islice(parts, len(covers[day]))))) for day in covers]

    return _ask(place.definition, read)


class _Calendar:
    """The dates below a place, which may already be inside one year or month."""

    def __init__(self, place: Place) -> None:
        above = len(place.steps) - (dates.DEPTHS[place.next_level.role] - 1)
        self._within = tuple(stored for _, stored in place.steps[above:])
        self.top = _path(place._replace(steps=place.steps[:above]))

    def cover(self, first: date, last: date) -> list[dates.Period]:
        first, last = (
            max(first, dates.first_day(self._within)),
            min(last, dates.last_day(self._within)),
        )
        return list(dates.cover(first, last))

    def path(self, period: dates.Period) -> str:
        return ":".join([self.top, *map(segments.number, period)])


def _date(value: object, open_end: date | None = None) -> date:
    day = open_end if value is None else value
    if not is_date(day):
        raise InvalidArgument(
            f"A range of days takes dates, such as date(2026, 3, 9), not {reprlib.repr(value)}."
        )
    return date(day.year, day.month, day.day)


def _refuse_repeated(level: Level) -> None:
    if level.repeated:
        raise InvalidArgument(
            f"{level.name} is repeated, so an entity may be in several groups of a range, and "
            "adding those up would count it twice. Use get_many for the groups themselves."
        )
