"""A rule: which entities count (conditions), in which groups (dimensions), by how much (measure).

A tracked property is shorthand for one rule, and an aggregate for one or two.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import Any, NamedTuple, Protocol

from .fields import Field
from .views import Converter, Problem, View

Segments = tuple[str, ...]
"""One group of a dimension, as it is spelled in a name. A date has three segments."""

Shares = dict[tuple[str, Hashable], int]
"""What an entity adds to each counter, by the counter's name and the source of the amount.

Each source adds to a counter once, however many of the entity's values lead there.
"""

_WAYS_PER_GROUP = 20
"""Lists multiply before repeats are dropped. This bounds that work for a rule with `max_groups`."""


@dataclass(frozen=True)
class Condition:
    """Holds if any value of a field passes a test, or with `negated`, if none does."""

    field: Field
    test: Converter[bool]
    unset_passes: bool = False
    negated: bool = False

    def holds(self, view: View) -> bool:
        results = view.convert(self.field, self.test)
        return (any(results) if results else self.unset_passes) != self.negated


class Dimension(Protocol):
    """Sorts entities into groups."""

    @property
    def fields(self) -> Sequence[Field]: ...

    @property
    def can_fail(self) -> bool:
        """Whether NDB lets a program put a value that has no group."""

    def groups(self, view: View) -> Sequence[Segments]:
        """With none, the entity is not counted."""


@dataclass(frozen=True)
class Measure:
    """Adds up what `amount` makes of a field's values. An entity that has none is not counted."""

    field: Field
    amount: Converter[int]
    can_fail: bool = False


class Family(Protocol):
    """A family of counter names."""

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


class Naming(Family, Protocol):
    """The family that a rule puts entities in."""

    def names(self, groups: Sequence[Segments]) -> Iterable[str]:
        """The counters for one group of each dimension."""


class Declared(NamedTuple):
    """How the catalog knows a rule. Its `Declaration` says what each field means."""

    name: str
    source: str
    fingerprint: str
    definition: dict[str, Any] | None = None


class Rule:
    """Puts entities in counters. With no measure, each entity counts 1."""

    def __init__(
        self,
        label: str,
        naming: Naming,
        declared: Declared,
        *,
        conditions: Sequence[Condition] = (),
        dimensions: Sequence[Dimension] = (),
        measure: Measure | None = None,
        max_groups: int | None = None,
    ) -> None:
        self.label, self.naming, self.max_groups = label, naming, max_groups
        self.declared = declared
        self.conditions, self.dimensions, self.measure = conditions, dimensions, measure
        self.fields = [
            *(condition.field for condition in conditions),
            *(field for dimension in dimensions for field in dimension.fields),
            *([measure.field] if measure else []),
        ]
        self._lists = list(dict.fromkeys(each for field in self.fields for each in field.lists))
        self._fallible = [dimension for dimension in dimensions if dimension.can_fail]
        multiplies = self._lists or any(field.shape.repeated for field in self.fields)
        self._can_overflow = bool(max_groups and multiplies)
        self.can_fail = bool(self._can_overflow or self._fallible or (measure and measure.can_fail))
        """Whether a put has to be checked for values that this rule cannot count."""

    def check(self, entity: View) -> None:
        """Have the view note each value that cannot be counted, even if a condition fails."""
        if self._can_overflow and not self.shares(entity) and entity.problems:
            return
        for view in self._views(entity) if self._lists else (entity,):
            if self.measure and self.measure.can_fail:
                view.convert(self.measure.field, self.measure.amount)
            for dimension in self._fallible:
                dimension.groups(view)

    def shares(self, entity: View) -> Shares:
        shares: Shares = {}
        ways_left = self.max_groups * _WAYS_PER_GROUP if self.max_groups else math.inf
        for view in self._views(entity) if self._lists else (entity,):
            share = self._share(view)
            choices = [dimension.groups(view) for dimension in self.dimensions] if share else ()
            ways_left -= math.prod(map(len, choices)) or 1
            if ways_left < 0:
                return self._too_many_groups(entity)
            if share:
                source, amount = share
                for groups in product(*choices):
                    for name in self.naming.names(groups):
                        shares[name, source] = amount
        limit = self.max_groups
        if limit and len(shares) > limit and len({name for name, _ in shares}) > limit:
            return self._too_many_groups(entity)
        return shares

    def _views(self, entity: View) -> Iterable[View]:
        """One view for each way to choose an item from every list. An empty list gives None."""
        lists: list[list[Any]] = [entity.items(each) or [None] for each in self._lists]
        for chosen in product(*lists):
            yield entity.choose(dict(zip(self._lists, chosen, strict=True)))

    def _share(self, view: View) -> tuple[Hashable, int] | None:
        """The source and the amount that a view adds to each of its groups, if it counts at all."""
        for condition in self.conditions:
            if not condition.holds(view):
                return None
        if self.measure is None:
            return None, 1  # All counts share this source, so an entity is in a counter once.
        field = self.measure.field
        amounts = view.convert(field, self.measure.amount)
        item = view.chosen[field.lists[0]] if field.lists else None
        return ((self, id(item)), sum(amounts)) if amounts else None

    def _too_many_groups(self, entity: View) -> Shares:
        error = OverflowError(f"an entity may be in {self.max_groups:,} groups of one aggregate")
        entity.problems.append(Problem(self.label, None, error))
        return {}
