"""Reading some of a job's ranges into a tally, for a bounded time and in bounded memory."""

import time
from collections.abc import Callable

from .._errors import DamagedRow
from .._ndb import queries, wire
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult, Query
from .._rules.views import Problem
from .._storage import layout
from .._storage.shards import Shard
from .._storage.totals import Total
from .computed import Refresher
from .findings import Findings
from .scopes import Scope
from .state import Range
from .tallies import Tally

TALLY_BYTES = 2 * 2**20
_NAMES_BETWEEN_WEIGHINGS = 2000
_OVERRUN_SECONDS = 3.0
"""The time to finish a batch. Slow computed properties must not keep a step past its lease."""


class Scanner:
    """Fills one tally. It takes what it has read off the ranges, so that a later one goes on."""

    def __init__(
        self,
        snapshot: Snapshot,
        scope: Scope,
        findings: Findings,
        *,
        seconds: float,
        room: float | None = None,
        on_batch: Callable[[], object] = lambda: None,
    ) -> None:
        self._snapshot, self._scope, self._findings = snapshot, scope, findings
        self._deadline, self._room = time.monotonic() + seconds, room or TALLY_BYTES
        self._on_batch = on_batch
        self._is_recount = scope.order.purpose == "recount"
        self._refresher = Refresher(snapshot.partition, scope, findings)
        self._tally, self._weigh_at = Tally(), 0
        self._rules_scanner = scope.rules.scanner()

    def scan(self, ranges: list[Range]) -> Task[Tally]:
        while ranges and (yield from self._scan(ranges[0])):
            del ranges[0]
        self._tally.keep_counters(self._scope.owns)
        return self._tally

    def _scan(self, range_: Range) -> Task[bool]:
        """Whether it has come to the range's end."""
        query = Query.FromString(range_.query)
        kind, add_row = query.kind[0].name, self._adder(query.kind[0].name, range_)
        actual, stored = self._tally.actual, self._tally.stored
        scan, is_cut = self._snapshot.query(query, first_batch=16), False
        while scan.has_more and not is_cut:
            done, result = 0, None
            for result in (yield from scan.next_batch()):
                done += 1
                add_row(result)
                is_full = len(actual) + len(stored) >= self._weigh_at and self._is_full()
                if is_cut := is_full or time.monotonic() > self._deadline + _OVERRUN_SECONDS:
                    break
            yield from self._refresher.store()
            self._note_read(kind, done)
            if result is not None:
                query = queries.after(query, result)
                is_cut |= scan.has_more and time.monotonic() > self._deadline
        range_.query = query.SerializeToString()
        return not is_cut

    def _adder(self, kind: str, range_: Range) -> Callable[[EntityResult], None]:
        if kind == layout.KIND:
            return self._add_shard if range_.shards_only else self._add_counter_row
        scanner, actual = self._rules_scanner, self._tally.actual
        is_checked = self._is_recount and any(d.reads_computed for d in self._scope.declarations)

        def add_entity(result: EntityResult) -> None:
            entity = result.entity
            problems: list[Problem] = []
            scanner.add(entity, actual, set(), problems)
            if is_checked:
                self._refresher.check(result, problems)
            if problems:
                key = wire.describe(entity.key)
                self._findings.uncountable.add(key, str(problems[0])[:500])

        return add_entity

    def _note_read(self, kind: str, rows: int) -> None:
        if kind == layout.KIND:
            self._findings.rows += rows
        else:
            self._findings.scanned[kind] = self._findings.scanned.get(kind, 0) + rows
        self._on_batch()

    def _is_full(self) -> bool:
        names = len(self._tally.actual) + len(self._tally.stored)
        self._weigh_at = names + max(_NAMES_BETWEEN_WEIGHINGS, names // 20)
        return self._tally.size > self._room

    def _add_shard(self, result: EntityResult) -> None:
        if layout.is_shard(result.entity.key):
            self._add_counter_row(result)

    def _add_counter_row(self, result: EntityResult) -> None:
        try:
            if layout.is_shard(result.entity.key):
                self._tally.add_shard(Shard.read(result))
            else:
                self._tally.add_total(Total.read(result), with_family=self._is_recount)
        except DamagedRow as error:
            if not self._is_recount:
                raise DamagedRow(f"{error} `gcounter recount --fix` rebuilds it.") from None
            self._findings.damaged.add(result.entity.key.path[-1].name, str(error))
