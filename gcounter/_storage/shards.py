"""A shard: a row of deltas that one writer has stored, and that no fold has taken yet."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._errors import UnreadableRow
from .._names import Actions, check_text
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Key, Message
from .._process import process
from . import layout

REUSE_SECONDS = 2.0
"""How long a writer may keep writing into a shard that it has opened."""

_KEY_OF_1_0 = re.compile(r"shard-[^-]*-([0-9]{1,14})-(open|sealed)")


class Opening(NamedTuple):
    """When a shard was opened, by its writer's clock, and whether it may be written into again."""

    milliseconds: int
    reusable: bool

    @classmethod
    def now(cls, *, reusable: bool) -> "Opening":
        return cls(int(process.clock() * 1000), reusable)

    @classmethod
    def in_key(cls, key: Key) -> "Opening | None":
        """1.0.0 spells this in a shard's key name. A key that is used again cannot hold it."""
        found = _KEY_OF_1_0.fullmatch(key.path[-1].name)
        return cls(int(found[1]), found[2] == "open") if found else None

    @classmethod
    def read(cls, result: Message) -> "Opening":
        """A damaged shard is dated by Datastore."""
        with contextlib.suppress(UnreadableRow):
            return Shard.read(result).opening
        return cls(result.update_time.ToMilliseconds(), False)

    @property
    def minute(self) -> int:
        return self.milliseconds // 60_000

    @property
    def is_young(self) -> bool:
        """Whether its writer may still write into the shard."""
        return self.reusable and abs(process.clock() - self.milliseconds / 1000) < REUSE_SECONDS


class Shard(NamedTuple):
    """A stored shard."""

    key: Key
    version: int
    deltas: Actions
    """A name whose changes have cancelled out is kept, at 0."""
    manual: set[str] | None
    """The names that `Counter.apply` has changed. None if 1.0.0 wrote it, which did not say."""
    opening: Opening
    weight: int

    @classmethod
    def read(cls, result: Message) -> "Shard":
        row = result.entity

        def shard(data: Any) -> Shard:
            deltas = data["deltas"]
            for name, delta in deltas.items():
                check_text(name, "A counter name")
                layout.integer(delta)
            if opening := Opening.in_key(row.key):
                manual = None
            else:
                opening = Opening(layout.integer(data["opened"]), data["reusable"])
                if not 0 <= opening.milliseconds < 10**14:
                    raise ValueError("it was opened at no real time")
                names = list(deltas)
                manual = {names[position] for position in data["manual"]}
            return cls(row.key, result.version, deltas, manual, opening, layout.weight(row))

        return layout.read_data(row, shard)


def find_shards(snapshot: Snapshot, name: str, *, keys_only: bool = False) -> Iterator[Message]:
    """Start the query for the pending shards that have a delta at or below a name."""
    results = snapshot.query(layout.at_nodes([name], keys_only=keys_only))
    return (result for result in results if layout.is_shard(result.entity.key))
