"""Each read of a group: a walk or an index lookup, and a small reduction of what it finds.

A function here checks its arguments at once, and returns the task that reads.
"""

import bisect
import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from itertools import accumulate, islice
from typing import Any, NamedTuple

from .. import _readiness as readiness
from .._errors import InvalidArgument, quote
from .._names import check_choice
from .._ndb import contexts
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import T, Task
from .._ndb.wire import Partition
from .._read import locations, pages, searches, values
from .._read.branches import Branches, Child
from .._read.locations import Location
from .._read.pages import Cursor, Listing
from .._read.searches import Matches
from .._rules import segments, words
from .._rules.conditions import NOWHERE
from .._rules.dates import PERIODS, WEEK_STARTS, DateRange, Period, WeekStart
from .._rules.definitions import Definition
from .._rules.levels import Level, is_number, plain_number
from .dimensions import Dimension, TimeDimension, child_key
from .group_paths import GroupPath
from .selections import END, Selection
from .walks import ExtremeWalk, GroupBy, Selections, Table, Walk, WholeBranchWalk, double_counting

MAX_POINTS = 10_000
_RATIO_SCALE = 10**30
"""Averages are multiplied by this and floored, to sort as integers and still stay distinct."""


class Source(NamedTuple):
    """An aggregate's definition, and the snapshot at which one read sees its counters."""

    definition: Definition
    snapshot: Snapshot

    @property
    def home(self) -> Partition:
        return self.snapshot.partition

    def add_up(
        self,
        path: GroupPath,
        group_by: GroupBy,
        within: Selections | None = None,
    ) -> Task[list[Table]]:
        walk = Walk(self.snapshot, self.definition.trees, path, group_by, within)
        walk.refuse_double_counting()
        return walk.run()

    def result(self, tables: Sequence[Table], row: str = "") -> Any:
        return self.definition.result([table.get(row, 0) for table in tables])

    def size(self, tables: Sequence[Table], row: str) -> int | None:
        """How many entities or values a row has. A `Sum` does not know."""
        return None if self.definition.function == "sum" else tables[-1].get(row, 0)

    def name(self, path: GroupPath) -> str:
        """A group's counter, in the tree that lists every group that has entities."""
        return self.definition.trees[-1] + path.suffix(self.home)


def _ask(
    definition: Definition,
    question: Callable[[Source], Task[T]],
    *,
    exact: bool = True,
    time: int | None = None,
) -> Task[T]:
    """Run a read through `readiness`, which finds the counters and checks that they are ready."""
    return readiness.read_aggregate(
        definition, lambda at, located: question(Source(located, at)), exact=exact, time=time
    )


# Results of single groups


def result(path: GroupPath, *, exact: bool) -> Task[Any]:
    return (yield from results(path, [path], exact=exact))[0]


def results(parent: GroupPath, paths: Sequence[GroupPath], *, exact: bool) -> Task[list[Any]]:
    """The results of some groups at or below `parent`, which have its filter."""
    starts = {str(number): path for number, path in enumerate(paths)}

    def question(source: Source) -> Task[list[Any]]:
        walk = Walk(source.snapshot, source.definition.trees, parent, {})
        if parent.conditions:
            for path in paths:
                walk.refuse_double_counting(path)
        tables = yield from walk.run(starts, exact=exact)
        return [source.result(tables, row) for row in starts]

    return _ask(parent.definition, question, exact=exact)


def between(path: GroupPath, first: object, last: object) -> Task[Any]:
    dimension, home = path.next_dimension, contexts.current_partition()
    within = {dimension: dimension.between(path.key_in(dimension, home), first, last, home)}

    def question(source: Source) -> Task[Any]:
        return source.result((yield from source.add_up(path, {}, within)))

    return _ask(path.definition, question)


# Pages and ranks


@dataclass(frozen=True)
class Item:
    """One group of a page."""

    path: GroupPath
    value: Any
    text: str
    result: Any
    count: int | None


class Listed(NamedTuple):
    """A page of groups, before their keys and counters have been turned into values."""

    rows: list[str]
    tables: list[Table]
    cursor: str | None
    bookmark: str | None
    total: int


