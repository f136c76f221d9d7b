"""Running a job a step at a time. Any step may be killed, repeated or lost."""

import contextlib
import enum
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from google.api_core.exceptions import BadRequest, GoogleAPIError

from .._catalog import catalog as catalogs
from .._catalog.catalog import Catalog
from .._catalog.held import held
from .._errors import Contention
from .._maintenance.folding import Fold
from .._ndb import blocks, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Partition
from .._process import process
from .._progress import Progress, Report
from .._storage import records
from .._storage.records import Overtaken, Record
from . import claims, correcting, mending, ranges, sharing
from .findings import Drift, Findings
from .scanning import Scanner
from .scopes import InJob, Scope, can_run
from .state import LEASE_SECONDS, Job, Lease, Part, Plan, State, part_keys, scan_progress
from .tallies import Scratch, Tally
from .verdicts import Judge

SCAN_SECONDS = 4.0
_MINUTE = 60_000_000  # Datastore's times are in microseconds.


class Outcome(enum.Enum):
    """What came of a step."""

    WORKED = enum.auto()
    PLANNED = enum.auto()
    """The job now has parts, which more workers can take."""
    BUSY = enum.auto()
    """Others have all the work that there is, or it is not this process's to do."""
    ENDED = enum.auto()


class Worker:
    """Takes steps of one job. Several may, in any processes that have the job's declarations."""

    def __init__(
        self,
        partition: Partition,
        job_id: str,
        name: str = "",
        *,
        ranges_at_once: int = 1,
        folds: bool = True,
        on_progress: Report = lambda _: None,
        on_drift: Callable[[dict[str, Drift]], object] = lambda _: None,
    ) -> None:
        self.partition, self.job_id, self.name = partition, job_id, name or secrets.token_hex(8)
        self.ranges_at_once, self.folds = ranges_at_once, folds
        self.on_progress, self.on_drift = on_progress, on_drift
        self.result: Job | None = None
        """The job as it ended, if this worker has seen that."""

    def step(self) -> Outcome:
        """An error that another try would meet again ends the job. It is raised either way."""
        state = State.read(self.partition, self.job_id)
        if state and not state.job.value.has_ended:
            if can_run(state.job.value.order, held()):
                with contextlib.suppress(Overtaken), self._failing(), blocks.entering(InJob()):
                    return _Step(self, state).take()
            return Outcome.BUSY
        self.result = state.job.value if state else self.result
        return Outcome.ENDED

    def release(self) -> None:
        """Let other workers take its rows at once."""
        state = State.read(self.partition, self.job_id)
        rows: list[Record[Any]] = [state.job, *state.parts] if state else []
        if ours := [row for row in rows if row.value.lease.worker == self.name]:
            for row in ours:
                row.value.lease = Lease.now()
            with contextlib.suppress(Overtaken):
                tasklets.run(records.save(ours))

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A job runs the models' own code, which can raise anything.
            state = None if may_pass(error) else State.read(self.partition, self.job_id)
            if state and not state.job.value.has_ended:
                with contextlib.suppress(Overtaken):
                    is_to_blame = not isinstance(error, sharing.InTheWay)
                    claims.fail(state.job, str(error) or repr(error), is_to_blame=is_to_blame)
            raise


def may_pass(error: Exception) -> bool:
    """Whether another try at a step could go better."""
    is_refusal = isinstance(error, BadRequest)
    return isinstance(error, Overtaken | GoogleAPIError | Contention) and not is_refusal


