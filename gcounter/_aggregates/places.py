"""Where a group is in its aggregate."""

import reprlib
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from .._errors import InvalidArgument
from .._names import check_text
from .._ndb import contexts
from .._ndb.wire import Partition
from .definitions import Definition
from .levels import Level


class Place(NamedTuple):
    """The stored values that lead to a group. It is the same place in every namespace."""

    definition: Definition
    steps: tuple[tuple[Level, Any], ...]
    levels: Sequence[Level]
    """Those that lie below."""

    @classmethod
    def top(cls, definition: Definition) -> "Place":
        return cls(definition, (), definition.levels)

    @classmethod
    def at(cls, definition: Definition, address: str) -> "Place":
        check_text(address, "An address", shortest=0)
        place, home = cls.top(definition), contexts.current_partition()
        try:
            for segment in address.split(":") if address else []:
                place = place.at_segment(segment, home)
            is_right = place.address() == address and bool(place.label)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            is_right = False
        if not is_right:
            raise InvalidArgument(f"{definition.name} has no group at {reprlib.repr(address)}.")
        return place

    @property
    def next_level(self) -> Level:
        if not self.levels:
            raise InvalidArgument(
                f"{self.label} has no groups below it: by has no more dimensions."
            )
        return self.levels[0]

    def below(self, value: object) -> "Place":
        """The place of a reader's value. A date is short for its year, month and day."""
        if type(value) is date and self.next_level.role == "year":
            return self.below(value.year).below(value.month).below(value.day)
        return self.at_stored(self.next_level.accept(value))

    def at_segment(self, segment: str, home: Partition) -> "Place":
        return self.at_stored(self.next_level.read(segment, home))

    def at_stored(self, stored: object) -> "Place":
        level = self.next_level
        passed = 3 if stored is None and level.role == "year" else 1  # No date, so no month or day.
        return Place(self.definition, (*self.steps, (level, stored)), self.levels[passed:])

    def path(self, home: Partition) -> str:
        """What follows the top of a tree in the name of this group's counter."""
        return "".join(":" + level.segment(stored, home) for level, stored in self.steps)

    def address(self) -> str:
        return self.path(contexts.current_partition()).removeprefix(":")

    @property
    def value(self) -> Any:
        level, stored = self.steps[-1]
        return level.load(stored)

    @property
    def values(self) -> list[Any]:
        return [level.load(stored) for level, stored in self.steps]

    @property
    def label(self) -> str:
        """Such as `revenue['hats'][2026]`."""
        return self.definition.name + "".join(f"[{value!r}]" for value in self.values)
