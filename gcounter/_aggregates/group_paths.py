"""`GroupPath`: which group of which aggregate is meant, and under which filter."""

import dataclasses
import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from .._errors import InvalidArgument, quote
from .._names import check_str
from .._ndb.wire import Partition
from .._rules import words
from .._rules.conditions import NOWHERE
from .._rules.definitions import Definition
from .._rules.levels import Level
from .dimensions import Dimension, TimeDimension, dimensions_of
from .selections import EVERYTHING, Selection

_PERIOD_TEXT = re.compile(r"\s*(?P<year>\d{4})[-/](?P<month>\d\d?)(?P<day>[-/].*)?\s*")


class Condition(NamedTuple):
    """One condition of a filter."""

    dimension: Dimension
    test: str
    operands: Sequence[Any]

    def select(self, home: Partition) -> Selection:
        return self.dimension.select(self.test, self.operands, home)

    @property
    def text(self) -> str:
        """Such as `at >= 2026-03-02`."""
        texts = [self.dimension.text(operand) for operand in self.operands]
        if self.test.endswith("in"):
            texts = [words.as_list_item(text) for text in texts]
        return f"{self.dimension.name} {self.test} {', '.join(texts)}".rstrip()

    @property
    def source(self) -> str:
        """As an entry of the dict that `filter` takes."""
        values = [self.dimension.load(operand) for operand in self.operands]
        key = f"{self.dimension.name} {self.test}".removesuffix(" =")
        return f"{key!r}: {values if self.test.endswith('in') else values[0]!r}"


