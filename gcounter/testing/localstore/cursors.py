"""A cursor: the place just after one row of a query."""

from typing import NamedTuple

from .encoding import digest
from .errors import invalid
from .plans import Plan
from .rows import Position, sort_key

_LENGTH_BYTES = 2


class Cursor(NamedTuple):
    """The same query in reverse may use a cursor too. For that one, it is just before the row."""

    position: Position
    is_reversed: bool

    def is_before(self, plan: Plan, position: Position) -> bool:
        if position == self.position:
            return self.is_reversed
        return sort_key(plan, self.position) < sort_key(plan, position)


def beginning(plan: Plan, *, reverse: bool = False) -> bytes:
    """The cursor before the first row. All the others start with it, so they name their query."""
    columns = [f"{name} {descending != reverse}" for name, descending in plan.orders]
    return digest(*plan.partition, plan.kind, *columns)


def spell(position: Position) -> bytes:
    """What follows `beginning` in a row's cursor."""
    return b"".join([len(value).to_bytes(_LENGTH_BYTES) + value for value in position])


def read(plan: Plan, cursor: bytes) -> Cursor | None:
    """None stands for the beginning."""
    forwards, backwards = beginning(plan), beginning(plan, reverse=True)
    if cursor in (b"", forwards):
        return None
    position, rest = [], cursor[len(forwards) :]
    while rest:
        end = _LENGTH_BYTES + int.from_bytes(rest[:_LENGTH_BYTES])
        position.append(rest[_LENGTH_BYTES:end])
        rest = rest[end:]
    if not cursor.startswith((forwards, backwards)) or len(position) != len(plan.orders):
        raise invalid("The cursor does not belong to this query.")
    return Cursor(tuple(position), cursor.startswith(backwards))
