"""A rule: which entities count (tests), in which groups (groupings), and by how much (a measure).

A declaration compiles to one rule for each tree of counters that it has.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import Protocol

from .fields import Field
from .views import Converter, Problem, View

Segments = tuple[str, ...]
"""One group of a dimension, as it is spelled in a name. A date has three segments."""

Shares = dict[tuple[str, Hashable], int]
"""What an entity adds to each counter, by the counter's name and the source of the amount.

Each source adds to a counter once, however many of the entity's values lead there.
"""

_WAYS_PER_GROUP = 20
"""Limits the cross product of repeated fields, which is built before duplicates are removed."""

_MISALIGNED = (
    "only some items have the structured value that holds it, so NDB's default format would move "
    "it to another item. Give every item one, even an empty one, or open the context with "
    "legacy_data=False"
)


class Family(Protocol):
    """A family of counter names: those of a template, or all that lie below one name."""

    @property
    def text(self) -> str:
        """Tells this family from any other."""

    @property
    def prefix(self) -> str:
        """What each of its names starts with."""

    def owns(self, name: str) -> bool: ...

    def reaches(self, top: str) -> bool:
        """False only if none of its names is at or below `top`."""

    def show(self, name: str, value: int) -> tuple[str, int | Decimal]:
        """One of its counters and a value, as a person would read them."""

    def group_of(self, name: str) -> list[str] | None:
        """For a counter of an aggregate: the aggregate's name, then the group's path."""


@dataclass(frozen=True, slots=True)
class Test:
    """Holds if any value of a field passes, or with `negated`, if none does."""

    field: Field
    passes: Converter[bool]
    unset_passes: bool = False
    negated: bool = False

    def holds(self, view: View) -> bool:
        results = view.convert(self.field, self.passes)
        return (any(results) if results else self.unset_passes) != self.negated


@dataclass(frozen=True, slots=True)
class Grouping:
    """Sorts entities into the groups of one dimension or placeholder."""

    fields: Sequence[Field]
    """Those that it reads. With none, it reads the entity's key."""
    groups: Callable[[View], Sequence[Segments]]
    """An entity's groups. With none, the entity is not counted."""
    can_fail: bool = False
    """Whether NDB lets a program put a value that has no group."""


@dataclass(frozen=True, slots=True)
class Measure:
    """Adds up what `amount` makes of a field's values. An entity that has none is not counted."""

    field: Field
    amount: Converter[int]
    can_fail: bool = False


class Rule:
    """Puts entities in counters. With no measure, each entity counts 1."""

    def __init__(
        self,
        label: str,
        names: Callable[[Sequence[Segments]], Iterable[str]],
        *,
        tests: Sequence[Test] = (),
        groupings: Sequence[Grouping] = (),
        measure: Measure | None = None,
        max_groups: int | None = None,
    ) -> None:
        """`names` gives the counters for one group of each grouping."""
        self.label, self.names, self.max_groups = label, names, max_groups
        self.tests, self.groupings, self.measure = tests, groupings, measure
        self.fields = [
            *(test.field for test in tests),
            *(field for grouping in groupings for field in grouping.fields),
            *([measure.field] if measure else []),
        ]
        self._lists = {each.path: each for field in self.fields for each in field.lists}
        self._nested_in_items = [f for f in self.fields if f.holder and f.holder.lists]
        self._fallible = [grouping for grouping in groupings if grouping.can_fail]
        multiplies = self._lists or any(field.repeated for field in self.fields)
        self._can_overflow = bool(max_groups and multiplies)
        self.can_fail = bool(self._can_overflow or self._fallible or (measure and measure.can_fail))
        """Whether a put has to be checked for values that this rule cannot count."""

    def check(self, entity: View) -> None:
        """Have the view note each value that cannot be counted, even if a test fails."""
        for field in self._nested_in_items:
            if any(_is_misaligned(entity, outer) for outer in field.steps[:-1] if outer.lists):
                values = [value for view in self._views(entity) for value in view.values(field)]
                entity.problems.append(Problem(field.label, values, ValueError(_MISALIGNED)))
        if self._can_overflow and not self.shares(entity) and entity.problems:
            return
        for view in self._views(entity) if self._lists else (entity,):
            if self.measure and self.measure.can_fail:
                view.convert(self.measure.field, self.measure.amount)
            for grouping in self._fallible:
                grouping.groups(view)

    def shares(self, entity: View) -> Shares:
        shares: Shares = {}
        ways_left = (self.max_groups or 0) * _WAYS_PER_GROUP
        for view in self._views(entity) if self._lists else (entity,):
            share = self._share(view)
            choices = [grouping.groups(view) for grouping in self.groupings] if share else ()
            if self.max_groups:
                ways_left -= math.prod(map(len, choices)) or 1
                if ways_left < 0:
                    return self._too_many_groups(entity)
            if share:
                source, amount = share
                for groups in product(*choices):
                    for name in self.names(groups):
                        shares[name, source] = amount
        limit = self.max_groups
        if limit and len(shares) > limit and len({name for name, _ in shares}) > limit:
            return self._too_many_groups(entity)
        return shares

    def _views(self, entity: View) -> Iterable[View]:
        """One view for each way to choose an item from every list. An empty list reads as unset."""
        positions = [range(len(entity.items(each)) or 1) for each in self._lists.values()]
        for chosen in product(*positions):
            yield entity.choose(dict(zip(self._lists, chosen, strict=True)))

    def _share(self, view: View) -> tuple[Hashable, int] | None:
        """The source and the amount that a view adds to each of its groups, if it counts at all."""
        for test in self.tests:
            if not test.holds(view):
                return None
        if self.measure is None:
            return None, 1  # All counts share this source, so an entity is in a counter once.
        field = self.measure.field
        amounts = view.convert(field, self.measure.amount)
        item = view.chosen[field.lists[0].path] if field.lists else None
        return ((field.path, item), sum(amounts)) if amounts else None

    def _too_many_groups(self, entity: View) -> Shares:
        error = OverflowError(f"an entity may be in {self.max_groups:,} groups of one aggregate")
        entity.problems.append(Problem(self.label, None, error))
        return {}


def _is_misaligned(entity: View, nested: Field) -> bool:
    """Whether NDB's default format has stored a structured value for only some items of a list.

    That format keeps `lines.coupon.code` for the items that have a coupon, and a null in
    `lines.coupon` for each of the others. Neither list says which items those were, so the first
    item reads as having both.
    """
    first = entity.holding(nested)
    return first is not None and nested.name in first.properties and bool(nested.unflatten(first))
