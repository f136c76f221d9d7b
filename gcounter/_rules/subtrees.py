"""A family of counters that is all of one branch, and finding any family by its text."""

import functools
import re
from decimal import Decimal

from .._names import AGGREGATES, is_within, parent_of
from .rules import Family
from .templates import Template

_ALL_BELOW = "%*"
"""Ends a subtree's text. No template can hold it."""


class Subtree:
    """A name, and every name below it."""

    def __init__(self, top: str) -> None:
        self.prefix, self.text = top, top + _ALL_BELOW
        self.pattern = re.escape(top) + ("(?s::.*)?" if top else "(?s:.*)")

    def owns(self, name: str) -> bool:
        return is_within(name, self.prefix)

    def reaches(self, top: str) -> bool:
        return is_within(top, self.prefix) or is_within(self.prefix, top)

    def holds(self, other: Family) -> bool:
        """Whether every name of another family is in this one."""
        is_whole = isinstance(other, Subtree) or other.text == other.prefix
        return self.owns(other.prefix if is_whole else parent_of(other.prefix))

    def show(self, name: str, value: int) -> tuple[str, int | Decimal]:
        return name, value

    def group_of(self, name: str) -> list[str] | None:
        return None


@functools.lru_cache(maxsize=1000)
def family_of(text: str) -> Template | Subtree:
    """The names that a text stands for, whether or not this process declares them."""
    return Subtree(text.removesuffix(_ALL_BELOW)) if text.endswith(_ALL_BELOW) else Template(text)


@functools.lru_cache(maxsize=10_000)
def may_overlap(text: str, other_text: str) -> bool:
    """False only if no name belongs to both families."""
    one, other = family_of(text), family_of(other_text)
    if isinstance(one, Subtree):
        return other.reaches(one.prefix)
    return one.reaches(other.prefix) if isinstance(other, Subtree) else one.may_overlap(other)


def is_aggregate(family: Family) -> bool:
    return is_within(family.prefix, AGGREGATES)
