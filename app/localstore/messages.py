"""Datastore's messages as raw protobuf, which is many times faster than its proto-plus wrappers."""

from typing import Any, NamedTuple, TypeAlias

from google.cloud.datastore_v1 import types

from .errors import invalid, unimplemented

Message: TypeAlias = Any  # The raw classes are built at run time, so they have no static types.

EntityResult = types.EntityResult.pb()
Mutation = types.Mutation.pb()


class Partition(NamedTuple):
    project: str
    database: str
    namespace: str


def partition_of(partition_id: Message, request: Message) -> Partition:
    """Fill in what `partition_id` leaves to its request, and refuse it if the two disagree."""
    for field in ("project_id", "database_id"):
        expected = getattr(request, field)
        if getattr(partition_id, field) not in ("", expected):
            raise invalid(f"The {field} of a key or query is not the request's, {expected!r}.")
        setattr(partition_id, field, expected)
    return Partition(request.project_id, request.database_id, partition_id.namespace_id)


def refuse_fields(message: Message, *names: str) -> None:
    """Refuse options that the store would otherwise ignore."""
    for field, _ in message.ListFields():
        if field.name in names:
            raise unimplemented(f"{message.DESCRIPTOR.name}.{field.name}")
