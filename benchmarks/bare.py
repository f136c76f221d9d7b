"""Datastore's own RPCs on bare protobufs, for what NDB lacks and for the floor under it."""

from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import grpc
from google.api_core.exceptions import from_grpc_error
from google.cloud import ndb
from google.cloud.datastore_v1 import types
from google.cloud.ndb._remote import RemoteCall
from google.cloud.ndb.model import _entity_to_protobuf

T = TypeVar("T")
BATCH = 500
LOOKUP_KEYS = 1000

new_mutation = types.Mutation.pb()
_REQUESTS: dict[str, Any] = {
    "begin_transaction": types.BeginTransactionRequest,
    "commit": types.CommitRequest,
    "lookup": types.LookupRequest,
    "rollback": types.RollbackRequest,
    "run_aggregation_query": types.RunAggregationQueryRequest,
    "run_query": types.RunQueryRequest,
}
_NOT_FINISHED = types.QueryResultBatch.MoreResultsType.NOT_FINISHED


def batches(items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def upsert(entity: ndb.Model) -> Any:
    """The mutation that NDB would send for a put."""
    return new_mutation(upsert=types.Entity.pb(_entity_to_protobuf(entity)))


@ndb.tasklet
def call(name: str, **fields: Any) -> Generator[Any, Any, Any]:
    """Make one RPC on NDB's event loop, where neither NDB's retries nor gcounter see it."""
    client, wrapper = ndb.get_context().client, _REQUESTS[name]
    request = wrapper.wrap(wrapper.pb()(project_id=client.project, **fields))
    try:
        reply = yield RemoteCall(getattr(client.stub, name).future(request, timeout=120), name)
    except grpc.RpcError as error:
        raise from_grpc_error(error) from error
    return type(reply).pb(reply)


def commit(mutations: Iterable[Any], transaction: bytes = b"") -> ndb.Future:
    """All or nothing, in one RPC."""
    once: dict[str, Any] = {"single_use_transaction": {"read_write": {}}}
    within = {"transaction": transaction} if transaction else once
    return call("commit", mode="TRANSACTIONAL", mutations=mutations, **within)


def scan(kind: str, page: int | None = None) -> Iterator[Any]:
    """The entities of a kind, in batches that the store sizes unless `page` does."""

    def fetch(cursor: bytes) -> ndb.Future:
        query = {
            "kind": [{"name": kind}],
            "limit": page and {"value": page},
            "start_cursor": cursor,
        }
        return call("run_query", partition_id=partition(), query=query)

    fetching: ndb.Future | None = fetch(b"")
    while fetching:
        batch = fetching.result().batch
        more = len(batch.entity_results) == page or batch.more_results == _NOT_FINISHED
        fetching = fetch(batch.end_cursor) if more else None  # While the caller reads these.
        yield from (result.entity for result in batch.entity_results)


def count(kind: str, field: str, value: str) -> int:
    """Datastore's COUNT of the entities that have a value."""
    equal = {"property": {"name": field}, "op": "EQUAL", "value": {"string_value": value}}
    query = {"kind": [{"name": kind}], "filter": {"property_filter": equal}}
    counting = {"nested_query": query, "aggregations": [{"count": {}, "alias": "n"}]}
    reply = call("run_aggregation_query", partition_id=partition(), aggregation_query=counting)
    return int(reply.result().batch.aggregation_results[0].aggregate_properties["n"].integer_value)


def partition() -> dict[str, str]:
    client = ndb.get_context().client
    return {"project_id": client.project, "namespace_id": client.namespace}
