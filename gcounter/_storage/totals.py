"""Totals: for each name, one row with everything that has been folded into it."""

import contextlib
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from .._names import ROOT, Actions, parent_of
from .._ndb import queries
from .._ndb.wire import Entity, EntityResult, Key, Partition, Query
from .._process import process
from . import layout
from .history import Series
from .layout import digest

PAST_ALL = b"\xff"
"""Sorts after any text, since UTF-8 never has this byte."""

_NINES_COMPLEMENT = str.maketrans("0123456789", "9876543210")
_DIGEST_LENGTH = len(digest(ROOT))


class FoldLease(NamedTuple):
    """Asks others to leave the folding to `holder`, for a few seconds after each of its folds.

    Every fold of a namespace rewrites the root's total, which is where the lease is stored. So of
    two folds at once, one fails and has read its shards for nothing. The lease only saves that
    cost: the guards keep counts exact without it.
    """

    holder: str
    seconds: int
    since: int = 0
    """In milliseconds, by the holder's clock."""

    def renewed(self) -> "FoldLease":
        return self._replace(since=int(process.clock() * 1000))

    def yields_to(self, other: "FoldLease | None") -> bool:
        """Whether to leave the fold to `other`. A writer's short lease never blocks a task's."""
        if other is None or other.holder == self.holder or other.seconds < self.seconds:
            return False
        return abs(self.renewed().since - other.since) < other.seconds * 1000


class _Body(msgspec.Struct):
    """The stored form of a total."""

    name: str
    count: Series
    sum: Series
    children: int
    manual: bool | None = None
    turn: FoldLease | msgspec.UnsetType = msgspec.UNSET
    follows: int = 0
    """The previous version. It makes every rewrite differ, so that each gets a new version."""


class _Count(msgspec.Struct):
    value: int


class _NameAndCount(msgspec.Struct):
    name: str
    count: _Count


@dataclass(slots=True)
class Total:
    """One node of the tree of names: what has been folded into its counter and its children."""

    name: str
    own: Series = field(default_factory=lambda: Series(0))
    below: Series = field(default_factory=lambda: Series(0))
    """The sum of the children's counts."""
    children: int = 0
    """How many of its children are listed."""
    version: int = 0
    """0 if it has no row."""
    manual: bool | None = False
    """Whether `Counter.apply` has changed the count. None if unknown: 1.0.0 did not record it."""
    lease: FoldLease | None = None
    """Only the root has one."""

    @property
    def count(self) -> int:
        return self.own.value

    @property
    def is_listed(self) -> bool:
        """Whether it appears among its parent's children."""
        return bool(self.count or self.children)

    @property
    def is_empty(self) -> bool:
        """Whether its row can be deleted. A row with a wrong sum stays, for a recount to find."""
        return not (self.is_listed or self.below.value or self.name == ROOT)

    @staticmethod
    def key(partition: Partition, name: str) -> Key:
        return partition.key(layout.KIND, _key_name(name))

    @classmethod
    def read(cls, result: EntityResult) -> "Total":
        row = result.entity
        body = layout.read_data(row, _Body)
        if row.key.path[-1].name != _key_name(body.name):
            raise layout.damaged(row, "its key belongs to another name")
        lease = body.turn or None
        return cls(
            body.name, body.count, body.sum, body.children, result.version, body.manual, lease
        )

    @staticmethod
    def read_count(result: EntityResult) -> Actions:
        """Read only the name and the count, which is quicker than `read`."""
        body = layout.read_data(result.entity, _NameAndCount)
        return {body.name: body.count.value}

    @classmethod
    def read_index(cls, result: EntityResult) -> tuple[str, int] | None:
        """The name and the count in a row's `by_count`, for when its body is damaged."""
        row = result.entity
        with contextlib.suppress(ValueError, IndexError):
            name, count = name_and_count_at(row.properties["by_count"].blob_value.decode())
            if row.key.path[-1].name == _key_name(name):
                return name, count
        return None

    def entity(self, partition: Partition, now: float) -> Entity:
        row = Entity(key=self.key(partition, self.name))
        layout.add_node(row, self.name)
        if self.is_listed and self.name != ROOT:
            properties = row.properties
            properties["path"].blob_value = self.name.encode()
            properties["by_name"].blob_value = position("name", self.name, self.count)
            properties["by_count"].blob_value = position("count", self.name, self.count)
        body = _Body(
            name=self.name,
            count=self.own.trimmed(now),
            sum=self.below.trimmed(now),
            children=self.children,
            manual=self.manual,
            turn=self.lease or msgspec.UNSET,
            follows=self.version,
        )
        layout.set_data(row, body)
        return row


def _key_name(name: str) -> str:
    return f"total-{digest(name)}"


# The indexes of listed totals: `path` sorts them all, and `by_name` and `by_count` sort siblings.


def position(order: str, name: str, count: int = 0) -> bytes:
    """A node's value in `by_name`, or in `by_count`, which sorts by falling count and then name."""
    return first_position(parent_of(name), count if order == "count" else None) + name.encode()


def first_position(parent: str, count: int | None = None) -> bytes:
    """The common prefix of the positions of a parent's children, or of those with this count."""
    rank = ""
    if count is not None:
        digits = str(abs(count))
        rank = f"{len(digits):03}{digits}"
        rank = "-" + rank if count < 0 else "+" + rank.translate(_NINES_COMPLEMENT)
    return (digest(parent) + rank).encode()


def name_at(position: str) -> str:
    """The name in a value of `by_name`."""
    return position[_DIGEST_LENGTH:]


def name_and_count_at(position: str) -> tuple[str, int]:
    """The name and the count in a value of `by_count`."""
    sign, rest = position[_DIGEST_LENGTH], position[_DIGEST_LENGTH + 1 :]
    if sign == "-":
        end = 3 + int(rest[:3])
        return rest[end:], -int(rest[3:end])
    end = 3 + 999 - int(rest[:3])
    return rest[end:], int(rest[3:end].translate(_NINES_COMPLEMENT))


def in_range(index: str, low: bytes, high: bytes, *, reverse: bool = False) -> Query:
    """The query for the listed totals whose value in an index is in `[low, high)`."""
    return queries.in_range(layout.KIND, index, low, high, reverse=reverse)


def starting_with(prefix: str) -> Query:
    """The query for the listed totals whose names start with a text."""
    return in_range("path", prefix.encode(), prefix.encode() + PAST_ALL)
