"""Throwaway rows for the probes, which are written and read by the same calls as counters."""

import secrets

from google.api_core import exceptions as api

from .._ndb import queries, rpc, tasklets
from .._ndb.messages import CommitRequest
from .._ndb.queries import Operator
from .._ndb.retries import rpc_timeout
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Entity, EntityResult, Key, Mutation, Partition

KIND = "GCounterProbe"
PREFIX = "gcounter-doctor-"


class Scratch:
    """A temporary namespace, whose rows each have one indexed property, `value`."""

    def __init__(self, database: Partition) -> None:
        self.partition = database._replace(namespace=PREFIX + secrets.token_hex(6))
        self.names: set[str] = set()
        """The key names of the rows that may have been written."""

    def _key(self, name: str) -> Key:
        return self.partition.key(KIND, name)

    # Writing

    def put(self, name: str, value: str) -> Mutation:
        """The mutation that writes a row. Pass it to `commit` or `lands`."""
        self.names.add(name)
        row = Entity(key=self._key(name))
        row.properties["value"].string_value = value
        return Mutation(upsert=row)

    def delete(self, name: str) -> Mutation:
        return Mutation(delete=self._key(name))

    def commit(self, *mutations: Mutation) -> int:
        """Commit, and return the first row's new version."""
        reply = tasklets.run(rpc.commit(self.partition, mutations))
        return reply.mutation_results[0].version

    def lands(self, *mutations: Mutation, transaction: bytes = b"") -> Task[bool]:
        """Commit, and return True if Datastore accepts it, or False if it reports a conflict."""
        request = rpc.new_request(CommitRequest, self.partition, mutations=mutations)
        if transaction:
            request.transaction = transaction
        try:
            yield from rpc.send_commit(request, rpc_timeout(None))
        except api.Aborted:
            return False
        return True

    def begin(self) -> bytes:
        return tasklets.run(rpc.begin(self.partition))

    def roll_back(self, transaction: bytes) -> None:
        tasklets.run(rpc.roll_back(self.partition, transaction))

    # Reading

    def snapshot(self, transaction: bytes = b"") -> Snapshot:
        return Snapshot(self.partition, transaction=transaction, retries=0)

    def look_up(self, name: str, snapshot: Snapshot | None = None) -> EntityResult | None:
        found = tasklets.run((snapshot or self.snapshot()).lookup([self._key(name)]))
        return next(iter(found.values()), None)

    def value(self, name: str, snapshot: Snapshot | None = None) -> str | None:
        row = self.look_up(name, snapshot)
        return row.entity.properties["value"].string_value if row else None

    def holding(self, value: str, snapshot: Snapshot | None = None) -> list[EntityResult]:
        """The rows that a query for a value finds."""
        query = queries.where(queries.of_kind(KIND), "value", Operator.EQUAL, value)
        return list((snapshot or self.snapshot()).query(query))
