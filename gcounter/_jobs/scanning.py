"""Reading some of a job's ranges into a tally, for a bounded time and in bounded memory."""

import time
from collections.abc import Callable

from .._errors import DamagedRow
from .._names import add
from .._ndb import wire
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Message, new_query
from .._rows import layout
from .._rows.shards import Shard
from .._rows.totals import Total
from .._rules.counts import apply_rules, model_of
from .._rules.views import Problem
from .computed import Refresher
from .findings import Findings
from .scopes import Scope
from .state import Range
from .tallies import Tally

TALLY_BYTES = 2 * 2**20
_NAMES_BETWEEN_WEIGHINGS = 2000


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

    def scan(self, ranges: list[Range]) -> Task[Tally]:
        while ranges and (yield from self._scan(ranges[0])):
            del ranges[0]
        self._tally.keep_counters(self._scope.owns)
        return self._tally

    def _scan(self, range_: Range) -> Task[bool]:
        """Whether it has come to the range's end."""
        query = new_query.FromString(range_.query)
        kind = query.kind[0].name
        scan, is_cut = self._snapshot.query(query, first_batch=16), False
        while scan.has_more and not is_cut:
            done, result = 0, None
            for result in (yield from scan.next_batch()):
                done += 1
                if kind != layout.KIND:
                    self._add_entity(result)
                elif layout.is_shard(result.entity.key) or not range_.shards_only:
                    self._add_counter_row(result)
                if is_cut := self._is_full():
                    break
            yield from self._refresher.store()
            self._note_read(kind, done)
            if result is not None:
                query.start_cursor = result.cursor
                is_cut |= scan.has_more and time.monotonic() > self._deadline
        range_.query = query.SerializeToString()
        return not is_cut

    def _note_read(self, kind: str, rows: int) -> None:
        if kind == layout.KIND:
            self._findings.rows += rows
        else:
            self._findings.scanned[kind] = self._findings.scanned.get(kind, 0) + rows
        self._on_batch()

    def _is_full(self) -> bool:
        names = len(self._tally.actual) + len(self._tally.stored)
        if names < self._weigh_at:
            return False
        self._weigh_at = names + max(_NAMES_BETWEEN_WEIGHINGS, names // 20)
        return self._tally.size > self._room

    def _add_entity(self, result: Message) -> None:
        entity, model = result.entity, model_of(result.entity)
        problems: list[Problem] = []
        add(self._tally.actual, apply_rules(self._scope.rules_for(model), entity, problems))
        if self._is_recount:
            self._refresher.check(result, model, problems)
        if problems:
            self._findings.uncountable.add(wire.describe(entity.key), str(problems[0])[:500])

    def _add_counter_row(self, result: Message) -> None:
        try:
            if layout.is_shard(result.entity.key):
                self._tally.add_shard(Shard.read(result))
            else:
                self._tally.add_total(Total.read(result), with_family=self._is_recount)
        except DamagedRow as error:
            if not self._is_recount:
                raise DamagedRow(f"{error} `gcounter recount --fix` rebuilds it.") from None
            self._findings.damaged.add(result.entity.key.path[-1].name, str(error))
