"""The backlog: the number and age of the shards that wait for a fold."""

from datetime import UTC, datetime
from typing import NamedTuple

from .._names import ROOT, check_name, lineage
from .._ndb import contexts, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Key, identity
from .._process import process
from .._storage import layout
from .._storage.shards import Opening, find_shards
from .._storage.totals import Total

_OPENINGS_PER_CALL = 25
"""Limits the shards that one call reads to learn when they were opened. Each bills a read."""


class Backlog(NamedTuple):
    """The shards that wait for a fold."""

    shards: int
    oldest: datetime | None
    """When the oldest known shard was opened. Each call learns that of up to 25 more shards."""
    stamp: str
    """Changes whenever a counter at or below the name does, and with each fold that touches one."""


def count_shards() -> int:
    """How many shards are pending, for the price of one read."""
    return sum(1 for _ in find_shards(Snapshot(contexts.current_partition()), ROOT, keys_only=True))


def backlog(name: str = ROOT) -> Backlog:
    """Describe the pending shards at or below a name. If none is new, it bills up to 3 reads."""
    check_name(name, shortest=0)
    snapshot = Snapshot(contexts.current_partition())
    shards = list(find_shards(snapshot, name, keys_only=True))
    root, top_level = _versions(snapshot, name)
    openings = _openings(snapshot, [row.entity.key for row in shards], root)

    # Datastore promises no version for a keys-only result, and a young shard can still change.
    state = [
        (row.entity.key.path[-1].name, row.version or (_may_change(opening) and process.clock()))
        for row, opening in zip(shards, openings, strict=True)
    ]
    opened = min((opening.milliseconds for opening in openings if opening), default=None)
    oldest = None if opened is None else datetime.fromtimestamp(opened / 1000, UTC)
    return Backlog(len(shards), oldest, layout.digest(repr((state, top_level or root))))


def _may_change(opening: Opening | None) -> bool:
    return opening is None or opening.is_young


def _versions(snapshot: Snapshot, name: str) -> tuple[int, int]:
    """The versions of the totals of the root and of the name's top-level ancestor.

    Every fold that touches the name rewrites both.
    """
    *below_root, _ = lineage(name)
    keys = [Total.key(snapshot.partition, node) for node in (ROOT, *below_root[-1:])]
    found = tasklets.run(snapshot.lookup(keys, lambda row: row.version))
    return found.get(identity(keys[0]), 0), found.get(identity(keys[-1]), 0)


class _KnownOpenings:
    """The openings that this process has read since the last fold. A fold frees keys for reuse."""

    def __init__(self) -> None:
        self._latest: tuple[int, dict[bytes, Opening]] = 0, {}

    def at(self, root_version: int) -> dict[bytes, Opening]:
        if (latest := self._latest)[0] != root_version:
            latest = self._latest = root_version, {}
        return latest[1]


def _openings(snapshot: Snapshot, keys: list[Key], root_version: int) -> list[Opening | None]:
    known = process.namespace_state(_KnownOpenings, snapshot.partition).at(root_version)
    unknown = [key for key in keys if identity(key) not in known and not Opening.in_key(key)]
    known.update(tasklets.run(snapshot.lookup(unknown[:_OPENINGS_PER_CALL], Opening.read)))
    return [known.get(identity(key)) or Opening.in_key(key) for key in keys]
