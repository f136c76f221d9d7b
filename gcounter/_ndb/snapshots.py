"""The library's own reads: lookups and queries that all see one moment."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from google.api_core import exceptions as api
from google.cloud import ndb
from google.cloud.datastore_v1 import types

from .._errors import SnapshotExpired, StoreUnavailable
from . import contexts, ordering, rpc, tasklets
from .retries import RETRIABLE, Retries
from .tasklets import T, Task
from .wire import Key, Message, Partition, describe, identity

QUERY_ROWS = 5000
_BATCH_BYTES = 2**20
_GROWTH = 20
_LOOKUP_KEYS = 1000

_NOT_FINISHED = int(types.QueryResultBatch.MoreResultsType.NOT_FINISHED)
_NO_MORE = int(types.QueryResultBatch.MoreResultsType.NO_MORE_RESULTS)


class Snapshot:
    """Reads that all see one moment: that of the first reply, or of a transaction."""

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
        """In microseconds, by Datastore's clock. A transaction has none."""
        self.unstored: dict[str, int] = {}
        """Corrections that hold at this moment, but that no build has stored. Reads add them."""
        self._retries, self._timeout = retries, timeout

    @classmethod
    def for_exact_read(cls, time: int | None = None) -> "Snapshot":
        """The context's namespace, seen through its transaction if it is in one."""
        return cls(contexts.current_partition(), time=time, transaction=contexts.live_transaction())

    def together(self, reads: Sequence[Task[T]]) -> Task[list[T]]:
        """Run reads of this snapshot side by side, once the first has settled its moment."""
        if self.time is None and not self.transaction and reads:
            return [(yield from reads[0]), *(yield from tasklets.together(*reads[1:]))]
        return (yield from tasklets.together(*reads))

    def lookup(
        self, keys: Iterable[Key], keep: Callable[[Message], Any] = lambda result: result
    ) -> Task[dict[bytes, Any]]:
        """What `keep` makes of the result for each key that exists, by the key's `identity`."""
        found = {}
        waiting = list(keys)
        while waiting:
            request = rpc.new_request("lookup", self.partition, keys=waiting[-_LOOKUP_KEYS:])
            reply = yield from self.read("lookup", request)
            _check_all_answered(request, reply)
            found.update({identity(result.entity.key): keep(result) for result in reply.found})
            waiting[-_LOOKUP_KEYS:] = reply.deferred
        return found

    def query(
        self, query: Message, limit: float = math.inf, *, first_batch: int | None = None
    ) -> "Scan":
        """Start a query. With `first_batch`, batches start at that size and grow by weight."""
        return Scan(self, self._new_query_request("run_query", query=query), limit, first_batch)

    def fetch(self, query: Message, parse: Callable[[Message], T]) -> Task[list[T]]:
        """What `parse` makes of each result of a query."""
        parsed: list[T] = []
        scan = self.query(query)
        while scan.has_more:
            parsed += map(parse, (yield from scan.next_batch()))
        return parsed

    def count(self, query: Message, up_to: int | None = None) -> Task[int]:
        """How many rows a query matches. Datastore bills one read for each thousand."""
        count = {"up_to": {"value": up_to}} if up_to else {}
        counting = {"nested_query": query, "aggregations": [{"count": count, "alias": "rows"}]}
        request = self._new_query_request("run_aggregation_query", aggregation_query=counting)
        reply = yield from self.read("run_aggregation_query", request)
        results = reply.batch.aggregation_results
        return sum(result.aggregate_properties["rows"].integer_value for result in results)

    def read(self, name: str, request: Message) -> Task[Message]:
        """Make one read RPC at this snapshot, with retries."""
        if self.transaction:
            request.read_options.transaction = self.transaction
            # Whoever began the transaction decides whether to run it again after an error.
            return (yield from rpc.send(name, request, self._timeout))
        if self.time is None:
            yield from ordering.after_commits()
        else:
            request.read_options.read_time.FromMicroseconds(self.time)
        retries = Retries("read", self._retries)
        while True:
            try:
                reply = yield from rpc.send(name, request, self._timeout)
            except RETRIABLE as error:
                yield ndb.sleep(retries.pause_after(error))
            except (api.FailedPrecondition, api.InvalidArgument) as error:
                if not request.read_options.HasField("read_time"):
                    raise
                raise SnapshotExpired(
                    "The snapshot can no longer be read: Datastore keeps one for an hour. "
                    "Start again with no cursor. A recount needs more workers, or point-in-time "
                    f"recovery on the database. ({error.message})"
                ) from error
            else:
                if self.time is None:
                    dated = reply if name == "lookup" else reply.batch
                    self.time = dated.read_time.ToMicroseconds()
                return reply

    def _new_query_request(self, name: str, **fields: Any) -> Message:
        request = rpc.new_request(name, self.partition, **fields)
        self.partition.fill(request.partition_id)
        return request


class Scan:
    """A running query. Each batch is fetched while the caller works on the one before.

    A task takes `next_batch()` while it `has_more`. Code that may block simply iterates.
    """

    def __init__(
        self, snapshot: Snapshot, request: Message, limit: float, first_batch: int | None
    ) -> None:
        self._snapshot, self._request, self._left = snapshot, request, limit
        self._rows, self._grows = first_batch or QUERY_ROWS, bool(first_batch)
        self._fetching: Any = self._fetch()

    @property
    def has_more(self) -> bool:
        return self._fetching is not None

    def next_batch(self) -> Task[Sequence[Message]]:
        batch, query = (yield self._fetching).batch, self._request.query
        results: Sequence[Message] = batch.entity_results
        self._left -= len(results)
        is_full = len(results) == query.limit.value and batch.more_results != _NO_MORE
        more = is_full or batch.more_results == _NOT_FINISHED
        query.start_cursor = batch.end_cursor or query.start_cursor
        if self._grows and results:
            fitting = _BATCH_BYTES * len(results) // batch.ByteSize()
            self._rows = max(min(fitting, self._rows * _GROWTH, QUERY_ROWS), 1)
        self._fetching = self._fetch() if more and self._left else None
        return results

    def __iter__(self) -> Iterator[Message]:
        while self.has_more:
            yield from tasklets.run(self.next_batch())

    def _fetch(self) -> ndb.Future:
        self._request.query.limit.value = min(self._left, self._rows)
        return tasklets.start(self._snapshot.read("run_query", self._request))


def _check_all_answered(request: Message, reply: Message) -> None:
    """A key is absent only if Datastore says so. Otherwise its entity could be counted twice."""
    answered = {identity(result.entity.key) for result in (*reply.found, *reply.missing)}
    answered.update(map(identity, reply.deferred))
    for key in request.keys:
        if identity(key) not in answered:
            cause = api.DataLoss(f"The lookup's reply does not mention {describe(key)}.")
            raise StoreUnavailable("Could not read", cause)
