"""Finding a query's rows in order, without reading many more entities than are asked for.

There is an index for each single property. A scan walks that of the query's first order, and sorts
the rows of the entities that tie there.
"""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from . import metadata
from .cursors import Cursor
from .encoding import KEY, LAST, SCATTER, partition_prefix
from .plans import Plan, Span
from .rows import Row, positions_of, sort_key
from .tables import Snapshot


class Entry(NamedTuple):
    """An index entry, with its entity's serialized EntityResult."""

    value: bytes
    key: bytes
    result: bytes


def rows(snapshot: Snapshot, plan: Plan, start: Cursor | None, *, once_each: bool) -> Iterator[Row]:
    """The query's rows after `start`. `once_each` is as for `positions_of`."""
    found: Iterable[Row]
    if plan.is_metadata:
        results = metadata.results(snapshot, plan.partition, plan.kind)
        found = _sorted(plan, (row for each in results for row in _rows_of(plan, each, once_each)))
    elif plan.orders[0].name == SCATTER:
        found = _sorted(plan, _scatter_sample(snapshot, plan))
    elif plan.orders[0].name == KEY:
        found = _in_key_order(snapshot, plan, start, once_each)
    else:
        found = _in_value_order(snapshot, plan, start, once_each)
    return itertools.dropwhile(lambda row: start and not start.is_before(plan, row.position), found)


def sole_range(plan: Plan) -> tuple[bytes, Span] | None:
    """The prefix and span of some index entries, if those are exactly the query's rows."""
    if not plan.kind or plan.is_metadata or any(span.holes for span in plan.ranges.values()):
        return None
    match list(dict(plan.orders)), plan.equalities:
        case [_], []:
            return plan.index(KEY), plan.keys
        case [_], [(name, values)] if name != KEY and len(values) == 1:
            return plan.index(name) + min(values), plan.keys
        case [name, _], [] if name not in (KEY, SCATTER) and plan.keys == Span():
            return plan.index(name), plan.ranges.get(name, Span())
    return None


def _rows_of(plan: Plan, result: bytes, once_each: bool) -> list[Row]:
    return [Row(position, result) for position in positions_of(plan, result, once_each=once_each)]


def _sorted(plan: Plan, found: Iterable[Row]) -> list[Row]:
    return sorted(found, key=lambda row: sort_key(plan, row.position))


def _scatter_sample(snapshot: Snapshot, plan: Plan) -> Iterator[Row]:
    index = plan.index(KEY)
    for rank, entry, size, result in snapshot.sample(index + plan.keys.low, index + plan.keys.high):
        key = entry[-size:]
        if key in plan.keys and all(key in keys for _, keys in plan.equalities):
            yield Row((rank.to_bytes(4), key), result)


def _in_key_order(
    snapshot: Snapshot, plan: Plan, start: Cursor | None, once_each: bool
) -> Iterator[Row]:
    """Walk the entries of the values that one filter asks for, or else those of all the keys."""
    reverse, keys = plan.orders[0].descending, replace(plan.keys)
    if start:
        _skip_to(keys, start.position[0], reverse)
    name, values = next((each for each in plan.equalities if each[0] != KEY), (KEY, {b""}))
    if plan.kind:
        scans = [_scan(snapshot, plan.index(name) + value, keys, reverse) for value in values]
    else:
        keys.narrow(prefix := partition_prefix(plan.partition), prefix + LAST)
        scans = [(Entry(b"", *each) for each in snapshot.entities(keys.low, keys.high))]
    # If the walk has applied every filter, there is no need to look inside the entities.
    is_exact = len(plan.orders) == 1 and len(plan.equalities) == (name != KEY) and not keys.holes
    for entry, _ in itertools.groupby(heapq.merge(*scans, reverse=reverse)):
        if is_exact:
            yield Row((entry.key,), entry.result)
        else:
            yield from _rows_of(plan, entry.result, once_each)


def _in_value_order(
    snapshot: Snapshot, plan: Plan, start: Cursor | None, once_each: bool
) -> Iterator[Row]:
    (name, reverse), second = plan.orders[:2]
    # The index breaks ties by key. If the query does too, its entries need no further sorting.
    indexed_columns = 2 if second == (KEY, reverse) else 1
    span = replace(plan.ranges.get(name, Span()))
    if choices := plan.choices(name):
        span.narrow(min(choices), max(choices) + LAST)
    if start:
        _skip_to(span, b"".join(start.position[:indexed_columns]), reverse)
    entries = _scan(snapshot, plan.index(name), span, reverse)
    for _, tied in itertools.groupby(entries, lambda entry: entry[:indexed_columns]):
        found = [
            row
            for entry in tied
            for row in _rows_of(plan, entry.result, once_each)
            if row.position[0] == entry.value  # Its other rows come up at their own entries.
        ]
        yield from _sorted(plan, found) if len(found) > 1 else found


def _skip_to(span: Span, prefix: bytes, reverse: bool) -> None:
    """Leave out what a scan would meet before the entries that start with `prefix`."""
    if reverse:
        span.narrow(high=prefix + LAST)
    else:
        span.narrow(low=prefix)


def _scan(snapshot: Snapshot, prefix: bytes, span: Span, reverse: bool) -> Iterator[Entry]:
    low, high = prefix + span.low, prefix + span.high
    for entry, size, result in snapshot.scan(low, high, reverse=reverse):
        yield Entry(entry[len(prefix) : -size], entry[-size:], result)