class GroupList:
    """The groups below a path, by its next level or by the dimension `by`, in one order."""

    def __init__(
        self,
        path: GroupPath,
        by: str | None,
        *,
        by_value: bool,
        reverse: bool = False,
        min_count: int = 1,
    ) -> None:
        is_average = path.definition.function == "average"
        if type(min_count) is not int or min_count < 1:
            raise InvalidArgument(f"min_count must be an int of 1 or more: {quote(min_count)}.")
        if min_count > 1 and not is_average:
            raise InvalidArgument(f"min_count is for an Average, and {path} is not one.")
        self.path, self.by, self._reverse, self._min_count = path, by, reverse, min_count
        self._order = "name" if by_value else "count"
        self._group_by = _next_level(path) if by is None else _all_levels([path.find(by)])
        self._is_plain = (
            self._group_by == _next_level(path) and not path.conditions and min_count == 1
        )
        # No index has the groups in order of their averages.
        self._is_indexed = self._is_plain and (by_value or not is_average)

    def read(self, source: Source, limit: int, after: Cursor | None = None) -> Task[Listed]:
        listing = self._listing(source)
        last = after.last_in(listing) if after else None
        if not self._group_by:
            return Listed([], [], None, None, 0)
        if self._is_indexed:
            return (yield from _page_from_index(source, self.path, listing, limit, last))
        tables = yield from source.add_up(self.path, self._group_by)
        return _page_from_tables(source, tables, listing, limit, last, self._min_count)

    def locate(self, source: Source, limit: int, after: Cursor | None) -> Task[Location]:
        listing = self._listing(source)
        last = after.last_in(listing) if after else None
        if self._is_indexed or last is None:
            return (yield from locations.locate(source.snapshot, listing, limit, last))
        tables = yield from source.add_up(self.path, self._group_by)
        return locations.among(_as_children(tables, listing, self._min_count), listing, limit, last)

    def _listing(self, source: Source) -> Listing:
        parts = self.path.identity()[3:], self.by, self._min_count
        variant = "" if self._is_plain else _digest(*parts)
        parent = source.name(self.path)
        return Listing(parent, self._order, "", self._reverse, variant, counts_only=True)


def page(groups: GroupList, limit: int, cursor: str | None) -> Task[tuple[list[Item], Listed]]:
    pages.check_limit(limit)
    after = Cursor.decode(cursor) if cursor else None

    def question(source: Source) -> Task[tuple[list[Item], Listed]]:
        listed = yield from groups.read(source, limit, after)
        return [_item(source, groups, listed.tables, row) for row in listed.rows], listed

    return _ask(groups.path.definition, question, time=after.time if after else None)


def locate(groups: GroupList, limit: int, cursor: str | None) -> Task[Location]:
    pages.check_limit(limit)
    after = Cursor.decode(cursor) if cursor else None
    return _ask(
        groups.path.definition,
        lambda source: groups.locate(source, limit, after),
        time=after.time if after else None,
    )


def _page_from_index(
    source: Source, path: GroupPath, listing: Listing, limit: int, last: Child | None
) -> Task[Listed]:
    found = yield from pages.read_at(source.snapshot, listing, limit, last)
    above = path.key_in(path.next_dimension, source.home)
    rows = {child_key(above, child.name.rpartition(":")[2]): child for child in found.items}
    tables = [{row: child.count for row, child in rows.items()}]
    *sum_trees, count_tree = source.definition.trees
    for tree in sum_trees:
        names = {row: tree + child.name.removeprefix(count_tree) for row, child in rows.items()}
        sums = yield from values.exact_counts(source.snapshot, names.values())
        tables.insert(0, {row: sums[name] for row, name in names.items()})
    return Listed(list(rows), tables, found.cursor, found.bookmark, found.total)


def _page_from_tables(
    source: Source,
    tables: list[Table],
    listing: Listing,
    limit: int,
    last: Child | None,
    min_count: int,
) -> Listed:
    found = listing.first(_as_children(tables, listing, min_count), limit + 1, after=last)
    rows = [child.name.removeprefix(listing.start) for child in found[:limit]]
    total = sum(1 for _ in _scores(tables, min_count))
    return Listed(rows, tables, *pages.cursors(source.snapshot, listing, found, limit), total)


