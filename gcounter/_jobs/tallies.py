"""Sums by counter name. A large job keeps its partial sums in scratch rows, in buckets by name."""

import heapq
import secrets
import zlib
from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct

from .._names import ROOT, Actions, add, parent_of
from .._ndb import queries, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Entity, EntityResult, Mutation, Partition
from .._storage import records
from .._storage.layout import SCRATCH_KIND as KIND
from .._storage.shards import Shard
from .._storage.totals import Total
from . import ranges

MOST_NAMES = 20_000
"""That one step of correcting holds in memory, or twice as many for a moment."""
_ROW_BYTES = 500_000
_DELETED_BYTES_PER_COMMIT = 5_000_000


class Tally(Struct):
    """Each column adds up over any split of the rows. Names at 0 are left out."""

    actual: Actions = {}
    """What the entities add up to."""
    stored: Actions = {}
    manual: Actions = {}
    """Above 0 if `change_counter` has touched the counter."""
    unknown: Actions = {}
    """Above 0 if it may have: 1.0.0 does not say."""
    extra_sum: Actions = {}
    """How much more a total says that its children add up to than they do."""
    extra_children: Actions = {}

    @property
    def columns(self) -> tuple[Actions, ...]:
        return msgspec.structs.astuple(self)

    @property
    def names(self) -> int:
        """In its longest column."""
        return max(map(len, self.columns))

    @property
    def size(self) -> int:
        """About how many bytes it takes to store."""
        return sum(sum(map(len, column)) + 10 * len(column) for column in self.columns)

    def add_shard(self, shard: Shard) -> None:
        add(self.stored, shard.deltas)
        if shard.manual is None:
            add(self.unknown, dict.fromkeys(shard.deltas, 1))
        else:
            add(self.manual, dict.fromkeys(shard.manual, 1))

    def add_total(self, total: Total, *, with_family: bool) -> None:
        """`with_family` is for a scan of all totals, which meets each parent and its children."""
        name, count = total.name, total.count
        _add(self.stored, name, count)
        if total.manual is not False:
            _add(self.manual if total.manual else self.unknown, name, 1)
        if with_family:
            _add(self.extra_sum, name, total.below.value)
            _add(self.extra_children, name, total.children)
            if name != ROOT:
                _add(self.extra_sum, parent := parent_of(name), -count)
                _add(self.extra_children, parent, -total.is_listed)

    def keep_counters(self, is_wanted: Callable[[str], bool]) -> None:
        """Drop the counters that are not wanted, or whose entities have cancelled out."""
        for name in [name for name, value in self.actual.items() if not value]:
            del self.actual[name]
        _keep((self.actual, self.stored, self.manual, self.unknown), is_wanted)

    def names_amiss(self) -> list[str]:
        differing = {name for name, _ in self.actual.items() ^ self.stored.items()}
        return sorted(differing.union(self.extra_sum, self.extra_children))


def _add(column: Actions, name: str, amount: int) -> None:
    if total := column.get(name, 0) + amount:
        column[name] = total
    elif amount:
        del column[name]


def _keep(columns: tuple[Actions, ...], is_wanted: Callable[[str], bool]) -> None:
    for column in columns:
        for name in [name for name in column if not is_wanted(name)]:
            del column[name]


class Scratch:
    """A job's partial sums."""

    def __init__(self, partition: Partition, job_id: str, buckets: int) -> None:
        self._partition, self._job_id, self._buckets = partition, job_id, buckets

    def writes(self, tally: Tally) -> list[Mutation]:
        """The inserts that store a tally. They belong in one commit with its scan's cursor."""
        rows: list[tuple[int, Tally]] = []
        filling: dict[int, tuple[Actions, ...]] = {}
        room = dict.fromkeys(range(self._buckets), 0)
        for index, column in enumerate(tally.columns):
            for name, value in column.items():
                encoded = name.encode()
                bucket = zlib.crc32(encoded) % self._buckets
                if room[bucket] <= 0:
                    rows.append((bucket, Tally()))
                    filling[bucket], room[bucket] = rows[-1][1].columns, _ROW_BYTES
                filling[bucket][index][name] = value
                room[bucket] -= len(encoded) + 50
        return [self._insert(*row) for row in rows]

    def buckets_at_once(self, names: int) -> int:
        """How many one step should add up, if they hold so many names in all."""
        return max(self._buckets * MOST_NAMES // max(names, 1), 1)

    def read(
        self, buckets: range, after: str | None, keep_lease: Callable[[], object]
    ) -> tuple[Tally, str | None]:
        """Add up the buckets' first names past `after`. If more are left, give the last too."""
        tally, last = Tally(), None

        def is_wanted(name: str) -> bool:
            return (after is None or name > after) and (last is None or name <= last)

        for result in self._rows(f"{buckets.start:03}", f"{buckets.stop:03}"):
            keep_lease()
            data = zlib.decompress(result.entity.properties["sums"].blob_value)
            partial = msgspec.json.decode(data, type=Tally)
            _keep(partial.columns, is_wanted)
            for column, more in zip(tally.columns, partial.columns, strict=True):
                add(column, more)
            if tally.names > 2 * MOST_NAMES:
                last = heapq.nsmallest(MOST_NAMES, set().union(*tally.columns))[-1]
                _keep(tally.columns, is_wanted)
        return tally, last

    def clear(self, keep_lease: Callable[[], object] = lambda: None) -> None:
        keys, weight = [], 0
        for result in self._rows("", "~", keys_only=True):
            keep_lease()
            keys.append(result.entity.key)
            weight += int(result.entity.key.path[-1].name.rpartition("-")[2])
            if weight > _DELETED_BYTES_PER_COMMIT or len(keys) == 500:
                tasklets.run(records.delete(keys))
                keys, weight = [], 0
        tasklets.run(records.delete(keys))

    def _insert(self, bucket: int, tally: Tally) -> Mutation:
        data = zlib.compress(msgspec.json.encode(tally), 1)
        # The size is in the key because a delete weighs as much as the row that it removes.
        name = f"{self._job_id}-{bucket:03}-{secrets.token_hex(8)}-{len(data)}"
        row = Entity(key=self._partition.key(KIND, name))
        row.properties["sums"].blob_value = data
        row.properties["sums"].exclude_from_indexes = True
        return Mutation(insert=row)

    def _rows(self, low: str, high: str, *, keys_only: bool = False) -> Iterator[EntityResult]:
        ends = (self._partition.key(KIND, f"{self._job_id}-{end}") for end in (low, high))
        query = ranges.between(queries.of_kind(KIND), *ends)
        if keys_only:
            query = queries.keys_only(query)
        return iter(Snapshot(self._partition).query(query, first_batch=16))