class _Step:
    """Parts are scanned by many workers at once. All else is done by the one with the job's row."""

    def __init__(self, worker: Worker, state: State) -> None:
        self._worker, self._state, self._partition = worker, state, worker.partition
        self._row, self._job = state.job, state.job.value
        self._scope = Scope(self._job.order)

    def take(self) -> Outcome:
        job = self._job
        if job.plan and self._state.unscanned:
            if job.lease.worker == self._worker.name:
                self._hold()
            return self._scan_parts(job.plan)
        if not job.lease.is_free_for(self._worker.name):
            return Outcome.BUSY
        self._hold()
        snapshot = Snapshot(self._partition)
        catalog = catalogs.read(snapshot).value
        if self._worker.job_id not in catalog.claims:  # So another may be correcting its counters.
            claims.fail(self._row, "The catalog has lost its claim.", is_to_blame=False)
            return Outcome.ENDED
        if job.plan is None or job.stage == "waiting":
            return self._begin(snapshot, catalog)
        if job.stage == "scanning":
            self._gather(job.plan, [part.value for part in self._state.parts])
            names = sum(part.value.names for part in self._state.parts)
            job.stage, job.stride = "correcting", self._scratch(job.plan).buckets_at_once(names)
        return self._correct_buckets(job.plan)

    def _hold(self) -> None:
        """Take the job's row, or renew the lease on it."""
        lease = self._job.lease
        if lease.worker != self._worker.name or lease.age > LEASE_SECONDS / 3:
            self._save()

    def _save(self, *parts: Record[Part], others: records.Mutations = tuple) -> None:
        self._job.lease = Lease.now(self._worker.name)
        tasklets.run(records.save([self._row, *parts], others))

    # Planning

    def _begin(self, snapshot: Snapshot, catalog: Catalog) -> Outcome:
        """Do a small job whole, and share a larger one out in parts. Both read at this snapshot."""
        job = self._job
        if not claims.has_turn(self._partition, catalog, self._worker.job_id, job.order):
            self._worker.on_progress(Progress("Waiting for another job", 0, None))
            return Outcome.BUSY
        sources = ranges.sources(self._scope)
        sizes = tasklets.run(ranges.sizes(snapshot, sources))
        plan = Plan(snapshot.time or 0, sum(sizes), sharing.settle(catalog, job.order, held()))
        job.plan, job.findings, job.after = plan, Findings(), None  # It may have begun before.

        self._worker.on_progress(scan_progress(plan, []))
        if ranges.fit_in_memory(self._scope, sizes):
            parts = [Part(sources)]
            tally = tasklets.run(self._scan(plan, parts[0], parts, SCAN_SECONDS))
            if not parts[0].ranges:
                self._gather(plan, parts)
                self._correct(plan, tally)
                return self._finish()
        else:
            parts, tally = tasklets.run(ranges.share_out(snapshot, sources, sizes)), Tally()
            if max(sizes) >= ranges.MOST_COUNTED:
                plan.time, plan.rows = self._await_whole_minute(plan.time), None

        plan.parts, job.stage = len(parts), "scanning"
        writes = self._scratch(plan).writes(tally)
        self._save(*map(Record, part_keys(self._row), parts), others=lambda: writes)
        return Outcome.PLANNED

    def _await_whole_minute(self, now: int) -> int:
        """Point-in-time recovery keeps such a snapshot for a week. Any other lasts an hour."""
        minute = (now // _MINUTE + 1) * _MINUTE
        for _ in range(now, minute + 10**6, 10**6):
            time.sleep(1)
            self._hold()
        return minute

    # Scanning

    def _scan_parts(self, plan: Plan) -> Outcome:
        free = self._state.free_parts(self._worker.name)
        if not (self._state.workers_wanted or self._job.lease.worker == self._worker.name):
            free = []
        process.random.shuffle(free)  # So that workers rarely want the same one.
        deadline = time.monotonic() + SCAN_SECONDS

        def scan_from(part: Record[Part]) -> Task[None]:
            yield from self._scan_part(plan, part, deadline)
            while free and not part.value.ranges and time.monotonic() < deadline:
                yield from self._scan_part(plan, part := free.pop(), deadline)

        firsts = [free.pop() for _ in free[: self._worker.ranges_at_once]]
        scans = [tasklets.start(scan_from(part)) for part in firsts]
        for scan in scans:  # None is left running when another's error is raised.
            scan.wait()
        for scan in scans:
            scan.check_success()
        self._worker.on_progress(self._state.progress)
        return Outcome.WORKED if scans else Outcome.BUSY

    def _scan_part(self, plan: Plan, part: Record[Part], deadline: float) -> Task[None]:
        """Its partial sums are committed with its cursor, so a repeated step adds nothing."""
        with contextlib.suppress(Overtaken):
            part.value.lease = Lease.now(self._worker.name)
            yield from records.save([part])
            parts = [each.value for each in self._state.parts]
            tally = yield from self._scan(plan, part.value, parts, deadline - time.monotonic())
            part.value.lease, writes = Lease.now(), self._scratch(plan).writes(tally)
            yield from records.save([part], lambda: writes)

    def _scan(self, plan: Plan, part: Part, parts: Sequence[Part], seconds: float) -> Task[Tally]:
        scanner = Scanner(
            Snapshot(self._partition, time=plan.time),
            self._scope,
            part.findings,
            seconds=seconds,
            on_batch=lambda: self._worker.on_progress(scan_progress(plan, parts)),
        )
        tally = yield from scanner.scan(part.ranges)
        Judge(self._scope, plan.sharing).refuse_purge_of(tally)
        part.names += tally.names
        return tally

    def _gather(self, plan: Plan, parts: Sequence[Part]) -> None:
        if self._job.order.fix and any(part.findings.damaged for part in parts):
            mending.remove_damage(self._row, Snapshot(self._partition, time=plan.time), self._hold)
        for part in parts:
            self._job.findings.include_scan(part.findings)

    # Correcting

    def _correct_buckets(self, plan: Plan) -> Outcome:
        job, scratch = self._job, self._scratch(plan)
        if job.bucket == plan.parts:
            scratch.clear(self._hold)
            return self._finish()
        self._worker.on_progress(self._state.progress)
        buckets = range(job.bucket, min(job.bucket + job.stride, plan.parts))
        tally, last = scratch.read(buckets, job.after, self._hold)
        corrected = self._correct(plan, tally)
        job.bucket, job.after = buckets.stop if last is None else job.bucket, last
        self._save()
        if corrected:
            self._fold(lambda _: self._hold())
        self._worker.on_progress(self._state.progress)
        return Outcome.WORKED

    def _correct(self, plan: Plan, tally: Tally) -> bool:
        judge = Judge(self._scope, plan.sharing)
        return correcting.correct(self._row, tally, judge, self._worker.on_drift)

    def _finish(self) -> Outcome:
        claims.finish(self._row)
        self._worker.result, findings = self._job, self._job.findings
        if self._job.order.fix and (findings.wrong or findings.damaged):
            self._fold(self._worker.on_progress)
        return Outcome.ENDED

    def _fold(self, progress: Report) -> None:
        """Left pending, a job's many corrections would make every read dear."""
        if self._worker.folds:
            with contextlib.suppress(Contention):  # Then other folds are taking them.
                Fold(self._partition, None).run(spare_young=True, progress=progress)

    def _scratch(self, plan: Plan) -> Scratch:
        return Scratch(self._partition, self._worker.job_id, plan.parts)
