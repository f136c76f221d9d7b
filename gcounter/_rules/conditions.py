"""One entry of an aggregate's `where`, as plain data."""

import operator
from typing import Any, Literal

from .._ndb.wire import Partition
from . import segments
from .fields import Data, Field
from .rules import Test
from .views import View

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

NOWHERE = Partition("", "", "")
"""A placeholder partition that no key is in, for when `segments.spell` needs no real `home`."""


def sort_key(stored: Any) -> str:
    """Values compare as their segments do, except that 5 equals 5.0."""
    return segments.span(segments.spell(stored, NOWHERE))[0]


class Condition(Data, frozen=True):
    """Compares a field with some values. Equality is `in` with one value."""

    field: Field
    operator: Literal["in", "not in", "<", "<=", ">", ">="]
    values: tuple[str, ...]
    """The sort keys of the values to compare with, in order. `<`, `<=`, `>` and `>=` have one."""

    def compile(self) -> Test:
        return self._ordering() if self.operator in ORDERINGS else self._membership()

    def _membership(self) -> Test:
        wanted = frozenset(self.values)

        def is_wanted(field: Field, value: Any, view: View) -> bool:
            return sort_key(value) in wanted

        negated = self.operator == "not in"
        return Test(self.field, is_wanted, unset_passes=segments.UNSET in wanted, negated=negated)

    def _ordering(self) -> Test:
        compare, [bound] = ORDERINGS[self.operator], self.values

        def is_in_range(field: Field, value: Any, view: View) -> bool:
            key = sort_key(value)
            return key[0] == bound[0] and bool(compare(key, bound))  # The first letter is the type.

        return Test(self.field, is_in_range)
