"""What shards and totals have in common: one kind, an index by name, and a body of JSON.

The library's other rows use the same form of body.
"""

import hashlib
import logging
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from .._errors import DamagedRow, UnreadableRow
from .._ndb import queries
from .._ndb.queries import Operator
from .._ndb.wire import Entity, Key, Mutation, Query, written

log = logging.getLogger("gcounter.fold")

KIND = "GCounter"
SCRATCH_KIND = "GCounterScratch"
"""Holds the partial sums of jobs."""
FORMAT = 1
NAMES_PER_QUERY = 30
"""Datastore's limit on the number of values in an `IN` filter."""

_INDEX_ENTRY_BYTES = 50

Body = TypeVar("Body", bound=msgspec.Struct)


def digest(name: str) -> str:
    """Stands for a name in keys and indexes. It is short, and spreads out sequential names."""
    return hashlib.blake2b(name.encode(), digest_size=16).hexdigest()


def is_shard(key: Key) -> bool:
    return not key.path[-1].name.startswith("total-")


def weight(entity: Entity) -> int:
    """A quick upper bound of `weights.of_entity` for a shard or a total.

    Datastore counts the row, and each indexed value twice more, each time with a copy of the key.
    """
    nodes = entity.properties.get("nodes")
    indexed = 3 + (len(nodes.array_value.values) if nodes else 0)
    return 3 * entity.ByteSize() + 2 * (_INDEX_ENTRY_BYTES + entity.key.ByteSize()) * indexed


def weight_of_write(mutation: Mutation) -> int:
    row = written(mutation)
    return 0 if row is None else weight(row)


# The index by name


def add_node(entity: Entity, name: str) -> None:
    """Index a row under a name, so that `at_nodes` finds it."""
    entity.properties["nodes"].array_value.values.add(string_value=digest(name))


def may_reach(entity: Entity, name: str) -> bool:
    """False only for a shard whose index shows that it has no delta at or below a name."""
    nodes = {value.string_value for value in entity.properties["nodes"].array_value.values}
    return not (is_shard(entity.key) and nodes) or digest(name) in nodes


def at_nodes(names: Sequence[str]) -> Query:
    """The query for the totals of a few names, and every shard with a delta at or below them.

    `nodes` is a list property, so the query is sorted by key, which lets a scan drop repeats.
    Datastore's built-in index serves it.
    """
    query = queries.order_by(queries.of_kind(KIND), queries.KEY)
    if len(names) == 1:
        return queries.where(query, "nodes", Operator.EQUAL, digest(names[0]))
    return queries.where(query, "nodes", Operator.IN, [digest(name) for name in names])


# The body: a JSON object in the unindexed property `data`


class _Header(msgspec.Struct):
    """The member that every body has, besides the fields of its own struct."""

    format: object


def set_text(entity: Entity, name: str, text: str) -> None:
    """Set an unindexed string property."""
    value = entity.properties[name]
    value.string_value, value.exclude_from_indexes = text, True


def set_data(entity: Entity, body: msgspec.Struct) -> None:
    members = msgspec.json.encode(body)[1:-1].decode()
    set_text(entity, "data", f'{{"format":{FORMAT}{members and ","}{members}}}')


def read_data(entity: Entity, struct: type[Body]) -> Body:
    """Decode a row's body. Raises `DamagedRow`, or `UnreadableRow` for a later release's format."""
    text = entity.properties["data"].string_value
    try:
        stored_format = msgspec.json.decode(text, type=_Header).format
        if stored_format == FORMAT:
            return msgspec.json.decode(text, type=struct)
    except (msgspec.DecodeError, RecursionError) as error:
        raise damaged(entity, str(error)) from None
    problem = f"it has format {stored_format!r}, and this release reads {FORMAT}"
    raise UnreadableRow(_cannot_read(entity, problem))


def read_data_or_log(entity: Entity, struct: type[Body], consequence: str) -> Body | None:
    """Like `read_data`, for a row that no count depends on: an error is only logged."""
    try:
        return read_data(entity, struct)
    except UnreadableRow as error:
        log.error("%s %s", error, consequence)
        return None


def damaged(entity: Entity, reason: str) -> DamagedRow:
    return DamagedRow(_cannot_read(entity, f"it is damaged ({reason})"))


def _cannot_read(entity: Entity, problem: str) -> str:
    row = entity.key.path[-1]
    return f"Cannot read the {row.kind} row {row.name!r}: {problem}."
