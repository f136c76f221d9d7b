"""The library's own reads: lookups and queries that all see the database at one moment."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, overload

from google.api_core import exceptions as api
from google.cloud import ndb
from google.cloud.datastore_v1 import types

from .._errors import InvalidArgument, SnapshotExpired, StoreUnavailable
from . import contexts, ordering, queries, rpc, tasklets
from .messages import (
    LookupRequest,
    LookupResponse,
    RunAggregationQueryRequest,
    RunAggregationQueryResponse,
    RunQueryRequest,
    RunQueryResponse,
)
from .retries import retry
from .tasklets import T, Task
from .wire import EntityResult, Key, Partition, Query, describe, identity

QUERY_ROWS = 5000
"""The most rows that one batch of a query asks for."""
_BATCH_BYTES = 2**20
_BATCH_GROWTH = 20
_LOOKUP_KEYS = 1000
"""Datastore's limit for one lookup."""

_NOT_FINISHED = int(types.QueryResultBatch.MoreResultsType.NOT_FINISHED)
_NO_MORE = int(types.QueryResultBatch.MoreResultsType.NO_MORE_RESULTS)

_ABOUT_READ_TIME = re.compile("read[_ ]time|snapshot version", re.IGNORECASE)
"""Datastore refuses a read time with the same status codes as, for example, a missing index."""


class Snapshot:
    """Reads that all see one moment: a given time, a transaction's, or that of the first reply."""

    def __init__(
        self,
        partition: Partition,
        *,
        time: int | None = None,
        transaction: bytes = b"",
        retries: int | None = None,
        timeout: float | None = None,
    ) -> None:
        self.partition, self.transaction = partition, transaction
        self.time = None if transaction else time
        """In microseconds, by Datastore's clock. None in a transaction, or before any read."""
        self.unchecked: list[str] = []
        """Counters that must be 0 for a read to be right. Its first query fetches them too."""
        self.unstored: dict[str, int] = {}
        """Corrections that hold at this moment, but that no build has stored. Reads add them."""
        self._retries, self._timeout = retries, timeout

    @classmethod
    def for_exact_read(cls, time: int | None = None) -> "Snapshot":
        """A snapshot of the context's namespace, inside the context's transaction if it has one."""
        return cls(contexts.current_partition(), time=time, transaction=contexts.live_transaction())

    def together(self, reads: Sequence[Task[T]]) -> Task[list[T]]:
        """Run reads concurrently. If the time is not yet set, the first runs alone to set it."""
        if self.time is None and not self.transaction and reads:
            return [(yield from reads[0]), *(yield from tasklets.together(*reads[1:]))]
        return (yield from tasklets.together(*reads))

    @overload
    def lookup(self, keys: Iterable[Key]) -> Task[dict[bytes, EntityResult]]: ...
    @overload
    def lookup(
        self, keys: Iterable[Key], parse: Callable[[EntityResult], T]
    ) -> Task[dict[bytes, T]]: ...
    def lookup(
        self, keys: Iterable[Key], parse: Callable[[EntityResult], Any] = lambda result: result
    ) -> Task[dict[bytes, Any]]:
        """The rows that exist, each passed through `parse`, by the `identity` of their keys."""
        found = {}
        waiting = list(keys)
        while waiting:
            request = rpc.new_request(LookupRequest, self.partition, keys=waiting[-_LOOKUP_KEYS:])
            reply = yield from self.read(request)
            _check_all_answered(request, reply)
            found.update({identity(result.entity.key): parse(result) for result in reply.found})
            waiting[-_LOOKUP_KEYS:] = reply.deferred
        return found

    def query(
        self, query: Query, limit: float = math.inf, *, first_batch: int | None = None
    ) -> "Scan":
        """Start a query. With `first_batch`, batches start at that many rows and grow to 1 MiB."""
        request = rpc.new_request(RunQueryRequest, self.partition, query=query)
        self.partition.fill(request.partition_id)
        return Scan(self, request, limit, first_batch)

    def fetch(
        self, query: Query, parse: Callable[[EntityResult], T], limit: float = math.inf
    ) -> Task[list[T]]:
        """The results of a query, each passed through `parse`."""
        parsed: list[T] = []
        scan = self.query(query, limit)
        while scan.has_more:
            parsed += map(parse, (yield from scan.next_batch()))
        return parsed

    def exists(self, query: Query) -> Task[bool]:
        """Whether any row matches a query that has no projection. Datastore bills one read."""
        return any((yield from self.fetch(queries.keys_only(query), lambda _: True, limit=1)))

    def count(self, query: Query, up_to: int | None = None) -> Task[int]:
        """How many rows match a query. Datastore bills one read for each thousand."""
        count = {"up_to": {"value": up_to}} if up_to else {}
        counting = {"nested_query": query, "aggregations": [{"count": count, "alias": "rows"}]}
        request = rpc.new_request(
            RunAggregationQueryRequest, self.partition, aggregation_query=counting
        )
        self.partition.fill(request.partition_id)
        results = (yield from self.read(request)).batch.aggregation_results
        return sum(result.aggregate_properties["rows"].integer_value for result in results)

    @overload
    def read(self, request: LookupRequest) -> Task[LookupResponse]: ...
    @overload
    def read(self, request: RunQueryRequest) -> Task[RunQueryResponse]: ...
    @overload
    def read(self, request: RunAggregationQueryRequest) -> Task[RunAggregationQueryResponse]: ...
    def read(
        self, request: LookupRequest | RunQueryRequest | RunAggregationQueryRequest
    ) -> Task[Any]:
        """Make one read RPC at this snapshot, with retries."""

        def send(_: object = None) -> Task[Any]:
            return rpc.send(request, self._timeout)

        if self.transaction:
            request.read_options.transaction = self.transaction
            # No retries: after an error, the transaction's owner decides whether to run it again.
            return (yield from send())
        if self.time is None:
            yield from ordering.after_commits()
        else:
            request.read_options.read_time.FromMicroseconds(self.time)
        try:
            reply = yield from retry("read", send, retries=self._retries)
        except (api.FailedPrecondition, api.InvalidArgument) as error:
            if request.read_options.HasField("read_time") and _ABOUT_READ_TIME.search(str(error)):
                raise _refused_read_time(error.message) from error
            raise
        if self.time is None:
            dated = reply if isinstance(reply, LookupResponse) else reply.batch
            self.time = dated.read_time.ToMicroseconds()
        return reply


