"""An aggregate as a reader sees it, with or without its model, and the names of its counters."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from .._names import AGGREGATES, is_within
from .._ndb import contexts
from . import segments, words
from .functions import FUNCTIONS, Function, FunctionName
from .levels import Level, one_form
from .rules import Segments
from .slugs import escape
from .subtrees import Subtree

_ZERO_MARK_PART = "amounts of 0 or less"


@dataclass(frozen=True)
class Definition:
    """What an aggregate counts, and by what."""

    name: str
    function: FunctionName
    model: str
    of: str | None
    places: int | None
    where: Sequence[str]
    """Each condition as text, such as `price > 0`."""
    levels: Sequence[Level]
    fingerprint: str
    """Differs between two declarations whenever their results could."""
    rows: str
    """The version suffix in its counter names. It is the fingerprint, except after an upgrade."""

    def at(self, rows: str) -> Self:
        """The same aggregate, with its counters under `name@rows`."""
        return self if rows == self.rows else dataclasses.replace(self, rows=rows)

    @property
    def title(self) -> str:
        """Such as "Sum of Order.price where status = 'paid'"."""
        subject = f"{self.model}.{self.of}" if self.of else self.model
        condition = f" where {' and '.join(self.where)}" if self.where else ""
        return f"{self.function.capitalize()} of {subject}{condition}"

    @property
    def aggregator(self) -> Function:
        """The object that `function` names."""
        return FUNCTIONS[self.function]

    @functools.cached_property
    def top(self) -> str:
        """The name that all its counters lie under. Two versions never share a row."""
        return f"{AGGREGATES}:{escape(self.name)}@{self.rows}"

    @functools.cached_property
    def trees(self) -> list[str]:
        """The top counter of each tree of groups. An average has one for sums, one for counts."""
        return [f"{self.top}:{part}" if part else self.top for part in self.aggregator.parts]

    def result(self, values: Sequence[int]) -> Any:
        """A group's result, from its counter in each tree."""
        return self.aggregator.result(values, self.places)


class AggregateFamily(Subtree):
    """The counters of an aggregate."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition.top)
        self.definition = definition
        self._room = definition.levels[0].room if definition.levels else 0

    def names(self, tree: str, groups: Sequence[Segments]) -> list[str]:
        """An entity's counters in one tree: that of its own group, and each one above it."""
        name, surely_fits = tree, self._room // 4  # A character has up to 4 bytes.
        names = [name]
        for group in groups:
            for segment in group:
                if len(segment) > surely_fits:
                    segment = segments.shorten(segment, self._room)
                name = f"{name}:{segment}"
                names.append(name)
        return names

    def show(self, name: str, value: int) -> tuple[str, int | Decimal]:
        """Such as `revenue['hats'][2026]` and 59.97. An average has a sum and a count."""
        definition, (part, steps) = self.definition, self._parse(name)
        label = definition.name + "".join(f"[{level.load(stored)!r}]" for level, stored in steps)
        places = None if part == _ZERO_MARK_PART else definition.places
        shown = definition.aggregator.show(part, value, places)
        return f"{label} ({part})" if part else label, shown

    def group_of(self, name: str) -> list[str]:
        _, steps = self._parse(name)
        return [self.definition.name, *(words.word_of(*step) for step in steps)]

    def has_other_number_form(self, name: str) -> bool:
        """Whether a counter spells a number as only 2.0.0 did, which kept 4 and 4.0 apart.

        No read finds such a counter by its value, so the aggregate has to be counted again.
        """
        _, steps = self._parse(name)
        return any(
            type(one_form(stored, floats=level.type == "float")) is not type(stored)
            for level, stored in steps
            if level.role == "value"
        )

    def _parse(self, name: str) -> tuple[str, list[tuple[Level, Any]]]:
        """The part that a counter belongs to, and the level and value of each of its segments."""
        trees = zip(self.definition.aggregator.parts, self.definition.trees, strict=True)
        part, tree = next((part, tree) for part, tree in trees if is_within(name, tree))
        home, levels = contexts.current_partition(), list(self.definition.levels)
        steps: list[tuple[Level, Any]] = []
        for segment in name.removeprefix(tree).split(":")[1:]:
            if not levels:  # Only a `ZERO_MARK` lies below the last level.
                return _ZERO_MARK_PART, steps
            level = levels.pop(0)
            steps.append((level, level.read(segment, home)))
            while segment == segments.UNSET and levels and levels[0].continues_a_date:
                del levels[0]  # An unset date has no month or day.
        return part, steps
