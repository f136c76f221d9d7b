"""`Group`: one group of an aggregate, and every read that a user can ask of it."""

import functools
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, Generic, Literal, TypeVar, cast

from google.cloud import ndb

from .._errors import InvalidArgument, ModelTrackingError
from .._names import check_choice
from .._ndb import tasklets
from .._ndb.tasklets import Task
from .._read import pages
from .._rules import words
from .._rules.definitions import Definition
from .._rules.levels import Level
from . import dates, questions
from .places import Place

Result = TypeVar("Result")
Value = TypeVar("Value")
Order = Literal["result", "value"]
Period = Literal["day", "month", "year"]


@dataclass(frozen=True, slots=True)
class GroupItem(Generic[Result]):
    """One row of a page of groups."""

    value: Any
    result: Result
    group: "Group[Result]" = field(compare=False)


@dataclass(frozen=True, slots=True)
class GroupPage(Generic[Result]):
    """Some of the groups one level below another."""

    items: list[GroupItem[Result]]
    cursor: str | None
    """Continues at the same snapshot, for up to an hour. None on the last page."""
    bookmark: str | None
    """A cursor for the same position that never expires, and reads the results of its own time."""
    total: int
    """How many groups there are on all pages: a distinct count."""


class Group(Generic[Result]):
    """The entities that share the values of an aggregate's leading dimensions.

    `group[value]` is a group below. Each read is exact, at one snapshot, and has an `_async` twin
    that takes the same arguments and returns an NDB future.
    """

    __iter__ = None  # Or Python would try group[0], group[1] and so on, for ever.

    def __init__(self, place: Place | None) -> None:
        self._known_place = place

    def __getitem__(self, value: object) -> "Group[Result]":
        return Group(self._place.below(value))

    def __repr__(self) -> str:
        return self._place.label

    # Where it is

    @property
    def definition(self) -> Definition:
        """What its aggregate counts, and by what."""
        return self._place.definition

    @property
    def values(self) -> list[Any]:
        """The values that lead here from the top group."""
        return self._place.values

    @property
    def path(self) -> list[str]:
        """Those values as text, for a URL or a command. `at` is the way back."""
        return [words.word_of(level, stored) for level, stored in self._place.steps]

    @property
    def parent(self) -> "Group[Result] | None":
        """The group one level above. None for the top group."""
        return Group(self._place.above) if self._place.steps else None

    @property
    def levels(self) -> Sequence[Level]:
        """The levels that lie below it."""
        return self._place.levels

    @property
    def next_level(self) -> Level | None:
        """What sorts it into the groups below. None if there are none."""
        return next(iter(self.levels), None)

    def at(self, *path: str) -> "Group[Result]":
        """The group below that these texts lead to. `2026-03-09` is short for three of them."""
        return Group(functools.reduce(Place.at_word, path, self._place))

    def parse(self, text: str) -> Any:
        """The value of the next level that a text spells, to end a `between` or a `series`."""
        return self._place.parse(text)

    @property
    def _place(self) -> Place:
        if self._known_place is None:
            raise ModelTrackingError(f"{self!r} cannot be read, as it is in no model's class.")
        return self._known_place

    # Results

    def get(self, *, exact: bool = True) -> Result:
        """The group's result. With `exact=False`, as of the last fold."""
        return cast(Result, self.get_async(exact=exact).result())

    def get_async(self, *, exact: bool = True) -> ndb.Future:
        return tasklets.start(questions.result(self._place, exact=exact))

    def get_many(self, values: Iterable[Value], *, exact: bool = True) -> dict[Value, Result]:
        """The results of several groups one level below, by their values."""
        return cast(dict[Value, Result], self.get_many_async(values, exact=exact).result())

    def get_many_async(self, values: Iterable[object], *, exact: bool = True) -> ndb.Future:
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise InvalidArgument(
                f"get_many takes a list of values. For one, write [{reprlib.repr(values)}].get()."
            )
        places = [(value, self._place.below(value)) for value in values]
        return tasklets.start(questions.results(self.definition, places, exact=exact))

    def groups(
        self,
        *,
        order: Order = "result",
        reverse: bool = False,
        limit: int = 50,
        cursor: str | None = None,
    ) -> GroupPage[Result]:
        """A page of the groups one level below: largest result first, or in the values' order."""
        page = self.groups_async(order=order, reverse=reverse, limit=limit, cursor=cursor)
        return cast(GroupPage[Result], page.result())

    def groups_async(
        self,
        *,
        order: Order = "result",
        reverse: bool = False,
        limit: int = 50,
        cursor: str | None = None,
    ) -> ndb.Future:
        check_choice("order", order, ["result", "value"])
        pages.check_limit(limit)
        reading = questions.page(self._place, order == "value", bool(reverse), limit, cursor)

        def steps() -> Task[GroupPage[Result]]:
            found, listed = yield from reading
            items = [GroupItem(place.value, result, Group(place)) for place, result in found]
            return GroupPage(items, listed.cursor, listed.bookmark, listed.total)

        return tasklets.start(steps())

    def rank(self) -> int | None:
        """1, plus the number of sibling groups with a larger result. None for an empty average."""
        return cast(int | None, self.rank_async().result())

    def rank_async(self) -> ndb.Future:
        return tasklets.start(questions.rank(self._place))

    # Ranges of the next dimension

    def between(self, first: object, last: object) -> Result:
        """The result over the values from `first` to `last`, both included. None is an open end."""
        return cast(Result, self.between_async(first, last).result())

    def between_async(self, first: object, last: object) -> ndb.Future:
        return tasklets.start(questions.between(self._place, first, last))

    def series(self, first: date, last: date, period: Period = "day") -> list[tuple[date, Result]]:
        """The result for each day, month or year from `first` to `last`, empty ones included."""
        return cast(list[tuple[date, Result]], self.series_async(first, last, period).result())

    def series_async(self, first: date, last: date, period: Period = "day") -> ndb.Future:
        check_choice("period", period, dates.DEPTHS)
        return tasklets.start(questions.series(self._place, first, last, period))

    def percentile(self, p: float | Decimal) -> Any:
        """The number at the nearest rank: 0 gives the least, 50 the median, 100 the greatest."""
        return self.percentile_async(p).result()

    def percentile_async(self, p: float | Decimal) -> ndb.Future:
        return tasklets.start(questions.percentile(self._place, p))