class Scan:
    """A running query, which fetches each batch while the caller works on the previous one.

    A task calls `next_batch()` while `has_more` is true. Code that may block simply iterates.

    Datastore may return a row again after a cursor, if the query is on a list property. Sort such
    a query by key: the scan then drops those repeats, and needs to remember only one key for it.
    """

    def __init__(
        self, snapshot: Snapshot, request: RunQueryRequest, limit: float, first_batch: int | None
    ) -> None:
        self._snapshot, self._request, self._rows_left = snapshot, request, limit
        self._batch_rows, self._batches_grow = first_batch or QUERY_ROWS, bool(first_batch)
        self._last_key: list[tuple[str, bool, int, str]] = []
        self._fetching: Any = self._fetch()

    @property
    def has_more(self) -> bool:
        return self._fetching is not None

    def next_batch(self) -> Task[Sequence[EntityResult]]:
        reply: RunQueryResponse = yield self._fetching
        batch, query = reply.batch, self._request.query
        received = len(batch.entity_results)
        results = self._without_repeats(batch.entity_results)
        self._rows_left -= len(results)
        is_full = received == query.limit.value and batch.more_results != _NO_MORE
        more = is_full or batch.more_results == _NOT_FINISHED
        query.start_cursor = batch.end_cursor or query.start_cursor
        if self._batches_grow and received:
            fitting = _BATCH_BYTES * received // batch.ByteSize()
            self._batch_rows = max(min(fitting, self._batch_rows * _BATCH_GROWTH, QUERY_ROWS), 1)
        self._fetching = self._fetch() if more and self._rows_left > 0 else None
        return results

    def __iter__(self) -> Iterator[EntityResult]:
        while self.has_more:
            yield from tasklets.run(self.next_batch())

    def _without_repeats(self, results: Sequence[EntityResult]) -> Sequence[EntityResult]:
        if self._last_key:
            results = [r for r in results if queries.key_order(r.entity.key) > self._last_key]
        if results and queries.is_sorted_by_key(self._request.query):
            self._last_key = queries.key_order(results[-1].entity.key)
        return results

    def _fetch(self) -> ndb.Future:
        self._request.query.limit.value = int(min(self._rows_left, self._batch_rows))
        return tasklets.start(self._snapshot.read(self._request))


def _refused_read_time(reason: str) -> Exception:
    if "future" in reason:  # Every other read time has come from Datastore itself.
        return InvalidArgument(f"This cursor is damaged, or is from another database. ({reason})")
    return SnapshotExpired(
        "The snapshot can no longer be read: Datastore keeps one for an hour. "
        "Start again with no cursor. A recount needs more workers, or point-in-time "
        f"recovery on the database. ({reason})"
    )


def _check_all_answered(request: LookupRequest, reply: LookupResponse) -> None:
    """A key is absent only if Datastore says so. Assuming it could count an entity twice."""
    answered = {identity(result.entity.key) for result in (*reply.found, *reply.missing)}
    answered.update(map(identity, reply.deferred))
    for key in request.keys:
        if identity(key) not in answered:
            cause = api.DataLoss(f"The lookup's reply does not mention {describe(key)}.")
            raise StoreUnavailable("Could not read", cause)
