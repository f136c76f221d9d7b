"""Datastore's messages as raw protobuf, which is many times faster than its proto-plus wrappers."""

from typing import Any, NamedTuple, TypeAlias

from google.cloud.datastore_v1 import types

from .errors import invalid, unimplemented

Message: TypeAlias = Any  # The raw classes are built at run time, so they have no static types.

EntityResult = types.EntityResult.pb()
Mutation = types.Mutation.pb()
QueryResultBatch = types.QueryResultBatch.pb()


class Partition(NamedTuple):
    """Where an entity lives. A query sees one partition."""

    project: str
    database: str
    namespace: str


def partition_of(partition_id: Message, request: Message) -> Partition:
    """Refuse a partition outside the request's database. One with no project is filled in.

    Beside a project, an empty `database_id` names the default database, not the request's.
    """
    if not partition_id.project_id:
        partition_id.project_id = request.project_id
        partition_id.database_id = partition_id.database_id or request.database_id
    for field, plural in [("project_id", "projects"), ("database_id", "databases")]:
        expected, found = getattr(request, field), getattr(partition_id, field)
        if found != expected:
            raise invalid(
                f"mismatched {plural} within request: its {field} is {expected!r}, "
                f"but that of a key or query is {found!r}."
            )
    return Partition(request.project_id, request.database_id, partition_id.namespace_id)


def refuse_fields(message: Message, *names: str) -> None:
    """Refuse options that the store would otherwise ignore."""
    for field, _ in message.ListFields():
        if field.name in names:
            raise unimplemented(f"{message.DESCRIPTOR.name}.{field.name}")
