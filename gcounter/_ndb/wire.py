"""Datastore's protobuf messages, bare: their proto-plus wrappers are too slow for a save."""

from typing import Any, NamedTuple

from google.cloud.datastore_v1 import types

# The classes are made at run time, so these names only tell a reader what to expect.
Message = Any
Entity = Any
Key = Any
Value = Any

new_entity = types.Entity.pb()
new_key = types.Key.pb()
new_mutation = types.Mutation.pb()
new_query = types.Query.pb()
new_commit_reply = types.CommitResponse.pb()

REQUESTS: dict[str, Any] = {
    "lookup": types.LookupRequest,
    "run_query": types.RunQueryRequest,
    "run_aggregation_query": types.RunAggregationQueryRequest,
    "allocate_ids": types.AllocateIdsRequest,
    "begin_transaction": types.BeginTransactionRequest,
    "commit": types.CommitRequest,
    "rollback": types.RollbackRequest,
}


def bare(wrapper: Any) -> Message:
    """The protobuf inside one of NDB's requests or replies."""
    return wrapper._pb


class Partition(NamedTuple):
    """Where counters live. The default database and the default namespace are `""`."""

    project: str
    database: str
    namespace: str

    @classmethod
    def of(cls, key: Key) -> "Partition":
        where = key.partition_id
        return cls(where.project_id, where.database_id, where.namespace_id)

    def fill(self, partition_id: Message) -> None:
        partition_id.project_id, partition_id.database_id, partition_id.namespace_id = self

    def key(self, kind: str, name: str) -> Key:
        key = new_key()
        self.fill(key.partition_id)
        key.path.add(kind=kind, name=name)
        return key


def identity(key: Key) -> bytes:
    """A complete key in a form that can be hashed."""
    serialized: bytes = key.SerializeToString()
    return serialized


def kind_of(key: Key) -> str:
    kind: str = key.path[-1].kind
    return kind


def describe(key: Key) -> str:
    """A key for a log or a message, much as NDB prints one."""
    path = [repr(part) for step in key.path for part in (step.kind, step.name or step.id or None)]
    namespace = key.partition_id.namespace_id
    return f"Key({', '.join(path)}{namespace and f', namespace={namespace!r}'})"


def is_complete(key: Key) -> bool:
    last = key.path[-1]
    return bool(last.id or last.name)


def key_of(mutation: Message) -> Key:
    """The key of a mutation from NDB, which only upserts and deletes."""
    return mutation.delete if mutation.HasField("delete") else mutation.upsert.key


def written(mutation: Message) -> Entity | None:
    if mutation.HasField("upsert"):
        return mutation.upsert
    return mutation.insert if mutation.HasField("insert") else None
