"""Planning a job's scan: what it has to read, how much that is, and how to share it out."""

import math
from collections.abc import Sequence
from itertools import pairwise

from google.api_core.exceptions import DeadlineExceeded

from .._errors import StoreUnavailable
from .._names import common_ancestor, parent_of
from .._ndb import blocks
from .._ndb.queries import key_order, key_range, keys_only, of_kind, order_by
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Key, Query
from .._storage import layout
from .._storage.totals import starting_with
from .scopes import Scope
from .state import LEASE_SECONDS, Part, Range

SMALL = 5000
"""A read that needs a build of up to so many entities does it on the spot."""
MOST_COUNTED = 5_000_000
"""Datastore may time out in counting more rows of one kind."""
_ROWS_IN_MEMORY = 4 * SMALL
ROWS_PER_PART = 2500
MOST_PARTS = 128

_ENOUGH_PARTS = 16
"""Each part has a price, so there are more only if they would be large."""
_LARGE_PART = 25_000
_SAMPLES_PER_PART = 32


def sources(scope: Scope) -> list[Range]:
    """The entities that feed a scope, and the rows that hold its counters, each exactly once."""
    queries = [of_kind(kind) for kind in scope.kinds]
    if scope.order.purpose == "recount":  # A damaged row is in no index, and may be anywhere.
        return [Range(query.SerializeToString()) for query in (*queries, of_kind(layout.KIND))]
    prefixes = {family.prefix for family in scope.families}
    queries += [
        starting_with(prefix)
        for prefix in sorted(prefixes)
        if not any(prefix.startswith(shorter) for shorter in prefixes - {prefix})
    ]
    shards = layout.at_nodes([common_ancestor(list(map(parent_of, prefixes)))])
    ranges = [Range(query.SerializeToString()) for query in queries]
    return [*ranges, Range(shards.SerializeToString(), shards_only=True)]


def is_small(snapshot: Snapshot, scope: Scope) -> Task[bool]:
    counts = [snapshot.count(of_kind(kind), up_to=SMALL + 1) for kind in scope.kinds]
    return sum((yield from snapshot.together(counts))) <= SMALL


def sizes(snapshot: Snapshot, ranges: Sequence[Range]) -> Task[list[int]]:
    return (yield from snapshot.together([_size(snapshot, each) for each in ranges]))


def _size(snapshot: Snapshot, range_: Range) -> Task[int]:
    """One that cannot be counted within the job's lease is taken to be huge."""
    try:
        with blocks.time_limit(LEASE_SECONDS * 2 / 3):
            return (yield from snapshot.count(Query.FromString(range_.query), MOST_COUNTED))
    except StoreUnavailable as error:
        if isinstance(error.cause, DeadlineExceeded):
            return MOST_COUNTED
        raise


def fit_in_memory(scope: Scope, rows: Sequence[int]) -> bool:
    """Whether to try a job in one step, given the size of each of its sources."""
    return sum(rows[: len(scope.kinds)]) <= SMALL and sum(rows) <= _ROWS_IN_MEMORY


def share_out(snapshot: Snapshot, ranges: Sequence[Range], rows: Sequence[int]) -> Task[list[Part]]:
    """Split the large kinds by key. All that cannot be split, or need not be, is the first part."""
    total = sum(rows)
    enough = min(total / _ENOUGH_PARTS, _LARGE_PART)
    rows_per_part = max(ROWS_PER_PART, enough, total / (MOST_PARTS - 1))
    parts = [Part([])]
    for each, size in zip(ranges, rows, strict=True):
        query, number = Query.FromString(each.query), math.floor(size / rows_per_part)
        can_split = number > 1 and not query.HasField("filter")
        if edges := (yield from _edges(snapshot, query, number)) if can_split else []:
            pieces = (between(query, *ends) for ends in pairwise([None, *edges, None]))
            parts += [Part([Range(piece.SerializeToString())]) for piece in pieces]
        else:
            parts[0].ranges.append(each)
    return parts


def _edges(snapshot: Snapshot, query: Query, number: int) -> Task[list[Key]]:
    """Keys that cut a kind into about equal pieces. Not every store gives the random sample."""
    sample = keys_only(order_by(query, "__scatter__"))
    scan, keys = snapshot.query(sample, number * _SAMPLES_PER_PART), []
    while scan.has_more:
        keys += [result.entity.key for result in (yield from scan.next_batch())]
    keys.sort(key=key_order)
    places = {len(keys) * index // number for index in range(1, number)} if keys else set()
    return [keys[place] for place in sorted(places)]


def between(query: Query, low: Key | None, high: Key | None) -> Query:
    return key_range(query.kind[0].name, low, high)
