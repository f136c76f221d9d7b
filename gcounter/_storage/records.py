"""Records: rows that each hold one struct, and change only by guarded commits.

The catalog and the state of jobs are stored as records.
"""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from .._ndb import rpc
from .._ndb.retries import RETRIABLE, retry
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Entity, EntityResult, Key, Mutation, Partition, identity
from . import layout

T = TypeVar("T", bound=msgspec.Struct)

Mutations = Callable[[], Iterable[Mutation]]
"""Returns the other writes of a commit. It is called again for each attempt."""

DELETES_PER_COMMIT = 400

_SECOND = 1_000_000  # Datastore's times are in microseconds.


class Record(Generic[T]):
    """A row as this process last read or wrote it. Change `value`, then `save` the record.

    Its times are in seconds by Datastore's clock, so `read_at - updated` is an age that no
    machine's own clock can distort. After a `save`, both are the time of its commit.
    """

    def __init__(self, key: Key, value: T, version: int = 0) -> None:
        self.key, self.value, self.version = key, value, version
        self.updated = 0.0
        """When the row was last written, or 0 if it never was."""
        self.read_at = 0.0
        """The time of the snapshot at which the row was read."""
        self.is_wanted = True
        """If False, saving the record deletes its row."""

    @classmethod
    def parse(cls, result: EntityResult, struct: type[T], snapshot: Snapshot) -> "Record[T]":
        """The record in a row that `snapshot` has read."""
        record = cls(result.entity.key, layout.read_data(result.entity, struct), result.version)
        record.updated = result.update_time.ToMicroseconds() / _SECOND
        record.read_at = snapshot.time / _SECOND if snapshot.time else record.updated
        return record

    @property
    def partition(self) -> Partition:
        return Partition.of(self.key)

    def write(self, stamp: str) -> Mutation:
        """The guarded mutation that saves the record. `stamp` identifies its commit."""
        if not self.is_wanted:
            return rpc.guard(Mutation(delete=self.key), self.version)
        row = self.entity()
        layout.set_text(row, "stamp", stamp)
        return rpc.guard(Mutation(upsert=row), self.version)

    def entity(self) -> Entity:
        row = Entity(key=self.key)
        layout.set_data(row, self.value)
        return row

    def _mark_saved(self, version: int, microseconds: int) -> None:
        self.version = version
        self.updated = self.read_at = microseconds / _SECOND


class Overtaken(Exception):
    """Another writer has changed or deleted a record since it was read. Read it again."""

    def __init__(self, record: Record[Any]) -> None:
        self.record = record


def read(snapshot: Snapshot, keys: Sequence[Key], struct: type[T]) -> Task[list[Record[T]]]:
    """The records that exist, in the order of their keys."""
    found = yield from snapshot.lookup(keys, lambda result: Record.parse(result, struct, snapshot))
    return [found[name] for name in map(identity, keys) if name in found]


def save(
    records: Sequence[Record[Any]], others: Mutations = tuple, transaction: bytes = b""
) -> Task[None]:
    """Commit records and other writes, at most once. Raises `Overtaken` if a record is stale.

    It also raises `Overtaken` if the commit of a `transaction` fails, because whatever the
    transaction read has to be read again.
    """
    stamp = secrets.token_hex(12)

    def attempt(_: object) -> Task[None]:
        try:
            writes = [*(record.write(stamp) for record in records), *others()]
            reply = yield from rpc.commit(records[0].partition, writes, transaction)
        except RETRIABLE:
            if (yield from _has_landed(records, stamp)):
                return
            if transaction:
                raise Overtaken(records[0]) from None
            raise
        else:
            for record, result in zip(records, reply.mutation_results, strict=False):
                record._mark_saved(result.version, reply.commit_time.ToMicroseconds())

    return retry("store the state of the counters", attempt)


def delete(keys: Sequence[Key]) -> Task[None]:
    """Delete rows of one partition, whatever they hold. Many rows take several commits."""
    for start in range(0, len(keys), DELETES_PER_COMMIT):
        yield from _delete_together(keys[start : start + DELETES_PER_COMMIT])


def _delete_together(keys: Sequence[Key]) -> Task[object]:
    partition, deletes = Partition.of(keys[0]), [Mutation(delete=key) for key in keys]
    return retry("delete rows that are no longer needed", lambda _: rpc.commit(partition, deletes))


def _has_landed(records: Sequence[Record[Any]], stamp: str) -> Task[bool]:
    """Whether a commit that seemed to fail was stored. If so, its records are marked as saved."""
    found = yield from Snapshot(records[0].partition).lookup(record.key for record in records)
    has_landed, overtaken = False, None
    for record in records:
        row = found.get(identity(record.key))
        if row and row.entity.properties["stamp"].string_value == stamp:
            has_landed = True
            record._mark_saved(row.version, row.update_time.ToMicroseconds())
        elif (row.version if row else 0) != record.version:
            overtaken = record
    if overtaken and not has_landed:
        raise Overtaken(overtaken)
    return has_landed
