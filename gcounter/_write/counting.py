"""Counting the entities of one commit by the catalogs of their namespaces."""

import contextlib
import functools
import logging
from collections.abc import Callable, Collection

from google.api_core import exceptions as api

from .._catalog import leases, rows
from .._catalog.entries import Entry
from .._catalog.leases import Commit, Lease
from .._jobs import automatic
from .._names import Actions
from .._ndb import blocks, tasklets
from .._ndb.retries import rpc_timeout
from .._ndb.tasklets import Task
from .._ndb.wire import Entity, Key, Partition, kind_of
from .._rules import held as models

log = logging.getLogger("gcounter.count")

_LOST = (
    "%d writes of %s in namespace %r could not be counted in %r, which cannot be rebuilt. "
    "`gcounter status` shows how many such writes there have been."
)


class Counting:
    """The leases that a commit is sent under, and the declarations that it has failed to count."""

    def __init__(self, partitions: Collection[Partition], timeout: float | None) -> None:
        self._partitions, self._timeout = partitions, timeout
        self._leases: dict[Partition, Lease] = {}
        self._missed: dict[Partition, set[str]] = {}
        self._misses: dict[Partition, Actions] = {}
        self._counts_only_held = False
        self.revision = 0
        """Incremented when the counting rules change, which invalidates earlier counts."""

    @property
    def needs_transaction(self) -> bool:
        """Whether a lease was refused, so that the commit has to read the catalog itself."""
        return len(self._leases) < len(self._partitions) or any(
            lease.is_in_transaction for lease in self._leases.values()
        )

    def renew(self, transaction: bytes = b"") -> Task[None]:
        """Get a fresh lease for each namespace. Usually they are at hand, and this makes no RPC."""
        earlier = self._leases
        found = {partition: leases.at_hand(partition) for partition in self._partitions}
        if missing := [partition for partition, lease in found.items() if lease is None]:
            fetched = yield from tasklets.together(*(self._fetch(p, transaction) for p in missing))
            found.update(zip(missing, fetched, strict=True))
        self._leases = {partition: lease for partition, lease in found.items() if lease}
        if earlier.keys() != self._leases.keys() or not all(
            lease.counts_like(earlier[partition]) for partition, lease in self._leases.items()
        ):
            self._start_over()

    def _fetch(self, partition: Partition, transaction: bytes) -> Task[Lease | None]:
        # Past the time limit, raise the same error as a put that already has its lease.
        rpc_timeout(None)
        with blocks.time_limit(self._timeout) if self._timeout else contextlib.nullcontext():
            lease = yield from leases.for_writing(partition)
            if lease is None and transaction:
                return (yield from leases.in_transaction(partition, transaction))
            return lease

    def _start_over(self) -> None:
        self.revision += 1
        self._missed = {partition: set() for partition in self._leases}

    def is_counted(self, key: Key) -> bool:
        lease = self._leases.get(Partition.of(key))
        return lease is not None and kind_of(key) in lease.kinds

    def counts(self, entity: Entity | None, *, is_event: bool = False) -> Actions:
        """The counters that an entity is in. A declaration that cannot count it is noted."""
        if entity is None or (lease := self._leases.get(Partition.of(entity.key))) is None:
            return {}
        missed = self._missed[lease.stored.partition]
        if not self._counts_only_held:
            return lease.counts(entity, missed, is_event=is_event)
        held = models.held()
        fed = {n for n, e in lease.counted.items() if e.is_fed_by(entity.key, is_event=is_event)}
        missed |= fed - held.keys()
        ours = rows.rules_of(entry for name, entry in lease.counted.items() if name in held)
        return ours.counts(entity, missed, is_event=is_event)

    def undone_by_delete(self, key: Key, counts: Actions) -> Actions:
        return self._leases[Partition.of(key)].undone_by_delete(counts)

    def misses(self, writes: Callable[[Partition, Entry], int]) -> dict[Partition, Actions]:
        """The actions that mark the declarations which could not be counted. See `Lease.misses`."""
        self._misses = {
            partition: self._leases[partition].misses(missed, functools.partial(writes, partition))
            for partition, missed in self._missed.items()
            if missed
        }
        return self._misses

    def has_others_declarations(self) -> bool:
        held = models.held().keys()
        is_ours = (lease.counted.keys() <= held for lease in self._leases.values())
        return not (self._counts_only_held or all(is_ours))

    def count_only_held(self) -> None:
        """Treat the declarations that this process does not hold as if it lacked their code."""
        self._counts_only_held = True
        self._start_over()

    def begin(self, revision: int, transaction: bytes) -> Task[Commit | None]:
        """Call this just before sending the commit. None if the rules have changed meanwhile."""
        while self.revision == revision:
            if commit := Commit.begin(self._leases.values()):
                return commit
            yield from self.renew(transaction)
            if self.needs_transaction and not transaction:
                raise api.Aborted("This process could not note itself in the catalog.")
        return None

    def request_upkeep(self) -> None:
        """Call this once the commit has landed."""
        for partition, lease in self._leases.items():
            automatic.request_due_jobs(lease)
            if self._missed[partition]:
                automatic.request_review(partition)
            for entry in map(lease.counted.__getitem__, self._missed[partition]):
                if lost := self._misses[partition].get(entry.uncounted_counter):
                    log.error(_LOST, lost, entry.kind, partition.namespace, entry.name)
