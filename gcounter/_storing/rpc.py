"""The library's own calls to Datastore: reads at one snapshot, and guarded commits."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from google.api_core import exceptions as api
from google.cloud import ndb
from google.cloud.datastore_v1 import types

from .. import _seam
from .._errors import SnapshotExpired
from .._seam import Task
from .._wire import REQUESTS, Key, Message, Partition, identity
from .retries import RETRIABLE, Retries, rpc_timeout

_LOOKUP_KEYS = 1000
QUERY_ROWS = 5000

_FAIL = int(types.Mutation.ConflictResolutionStrategy.FAIL)
_TRANSACTIONAL = int(types.CommitRequest.Mode.TRANSACTIONAL)
_NOT_FINISHED = int(types.QueryResultBatch.MoreResultsType.NOT_FINISHED)
_NO_MORE = int(types.QueryResultBatch.MoreResultsType.NO_MORE_RESULTS)


def new_request(name: str, where: Partition, **fields: Any) -> Message:
    return REQUESTS[name].pb()(project_id=where.project, database_id=where.database, **fields)


def send(name: str, request: Message, timeout: float | None = None) -> Task[Message]:
    return _seam.call(name, request, rpc_timeout(timeout))


def guard(mutation: Message, version: int) -> Message:
    """Make a mutation fail its commit unless the row has this version. 0 is for "absent"."""
    if version:
        mutation.base_version = version
        mutation.conflict_resolution_strategy = _FAIL
    else:
        mutation.insert.ParseFromString(mutation.upsert.SerializeToString())
    return mutation


def commit(where: Partition, mutations: Iterable[Message]) -> Task[Message]:
    return send_commit(new_request("commit", where, mutations=mutations))


def send_commit(request: Message, timeout: float | None = None) -> Task[Message]:
    """Commit all or nothing, once. A failed guard is raised as `Aborted`."""
    request.mode = _TRANSACTIONAL
    if not request.transaction:
        request.single_use_transaction.read_write.SetInParent()
    try:
        return (yield from send("commit", request, timeout))
    except (api.FailedPrecondition, api.AlreadyExists, api.NotFound) as error:
        if any(m.base_version or m.HasField("insert") for m in request.mutations):
            raise api.Aborted(error.message) from error
        raise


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
        self.partition = partition
        self.time = time
        """In microseconds, by Datastore's clock."""
        self._transaction, self._retries, self._timeout = transaction, retries, timeout

    def lookup(self, keys: Iterable[Key]) -> Task[dict[bytes, Message]]:
        """The results for the keys that exist, by `identity`."""
        found = {}
        waiting = list(keys)
        while waiting:
            request = new_request("lookup", self.partition, keys=waiting[-_LOOKUP_KEYS:])
            reply = yield from self._read("lookup", request)
            found.update({identity(result.entity.key): result for result in reply.found})
            waiting[-_LOOKUP_KEYS:] = reply.deferred
        return found

    def query(self, query: Message, limit: float = math.inf) -> Iterator[Message]:
        """Start a query. Each batch is fetched while the caller works on the one before."""
        request = new_request("run_query", self.partition, query=query)
        self.partition.fill(request.partition_id)
        return self._results(request, self._fetch(request, limit), limit)

    def _fetch(self, request: Message, limit: float) -> Any:
        request.query.limit.value = min(limit, QUERY_ROWS)
        return _seam.start(self._read("run_query", request))

    def _results(self, request: Message, fetching: Any, limit: float) -> Iterator[Message]:
        while fetching:
            batch = fetching.result().batch
            size = len(batch.entity_results)
            limit -= size
            is_full = size == request.query.limit.value and batch.more_results != _NO_MORE
            more = is_full or batch.more_results == _NOT_FINISHED
            request.query.start_cursor = batch.end_cursor or request.query.start_cursor
            fetching = self._fetch(request, limit) if more and limit else None
            yield from batch.entity_results

    def _read(self, name: str, request: Message) -> Task[Message]:
        if self._transaction:
            request.read_options.transaction = self._transaction
        elif self.time is not None:
            request.read_options.read_time.FromMicroseconds(self.time)
        retries = Retries("read", self._retries)
        while True:
            try:
                reply = yield from send(name, request, self._timeout)
            except RETRIABLE as error:
                if self._transaction:
                    raise  # Whoever began the transaction decides whether to run it again.
                yield ndb.sleep(retries.pause_after(error))
            except (api.FailedPrecondition, api.InvalidArgument) as error:
                if not request.read_options.HasField("read_time"):
                    raise
                raise SnapshotExpired(
                    "The snapshot can no longer be read: Datastore keeps one for an hour. "
                    f"Start again, with no cursor or with fewer models. ({error.message})"
                ) from error
            else:
                if self.time is None:
                    dated = reply.batch if name == "run_query" else reply
                    self.time = dated.read_time.ToMicroseconds()
                return reply
