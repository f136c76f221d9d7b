"""Answering a query: its rows between two cursors, cut to one batch or counted."""

import itertools
from collections.abc import Iterator

from . import cursors, limits, scans
from .encoding import KEY
from .messages import EntityResult, Message
from .plans import Plan
from .rows import Row, project, values_at
from .tables import Snapshot


def run(snapshot: Snapshot, plan: Plan, query: Message, batch: Message) -> None:
    """Fill `batch` with the query's next results."""
    beginning, end = cursors.beginning(plan), cursors.read(plan, query.end_cursor)
    limit = query.limit.value if query.HasField("limit") else None
    results, size = batch.entity_results, 0
    batch.entity_result_type = _result_type(plan)
    batch.end_cursor = query.start_cursor or beginning
    batch.more_results = batch.NO_MORE_RESULTS
    for row in _after_start(snapshot, plan, query, once_each=True):
        cursor = beginning + cursors.spell(row.position)
        if query.end_cursor and (not end or end.is_before(plan, row.position)):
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
                project(plan, row.position, result.entity)
            size += len(cursor) + (result.ByteSize() if plan.projection else len(row.result))
            if limits.reply_is_overfull(len(results), size):
                del results[-1]
                batch.more_results = batch.NOT_FINISHED
                break
        batch.end_cursor = cursor


def entries(snapshot: Snapshot, plan: Plan, query: Message) -> Iterator[Row]:
    """The rows between the query's cursors. Sorting by a list gives one for each value."""
    rows = _after_start(snapshot, plan, query, once_each=False)
    if query.end_cursor:
        end = cursors.read(plan, query.end_cursor)
        return itertools.takewhile(lambda row: end and not end.is_before(plan, row.position), rows)
    return rows


def count(snapshot: Snapshot, plan: Plan, query: Message, up_to: int) -> int:
    """How many rows `entries` gives. SQLite counts them itself if they are one index range."""
    is_whole = not (query.start_cursor or query.end_cursor or plan.distinct_on)
    if is_whole and (found := scans.sole_range(plan)):
        prefix, span = found
        return snapshot.count(prefix + span.low, prefix + span.high, up_to)
    return sum(1 for _ in itertools.islice(entries(snapshot, plan, query), up_to))


def _after_start(
    snapshot: Snapshot, plan: Plan, query: Message, *, once_each: bool
) -> Iterator[Row]:
    start = cursors.read(plan, query.start_cursor)
    rows = scans.rows(snapshot, plan, start, once_each=once_each)
    if not plan.distinct_on:
        return rows
    # Rows that are not distinct are neighbours. The cursor's own group has had its row.
    given = start and values_at(plan, start.position, plan.distinct_on)
    groups = itertools.groupby(rows, lambda row: values_at(plan, row.position, plan.distinct_on))
    return (next(group) for values, group in groups if values != given)


def _result_type(plan: Plan) -> Message:
    if not plan.projection:
        return EntityResult.FULL
    return EntityResult.KEY_ONLY if plan.projection == [KEY] else EntityResult.PROJECTION
