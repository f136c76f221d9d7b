"""`Selection`: the groups of one dimension that pass a filter, as ranges of their keys."""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass

Range = tuple[str, str]
"""The keys from the first text up to, but not including, the second."""

END = "~"
"""Sorts after every key, as a key starts with a letter or with punctuation below the letters."""


@dataclass(frozen=True)
class Selection:
    """A set of keys."""

    bounds: tuple[str, ...]
    """The starts and ends of its ranges, in turn. They rise strictly."""

    @classmethod
    def of(cls, *ranges: Range) -> "Selection":
        """The union of some ranges."""
        bounds: list[str] = []
        for low, high in sorted(each for each in ranges if each[0] < each[1]):
            if bounds and low <= bounds[-1]:
                bounds[-1] = max(bounds[-1], high)
            else:
                bounds += low, high
        return cls(tuple(bounds))

    @property
    def ranges(self) -> list[Range]:
        return _pairs(self.bounds)

    def __invert__(self) -> "Selection":
        return Selection.of(*_pairs(["", *self.bounds, END]))

    def __and__(self, other: "Selection") -> "Selection":
        return ~Selection.of(*(~self).ranges, *(~other).ranges)

    def contains(self, keys: Range) -> bool:
        passed = bisect.bisect_right(self.bounds, keys[0])
        return passed % 2 == 1 and keys[1] <= self.bounds[passed]

    def overlaps(self, keys: Range) -> bool:
        passed = bisect.bisect_right(self.bounds, keys[0])
        return passed % 2 == 1 or (passed < len(self.bounds) and self.bounds[passed] < keys[1])


def _pairs(bounds: Iterable[str]) -> list[Range]:
    each = iter(bounds)
    return list(zip(each, each, strict=True))


EVERYTHING = Selection.of(("", END))