@dataclass(frozen=True, eq=False)
class GroupPath:
    """The stored values that lead to a group. It is the same path in every namespace."""

    definition: Definition
    dimensions: Sequence[Dimension]
    """All of the aggregate's dimensions, including those that the path has already fixed."""
    steps: tuple[tuple[Dimension, Level, Any], ...] = ()
    conditions: tuple[Condition, ...] = ()

    @classmethod
    def top(cls, definition: Definition) -> "GroupPath":
        return cls(definition, dimensions_of(definition.levels))

    # Where it is

    @functools.cached_property
    def dimensions_below(self) -> Sequence[Dimension]:
        """The dimensions that the path has not yet fixed completely.

        If the path ends at a year or a month with levels below it, that time dimension comes first.
        """
        if not self.steps:
            return self.dimensions
        dimension, level, stored = self.steps[-1]
        first = self.dimensions.index(dimension)
        if stored is None or level is dimension.levels[-1]:  # An unset date has no month or day.
            first += 1
        return self.dimensions[first:]

    @functools.cached_property
    def levels(self) -> Sequence[Level]:
        """The levels below this group."""
        below = self.dimensions_below
        passed = sum(dimension in below for dimension, _, _ in self.steps)
        return [level for dimension in below for level in dimension.levels][passed:]

    @property
    def next_dimension(self) -> Dimension:
        level = self.next_level
        return next(each for each in self.dimensions_below if level in each.levels)

    @property
    def next_level(self) -> Level:
        if not self.levels:
            raise InvalidArgument(f"{self} has no groups below it: by has no more dimensions.")
        return self.levels[0]

    @property
    def values(self) -> list[Any]:
        return [level.load(stored) for _, level, stored in self.steps]

    @property
    def loaded_steps(self) -> list[tuple[Level, Any]]:
        return [(level, level.load(stored)) for _, level, stored in self.steps]

    def suffix(self, home: Partition) -> str:
        """This group's counter name, without the name of the tree's top counter at its start."""
        return "".join(":" + level.segment(stored, home) for _, level, stored in self.steps)

    def key_in(self, dimension: Dimension, home: Partition) -> str:
        """The key that the path has reached in a dimension."""
        steps = (step for step in self.steps if step[0] is dimension)
        return " ".join(level.segment(stored, home) for _, level, stored in steps)

    def selections(self, home: Partition) -> dict[Dimension, Selection]:
        """The keys that pass the filter, for each dimension that the filter has a condition on."""
        found: dict[Dimension, Selection] = {}
        for each in self.conditions:
            found[each.dimension] = found.get(each.dimension, EVERYTHING) & each.select(home)
        return found

    def identity(self) -> tuple[object, ...]:
        """Equal for two paths that mean the same entities of the same aggregate."""
        selections = self.selections(NOWHERE)
        filters = [selections.get(dimension, EVERYTHING) for dimension in self.dimensions]
        return self.definition.name, self.definition.fingerprint, self.suffix(NOWHERE), *filters

    def __str__(self) -> str:
        """Such as `revenue['hats'][2026]`."""
        text = self.definition.name + "".join(f"[{value!r}]" for value in self.values)
        conditions = ", ".join(condition.source for condition in self.conditions)
        return f"{text}.filter({{{conditions}}})" if conditions else text

    def find(self, name: object) -> Dimension:
        """The dimension below that a reader means by a name."""
        if not isinstance(name, str):
            raise InvalidArgument(
                f"A dimension is named by one str, such as 'shop', not by {quote(name)}."
            )
        found = [dimension for dimension in self.dimensions_below if dimension.name == name]
        if len(found) == 1:
            return found[0]
        if found:
            others = [dimension for dimension in self.dimensions if dimension not in found[1:]]
            raise InvalidArgument(
                f"{name!r} fits two dimensions of {self}: {found[0]!r} and {found[1]!r}. "
                f"To name it, declare an aggregate with one of them: {self.declaration(others)}."
            )
        names = " or ".join(repr(dimension.name) for dimension in self.dimensions_below)
        advice = f"Write {names}" if names else "It has none"
        if any(dimension.name == name for dimension in self.dimensions):
            advice += ", or start from a group further up"
        else:
            advice += f", or declare {self.declaration([*self.dimensions, name])}"
        raise InvalidArgument(f"{quote(name)} is no dimension below {self}. {advice}.")

    def declaration(self, by: Iterable[Dimension | str]) -> str:
        """Source code for this aggregate with other dimensions, to suggest in an error message."""
        definition = self.definition
        of = f", of={definition.of!r}" if definition.of else ""
        return f"{definition.function.capitalize()}(...{of}, by={list(by)})"

    # The paths around it

    @property
    def above(self) -> "GroupPath":
        return dataclasses.replace(self, steps=self.steps[:-1])

    def below(self, value: object) -> "GroupPath":
        """The path of the child group for a value. A date or datetime descends several levels."""
        dimension = self.next_dimension
        is_first_level = self.next_level is dimension.levels[0]
        if isinstance(dimension, TimeDimension) and is_first_level and isinstance(value, date):
            return self.at_key(dimension, dimension.key_around(value), NOWHERE)
        return self._chosen(self.next_level.accept(value))

    def at_text(self, text: str) -> "GroupPath":
        check_str(text, "Each part of a path")
        if self.next_level.role in ("year", "week") and (parts := _PERIOD_TEXT.fullmatch(text)):
            if parts["day"]:
                return self.below(self.next_dimension.parse(text).first)
            if self.next_level.role == "year":
                return self.at_text(parts["year"]).at_text(parts["month"])
        return self._chosen(words.group_of(self.next_level, text))

    def at_stored(self, stored: object) -> "GroupPath":
        step = self.next_dimension, self.next_level, stored
        return GroupPath(self.definition, self.dimensions, (*self.steps, step), self.conditions)

    def _chosen(self, stored: object) -> "GroupPath":
        """The child that a reader asks for. Raises if that means two values of one property."""
        dimension, level = self.next_dimension, self.next_level
        if dimension.repeated and level.role in ("value", "slug") and self.conditions:
            self._with(Condition(dimension, "=", [dimension.operand(level.load(stored))]))
        return self.at_stored(stored)

    def at_key(self, dimension: Dimension, key: str, home: Partition) -> "GroupPath":
        """The path of the group with this key in a dimension below.

        If that is not the next dimension, the path stays where it is and gains a filter instead.
        """
        if dimension is not self.next_dimension:
            tests = dimension.conditions_for(key, home)
            added = (Condition(dimension, test, [operand]) for test, operand in tests)
            return dataclasses.replace(self, conditions=(*self.conditions, *added))
        passed = dimension.levels.index(self.next_level)
        values = dimension.stored_values(key, home)[passed:]
        return functools.reduce(GroupPath.at_stored, values, self)

    # Filters

    def filtered(self, conditions: Mapping[str, object]) -> "GroupPath":
        if not isinstance(conditions, Mapping):
            raise InvalidArgument(
                "filter takes a dict, such as {'status': 'paid', 'price >': 0}, "
                f"not {quote(conditions)}."
            )
        path = self
        for key, given in conditions.items():
            name, test = words.split_condition_key(key)
            dimension = self.find(name)
            is_list = isinstance(given, Collection) and not isinstance(given, str | bytes | Mapping)
            if test.endswith("in") and not is_list:
                raise InvalidArgument(f"{key!r} takes a list of values, not {quote(given)}.")
            if isinstance(given, list | tuple | set | frozenset) and not test.endswith("in"):
                raise InvalidArgument(f"{key!r} takes one value. For several, write 'in'.")
            values: Any = given if test.endswith("in") else [given]
            path = path._with(Condition(dimension, test, [dimension.operand(v) for v in values]))
        return path

    def filtered_by_text(self, text: str) -> "GroupPath":
        name, test, operands = words.split_condition(text)
        dimension = self.find(name)
        return self._with(Condition(dimension, test, list(map(dimension.parse, operands))))

    def _with(self, condition: Condition) -> "GroupPath":
        """Add a condition. Raises if the groups of a repeated property cannot answer it exactly."""
        dimension, selection = condition.dimension, condition.select(NOWHERE)
        problem = None
        if dimension.repeated and condition.test in ("!=", "not in"):
            problem = "an entity in one of its other groups may have that value too"
        if dimension.repeated:
            for other in self.conditions:
                if other.dimension is dimension and {other.test, condition.test} <= {"=", "in"}:
                    both = selection, other.select(NOWHERE)
                    if both[0] & both[1] not in both:  # Neither selection contains the other.
                        problem = "its groups do not say which entities have two of its values"
        if problem:
            others = [each for each in self.dimensions if each is not dimension]
            raise InvalidArgument(
                f"{dimension.name} is repeated, so {problem}. Declare {self.declaration(others)} "
                f"with {{{condition.source}}} in its where."
            )
        return dataclasses.replace(self, conditions=(*self.conditions, condition))
