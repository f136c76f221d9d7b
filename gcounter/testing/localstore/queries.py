"""Running a plan: walk one index, test the other filters on each entity, and cut a batch."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from . import limits, metadata
from .encoding import KEY, LAST, SCATTER, digest, encode_key, encode_value, indexed_values
from .errors import invalid, unimplemented
from .messages import EntityResult, Message
from .plans import Plan, Span
from .tables import Snapshot

FROM_INDEX = 18  # The `meaning` of a timestamp that a projection gives as microseconds.


class Row(NamedTuple):
    """One match: the value that it sorts by, its key, and its serialized EntityResult."""

    value: bytes  # Empty when the query is in key order.
    key: bytes
    result: bytes = b""


def run(snapshot: Snapshot, plan: Plan, query: Message, batch: Message) -> None:
    """Fill `batch` with the query's next results."""
    tag = _cursor_tag(plan)
    start, end = _position(query.start_cursor, tag), _position(query.end_cursor, tag)
    limit = query.limit.value if query.HasField("limit") else None
    results, size = batch.entity_results, 0
    batch.entity_result_type = _result_type(plan)
    batch.end_cursor = query.start_cursor or tag
    batch.more_results = batch.NO_MORE_RESULTS
    for row in _matches(snapshot, plan, start, once_each=True):
        cursor = tag + len(row.value).to_bytes(2) + row.value + row.key
        if query.end_cursor and (not end or _follows(plan, row, end)):
            batch.more_results = batch.MORE_RESULTS_AFTER_CURSOR
            break
        if batch.skipped_results < query.offset:
            batch.skipped_results += 1
            batch.skipped_cursor = cursor
        elif len(results) == limit:
            batch.more_results = batch.MORE_RESULTS_AFTER_LIMIT
            break
        else:
            result = results.add(cursor=cursor)
            result.MergeFromString(row.result)
            if plan.projection:
                _project(result.entity, plan.projection)
            size += len(cursor) + (result.ByteSize() if plan.projection else len(row.result))
            if limits.reply_is_overfull(len(results), size):
                del results[-1]
                batch.more_results = batch.NOT_FINISHED
                break
        batch.end_cursor = cursor


def entries(snapshot: Snapshot, plan: Plan, query: Message) -> Iterator[Row]:
    """The matches between the query's cursors. Sorting by a list gives one for each value."""
    tag = _cursor_tag(plan)
    start, end = _position(query.start_cursor, tag), _position(query.end_cursor, tag)
    rows = _matches(snapshot, plan, start, once_each=False)
    if query.end_cursor:
        return itertools.takewhile(lambda row: end and not _follows(plan, row, end), rows)
    return rows


def count(snapshot: Snapshot, plan: Plan, query: Message, up_to: int) -> int:
    """How many rows `entries` gives. SQLite counts them itself if they are one index range."""
    if not (query.start_cursor or query.end_cursor) and (found := _sole_range(plan)):
        prefix, span = found
        return snapshot.count(prefix + span.low, prefix + span.high, up_to)
    return sum(1 for _ in itertools.islice(entries(snapshot, plan, query), up_to))


def _sole_range(plan: Plan) -> tuple[bytes, Span] | None:
    """The prefix and span of the index entries that match, if no filter is left to test."""
    if plan.is_metadata or plan.order == SCATTER or set(plan.projection) - {KEY, plan.order}:
        return None
    match plan.equalities:
        case [] if plan.order == KEY:
            return plan.index(KEY), plan.keys
        case [] if plan.keys == Span():
            return plan.index(plan.order), plan.values
        case [(name, values)] if plan.order == KEY and name != KEY and len(values) == 1:
            return plan.index(name) + min(values), plan.keys
    return None


def _cursor_tag(plan: Plan) -> bytes:
    """The start of each of the plan's cursors, which tells them from another query's."""
    return digest(*plan.partition, plan.kind, plan.order, f"{plan.descending}")


def _position(cursor: bytes, tag: bytes) -> Row | None:
    """The row that a cursor comes after, or None for the beginning."""
    if cursor in (b"", tag):
        return None
    if not cursor.startswith(tag):
        raise invalid("The cursor does not belong to this query.")
    rest = cursor.removeprefix(tag)
    cut = 2 + int.from_bytes(rest[:2])
    return Row(rest[2:cut], rest[cut:])


def _follows(plan: Plan, row: Row, other: Row) -> bool:
    if row.value != other.value:
        return (row.value < other.value) == plan.descending
    return row.key != other.key and (row.key < other.key) == plan.keys_descending


