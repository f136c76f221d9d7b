"""Sums by counter name, and the scratch rows that hold them for a job too large for memory.

Each step of a scan stores its sums in one scratch row, or a few. They are then added up by external
hash aggregation: a *bucket* is the names whose hash starts with some digits, and a bucket that is
too large to add up in memory is split in four by the next digit.
"""

import itertools
import secrets
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from .._names import ROOT, Actions, add, parent_of
from .._ndb import queries, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Entity, Key, Mutation, Partition, identity
from .._process import process
from .._storage.layout import SCRATCH_KIND
from .._storage.shards import Shard
from .._storage.totals import Total

_ROWS_PER_STEP = 400
_BYTES_PER_STEP = 6 * 2**20
"""Of the rows that a step reads and deletes. Datastore counts them against the commit's size."""
_DIGITS = 16  # In base 4, which makes the 32 bits of a CRC.


class Tally(Struct):
    """Each column adds up over any split of the rows. Names at 0 are left out."""

    actual: Actions = {}
    """What the entities add up to."""
    stored: Actions = {}
    manual: Actions = {}
    """Above 0 if `change_counter` has touched the counter."""
    unknown: Actions = {}
    """Above 0 if it may have, because 1.0.0 did not mark manual counters."""
    extra_sum: Actions = {}
    """By how much a total overstates the sum of its children."""
    extra_children: Actions = {}
    """By how much it overstates their number."""

    @property
    def columns(self) -> tuple[Actions, ...]:
        return msgspec.structs.astuple(self)

    @property
    def size(self) -> int:
        """About how many bytes it takes to store."""
        return sum(len("".join(column).encode()) + 10 * len(column) for column in self.columns)

    def add_shard(self, shard: Shard) -> None:
        add(self.stored, shard.deltas)
        if shard.manual is None:
            add(self.unknown, dict.fromkeys(shard.deltas, 1))
        else:
            add(self.manual, dict.fromkeys(shard.manual, 1))

    def add_total(self, total: Total, *, with_parent: bool) -> None:
        """`with_parent` is for a scan of all totals, which meets each parent and its children."""
        name, count = total.name, total.count
        _add(self.stored, name, count)
        if total.manual is not False:
            _add(self.manual if total.manual else self.unknown, name, 1)
        if with_parent:
            if total.below.value or total.children:
                _add(self.extra_sum, name, total.below.value)
                _add(self.extra_children, name, total.children)
            if name != ROOT:
                _add(self.extra_sum, parent := parent_of(name), -count)
                _add(self.extra_children, parent, -total.is_listed)

    def keep_counters(self, is_wanted: Callable[[str], object]) -> None:
        """Drop the counters that are not wanted, or whose entities have cancelled out."""
        columns = self.actual, self.stored, self.manual, self.unknown
        unwanted = set(itertools.filterfalse(is_wanted, set().union(*columns)))
        for column in columns:
            for name in [name for name, value in column.items() if not value or name in unwanted]:
                del column[name]

    def disagrees_with_children(self, name: str) -> bool:
        return name in self.extra_sum or name in self.extra_children

    def names_amiss(self) -> list[str]:
        differing = {name for name, _ in self.actual.items() ^ self.stored.items()}
        return sorted(differing.union(self.extra_sum, self.extra_children))


def _add(column: Actions, name: str, amount: int) -> None:
    if total := column.get(name, 0) + amount:
        column[name] = total
    elif amount:
        del column[name]


def percent_before(bucket: str) -> int:
    """What percentage of the names lies in earlier buckets."""
    return int(int(bucket or "0", 4) * 100 / 4 ** len(bucket))


class Batch(NamedTuple):
    """Some scratch rows of one bucket, added up."""

    bucket: str
    tally: Tally
    deletes: list[Mutation]
    is_whole: bool
    """Whether the tally is final: no other row has any of the bucket's names."""
    should_split: bool


class Scratch:
    """The scratch rows of one job. A key name is `JOB-BUCKET-RANDOM-SIZE`."""

    def __init__(self, partition: Partition, job_id: str) -> None:
        self._partition, self._job_id = partition, job_id

    def writes(self, tally: Tally, bucket: str = "", *, split: bool = False) -> Iterator[Mutation]:
        """The inserts that store a tally whose names are all in one bucket."""
        size = tally.size
        is_large = size > process.timings.scratch_row_bytes and len(set().union(*tally.columns)) > 1
        if (split or is_large) and len(bucket) < _DIGITS:
            for digit, quarter in enumerate(_quarters(tally, len(bucket))):
                yield from self.writes(quarter, bucket + str(digit))
        elif size:
            name = f"{self._job_id}-{bucket}-{secrets.token_hex(8)}-{size}"
            row = Entity(key=self._partition.key(SCRATCH_KIND, name))
            row.properties["sums"].blob_value = zlib.compress(msgspec.json.encode(tally), 1)
            row.properties["sums"].exclude_from_indexes = True
            yield Mutation(insert=row)

    def next_batch(self, start: str) -> Batch | None:
        """As much of the first bucket from `start` as fits in one step. None if no row is left."""
        snapshot = Snapshot(self._partition)  # Another worker may delete the rows meanwhile.
        keys = self._keys(snapshot, start)
        if not keys:
            return None
        bucket = _bucket_of(keys[0])
        keys = [key for key in keys if _bucket_of(key).startswith(bucket)]
        chosen = _fitting(keys)
        found = tasklets.run(snapshot.lookup(chosen))
        tally, taken = Tally(), 0
        for row in (found[identity(key)] for key in chosen):
            data = zlib.decompress(row.entity.properties["sums"].blob_value)
            more = msgspec.json.decode(data, type=Tally)
            for column, other in zip(tally.columns, more.columns, strict=True):
                add(column, other)
            taken += 1
            if is_full := tally.size > process.timings.tally_bytes and len(bucket) < _DIGITS:
                break
        rest = keys[taken:]
        should_split = bool(rest) and (is_full or taken < 2 or _bucket_of(rest[0]) != bucket)
        deletes = [Mutation(delete=key) for key in keys[:taken]]
        return Batch(bucket, tally, deletes, not rest, should_split)

    def some_deletes(self) -> list[Mutation]:
        """As many of the remaining rows as one commit can delete."""
        return [Mutation(delete=key) for key in _fitting(self._keys(Snapshot(self._partition), ""))]

    def _keys(self, snapshot: Snapshot, start: str) -> list[Key]:
        """A bucket's own rows sort before those of its quarters."""
        ends = (self._partition.key(SCRATCH_KIND, f"{self._job_id}-{end}") for end in (start, "~"))
        query = queries.keys_only(queries.key_range(SCRATCH_KIND, *ends))
        return [row.entity.key for row in snapshot.query(query, _ROWS_PER_STEP + 1)]


def _bucket_of(key: Key) -> str:
    return key.path[-1].name.split("-")[1]


def _fitting(keys: list[Key]) -> list[Key]:
    size = 0
    for number, key in enumerate(keys):
        size += int(key.path[-1].name.rpartition("-")[2])
        if number and (size > _BYTES_PER_STEP or number == _ROWS_PER_STEP):
            return keys[:number]
    return keys


def _quarters(tally: Tally, digits_used: int) -> list[Tally]:
    quarters, shift = [Tally() for _ in range(4)], 2 * (_DIGITS - 1 - digits_used)
    for index, column in enumerate(tally.columns):
        into = [quarter.columns[index] for quarter in quarters]
        for name, value in column.items():
            into[zlib.crc32(name.encode()) >> shift & 3][name] = value
    return quarters
