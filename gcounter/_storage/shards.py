"""Shards: rows of deltas that writers have stored, and that no fold has added to the totals yet.

This module reads them. `drafts` writes them.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import msgspec

from .._errors import UnreadableRow
from .._names import MAX_NAME_BYTES, ROOT, Actions
from .._ndb import queries
from .._ndb.snapshots import Snapshot
from .._ndb.wire import EntityResult, Key
from .._process import process
from .._timings import Timings
from . import layout

REUSE_SECONDS = Timings.shard_reuse
"""How long a writer may keep writing into a shard that it has opened."""

_KEY_OF_1_0 = re.compile(r"shard-[^-]*-([0-9]{1,14})-(open|sealed)")


class ShardBody(msgspec.Struct):
    """The stored form of a shard. One that 1.0.0 wrote has only `deltas`."""

    deltas: Actions
    manual: list[int] | None = None
    """Positions in `deltas`, because spelling the names twice could make the row too large."""
    opened: Annotated[int, msgspec.Meta(ge=0, lt=10**14)] | None = None
    reusable: bool | None = None


class Opening(NamedTuple):
    """When a shard was opened, by its writer's clock, and whether the writer may rewrite it."""

    milliseconds: int
    reusable: bool

    @classmethod
    def now(cls, *, reusable: bool) -> "Opening":
        return cls(int(process.clock() * 1000), reusable)

    @classmethod
    def in_key(cls, key: Key) -> "Opening | None":
        """The opening of a shard that 1.0.0 wrote, which has it in its key name."""
        found = _KEY_OF_1_0.fullmatch(key.path[-1].name)
        return cls(int(found[1]), found[2] == "open") if found else None

    @classmethod
    def read(cls, result: EntityResult) -> "Opening":
        """A stored shard's opening. For an unreadable shard, that is the row's update time."""
        with contextlib.suppress(UnreadableRow):
            return Shard.read(result).opening
        return cls(result.update_time.ToMilliseconds(), False)

    @property
    def minute(self) -> int:
        return self.milliseconds // 60_000

    @property
    def is_young(self) -> bool:
        """Whether the shard's writer may still write into it."""
        age = abs(process.clock() - self.milliseconds / 1000)
        return self.reusable and age < process.timings.shard_reuse


class Shard(NamedTuple):
    """A stored shard."""

    key: Key
    version: int
    deltas: Actions
    """A name whose changes have cancelled out is kept, at 0."""
    manual: set[str] | None
    """The names that `Counter.apply` has changed. None in a shard of 1.0.0, which had no marks."""
    opening: Opening
    weight: int

    @classmethod
    def read(cls, result: EntityResult) -> "Shard":
        row = result.entity
        body = layout.read_data(row, ShardBody)
        names = list(body.deltas)
        if ROOT in body.deltas or max(map(len, map(str.encode, names)), default=0) > MAX_NAME_BYTES:
            raise layout.damaged(row, "a counter name is empty or too long")
        if opening := Opening.in_key(row.key):
            manual = None
        elif body.opened is None or body.reusable is None or body.manual is None:
            raise layout.damaged(row, "it lacks `opened`, `reusable` or `manual`")
        elif not all(0 <= position < len(names) for position in body.manual):
            raise layout.damaged(row, "`manual` points to no delta")
        else:
            opening = Opening(body.opened, body.reusable)
            manual = {names[position] for position in body.manual}
        return cls(row.key, result.version, body.deltas, manual, opening, layout.weight(row))


def find_shards(
    snapshot: Snapshot, name: str, *, keys_only: bool = False
) -> Iterator[EntityResult]:
    """Start the query for the pending shards that have a delta at or below a name."""
    query = layout.at_nodes([name])
    results = snapshot.query(queries.keys_only(query) if keys_only else query)
    return (result for result in results if layout.is_shard(result.entity.key))
