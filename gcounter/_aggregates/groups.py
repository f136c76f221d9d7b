"""`Group`: one group of an aggregate, and every read that a user can ask of it."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Generic, Literal, TypeVar, cast, overload

from google.cloud import ndb

from .._errors import InvalidArgument, ModelTrackingError, quote
from .._names import check_choice, check_str
from .._ndb import tasklets
from .._ndb.tasklets import Task
from .._read import searches
from .._read.locations import Location
from .._read.searches import Matches
from .._rules import words
from .._rules.conditions import NOWHERE
from .._rules.dates import DateRange, Period, WeekStart
from .._rules.definitions import Definition
from .._rules.levels import CALENDAR_NUMBERS, Level
from . import queries
from .dimensions import Dimension
from .group_paths import GroupPath

Result = TypeVar("Result")
Value = TypeVar("Value")
Order = Literal["result", "value"]
Percent = float | Decimal
Bound = date | DateRange


@dataclass(frozen=True, slots=True)
class GroupItem(Generic[Result]):
    """One row of a page of groups."""

    value: Any
    result: Result
    group: "Group[Result]" = field(compare=False)
    count: int | None = field(default=None, compare=False)
    """The number of values in an `Average`, or the result of a `Count`. None for a `Sum`."""
    text: str = field(default="", compare=False, repr=False)
    """The value as text, for a URL or a command."""


@dataclass(frozen=True, slots=True)
class GroupPage(Generic[Result]):
    """Some of the groups below another."""

    items: list[GroupItem[Result]]
    cursor: str | None
    """Continues at the same snapshot, for up to an hour. None on the last page."""
    bookmark: str | None
    """A cursor for the same position that never expires. It reads the results current when used."""
    total: int
    """How many groups there are on all pages."""


class Group(Generic[Result]):
    """The entities that share the values of an aggregate's leading dimensions, and pass a filter.

    `group[value]` is a group below. Each read is exact, at one snapshot, and has an `_async` twin
    that takes the same arguments and returns an NDB future.
    """

    __iter__ = None  # Or Python would try group[0], group[1] and so on, for ever.

    def __init__(self, path: GroupPath | None) -> None:
        self._known_path = path

    def __getitem__(self, value: object) -> "Group[Result]":
        return Group(self._path.below(value))

    def filter(self, conditions: Mapping[str, object]) -> "Group[Result]":
        """The entities of this group that pass conditions on the dimensions below it.

        A condition is written as in `where`: `{"product in": ["cap"], "at >=": date(2026, 3, 2)}`.
        """
        return Group(self._path.filtered(conditions))

    def __repr__(self) -> str:
        return str(self._path)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Group) and self._known_path and other._known_path:
            return self._known_path.identity() == other._known_path.identity()
        return NotImplemented

    def __hash__(self) -> int:
        # An aggregate has no path until its class is defined, and its hash must not change then.
        return hash(self._known_path.suffix(NOWHERE) if self._known_path else "")

    # Where it is

    @property
    def definition(self) -> Definition:
        """What its aggregate counts, and by what."""
        return self._path.definition

    @property
    def values(self) -> list[Any]:
        """The values that lead here from the top group."""
        return self._path.values

    @property
    def steps(self) -> list[tuple[Level, Any]]:
        """A `(level, value)` pair for each of the group's `values`."""
        return self._path.loaded_steps

    @property
    def parent(self) -> "Group[Result] | None":
        """The group one level above, with the same filter. None for the top group."""
        return Group(self._path.above) if self._path.steps else None

    @property
    def dimensions(self) -> Sequence[Dimension]:
        """The dimensions that lie below it, wholly or in part."""
        return self._path.dimensions_below

    @property
    def levels(self) -> Sequence[Level]:
        """The levels that lie below it."""
        return self._path.levels

    @property
    def next_level(self) -> Level | None:
        """The level that divides this group into subgroups. None if it has no levels below."""
        return next(iter(self.levels), None)

    @property
    def _path(self) -> GroupPath:
        if self._known_path is None:
            raise ModelTrackingError(f"{self!r} cannot be read, as it is in no model's class.")
        return self._known_path

    # To and from text, for a URL or a command

    @property
    def path(self) -> list[str]:
        """The group's `values` as text. `at` takes these texts and returns the group."""
        return [words.word_of(level, stored) for _, level, stored in self._path.steps]

    @property
    def conditions(self) -> list[str]:
        """The filter as text, such as `["at >= 2026-03-02"]`, in the form `filter_text` takes."""
        return [condition.text for condition in self._path.conditions]

    def at(self, *path: str) -> "Group[Result]":
        """The group below at a path of texts. `2026-03-09` stands for a year, month and day."""
        return Group(functools.reduce(GroupPath.at_text, path, self._path))

    def filter_text(self, *conditions: str) -> "Group[Result]":
        """As `filter`, with each condition as one text: `"product in cap, beret"`."""
        return Group(functools.reduce(GroupPath.filtered_by_text, conditions, self._path))

    def parse(self, text: str, dimension: Dimension | None = None) -> Any:
        """Parse text as a value of one of the group's `dimensions`, by default the next level."""
        check_str(text, "The text of a value")
        if dimension is None:
            level, dimension = self._path.next_level, self._path.next_dimension
            is_number_of_period = level.role in CALENDAR_NUMBERS and text.strip().isdecimal()
            if is_number_of_period or not dimension.periods:
                return level.load(words.read(level, text))
        return dimension.load(dimension.parse(text))

    # Results

    def get(self, *, exact: bool = True) -> Result:
        """The group's result. With `exact=False`, as of the last fold."""
        return cast(Result, self.get_async(exact=exact).result())

    def get_async(self, *, exact: bool = True) -> ndb.Future:
        return tasklets.start(queries.result(self._path, exact=exact))

    def get_many(self, values: Iterable[Value], *, exact: bool = True) -> dict[Value, Result]:
        """The results of several groups one level below, by their values."""
        return cast(dict[Value, Result], self.get_many_async(values, exact=exact).result())

    def get_many_async(self, values: Iterable[object], *, exact: bool = True) -> ndb.Future:
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise InvalidArgument(
                f"get_many takes a list of values. For one, write [{quote(values)}].get()."
            )
        values = list(values)
        reading = queries.results(self._path, list(map(self._path.below, values)), exact=exact)
        return _start(reading, lambda results: dict(zip(values, results, strict=True)))

    def between(self, first: object, last: object) -> Result:
        """The result over the next dimension from `first` to `last`. None is an open end."""
        return cast(Result, self.between_async(first, last).result())

    def between_async(self, first: object, last: object) -> ndb.Future:
        return tasklets.start(queries.between(self._path, first, last))

    def rank(self) -> int | None:
        """1, plus the number of sibling groups with a larger result. None for an empty average."""
        return cast(int | None, self.rank_async().result())

    def rank_async(self) -> ndb.Future:
        return tasklets.start(queries.rank(self._path))

    # Results by the dimensions below

    def groups(
        self,
        *,
        by: str | None = None,
        order: Order = "result",
        reverse: bool = False,
        limit: int = 50,
        cursor: str | None = None,
        min_count: int = 1,
    ) -> GroupPage[Result]:
        """A page of the groups of the next level, or of the dimension `by`.

        The largest result comes first, or with `order="value"`, the least value. `min_count`
        leaves out the groups of an `Average` that have fewer values than that.
        """
        page = self.groups_async(
            by=by, order=order, reverse=reverse, limit=limit, cursor=cursor, min_count=min_count
        )
        return cast(GroupPage[Result], page.result())

    def groups_async(
        self,
        *,
        by: str | None = None,
        order: Order = "result",
        reverse: bool = False,
        limit: int = 50,
        cursor: str | None = None,
        min_count: int = 1,
    ) -> ndb.Future:
        groups = queries.GroupList(
            self._path, by, by_value=_is_by_value(order), reverse=bool(reverse), min_count=min_count
        )
        return _start(queries.page(groups, limit, cursor), lambda found: _page(*found))

    def locate(
        self, cursor: str | None, *, by: str | None = None, order: Order = "result", limit: int = 50
    ) -> Location:
        """The offset of the page that `groups` returns, and the previous page's bookmark."""
        return cast(Location, self.locate_async(cursor, by=by, order=order, limit=limit).result())

    def locate_async(
        self, cursor: str | None, *, by: str | None = None, order: Order = "result", limit: int = 50
    ) -> ndb.Future:
        groups = queries.GroupList(self._path, by, by_value=_is_by_value(order))
        return tasklets.start(queries.locate(groups, limit, cursor))

    def search(
        self,
        test: queries.StepsTest,
        *,
        by: str | None = None,
        deep: bool = False,
        order: Order = "result",
        limit: int = 50,
        scan_limit: int = 100_000,
    ) -> Matches[GroupItem[Result]]:
        """The subgroups with the largest results among those whose `steps` pass `test`.

        With `deep`, it searches every level below, and takes the first matches in order of value.
        `order` sorts the matches after they have been chosen, so it does not change which are
        returned.
        """
        found = self.search_async(
            test, by=by, deep=deep, order=order, limit=limit, scan_limit=scan_limit
        )
        return cast(Matches[GroupItem[Result]], found.result())

    def search_async(
        self,
        test: queries.StepsTest,
        *,
        by: str | None = None,
        deep: bool = False,
        order: Order = "result",
        limit: int = 50,
        scan_limit: int = 100_000,
    ) -> ndb.Future:
        searches.check_arguments(test, limit, scan_limit)
        if deep and by is not None:
            raise InvalidArgument("A deep search covers every dimension below, so it takes no by.")
        search = queries.search_deep if deep else functools.partial(queries.search, by=by)
        reading = search(
            self._path, test, by_value=_is_by_value(order), limit=limit, scan_limit=scan_limit
        )
        return _start(reading, _matches)

    @overload
    def series(
        self, first: Bound, last: Bound, period: Literal["hour"], *, week_starts: None = None
    ) -> list[tuple[datetime, Result]]: ...

    @overload
    def series(
        self,
        first: Bound,
        last: Bound,
        period: Period | None = None,
        *,
        week_starts: WeekStart | None = None,
    ) -> list[tuple[date, Result]]: ...

    def series(
        self,
        first: Bound,
        last: Bound,
        period: Period | None = None,
        *,
        week_starts: WeekStart | None = None,
    ) -> Any:
        """The result for each period from `first` to `last`, over the first time dimension below.

        Empty periods are included. The period is a day, unless the dimension's own is longer.
        Weeks start on Monday, or under a `Week`, when its weeks do.
        """
        return self.series_async(first, last, period, week_starts=week_starts).result()

    def series_async(
        self,
        first: Bound,
        last: Bound,
        period: Period | None = None,
        *,
        week_starts: WeekStart | None = None,
    ) -> ndb.Future:
        return tasklets.start(queries.series(self._path, first, last, period, week_starts))

    def rows(self, by: str | Iterable[str] | None = None) -> Iterator[dict[str, Any]]:
        """A dict for each combination of the dimensions `by`, in order of value.

        Each holds those values and `result`. By default, `by` is all the dimensions below.
        """
        return cast(Iterator[dict[str, Any]], self.rows_async(by).result())

    def rows_async(self, by: str | Iterable[str] | None = None) -> ndb.Future:
        return tasklets.start(queries.rows(self._path, None if by is None else _as_list(by)))

    # The values of a dimension below. Unset ones are left out.

    def count_distinct(self, dimension: str) -> int:
        """How many different values of a dimension there are."""
        return cast(int, self.count_distinct_async(dimension).result())

    def count_distinct_async(self, dimension: str) -> ndb.Future:
        return tasklets.start(queries.count_distinct(self._path, dimension))

    def min(self, dimension: str) -> Any:
        """The least value of a dimension. None if there is none."""
        return self.min_async(dimension).result()

    def min_async(self, dimension: str) -> ndb.Future:
        return tasklets.start(queries.extreme(self._path, dimension, greatest=False))

    def max(self, dimension: str) -> Any:
        """The greatest value of a dimension. None if there is none."""
        return self.max_async(dimension).result()

    def max_async(self, dimension: str) -> ndb.Future:
        return tasklets.start(queries.extreme(self._path, dimension, greatest=True))

    @overload
    def percentile(self, p: Percent, by: str | None = None) -> Any: ...

    @overload
    def percentile(self, p: Iterable[Percent], by: str | None = None) -> list[Any]: ...

    def percentile(self, p: Percent | Iterable[Percent], by: str | None = None) -> Any:
        """The number at the nearest rank: 0 gives the least, 50 the median, 100 the greatest.

        The percentile is taken over the next dimension, or over `by`. A list for `p` gives a list,
        from one scan.
        """
        return self.percentile_async(p, by).result()

    def percentile_async(self, p: Percent | Iterable[Percent], by: str | None = None) -> ndb.Future:
        reading = queries.percentiles(self._path, _as_list(p), by)
        return _start(reading, lambda found: found if isinstance(p, Iterable) else found[0])


def _start(reading: Task[Value], convert: Callable[[Value], object]) -> ndb.Future:
    def steps() -> Task[object]:
        return convert((yield from reading))

    return tasklets.start(steps())


def _as_list(given: object) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _is_by_value(order: Order) -> bool:
    check_choice("order", order, ["result", "value"])
    return order == "value"


def _items(found: list[queries.Item]) -> list[GroupItem[Any]]:
    return [GroupItem(i.value, i.result, Group(i.path), i.count, i.text) for i in found]


def _matches(found: Matches[queries.Item]) -> Matches[GroupItem[Any]]:
    return Matches(_items(found.items), found.has_more, found.scanned, found.is_complete)


def _page(found: list[queries.Item], listed: queries.Listed) -> GroupPage[Any]:
    return GroupPage(_items(found), listed.cursor, listed.bookmark, listed.total)