def _as_children(tables: list[Table], listing: Listing, min_count: int) -> Iterator[Child]:
    start = listing.start
    return (Child(start + row, score, False) for row, score in _scores(tables, min_count))


def _item(source: Source, groups: GroupList, tables: list[Table], key: str) -> Item:
    parent, by = groups.path, groups.by
    dimension = parent.next_dimension if by is None else parent.find(by)
    path = parent.at_key(dimension, key, source.home)
    if by is None:
        return _item_at(source, path, tables, key)
    value, text = dimension.value(key, source.home), dimension.text_of_group(key, source.home)
    return Item(path, value, text, source.result(tables, key), source.size(tables, key))


def _item_at(source: Source, path: GroupPath, tables: list[Table], row: str) -> Item:
    _, level, stored = path.steps[-1]
    value, text = level.load(stored), words.word_of(level, stored)
    return Item(path, value, text, source.result(tables, row), source.size(tables, row))


def rank(path: GroupPath) -> Task[int | None]:
    is_average = path.definition.function == "average"

    def question(source: Source) -> Task[int | None]:
        if not path.steps:
            is_empty = is_average and source.result((yield from source.add_up(path, {}))) is None
            return None if is_empty else 1
        if not (path.conditions or is_average):
            return (yield from pages.rank(source.snapshot, source.name(path)))
        parent = path.above
        tables = yield from source.add_up(parent, _next_level(parent))
        key = path.key_in(parent.next_dimension, source.home)
        own = next((score for row, score in _scores(tables) if row == key), None)
        if own is None and is_average:
            return None
        return 1 + sum(score > (own or 0) for _, score in _scores(tables))

    return _ask(path.definition, question)


