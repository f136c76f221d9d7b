"""The rows of a query. This is where filters, orders and projections get their meaning.

Datastore answers a query from an index with a column for each of its orders. An entity has a row
there for each combination of its values, so none if a property is absent, and several for a list.
"""

import contextlib
import itertools
from typing import NamedTuple

from .encoding import KEY, encode_key, encode_value, indexed_values
from .messages import EntityResult, Message
from .plans import Plan, Span

FROM_INDEX = 18  # The `meaning` of every value that a projection gives.

Position = tuple[bytes, ...]  # An encoded value for each of the plan's orders.

_INVERT = bytes(reversed(range(256)))


class Row(NamedTuple):
    position: Position
    result: bytes  # A serialized EntityResult.


def sort_key(plan: Plan, position: Position) -> bytes:
    """Bytes that rise in the query's order. The end mark puts a key before its descendants."""
    return b"".join(
        (value + b"\x00").translate(_INVERT if order.descending else None)
        for order, value in zip(plan.orders, position, strict=True)
    )


def values_at(plan: Plan, position: Position, names: list[str]) -> Position:
    """The part of a position that is in the columns `names`."""
    columns = zip(plan.orders, position, strict=True)
    return tuple(value for order, value in columns if order.name in names)


def positions_of(plan: Plan, result: bytes, *, once_each: bool) -> list[Position]:
    """Where an entity's rows are, in order. There are none unless it passes every filter.

    With `once_each`, a row is left out if an earlier one gives the same result.
    """
    entity = EntityResult.FromString(result).entity
    held: dict[str, set[bytes]] = {name: set() for name in plan.properties()}
    for name, value in indexed_values(entity):
        if name in held:
            held[name].add(encode_value(value))
    held[KEY] = {key for key in [encode_key(entity.key)] if key in plan.keys}
    if any(held[name].isdisjoint(values) for name, values in plan.equalities):
        return []
    columns = []
    for name, descending in plan.orders:
        # A list is sorted by those of its values that the filters chose.
        chosen = held[name] & (plan.choices(name) or held[name])
        span = plan.ranges.get(name, Span())
        column = sorted((value for value in chosen if value in span), reverse=descending)
        is_shown = name in plan.projection or name in plan.distinct_on
        columns.append(column[:1] if once_each and not is_shown else column)
    return list(itertools.product(*columns))


def project(plan: Plan, position: Position, entity: Message) -> None:
    """Leave only the projected values that a row holds."""
    wanted = {
        (order.name, value)
        for order, value in zip(plan.orders, position, strict=True)
        if order.name in plan.projection and order.name != KEY
    }
    projected = type(entity)(key=entity.key)
    for name, value in indexed_values(entity) if wanted else ():
        if (name, encode_value(value)) in wanted:
            if value.HasField("timestamp_value"):
                value.integer_value = value.timestamp_value.ToMicroseconds()
            elif value.HasField("blob_value"):  # An index does not tell bytes from text.
                with contextlib.suppress(UnicodeDecodeError):
                    value.string_value = value.blob_value.decode()
            value.meaning = FROM_INDEX
            projected.properties[name].CopyFrom(value)
    entity.CopyFrom(projected)
