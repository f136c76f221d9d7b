"""Reading some of a job's ranges into a tally, for a bounded time and in bounded memory."""

from collections.abc import Callable, Sequence

from google.api_core import exceptions as api

from .._catalog import leases
from .._errors import DamagedRow, ModelTrackingError
from .._names import Actions, add
from .._ndb import blocks, queries, retries, rpc, weights, wire
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult, Mutation, Query
from .._process import process
from .._rules import computed
from .._rules.views import Problem
from .._storage import drafts, layout
from .._storage.shards import Shard
from .._storage.totals import Total
from . import correcting
from .findings import Findings
from .job import Range
from .planning import Scope
from .tallies import Tally

_REFRESHES_PER_COMMIT = 200
_BYTES_PER_NAME = 1000
"""The most that a name can add to a tally, which tells how often to measure the tally."""


class CannotCount(ModelTrackingError):
    """An entity needs code that this process lacks, such as that of an unimported subclass."""


class InJob(blocks.Block):
    """Marks a job's own work. A computed property that reads a counter must not start another."""


class Scanner:
    """Fills one tally. It advances each range's cursor, so that a later step can continue."""

    def __init__(
        self,
        snapshot: Snapshot,
        scope: Scope,
        findings: Findings,
        *,
        seconds: float,
        room: float,
        on_batch: Callable[[], object] = lambda: None,
    ) -> None:
        self._snapshot, self._scope, self._findings = snapshot, scope, findings
        self._deadline, self._room, self._on_batch = process.monotonic() + seconds, room, on_batch
        self._is_recount = scope.spec.purpose == "recount"
        self._computing = [d for d in scope.declarations if self._is_recount and d.reads_computed]
        self._tally, self._measure_at = Tally(), 0.0
        self._unseen: set[str] = set()
        self._missed: set[str] = set()
        self._to_refresh: list[EntityResult] = []
        self._damaged: list[EntityResult] = []

    def scan(self, ranges: list[Range]) -> Task[Tally]:
        with blocks.entering(InJob()):
            while ranges and (yield from self._scan(ranges[0])):
                del ranges[0]
        self._tally.keep_counters(self._scope.owns)
        return self._tally

    def _scan(self, range_: Range) -> Task[bool]:
        """Whether it has come to the end of the range."""
        query = Query.FromString(range_.query)
        kind = query.kind[0].name
        add_row = self._add_entity if kind != layout.KIND else self._add_counter_row
        self._unseen = self._properties_read(kind)
        actual, stored = self._tally.actual, self._tally.stored
        # Slow computed properties must not keep a step past its lease.
        cut_off = self._deadline + process.timings.scan_step

        scan, last, is_cut = self._snapshot.query(query, first_batch=16), None, False
        while scan.has_more and not is_cut:
            read = 0
            for last in (yield from scan.next_batch()):
                read += 1
                if not range_.shards_only or layout.is_shard(last.entity.key):
                    add_row(last)
                is_full = len(actual) + len(stored) >= self._measure_at and self._is_full()
                if is_cut := is_full or process.monotonic() > cut_off:
                    break
            yield from self._after_batch(kind, read)
            is_cut |= bool(read) and scan.has_more and process.monotonic() > self._deadline
        if last is not None:
            range_.query = queries.after(query, last).SerializeToString()
        seen = self._properties_read(kind) - self._unseen
        self._findings.properties |= {f"{kind}.{name}" for name in seen}
        return not is_cut

    def _properties_read(self, kind: str) -> set[str]:
        return {name for d in self._scope.declarations if d.kind == kind for name in d.stored_names}

    def _is_full(self) -> bool:
        room_left = self._room - self._tally.size
        names = len(self._tally.actual) + len(self._tally.stored)
        self._measure_at = names + max(min(room_left / _BYTES_PER_NAME, names), names // 20, 1)
        return room_left < 0

    def _add_entity(self, result: EntityResult) -> None:
        entity = result.entity
        problems: list[Problem] = []
        self._scope.accumulator.add(entity, self._tally.actual, self._missed, problems)
        if self._unseen:
            self._unseen -= {name.partition(".")[0] for name in entity.properties}
        if self._computing:
            if stale := computed.stale_computed(self._computing, entity, problems):
                self._findings.stale.add(wire.describe(entity.key), ", ".join(stale))
            if self._scope.spec.refresh:
                self._to_refresh.append(result)
        if problems:
            self._findings.uncountable.add(wire.describe(entity.key), str(problems[0])[:500])

    def _add_counter_row(self, result: EntityResult) -> None:
        try:
            if layout.is_shard(result.entity.key):
                self._tally.add_shard(Shard.read(result))
            else:
                self._tally.add_total(Total.read(result), with_parent=self._is_recount)
        except DamagedRow as error:
            if not self._is_recount:
                raise DamagedRow(f"{error} `gcounter recount --fix` rebuilds it.") from None
            self._findings.damaged.add(result.entity.key.path[-1].name, str(error))
            if self._scope.spec.fix:
                self._damaged.append(result)

    def _after_batch(self, kind: str, read: int) -> Task[None]:
        findings, partition = self._findings, self._snapshot.partition
        if self._missed:
            name = self._scope.feeders[min(self._missed)].name
            raise CannotCount(f"This process lacks what {name!r} needs to count {kind}.")
        while self._damaged:
            keys = [self._damaged.pop().entity.key]
            findings.removals += yield from correcting.remove_damaged(
                partition, keys, self._scope.plan.misses
            )
        while some := self._to_refresh[:_REFRESHES_PER_COMMIT]:
            del self._to_refresh[:_REFRESHES_PER_COMMIT]
            findings.refreshed += sum((yield from weights.in_halves(some, self._refresh)))
        if kind == layout.KIND:
            findings.rows += read
        else:
            findings.scanned[kind] = findings.scanned.get(kind, 0) + read
        self._on_batch()

    def _refresh(self, results: Sequence[EntityResult]) -> Task[int]:
        """Rewrite stale computed values. Like any save, this is guarded and carries its actions."""
        partition, keys = self._snapshot.partition, [result.entity.key for result in results]

        def attempt(failures: object) -> Task[int]:
            rows = (yield from Snapshot(partition).lookup(keys)).values() if failures else results
            pairs = [(r, computed.with_fresh_computed(self._computing, r.entity)) for r in rows]
            if not (changed := [(row, fresh) for row, fresh in pairs if fresh is not None]):
                return 0
            if (lease := (yield from leases.for_writing(partition))) is None:
                raise api.Aborted("This process could not note itself in the catalog.")
            writes, weight, missed = [], 0, set[str]()
            actions: Actions = {}
            for row, fresh in changed:
                writes.append(rpc.guard(Mutation(upsert=fresh), row.version))
                add(actions, lease.counts(fresh, missed))
                add(actions, lease.counts(row.entity, missed), -1)
                weight += weights.of_entity(row.entity) + weights.of_entity(fresh)
            actions |= lease.misses(missed, lambda _: len(changed))
            shards = drafts.inserts(partition, actions)
            weights.check(weight + sum(map(layout.weight_of_write, shards)), results)
            if (commit := leases.Commit.begin([lease])) is None:
                raise api.Aborted("The lease on the catalog has run out.")
            yield from commit.send(rpc.commit(partition, writes + shards))
            return len(changed)

        return retries.retry("refresh computed values", attempt)
