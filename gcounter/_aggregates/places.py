"""Where a group is in its aggregate."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._errors import InvalidArgument
from .._names import check_str
from .._ndb import contexts
from .._ndb.wire import Partition
from .._rules import words
from .._rules.definitions import Definition
from .._rules.levels import LAST_OF_PERIOD, Level, is_date

_MONTH_OR_DAY = re.compile(r"\s*(\d{4})[-/](\d\d?)(?:[-/](\d\d?))?\s*")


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
    def at(cls, definition: Definition, path: str) -> "Place":
        """The place of the segments that follow the top of a tree in a counter's name."""
        place, home = cls.top(definition), contexts.current_partition()
        for segment in path.split(":") if path else []:
            place = place.at_segment(segment, home)
        return place

    @property
    def above(self) -> "Place":
        place = Place.top(self.definition)
        for _, stored in self.steps[:-1]:
            place = place.at_stored(stored)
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
        if is_date(value) and self.next_level.role == "year":
            return self.below(value.year).below(value.month).below(value.day)
        return self.at_stored(self.next_level.accept(value))

    def at_word(self, word: str) -> "Place":
        check_str(word, "Each part of a path")
        if self.next_level.role == "year" and (parts := _MONTH_OR_DAY.fullmatch(word)):
            return functools.reduce(Place.at_word, filter(None, parts.groups()), self)
        return self.at_stored(words.group_of(self.next_level, word))

    def parse(self, word: str) -> Any:
        """The reader's value for a word. At any level of a `Day`, that may be a whole date."""
        check_str(word, "The text of a value")
        level = self.next_level
        if level.role in LAST_OF_PERIOD and not word.strip().isdecimal():
            parts = _MONTH_OR_DAY.fullmatch(word)
            if parts and parts[3]:
                word = "-".join(part.zfill(2) for part in parts.groups())
            level = Level(level.name, "value", "date")
        return level.load(words.read(level, word))

    def at_segment(self, segment: str, home: Partition) -> "Place":
        return self.at_stored(self.next_level.read(segment, home))

    def at_stored(self, stored: object) -> "Place":
        level = self.next_level
        passed = 3 if stored is None and level.role == "year" else 1  # No date, so no month or day.
        return Place(self.definition, (*self.steps, (level, stored)), self.levels[passed:])

    def path(self, home: Partition) -> str:
        """What follows the top of a tree in the name of this group's counter."""
        return "".join(":" + level.segment(stored, home) for level, stored in self.steps)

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