def _scores(tables: Sequence[Table], min_count: int = 1) -> Iterator[tuple[str, int]]:
    """Each row that has entities, with an integer that sorts as its result does."""
    if len(tables) == 1:
        return iter(tables[0].items())
    sums, counts = tables
    enough = ((row, count) for row, count in counts.items() if count >= min_count)
    return ((row, sums.get(row, 0) * _RATIO_SCALE // count) for row, count in enough)


def _next_level(path: GroupPath) -> GroupBy:
    if not path.levels:
        return {}
    dimension = path.next_dimension
    return {dimension: dimension.levels.index(path.next_level) + 1}


def _all_levels(dimensions: Sequence[Dimension]) -> GroupBy:
    return {dimension: len(dimension.levels) for dimension in dimensions}


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=6).hexdigest()


# Searches

StepsTest = Callable[[list[tuple[Level, Any]]], object]


def search(
    path: GroupPath, test: StepsTest, by: str | None, *, by_value: bool, limit: int, scan_limit: int
) -> Task[Matches[Item]]:
    # Only the order by result can be read with a cheap projection query.
    groups = GroupList(path, by, by_value=False)
    dimension = path.next_dimension if by is None else path.find(by)
    above = path.loaded_steps

    def step(row: str, home: Partition) -> tuple[Level, Any]:
        if by is not None:
            return dimension.levels[-1], dimension.value(row, home)
        return path.next_level, path.next_level.load(dimension.stored_values(row, home)[-1])

    def question(source: Source) -> Task[Matches[Item]]:
        listed = yield from groups.read(source, scan_limit)
        rows = [row for row in listed.rows if test([*above, step(row, source.home)])]
        kept = sorted(rows[:limit]) if by_value else rows[:limit]
        items = [_item(source, groups, listed.tables, row) for row in kept]
        return Matches(items, len(rows) > limit, len(listed.rows), listed.bookmark is None)

    return _ask(path.definition, question)


def search_deep(
    path: GroupPath, test: StepsTest, *, by_value: bool, limit: int, scan_limit: int
) -> Task[Matches[Item]]:
    def question(source: Source) -> Task[Matches[Item]]:
        top, walk = source.name(path), Walk(source.snapshot, source.definition.trees, path, {})

        @functools.lru_cache(4096)
        def path_of(name: str) -> GroupPath:
            if name == top:
                return path
            above, _, segment = name.rpartition(":")
            return path_of(above).at_stored(path_of(above).next_level.read(segment, source.home))

        def passes(name: str) -> bool:
            # The deepest groups of a `Sum` can have a hidden child, which is no group.
            is_group = bool(path_of(name.rpartition(":")[0]).levels)
            return bool(
                is_group and test(path_of(name).loaded_steps) and walk.reaches(path_of(name))
            )

        found = yield from searches.search(
            source.snapshot, top, passes, deep=True, limit=limit, scan_limit=scan_limit
        )
        starts = {str(number): path_of(child.name) for number, child in enumerate(found.items)}
        if path.conditions:
            for start in starts.values():
                walk.refuse_double_counting(start)
        tables = yield from walk.run(starts)
        scores = dict(_scores(tables))
        rows = [row for row in starts if not path.conditions or tables[-1].get(row)]
        if not by_value:
            rows.sort(key=lambda row: -scores.get(row, 0))
        items = [_item_at(source, starts[row], tables, row) for row in rows]
        return Matches(items, found.has_more, found.scanned, found.is_complete)

    return _ask(path.definition, question)


# The values of one dimension


def count_distinct(path: GroupPath, name: str) -> Task[int]:
    dimension = path.find(name)
    group_by = _all_levels([dimension])

    def question(source: Source) -> Task[int]:
        if group_by == _next_level(path) and not path.conditions:
            # A total keeps the number of its children.
            parent = source.name(path)
            unset = f"{parent}:{segments.UNSET}"
            branches = yield from Branches.read(source.snapshot, [parent, unset])
            has_unset = yield from branches.counts([unset], only_listed=True)
            return (yield from branches.family(parent)).size - len(has_unset)
        walk = Walk(source.snapshot, source.definition.trees[-1:], path, group_by)
        [table] = yield from walk.run()
        return len(table) - 1 if segments.UNSET in table else len(table)

    return _ask(path.definition, question)


def extreme(path: GroupPath, name: str, *, greatest: bool) -> Task[Any]:
    dimension = path.find(name)
    group_by, ordered = _all_levels([dimension]), {dimension: Selection.of((segments.LEAST, END))}

    def question(source: Source) -> Task[Any]:
        walk = ExtremeWalk(source.snapshot, source.definition.trees[-1:], path, group_by, ordered)
        walk.greatest = greatest
        [table] = yield from walk.run()
        return dimension.value((max if greatest else min)(table), source.home) if table else None

    return _ask(path.definition, question)


def percentiles(path: GroupPath, wanted: Sequence[Any], by: str | None) -> Task[list[Any]]:
    dimension = path.next_dimension if by is None else path.find(by)
    if path.definition.function != "count" or not dimension.is_numeric:
        which = "next dimension" if by is None else f"dimension {by!r}"
        raise InvalidArgument(
            f"{path} has no percentiles: they need a Count whose {which} is a number."
        )
    for p in wanted:
        if not (is_number(p) and 0 <= plain_number(p) <= 100):
            raise InvalidArgument(f"p must be a number from 0 to 100, not {quote(p)}.")

    def question(source: Source) -> Task[list[Any]]:
        [table] = yield from source.add_up(path, _all_levels([dimension]))
        low, high = segments.NUMBERS
        keys = sorted(key for key in table if low <= key < high)
        # The running maximum changes nothing, unless drift has left a negative count.
        reached = list(accumulate(accumulate(table[key] for key in keys), max))
        shares = (Fraction(repr(plain_number(p))) / 100 for p in wanted)
        total = sum(table[key] for key in keys)
        places = (bisect.bisect_left(reached, max(math.ceil(share * total), 1)) for share in shares)
        return [dimension.value(keys[i], source.home) if i < len(keys) else None for i in places]

    return _ask(path.definition, question)


# Series and rows


def series(
    path: GroupPath,
    first: object,
    last: object,
    period: Period | None,
    week_starts: WeekStart | None,
) -> Task[list[tuple[date, Any]]]:
    dimension = time_dimension(path)
    period = period or ("day" if "day" in dimension.periods else dimension.periods[0])
    week_starts = week_starts or dimension.week_starts
    _check_period(path, dimension, period, week_starts)
    start, end = dimension.operand(first), dimension.operand(last)
    if start is None or end is None:
        raise InvalidArgument("A series takes dates for both of its ends, not None.")
    within: dict[Dimension, Selection] = {dimension: dimension.between("", start, end, NOWHERE)}

    def label(moment: date) -> date:
        start = DateRange.around(moment, period, week_starts).first
        return start if period == "hour" else date(start.year, start.month, start.day)

    parts = DateRange(start.first, end.last).in_hours().split(period, week_starts)
    labels = [label(part.first) for part in islice(parts, MAX_POINTS + 1)]
    if len(labels) > MAX_POINTS:
        raise InvalidArgument(f"A series has up to {MAX_POINTS:,} points. Take a longer period.")

    def question(source: Source) -> Task[list[tuple[date, Any]]]:
        tables = yield from source.add_up(path, {dimension: dimension.depth_for(period)}, within)
        sums = {each: [0] * len(tables) for each in labels}
        for index, table in enumerate(tables):
            for key, count in table.items():
                sums[label(dimension.start_of(key))][index] += count
        return [(each, source.definition.result(sums[each])) for each in labels]

    return _ask(path.definition, question)


def time_dimension(path: GroupPath) -> TimeDimension:
    for dimension in path.dimensions_below:
        if isinstance(dimension, TimeDimension):
            return dimension
    raise InvalidArgument(f"series needs a Day, Hour, Week or Month below {path}.")


def _check_period(
    path: GroupPath, dimension: TimeDimension, period: Period, week_starts: WeekStart
) -> None:
    check_choice("period", period, PERIODS)
    check_choice("week_starts", week_starts, WEEK_STARTS)
    adds_days = period == "week" and "day" in dimension.periods
    cuts_weeks = dimension.periods[0] == "week" and week_starts != dimension.week_starts
    if period not in dimension.periods or cuts_weeks:
        finer = "Hour" if period == "hour" else "Day"
        unit = f"week from {week_starts.capitalize()}" if period == "week" else period
        raise InvalidArgument(
            f"The groups of {dimension!r} do not make up a series by {unit}. "
            f"Declare an aggregate with {finer}({dimension.name!r}) in by."
        )
    if adds_days and dimension.levels[0].overlaps:
        raise double_counting(path, dimension)


def rows(path: GroupPath, by: Sequence[str] | None) -> Task[Iterator[dict[str, Any]]]:
    names = [dimension.name for dimension in path.dimensions_below] if by is None else by
    columns = [path.find(name) for name in names]
    if len(set(columns)) < len(columns):
        raise InvalidArgument(f"by names a dimension twice: {list(names)}.")
    if "result" in names:
        raise InvalidArgument(
            "A row has its result under the key 'result', so no dimension of that name can be in "
            "it. Leave it out of by, or declare the aggregate on an ndb.ComputedProperty that "
            "copies it under another name."
        )
    kept = [dimension for dimension in path.dimensions if dimension in columns]
    group_by = _all_levels(kept)
    positions = [kept.index(dimension) for dimension in columns]
    is_whole = len(kept) == len(path.dimensions_below) and not path.conditions

    def sort_key(row: str) -> str:
        """The row's keys as one text, since a million tuples would take far more memory."""
        keys = row.replace("\0", "\0\1").split(":")
        return "\0\0".join(keys[position] for position in positions)

    def make_rows(source: Source, tables: list[Table]) -> Iterator[dict[str, Any]]:
        value = functools.lru_cache(4096)(lambda dimension, key: dimension.value(key, source.home))
        for row in sorted(tables[-1], key=sort_key) if columns else [""]:
            keys = row.split(":")
            found = {d.name: value(d, keys[i]) for d, i in zip(columns, positions, strict=True)}
            yield found | {"result": source.result(tables, row)}

    def question(source: Source) -> Task[Iterator[dict[str, Any]]]:
        if is_whole and len(path.levels) > 1:
            walk = WholeBranchWalk(source.snapshot, source.definition.trees, path, group_by)
            return make_rows(source, (yield from walk.run()))
        return make_rows(source, (yield from source.add_up(path, group_by)))

    return _ask(path.definition, question)
