"""A total: the row that holds what has been folded into one name."""

from dataclasses import dataclass, field
from typing import Any

from google.cloud.datastore_v1 import types

from .._names import ROOT, Actions, parent_of
from .._ndb.wire import Entity, Key, Message, Partition, new_entity, new_query
from . import layout
from .history import Series
from .layout import Operator, digest, integer
from .turns import Turn

PAST_ALL = b"\xff"
"""Sorts after any text, since UTF-8 never has this byte."""

_NINES_COMPLEMENT = str.maketrans("0123456789", "9876543210")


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
    manual: bool | None = False
    """Whether `Counter.apply` has changed its count. None if 1.0.0 had a hand in it."""
    turn: Turn | None = None
    """Only the root has one."""

    @property
    def count(self) -> int:
        return self.own.value

    @property
    def is_listed(self) -> bool:
        return bool(self.count or self.children)

    @property
    def is_empty(self) -> bool:
        """Whether its row can go. One whose sum is amiss stays, for a recount to see."""
        return not (self.is_listed or self.below.value or self.name == ROOT)

    @staticmethod
    def key(partition: Partition, name: str) -> Key:
        return partition.key(layout.KIND, f"total-{digest(name)}")

    @classmethod
    def read(cls, result: Message) -> "Total":
        def total(data: Any) -> Total:
            found = cls(data["name"], children=integer(data["children"]), version=result.version)
            if result.entity.key.path[-1].name != f"total-{digest(found.name)}":
                raise ValueError("its key belongs to another name")
            found.own.load(data["count"])
            found.below.load(data["sum"])
            found.manual = data.get("manual")
            found.turn = Turn.load(data["turn"]) if "turn" in data else None
            return found

        return layout.read_data(result.entity, total)

    @staticmethod
    def read_count(result: Message) -> Actions:
        """Only the name and the count, which is much quicker."""
        return layout.read_data(
            result.entity, lambda data: {data["name"]: integer(data["count"]["value"])}
        )

    def entity(self, partition: Partition, now: float) -> Entity:
        entity = new_entity(key=self.key(partition, self.name))
        layout.add_node(entity, self.name)
        if self.is_listed and self.name != ROOT:
            properties = entity.properties
            properties["path"].blob_value = self.name.encode()
            properties["by_name"].blob_value = position("name", self.name, self.count)
            properties["by_count"].blob_value = position("count", self.name, self.count)
        layout.set_data(
            entity,
            name=self.name,
            count=self.own.dump(now),
            sum=self.below.dump(now),
            children=self.children,
            manual=self.manual,
            **({"turn": self.turn} if self.turn else {}),
            # Storing the previous version makes every rewrite differ, so Datastore always gives
            # the row a new version.
            follows=self.version,
        )
        return entity


# The indexes of siblings: `by_name` and `by_count`


def position(order: str, name: str, count: int = 0) -> bytes:
    """Bytes that sort a node among its siblings: by name, or by falling count and then name."""
    return first_position(parent_of(name), count if order == "count" else None) + name.encode()


def first_position(parent: str, count: int | None = None) -> bytes:
    """What the positions of a parent's children start with, or of those with this count."""
    rank = ""
    if count is not None:
        digits = str(abs(count))
        rank = f"{len(digits):03}{digits}"
        rank = "-" + rank if count < 0 else "+" + rank.translate(_NINES_COMPLEMENT)
    return (digest(parent) + rank).encode()


def starting_with(prefix: str) -> Message:
    """The listed totals whose names start with a text."""
    return in_range("path", prefix.encode(), prefix.encode() + PAST_ALL)


def in_range(
    index: str, low: bytes, high: bytes, *, reverse: bool = False, kind: str = layout.KIND
) -> Message:
    """The rows, by default the listed totals, whose value in an index is in `[low, high)`."""
    directions = types.PropertyOrder.Direction
    direction = int(directions.DESCENDING if reverse else directions.ASCENDING)
    order = {"property": {"name": index}, "direction": direction}
    query = new_query(kind=[{"name": kind}], order=[order])
    both = query.filter.composite_filter
    both.op = int(types.CompositeFilter.Operator.AND)
    layout.compare(both.filters.add(), index, Operator.GREATER_THAN_OR_EQUAL).blob_value = low
    layout.compare(both.filters.add(), index, Operator.LESS_THAN).blob_value = high
    return query
