"""Raw Datastore calls, with plain Python values."""

import contextlib

import grpc
import pytest
from google.cloud.datastore import helpers
from google.cloud.datastore_v1 import types
from grpc import insecure_channel  # Taken before `shortcut` replaces it.

from tests.support import PROJECT

KEY = "__key__"
COUNT = {"count": {}}
OPERATORS = {
    "=": "EQUAL",
    "<": "LESS_THAN",
    "<=": "LESS_THAN_OR_EQUAL",
    ">": "GREATER_THAN",
    ">=": "GREATER_THAN_OR_EQUAL",
}


class Datastore:
    """One partition of a store. Keys are of the kind "Row" unless they say otherwise."""

    def __init__(self, channel, namespace="", project=PROJECT, database=""):
        self.channel = channel
        self.target = {"project_id": project, "database_id": database}
        self.partition = {**self.target, "namespace_id": namespace}

    def call(self, method, **fields):
        request = getattr(types, f"{method}Request").pb()(**self.target, **fields)
        send = self.channel.unary_unary(f"/google.datastore.v1.Datastore/{method}")
        reply = send(request.SerializeToString(), timeout=30)
        return getattr(types, f"{method}Response").pb().FromString(reply)

    def key(self, *ids, kind="Row"):
        path = [{"kind": kind, "name" if isinstance(id, str) else "id": id} for id in ids]
        return types.Key.pb()(partition_id=self.partition, path=path)

    def entity(self, id, **properties):
        key = id if isinstance(id, types.Key.pb()) else self.key(id)
        return {"key": key, "properties": {name: value(v) for name, v in properties.items()}}

    def commit(self, *mutations, transaction=None):
        selector = {"transaction": transaction} if transaction else {"single_use_transaction": {}}
        return self.call("Commit", mode="TRANSACTIONAL", mutations=mutations, **selector)

    def put(self, id, **properties):
        """Store one entity, and give its version."""
        return self.commit({"upsert": self.entity(id, **properties)}).mutation_results[0].version

    def put_all(self, rows):
        return self.commit(*({"upsert": self.entity(id, **row)} for id, row in rows.items()))

    def delete(self, *ids):
        return self.commit(*({"delete": self.key(id)} for id in ids))

    def begin(self, **options):
        return self.call("BeginTransaction", transaction_options=options).transaction

    def lookup(self, *ids, **read_options):
        return self.call("Lookup", keys=[self.key(id) for id in ids], read_options=read_options)

    def get(self, id, **read_options):
        found = self.lookup(id, **read_options).found
        return dict(helpers.entity_from_protobuf(found[0].entity)) if found else None

    def query(self, *filters, read=None, **options):
        """One batch of a query."""
        query = self._query(*filters, **options)
        return self.call(
            "RunQuery", partition_id=self.partition, query=query, read_options=read
        ).batch

    def aggregation_batch(self, aggregations, *filters, read=None, **options):
        query = {"nested_query": self._query(*filters, **options), "aggregations": aggregations}
        request = {"partition_id": self.partition, "aggregation_query": query, "read_options": read}
        return self.call("RunAggregationQuery", **request).batch

    def aggregate(self, aggregations, *filters, **options):
        """The value of each aggregation, in order."""
        (result,) = self.aggregation_batch(aggregations, *filters, **options).aggregation_results
        values = result.aggregate_properties
        return [helpers._get_value_from_value_pb(values[alias]) for alias in sorted(values)]

    def _query(self, *filters, order=(), select=(), limit=None, kind="Row", **fields):
        """A filter is (name, operator, value), and "-name" orders downwards."""
        if filters:
            conditions = [
                {"property": {"name": name}, "op": OPERATORS.get(op, op), "value": value(operand)}
                for name, op, operand in filters
            ]
            nodes = [{"property_filter": condition} for condition in conditions]
            fields["filter"] = {"composite_filter": {"op": "AND", "filters": nodes}}
        fields["order"] = [
            {
                "property": {"name": name.removeprefix("-")},
                "direction": "DESCENDING" if name.startswith("-") else "ASCENDING",
            }
            for name in order
        ]
        fields["projection"] = [{"property": {"name": name}} for name in select]
        fields["limit"] = None if limit is None else {"value": limit}
        fields["kind"] = [{"name": kind}] if kind else []
        return fields

    def ids(self, *filters, **options):
        return ids_of(self.query(*filters, **options))


def count_up_to(bound):
    return {"count": {"up_to": {"value": bound}}}


def total(name):
    return {"sum": {"property": {"name": name}}}


def average(name):
    return {"avg": {"property": {"name": name}}}


def pages(db, *filters, **options):
    """Follow the cursors to the end, and give each batch's ids."""
    cursor = b""
    while True:
        batch = db.query(*filters, start_cursor=cursor, **options)
        yield ids_of(batch)
        if batch.more_results == batch.NO_MORE_RESULTS or not batch.entity_results:
            return
        cursor = batch.end_cursor


def ids_of(batch):
    ends = [result.entity.key.path[-1] for result in batch.entity_results]
    return [end.name or end.id for end in ends]


def value(plain, **fields):
    message = types.Value.pb()(**fields)
    if isinstance(plain, types.Value.pb()):
        message.MergeFrom(plain)
    elif isinstance(plain, types.Key.pb()):
        message.key_value.CopyFrom(plain)
    elif isinstance(plain, list):
        message.array_value.SetInParent()
        message.array_value.values.extend(map(value, plain))
    else:
        helpers._set_protobuf_value(message, plain)
    return message


def unindexed(plain):
    return value(plain, exclude_from_indexes=True)


@contextlib.contextmanager
def connected(host, namespace=""):
    with insecure_channel(host, [("grpc.max_receive_message_length", -1)]) as channel:
        yield Datastore(channel, namespace)


@contextlib.contextmanager
def refused(code, words=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code, caught.value.details()
    assert words in caught.value.details()
