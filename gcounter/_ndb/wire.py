"""Datastore's messages as the rest of the library uses them, and helpers for keys and mutations."""

from typing import Any, NamedTuple

from .messages import Entity, EntityResult, Key, Mutation, PartitionId, Query, Value

__all__ = [  # noqa: RUF022
    "Entity", "EntityResult", "Key", "Mutation", "Query", "Value",
    "Partition", "bare", "describe", "identity", "is_complete", "key_of", "kind_of", "written",
]  # fmt: skip


def bare(wrapper: Any) -> Any:
    """The protobuf inside one of the proto-plus wrappers that NDB uses."""
    return wrapper._pb


class Partition(NamedTuple):
    """One namespace of one database. The default database and the default namespace are `""`."""

    project: str
    database: str
    namespace: str

    @classmethod
    def of(cls, key: Key) -> "Partition":
        where = key.partition_id
        return cls(where.project_id, where.database_id, where.namespace_id)

    def fill(self, partition_id: PartitionId) -> None:
        partition_id.project_id, partition_id.database_id, partition_id.namespace_id = self

    def key(self, kind: str, name: str) -> Key:
        key = Key()
        self.fill(key.partition_id)
        key.path.add(kind=kind, name=name)
        return key


def identity(key: Key) -> bytes:
    """A hashable form of a complete key."""
    return key.SerializeToString()


def kind_of(key: Key) -> str:
    return key.path[-1].kind


def describe(key: Key) -> str:
    """A key as text for a log or an error message, much as NDB prints one."""
    path = [repr(part) for step in key.path for part in (step.kind, step.name or step.id or None)]
    namespace = key.partition_id.namespace_id
    return f"Key({', '.join(path)}{namespace and f', namespace={namespace!r}'})"


def is_complete(key: Key) -> bool:
    last = key.path[-1]
    return bool(last.id or last.name)


def key_of(mutation: Mutation) -> Key:
    """The key of one of NDB's mutations, which are all upserts or deletes."""
    return mutation.delete if mutation.HasField("delete") else mutation.upsert.key


def written(mutation: Mutation) -> Entity | None:
    """The entity that a mutation stores, or None for a delete."""
    if mutation.HasField("upsert"):
        return mutation.upsert
    return mutation.insert if mutation.HasField("insert") else None