def _matches(
    snapshot: Snapshot, plan: Plan, start: Row | None, *, once_each: bool
) -> Iterator[Row]:
    if plan.is_metadata or plan.order == SCATTER:
        return _without_an_index(snapshot, plan, start)
    equalities = list(plan.equalities)
    if plan.order == KEY:
        name, values = next((each for each in equalities if each[0] != KEY), (KEY, {b""}))
        if name != KEY:
            equalities.remove((name, values))
        rows = _in_key_order(snapshot, plan, name, values, start)
    else:
        rows = _in_value_order(snapshot, plan, start)
    if equalities or plan.order != KEY or set(plan.projection) - {KEY}:
        return (row for row in rows if _passes(plan, equalities, row, once_each=once_each))
    return rows


def _without_an_index(snapshot: Snapshot, plan: Plan, start: Row | None) -> Iterator[Row]:
    """Metadata and the scatter sample are small, so each batch works them out and sorts them."""
    if plan.is_metadata:
        results = metadata.results(snapshot, plan.partition, plan.kind)
        rows = [Row(b"", encode_key(each.entity.key), each.SerializeToString()) for each in results]
    else:
        index = plan.index(KEY)
        sample = snapshot.sample(index + plan.keys.low, index + plan.keys.high)
        rows = [
            Row(rank.to_bytes(4), entry[-size:], result) for rank, entry, size, result in sample
        ]
    for row in sorted(rows, reverse=plan.descending):
        wanted = row.key in plan.keys and all(row.key in keys for _, keys in plan.equalities)
        if wanted and (not start or _follows(plan, row, start)):
            yield row


def _in_key_order(
    snapshot: Snapshot, plan: Plan, name: str, values: set[bytes], start: Row | None
) -> Iterator[Row]:
    keys = replace(plan.keys)
    if start and plan.descending:
        keys.narrow(high=start.key)
    elif start:
        keys.narrow(low=start.key + b"\x00")
    index = plan.index(name)
    scans = [_scan(snapshot, index + value, keys, reverse=plan.descending) for value in values]
    if len(scans) == 1:
        return scans[0]
    merged = heapq.merge(*scans, reverse=plan.descending)
    return (row for row, _ in itertools.groupby(merged))


def _in_value_order(snapshot: Snapshot, plan: Plan, start: Row | None) -> Iterator[Row]:
    index = plan.index(plan.order)
    span = replace(plan.values)
    if start and plan.descending:
        span.narrow(high=start.value + (start.key if plan.keys_descending else LAST))
    elif start:
        span.narrow(low=start.value + (b"" if plan.keys_descending else start.key))
    rows = _scan(snapshot, index, span, reverse=plan.descending)
    if plan.descending != plan.keys_descending:  # The scan gives equal values' keys backwards.
        ties = itertools.groupby(rows, attrgetter("value"))
        rows = (row for _, tied in ties for row in reversed(list(tied)))
    return itertools.dropwhile(lambda row: start and not _follows(plan, row, start), rows)


def _scan(snapshot: Snapshot, prefix: bytes, span: Span, *, reverse: bool) -> Iterator[Row]:
    for entry, size, result in snapshot.scan(
        prefix + span.low, prefix + span.high, reverse=reverse
    ):
        yield Row(entry[len(prefix) : -size], entry[-size:], result)


def _passes(
    plan: Plan, equalities: list[tuple[str, set[bytes]]], row: Row, *, once_each: bool
) -> bool:
    """Test the filters that the walked index does not cover."""
    wanted = {plan.order, *plan.projection, *dict(equalities)}
    held = {KEY: {row.key}}
    for name, value in indexed_values(EntityResult.FromString(row.result).entity):
        if name in wanted:
            held.setdefault(name, set()).add(encode_value(value))
    if row.key not in plan.keys or not wanted <= held.keys():
        return False
    if any(held[name].isdisjoint(values) for name, values in equalities):
        return False
    if plan.order == KEY or not once_each:
        return True
    # A list has an index entry for each value. Return its entity only at the first one in range.
    first = max if plan.descending else min
    return row.value == first(v for v in held[plan.order] if v in plan.values)


def _result_type(plan: Plan) -> Message:
    if not plan.projection:
        return EntityResult.FULL
    return EntityResult.KEY_ONLY if plan.projection == [KEY] else EntityResult.PROJECTION


def _project(entity: Message, names: list[str]) -> None:
    properties = entity.properties
    for name in set(names) - {KEY}:
        if name not in properties or properties[name].HasField("array_value"):
            raise unimplemented("projections of lists or of embedded entities")
        if (value := properties[name]).HasField("timestamp_value"):
            value.integer_value = value.timestamp_value.ToMicroseconds()
            value.meaning = FROM_INDEX
    for name in set(properties).difference(names):
        del properties[name]
