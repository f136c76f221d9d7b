"""The stored form of shards and totals. It is a promise: docs/storage.md describes it."""

import hashlib
import json
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from google.cloud.datastore_v1 import types

from .._errors import UnreadableRow
from .._names import ROOT, Actions, check_text, parent_of
from .._wire import Entity, Key, Message, Partition, new_entity, new_query
from .history import Series, integer

KIND = "GCounter"
FORMAT = 1
REUSE_SECONDS = 2.0
"""How long a writer may keep writing into a shard that it has opened."""

T = TypeVar("T")
_INDEX_ENTRY_BYTES = 150
_Operator = types.PropertyFilter.Operator
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_NINES_COMPLEMENT = str.maketrans("0123456789", "9876543210")


def digest(name: str) -> str:
    """Stands for a name in keys and indexes: it is short, and spreads sequential names out."""
    return hashlib.blake2b(name.encode(), digest_size=16).hexdigest()


def weight(entity: Entity) -> int:
    """At most what writing or deleting a row adds to the size of a commit.

    Datastore counts the row, and each indexed value twice more, with a copy of the key each time.
    """
    indexed = len(entity.properties["nodes"].array_value.values) + 3
    return int(3 * entity.ByteSize() + 2 * _INDEX_ENTRY_BYTES * indexed)


# Shards


class ShardId(NamedTuple):
    """A shard's key name, which says enough for a keys-only query to describe the backlog."""

    token: str
    opened_ms: int
    reusable: bool

    @classmethod
    def new(cls, *, reusable: bool) -> "ShardId":
        return cls(secrets.token_hex(12), int(time.time() * 1000), reusable)

    @classmethod
    def of(cls, key: Key) -> "ShardId":
        match key.path[-1].name.split("-"):
            case ["shard", token, opened, use] if opened.isdecimal() and len(opened) < 15:
                return cls(token, int(opened), use == "open")
        return cls("", int(time.time() * 1000), False)

    def key(self, partition: Partition) -> Key:
        use = "open" if self.reusable else "sealed"
        return partition.key(KIND, f"shard-{self.token}-{self.opened_ms}-{use}")

    @property
    def minute(self) -> int:
        return self.opened_ms // 60_000

    @property
    def is_young(self) -> bool:
        """Whether its writer may still write into it."""
        return self.reusable and abs(time.time() - self.opened_ms / 1000) < REUSE_SECONDS


def is_shard(key: Key) -> bool:
    return not key.path[-1].name.startswith("total-")


class Shard(NamedTuple):
    key: Key
    version: int
    deltas: Actions
    weight: int

    @classmethod
    def read(cls, result: Message) -> "Shard":
        def deltas(data: Any) -> Actions:
            for name, delta in data["deltas"].items():
                check_text(name)
                integer(delta)
            return dict(data["deltas"])

        entity = result.entity
        return cls(entity.key, result.version, _read(entity, deltas), weight(entity))


def add_node(entity: Entity, name: str) -> None:
    """Index a row under a name, for `at_node` to find."""
    entity.properties["nodes"].array_value.values.add(string_value=digest(name))


# Totals


@dataclass(slots=True)
class Total:
    """One node of the tree: what has been folded into its counter, and into its children."""

    name: str
    own: Series = field(default_factory=Series)
    below: Series = field(default_factory=Series)
    """The sum of the children's counts."""
    children: int = 0
    """How many children are listed."""
    version: int = 0

    @property
    def count(self) -> int:
        return self.own.value

    @property
    def is_listed(self) -> bool:
        return bool(self.count or self.children)

    @staticmethod
    def key(partition: Partition, name: str) -> Key:
        return partition.key(KIND, f"total-{digest(name)}")

    @classmethod
    def read(cls, result: Message) -> "Total":
        def total(data: Any) -> Total:
            found = cls(data["name"], children=integer(data["children"]), version=result.version)
            if result.entity.key.path[-1].name != f"total-{digest(found.name)}":
                raise ValueError("its key belongs to another name")
            found.own.load(data["count"])
            found.below.load(data["sum"])
            return found

        return _read(result.entity, total)

    @staticmethod
    def read_count(result: Message) -> Actions:
        """Only the name and the count, which is much quicker."""
        return _read(result.entity, lambda data: {data["name"]: integer(data["count"]["value"])})

    def entity(self, partition: Partition, now: float) -> Entity:
        entity = new_entity(key=self.key(partition, self.name))
        add_node(entity, self.name)
        if self.is_listed and self.name != ROOT:
            properties = entity.properties
            properties["path"].blob_value = self.name.encode()
            properties["by_name"].blob_value = position("name", self.name, self.count)
            properties["by_count"].blob_value = position("count", self.name, self.count)
        set_data(
            entity,
            name=self.name,
            count=self.own.dump(now),
            sum=self.below.dump(now),
            children=self.children,
            # Datastore keeps the version of a row that is rewritten unchanged. This never is.
            follows=self.version,
        )
        return entity


def position(order: str, name: str, count: int) -> bytes:
    """Bytes that sort a node among its siblings: by name, or by falling count and then name."""
    rank = ""
    if order == "count":
        digits = str(abs(count))
        rank = f"{len(digits):03}{digits}"
        rank = "-" + rank if count < 0 else "+" + rank.translate(_NINES_COMPLEMENT)
    return f"{digest(parent_of(name))}{rank}{name}".encode()


# Queries, all served by built-in indexes


def at_node(name: str, *, keys_only: bool = False) -> Message:
    """The node's total, and every shard with a delta at or below it."""
    query = new_query(kind=[{"name": KIND}])
    compare(query.filter, "nodes", _Operator.EQUAL).string_value = digest(name)
    if keys_only:
        query.projection.add().property.name = "__key__"
    return query


def in_range(index: str, start: bytes, after: bytes = b"") -> Message:
    """The listed totals whose value in an index begins with `start` and lies past `after`."""
    query = new_query(kind=[{"name": KIND}], order=[{"property": {"name": index}}])
    both = query.filter.composite_filter
    both.op = int(types.CompositeFilter.Operator.AND)
    lowest = max(start, after + b"\0")
    compare(both.filters.add(), index, _Operator.GREATER_THAN_OR_EQUAL).blob_value = lowest
    compare(both.filters.add(), index, _Operator.LESS_THAN).blob_value = start + b"\xff"
    return query


def compare(filter_: Message, name: str, operator: int) -> Message:
    filter_.property_filter.property.name = name
    filter_.property_filter.op = int(operator)
    return filter_.property_filter.value


# The unindexed body of a row


def set_text(entity: Entity, name: str, text: str) -> None:
    value = entity.properties[name]
    value.string_value, value.exclude_from_indexes = text, True


def set_data(entity: Entity, **data: object) -> None:
    set_text(entity, "data", _to_json({"format": FORMAT, **data}))


def _read(entity: Entity, parse: Callable[[Any], T]) -> T:
    try:
        data = json.loads(entity.properties["data"].string_value)
        if data["format"] == FORMAT:
            return parse(data)
        problem = f"it has format {data['format']!r}, and this release reads {FORMAT}"
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        problem = f"it is damaged ({error!r})"
    raise UnreadableRow(f"Cannot read the {KIND} row {entity.key.path[-1].name!r}: {problem}.")
