"""What shards and totals have in common: one kind, an index by name, and a body of JSON."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from google.cloud.datastore_v1 import types

from .._errors import DamagedRow, UnreadableRow
from .._ndb.wire import Entity, Key, Message, new_query, written

log = logging.getLogger("gcounter.fold")

KIND = "GCounter"
SCRATCH_KIND = "GCounterTally"
"""Holds the partial sums of jobs."""
FORMAT = 1
NAMES_PER_QUERY = 30
"""Datastore's limit on the values of an `IN` filter."""

T = TypeVar("T")
Operator = types.PropertyFilter.Operator
_INDEX_ENTRY_BYTES = 50
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def digest(name: str) -> str:
    """Stands for a name in keys and indexes: it is short, and spreads sequential names out."""
    return hashlib.blake2b(name.encode(), digest_size=16).hexdigest()


def is_shard(key: Key) -> bool:
    return not key.path[-1].name.startswith("total-")


def weight(entity: Entity) -> int:
    """At most what writing or deleting a row adds to the size of a commit.

    Datastore counts the row, and each indexed value twice more, with a copy of the key each time.
    """
    nodes = entity.properties.get("nodes")
    indexed = 3 + (len(nodes.array_value.values) if nodes else 0)
    return int(3 * entity.ByteSize() + 2 * (_INDEX_ENTRY_BYTES + entity.key.ByteSize()) * indexed)


def weight_of_write(mutation: Message) -> int:
    row = written(mutation)
    return 0 if row is None else weight(row)


# Queries, all served by built-in indexes


def add_node(entity: Entity, name: str) -> None:
    """Index a row under a name, for `at_nodes` to find."""
    entity.properties["nodes"].array_value.values.add(string_value=digest(name))


def at_nodes(names: Sequence[str], *, keys_only: bool = False) -> Message:
    """The totals of a few names, and every shard with a delta at or below one of them."""
    query = new_query(kind=[{"name": KIND}])
    if len(names) == 1:
        compare(query.filter, "nodes", Operator.EQUAL).string_value = digest(names[0])
    else:
        choices = compare(query.filter, "nodes", Operator.IN).array_value.values
        for name in names:
            choices.add(string_value=digest(name))
    if keys_only:
        query.projection.add().property.name = "__key__"
    return query


def compare(filter_: Message, name: str, operator: int) -> Message:
    """Make a filter compare a property, and give the value to fill in."""
    filter_.property_filter.property.name = name
    filter_.property_filter.op = int(operator)
    return filter_.property_filter.value


# The unindexed body of a row


def set_text(entity: Entity, name: str, text: str) -> None:
    value = entity.properties[name]
    value.string_value, value.exclude_from_indexes = text, True


def set_data(entity: Entity, **data: object) -> None:
    set_text(entity, "data", _to_json({"format": FORMAT, **data}))


def read_data(entity: Entity, parse: Callable[[Any], T]) -> T:
    try:
        data = json.loads(entity.properties["data"].string_value)
        if data["format"] == FORMAT:
            return parse(data)
        refusal = UnreadableRow
        problem = f"it has format {data['format']!r}, and this release reads {FORMAT}"
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        refusal, problem = DamagedRow, f"it is damaged ({error!r})"
    row = entity.key.path[-1]
    raise refusal(f"Cannot read the {row.kind} row {row.name!r}: {problem}.")


def read_data_or_log(entity: Entity, parse: Callable[[Any], T], outcome: str) -> T | None:
    """For a row that no count depends on."""
    try:
        return read_data(entity, parse)
    except UnreadableRow as error:
        log.error("%s %s", error, outcome)
        return None


def integer(value: object) -> int:
    if type(value) is not int:
        raise TypeError(f"{value!r} is not an integer")
    return value
