"""A rule: which entities count (tests), in which groups (groupings), and by how much (a measure).

A declaration compiles to one rule for each tree of counters that it has.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from .fields import Field
from .segments import UNSET, ZERO_MARK
from .views import Converter, Problem, View

Segments = tuple[str, ...]
"""One group of a dimension, as it is spelled in a name. A date has three segments."""

Shares = dict[tuple[str, Hashable], int]
"""What an entity adds to each counter, by the counter's name and the source of the amount.

Each source adds to a counter once, however many of the entity's values lead there.
"""

ListPath = tuple[str, ...] | None
"""The stored path of a list of structured values. None stands for the entity itself."""

_COMBINATIONS_PER_GROUP = 20
"""Limits the cross product of repeated fields, which is built before duplicates are removed."""

_MARK_SUFFIX = f":{ZERO_MARK}"

_MISALIGNED = (
    "only some items have the structured value that holds it, so NDB's default format would move "
    "it to another item. Give every item one, even an empty one, or open the context with "
    "legacy_data=False"
)


class Family(Protocol):
    """A family of counter names: those of a template, or all that lie below one name."""

    @property
    def text(self) -> str:
        """A text that uniquely identifies the family."""

    @property
    def prefix(self) -> str:
        """What each of its names starts with."""

    @property
    def pattern(self) -> str:
        """A regular expression that matches exactly the names that it `owns`."""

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
    """The fields that the grouping reads. If there are none, it reads the entity's key."""
    groups: Callable[[View], Sequence[Segments]]
    """An entity's groups. With none, the entity is not counted."""
    can_fail: bool = False
    """Whether NDB lets a program put a value that has no group."""


@dataclass(frozen=True, slots=True)
class Measure:
    """Sums a field's values, each converted by `amount`. An entity with no value is not counted."""

    field: Field
    amount: Converter[int]
    can_fail: bool = False


