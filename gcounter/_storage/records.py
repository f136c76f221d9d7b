"""Rows that each hold one struct and change only by guarded commits: the catalog, and jobs."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from google.cloud import ndb

from .._ndb import rpc
from .._ndb.retries import RETRIABLE, Retries
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Key, Message, Partition, identity, new_entity, new_mutation
from . import layout

T = TypeVar("T", bound=msgspec.Struct)

Mutations = Callable[[], Iterable[Message]]
"""Gives the other writes of a commit. It is called again for each attempt."""


class Record(Generic[T]):
    """A row as it was last read or written here. Change `value`, then `save` it."""

    def __init__(self, key: Key, value: T, version: int = 0) -> None:
        self.key, self.value, self.version = key, value, version
        self.is_wanted = True
        """If not, saving it deletes the row."""

    @classmethod
    def parse(cls, result: Message, struct: type[T]) -> "Record[T]":
        value = layout.read_data(result.entity, lambda data: msgspec.convert(data, struct))
        return cls(result.entity.key, value, result.version)

    @property
    def partition(self) -> Partition:
        return Partition.of(self.key)

    def write(self, stamp: str) -> Message:
        if not self.is_wanted:
            return rpc.guard(new_mutation(delete=self.key), self.version)
        row = new_entity(key=self.key)
        layout.set_data(row, **msgspec.to_builtins(self.value))
        layout.set_text(row, "stamp", stamp)
        return rpc.guard(new_mutation(upsert=row), self.version)


class Overtaken(Exception):
    """Someone else has changed or deleted a record. Read it again to learn how things stand."""

    def __init__(self, record: Record[Any]) -> None:
        self.record = record


def read(snapshot: Snapshot, keys: Sequence[Key], struct: type[T]) -> Task[list[Record[T]]]:
    """Those of the rows that exist, in order."""
    found = yield from snapshot.lookup(keys, lambda result: Record.parse(result, struct))
    return [found[name] for name in map(identity, keys) if name in found]


def save(records: Sequence[Record[Any]], others: Mutations = tuple) -> Task[None]:
    """Commit records and other writes, at most once. Raises `Overtaken` if a record is stale."""
    partition, stamp = records[0].partition, secrets.token_hex(12)
    retries = Retries("store the state of the counters")
    while True:
        try:
            writes = [*(record.write(stamp) for record in records), *others()]
            reply = yield from rpc.commit(partition, writes)
        except RETRIABLE as error:
            if (yield from _has_landed(records, stamp)):
                return
            yield ndb.sleep(retries.pause_after(error))
        else:
            for record, result in zip(records, reply.mutation_results, strict=False):
                record.version = result.version
            return


def delete(keys: Sequence[Key]) -> Task[None]:
    """Delete rows whatever they hold, in one commit."""
    retries = Retries("delete rows that are no longer needed")
    while keys:
        try:
            yield from rpc.commit(Partition.of(keys[0]), [new_mutation(delete=key) for key in keys])
            return
        except RETRIABLE as error:
            yield ndb.sleep(retries.pause_after(error))


def _has_landed(records: Sequence[Record[Any]], stamp: str) -> Task[bool]:
    """Whether the commit with this stamp was stored after all, its reply being lost."""
    found = yield from Snapshot(records[0].partition).lookup(record.key for record in records)
    has_landed, overtaken = False, None
    for record in records:
        row = found.get(identity(record.key))
        if row and row.entity.properties["stamp"].string_value == stamp:
            has_landed, record.version = True, row.version
        elif (row.version if row else 0) != record.version:
            overtaken = record
    if overtaken and not has_landed:
        raise Overtaken(overtaken)
    return has_landed
