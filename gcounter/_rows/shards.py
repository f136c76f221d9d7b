"""A shard: a row of deltas that one writer has stored, and that no fold has taken yet."""

import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._names import Actions, check_text
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Key, Message, Partition
from .._process import process
from . import layout

REUSE_SECONDS = 2.0
"""How long a writer may keep writing into a shard that it has opened."""


class ShardId(NamedTuple):
    """A shard's key name, which says enough for a keys-only query to describe the backlog."""

    token: str
    opened_ms: int
    reusable: bool

    @classmethod
    def new(cls, *, reusable: bool) -> "ShardId":
        return cls(secrets.token_hex(12), int(process.clock() * 1000), reusable)

    @classmethod
    def of(cls, key: Key) -> "ShardId":
        match key.path[-1].name.split("-"):
            case ["shard", token, opened, use] if opened.isdecimal() and len(opened) < 15:
                return cls(token, int(opened), use == "open")
        return cls("", int(process.clock() * 1000), False)

    def key(self, partition: Partition) -> Key:
        use = "open" if self.reusable else "sealed"
        return partition.key(layout.KIND, f"shard-{self.token}-{self.opened_ms}-{use}")

    @property
    def minute(self) -> int:
        return self.opened_ms // 60_000

    @property
    def is_young(self) -> bool:
        """Whether its writer may still write into it."""
        return self.reusable and abs(process.clock() - self.opened_ms / 1000) < REUSE_SECONDS


class Shard(NamedTuple):
    """A stored shard."""

    key: Key
    version: int
    deltas: Actions
    weight: int

    @classmethod
    def read(cls, result: Message) -> "Shard":
        def deltas(data: Any) -> Actions:
            for name, delta in data["deltas"].items():
                check_text(name, "A counter name")
                layout.integer(delta)
            return dict(data["deltas"])

        row = result.entity
        return cls(row.key, result.version, layout.read_data(row, deltas), layout.weight(row))


def find_shards(snapshot: Snapshot, name: str, *, keys_only: bool = False) -> Iterator[Message]:
    """Start the query for the pending shards that have a delta at or below a name."""
    results = snapshot.query(layout.at_nodes([name], keys_only=keys_only))
    return (result for result in results if layout.is_shard(result.entity.key))