class _Contribution(Struct, frozen=True, gc=False):
    """The groups and the amount that an entity's own fields, or one list item, contribute."""

    groups: dict[int, Sequence[Segments]]
    """The groups, by the index of each grouping that reads these fields."""
    source: Hashable
    amount: int | None
    """None if the rule has no measure, or if the measured field is not among these fields."""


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
        marks_zeros: bool = False,
    ) -> None:
        """`names` gives the counters for one group of each grouping, the deepest last.

        With `marks_zeros`, an amount of 0 or less also adds 1 to the deepest counter's `ZERO_MARK`.
        """
        self.marks_zeros = marks_zeros
        self.label, self.names, self.max_groups = label, names, max_groups
        self.tests, self.groupings, self.measure = tests, groupings, measure
        self.fields = [
            *(test.field for test in tests),
            *(field for grouping in groupings for field in grouping.fields),
            *([measure.field] if measure else []),
        ]
        self._lists = {each.path: each for field in self.fields for each in field.lists}
        owners = [_list_of(each.fields[0]) if each.fields else None for each in groupings]
        self._by_list = {
            path: (
                [test for test in tests if _list_of(test.field) == path],
                [(i, groupings[i]) for i, owner in enumerate(owners) if owner == path],
                measure if measure and _list_of(measure.field) == path else None,
            )
            for path in [None, *self._lists]
        }
        """The tests, the numbered groupings and the measure that read each list."""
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
                # One problem for each value: NDB may drop some of them when it loads the entity.
                error, seen = ValueError(_MISALIGNED), Counter[str]()
                for value in (each for view in self._views(entity) for each in view.values(field)):
                    seen[repr(value)] += 1
                    entity.problems.append(Problem(field.label, value, error, seen[repr(value)]))
        if self._can_overflow:
            self.shares(entity)
        for view in self._views(entity) if self._lists else (entity,):
            if self.measure and self.measure.can_fail:
                view.convert(self.measure.field, self.measure.amount)
            for grouping in self._fallible:
                grouping.groups(view)

    def shares(self, entity: View) -> Shares:
        """What an entity adds to each counter.

        An entity that is in more than `max_groups` groups is noted as a problem, but still counts.
        Each dimension in which it has several values then counts as unset, starting from the last
        dimension, until the entity is within the limit.
        """
        own = self._contribution(entity, None)
        if own is None:  # The entity's own fields rule it out, so its lists need not be read.
            return {}
        if not (self._lists or self._can_overflow):
            return self._shares_in(own.groups.values(), own.source, own.amount)
        lists = [[own], *self._from_lists(entity)]
        for kept in range(len(self.groupings), -1, -1):
            shares = self._spread(lists, kept)
            if shares is not None:
                return shares
            if kept == len(self.groupings):
                limit = f"an entity may be in {self.max_groups:,} groups of one aggregate"
                entity.problems.append(Problem(self.label, None, OverflowError(limit)))
        return {}

    def _from_lists(self, entity: View) -> Iterable[list[_Contribution]]:
        """The contributions of each list's items.

        Lists are independent of each other, so the entity counts in their cross product.
        """
        for path, structured in self._lists.items():
            alike: dict[Hashable, _Contribution] = {}
            for position in range(len(entity.items(structured)) or 1):  # No item reads as unset.
                if item := self._contribution(entity.choose({path: position}), path):
                    _merge(alike, item)
            yield list(alike.values())

    def _contribution(self, view: View, path: ListPath) -> _Contribution | None:
        """The contribution of one item of the list at `path`, or for None, of the other fields.

        Returns None if a test fails, or if the measured field has no value.
        """
        tests, groupings, measure = self._by_list[path]
        for test in tests:
            if not test.holds(view):
                return None
        source, amount = None, None
        if measure:
            amounts = view.convert(measure.field, measure.amount)
            if not amounts:
                return None
            source, amount = (measure.field.path, *view.chosen.values()), sum(amounts)
        groups = {}
        for index, grouping in groupings:
            groups[index] = grouping.groups(view)
        return _Contribution(groups, source, amount)

    def _spread(self, lists: list[list[_Contribution]], kept: int) -> Shares | None:
        """Expand the cross product of `lists` into shares. None if that makes too many groups.

        Only the first `kept` groupings may have several values. In the later ones, several values
        count as unset.
        """
        if kept < len(self.groupings):
            lists = [_without_repeats(each, kept) for each in lists]
        shares: Shares = {}
        work_left = self.max_groups * _COMBINATIONS_PER_GROUP if self.max_groups else math.inf
        for combination in product(*lists):
            groups = {index: each for c in combination for index, each in c.groups.items()}
            measured = next((c for c in combination if c.amount is not None), combination[0])
            choices = [groups[index] for index in range(len(groups))]
            if self._can_overflow:
                choices = [list(dict.fromkeys(each)) for each in choices]
                work_left -= math.prod(map(len, choices))
                if work_left < 0:
                    return None
            shares |= self._shares_in(choices, measured.source, measured.amount)
        limit = self.max_groups
        if limit and len(shares) > limit:
            groups_used = {name for name, _ in shares if not name.endswith(_MARK_SUFFIX)}
            return shares if len(groups_used) <= limit else None
        return shares

    def _shares_in(
        self, choices: Iterable[Sequence[Segments]], source: Hashable, amount: int | None
    ) -> Shares:
        """The shares of one amount, in every combination of one group from each of `choices`."""
        shares: Shares = {}
        if amount is None:  # All counts have the source None, so an entity is in a counter once.
            amount = 1
        for chosen in product(*choices):
            for name in self.names(chosen):
                shares[name, source] = amount
            if self.marks_zeros and amount <= 0:
                shares[name + _MARK_SUFFIX, source] = 1
        return shares

    def _views(self, entity: View) -> Iterable[View]:
        """One view for each item of each list. An empty list reads as unset."""
        for path, structured in self._lists.items():
            for position in range(len(entity.items(structured)) or 1):
                yield entity.choose({path: position})


def _list_of(field: Field) -> ListPath:
    return field.lists[0].path if field.lists else None


def _merge(alike: dict[Hashable, _Contribution], item: _Contribution) -> None:
    """Items that are in the same groups count as one, with their amounts added up."""
    signature = tuple(map(frozenset, item.groups.values()))
    first = alike.setdefault(signature, item)
    if first is not item and first.amount is not None and item.amount is not None:
        alike[signature] = replace(first, amount=first.amount + item.amount)


def _without_repeats(items: list[_Contribution], kept: int) -> list[_Contribution]:
    """Put the unset group in place of several groups, in each grouping from number `kept` on."""
    values: dict[int, set[Segments]] = {}
    for item in items:
        for index, groups in item.groups.items():
            values.setdefault(index, set()).update(groups)
    unset = {i: [(UNSET,)] for i, found in values.items() if i >= kept and len(found) > 1}
    alike: dict[Hashable, _Contribution] = {}
    for item in items:
        _merge(alike, replace(item, groups=item.groups | unset))
    return list(alike.values())


def _is_misaligned(entity: View, nested: Field) -> bool:
    """Whether NDB's default format has stored a structured value for only some items of a list.

    That format keeps `lines.coupon.code` for the items that have a coupon, and a null in
    `lines.coupon` for each of the others. Neither list says which items those were, so the first
    item reads as having both.
    """
    first = entity.holding(nested)
    return first is not None and nested.name in first.properties and bool(nested.unflatten(first))
