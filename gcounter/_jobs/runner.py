"""Running a job, one bounded step at a time. Any step may be killed, repeated or lost.

    waiting --> scanning --> correcting --> (for a purge) forgetting --> done

A waiting job takes its snapshot once earlier jobs have ended and every writer knows its
declarations. Many workers can then scan its parts. The one that claims the job's row does the rest.
A job that fits in memory goes from waiting to done in one step.
"""

import contextlib
import enum
import math
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from google.api_core.exceptions import BadRequest, GoogleAPIError

from .._catalog import leases, rows, upgrade
from .._catalog.catalog import Catalog
from .._catalog.leases import Lease, Stopwatch
from .._errors import Contention, DamagedRow, ModelTrackingError
from .._maintenance.folding import fold
from .._names import MISSES, Actions
from .._ndb import blocks, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Mutation, Partition
from .._process import process
from .._progress import Progress, Report
from .._storage import drafts, layout, records
from .._storage.records import Overtaken, Record
from .._storage.totals import Total
from . import correcting, forgetting, lifecycle, planning
from .findings import Drift, Findings
from .job import Job, JobState, Part, Plan, is_free, part_keys, scan_progress
from .planning import Scope
from .scanning import Scanner
from .tallies import Scratch, Tally

_MINUTE = 60_000_000  # Datastore's times are in microseconds.


class Outcome(enum.Enum):
    """What came of a step."""

    WORKED = enum.auto()
    PLANNED = enum.auto()
    """The job now has parts, which more workers can take."""
    BUSY = enum.auto()
    """The job has to wait, other workers have all of its work, or this process lacks its code."""
    ENDED = enum.auto()


def is_transient(error: BaseException) -> bool:
    """Whether another try at a step could go better."""
    is_refusal = isinstance(error, BadRequest)
    return isinstance(error, Overtaken | GoogleAPIError | Contention) and not is_refusal


class Runner:
    """One worker on one job. Reads, commands and background tasks all run jobs with this."""

    def __init__(
        self,
        partition: Partition,
        job_id: str,
        name: str = "",
        *,
        parts_at_once: int = 1,
        on_progress: Report = lambda _: None,
        on_drift: Callable[[dict[str, Drift]], object] = lambda _: None,
    ) -> None:
        self.partition, self.job_id, self.name = partition, job_id, name or secrets.token_hex(8)
        self.parts_at_once, self.on_progress, self.on_drift = parts_at_once, on_progress, on_drift
        self.result: Job | None = None
        """The job as it ended, if this worker has seen that."""

    def run(self, seconds: float = math.inf, *, waits: bool = False) -> Outcome:
        """Take steps until the job ends or time is up. Unless it `waits`, also until it is busy."""
        deadline, pause = process.monotonic() + seconds, process.timings.job_poll
        outcome = Outcome.BUSY
        try:
            while (outcome := self.step()) is not Outcome.ENDED and process.monotonic() < deadline:
                if outcome is not Outcome.WORKED and not waits:
                    break
                if outcome is Outcome.BUSY:
                    time.sleep(pause)
                    pause = min(2 * pause, process.timings.brief_wait)
        finally:
            if outcome is not Outcome.ENDED:
                self._release()
        return outcome

    def step(self) -> Outcome:
        """An error that another try would meet again ends the job. It is raised either way."""
        state = JobState.read(self.partition, self.job_id)
        if state is None:
            return Outcome.ENDED
        if state.job.value.has_ended:
            self.result = state.job.value
            return self._clean_up(state.job)
        try:
            return _Step(self, state).take()
        except Overtaken:
            return Outcome.BUSY
        except Exception as error:  # A job runs the models' own code, which can raise anything.
            if not is_transient(error):
                self._fail(str(error) or repr(error))
            raise

    def _fail(self, problem: str) -> None:
        state = JobState.read(self.partition, self.job_id)
        if state and not state.job.value.has_ended:
            with contextlib.suppress(Overtaken):
                lifecycle.fail(state.job, problem)
                self._clean_up(state.job)

    def _clean_up(self, job: Record[Job]) -> Outcome:
        """Delete some of the scratch rows of a job that was stopped."""
        catalog = leases.latest(self.partition).catalog
        if self.job_id not in catalog.jobs:
            return Outcome.ENDED
        scratch = Scratch(self.partition, self.job_id)
        with contextlib.suppress(Overtaken):
            if deletes := scratch.some_deletes():
                tasklets.run(records.save([job], lambda: deletes))
            if not (deletes and scratch.some_deletes()):
                lifecycle.end_cleanup(job)
                return Outcome.ENDED
        return Outcome.WORKED

    def _release(self) -> None:
        """Let other workers take this one's rows at once. If that fails, the claims run out."""
        errors = Overtaken, GoogleAPIError, ModelTrackingError
        with contextlib.suppress(*errors), blocks.time_limit(2 * process.timings.brief_wait):
            state = JobState.read(self.partition, self.job_id)
            claimed: list[Record[Any]] = [state.job, *state.parts] if state else []
            if claimed := [row for row in claimed if row.value.worker == self.name]:
                for row in claimed:
                    row.value.worker = ""
                tasklets.run(records.save(claimed))


class _Step:
    """One step of a job that has not ended."""

    def __init__(self, runner: Runner, state: JobState) -> None:
        self._runner, self._state, self._partition = runner, state, runner.partition
        self._row, self._job = state.job, state.job.value
        self._scratch = Scratch(runner.partition, runner.job_id)
        self._since_read = Stopwatch()

    def take(self) -> Outcome:
        job, name = self._job, self._runner.name
        if not (self._state.unscanned or is_free(self._row, name)):
            return Outcome.BUSY
        lease = tasklets.run(leases.look_up(self._partition))
        if self._runner.job_id not in lease.stored.catalog.jobs:
            lifecycle.stop(self._row, "The catalog was lost, so another job may have its counters.")
            return Outcome.WORKED
        if job.plan is None or job.stage == "waiting":
            return self._begin(lease)
        if job.stage == "forgetting":
            return self._forget(job.plan)

        counted = lease.view.counted().items()
        feeders = {name: e for name, e in counted if name in job.plan.feeders and not e.is_final}
        if lease.stored.now - job.plan.time / 1e6 > process.timings.scratch_kept:
            lifecycle.stop(self._row, "It was left for so long that its partial sums may be gone.")
            return Outcome.WORKED
        if len(feeders) < len(job.plan.feeders) and (job.spec.fix or job.worker == name):
            lifecycle.stop(self._row, "One of its declarations was dropped.")
            return Outcome.WORKED
        if len(feeders) < len(job.plan.feeders) or planning.why_cannot_count(feeders.values()):
            return Outcome.BUSY  # The process that started the job may have what this one lacks.
        scope = Scope(job.spec, job.plan, feeders)
        if self._state.unscanned:
            if job.worker == name:
                self._claim()
            return self._scan_parts(scope)
        self._claim()
        if job.stage == "scanning":
            for part in self._state.parts:
                job.findings.include_scan(part.value.findings)
            job.stage = "correcting"
        return self._correct_a_bucket(scope)

    def _claim(self) -> None:
        """Claim the job's row for this worker, or renew that claim."""
        age = self._row.read_at - self._row.updated + self._since_read.seconds
        if self._job.worker != self._runner.name or age > process.timings.job_lease / 3:
            self._save()

    def _save(self, *parts: Record[Part], others: records.Mutations = tuple) -> None:
        self._job.worker = self._runner.name
        tasklets.run(records.save([self._row, *parts], others))
        self._since_read = Stopwatch()

    # Waiting and planning

    def _begin(self, lease: Lease) -> Outcome:
        """Do a small job whole, and share a larger one out in parts."""
        job, catalog = self._job, lease.stored.catalog
        if job.spec.purpose == "automatic" and planning.why_cannot_count(
            catalog.feeding(job.spec.families).values()
        ):
            return Outcome.BUSY
        self._claim()
        if reason := self._reason_to_wait(lease):
            self._runner.on_progress(Progress(reason, 0, None))
            return Outcome.BUSY
        if job.snapshot:
            stored = tasklets.run(rows.read(Snapshot(self._partition, time=job.snapshot)))
            lease = Lease(stored, Stopwatch())
        snapshot = Snapshot(self._partition, time=lease.stored.time)
        if (misses := self._read_misses(snapshot, lease.stored.catalog)) is None:
            return Outcome.WORKED

        job.findings, job.after = Findings(), None  # It may have begun before, and been killed.
        scope = planning.scope_of(job.spec, lease, misses, job.findings)
        job.plan = plan = scope.plan
        # A recount finds damaged rows, even if all the counters are of final entries.
        if not (plan.families or (plan.spared and job.spec.purpose == "recount")):
            return self._finish(plan)
        sources = planning.sources(scope)
        sizes = tasklets.run(planning.sizes(snapshot, sources))
        plan.rows = None if max(sizes) >= process.timings.huge_kind else sum(sizes)
        if plan.rows is None and not job.snapshot:
            # Point-in-time recovery keeps a snapshot at a whole minute for a week, not an hour.
            job.snapshot = (plan.time // _MINUTE + 1) * _MINUTE
            self._save()
            return Outcome.WORKED

        self._runner.on_progress(scan_progress(plan, []))
        # A job in memory stores no tally. If it is killed, only a new snapshot shows what is left.
        if not job.snapshot and planning.fit_in_memory(scope, sizes):
            parts = [Part(sources)]
            tally = tasklets.run(self._scan(scope, parts[0], parts, process.timings.scan_step))
            if not parts[0].ranges:
                job.findings.include_scan(parts[0].findings)
                self._correct(scope, tally)
                return self._finish(plan)
        else:
            parts, tally = tasklets.run(planning.share_out(snapshot, sources, sizes)), Tally()
        plan.parts, job.stage = len(parts), "scanning"
        writes = list(self._scratch.writes(tally))
        self._save(*map(Record, part_keys(self._row), parts), others=lambda: writes)
        return Outcome.PLANNED

    def _reason_to_wait(self, lease: Lease) -> str | None:
        stored, spec = lease.stored, self._job.spec
        if not lifecycle.may_begin(self._partition, stored.catalog, self._runner.job_id):
            return "Waiting for another job"
        if spec.fix and tasklets.run(
            upgrade.is_correcting(Snapshot(self._partition), stored.legacy)
        ):
            return "Waiting for a job of gcounter 2.0.0"
        known_at = stored.catalog.known_at(spec.families) if spec.fix else 0
        if stored.now < known_at:
            return "Waiting for every writer to learn of the change"
        if self._job.snapshot and self._job.snapshot < known_at * 1e6:
            self._job.snapshot = 0  # The declarations have changed since it was chosen.
        return "Waiting for a whole minute" if stored.time < self._job.snapshot else None

    def _read_misses(self, snapshot: Snapshot, catalog: Catalog) -> Actions | None:
        """None if the rows that hold them were damaged, and have just been removed."""
        feeders, spec = catalog.feeding(self._job.spec.families).values(), self._job.spec
        try:
            return tasklets.run(planning.read_misses(snapshot, feeders))
        except DamagedRow:
            if spec.purpose != "recount":
                raise
            if not spec.fix:
                return {}
        keys = [row.entity.key for row in snapshot.query(layout.at_nodes([MISSES]))]
        keys += [Total.key(self._partition, entry.miss_counter) for entry in feeders]
        tasklets.run(correcting.remove_damaged(self._partition, keys, ()))
        return None

    # Scanning

    def _scan_parts(self, scope: Scope) -> Outcome:
        runner, state = self._runner, self._state
        deadline, taken = process.monotonic() + process.timings.scan_step, set[int]()

        def take_part() -> Record[Part] | None:
            """A random free part, so that workers rarely want the same one."""
            parts = state.open_parts(runner.parts_at_once)
            free = [part for part in parts if is_free(part, runner.name) and id(part) not in taken]
            if not free:
                return None
            taken.add(id(part := process.random.choice(free)))
            return part

        def scan_from(part: Record[Part] | None) -> Task[None]:
            """Each part that ends opens another, which the same worker goes on to."""
            while part:
                yield from self._scan_part(scope, part, deadline)
                goes_on = not part.value.ranges and process.monotonic() < deadline
                part = take_part() if goes_on else None

        firsts = [take_part() for _ in range(runner.parts_at_once)]
        scans = [tasklets.start(scan_from(part)) for part in firsts if part]
        for scan in scans:  # None is left running when another's error is raised.
            scan.wait()
        for scan in scans:
            scan.check_success()
        runner.on_progress(state.progress)
        return Outcome.WORKED if scans else Outcome.BUSY

    def _scan_part(self, scope: Scope, part: Record[Part], deadline: float) -> Task[None]:
        """The partial sums are committed with the cursor, so a repeated step adds nothing."""
        with contextlib.suppress(Overtaken):
            part.value.worker = self._runner.name
            yield from records.save([part])
            parts = [each.value for each in self._state.parts]
            tally = yield from self._scan(scope, part.value, parts, deadline - process.monotonic())
            part.value.worker, writes = "", list(self._scratch.writes(tally))
            yield from records.save([part], lambda: writes)

    def _scan(self, scope: Scope, part: Part, parts: Sequence[Part], seconds: float) -> Task[Tally]:
        scanner = Scanner(
            Snapshot(self._partition, time=scope.plan.time),
            scope,
            part.findings,
            seconds=seconds,
            room=process.timings.tally_bytes,
            on_batch=lambda: self._runner.on_progress(scan_progress(scope.plan, parts)),
        )
        tally = yield from scanner.scan(part.ranges)
        correcting.refuse_purge_of_entities(scope, tally)
        return tally

    # Correcting

    def _correct_a_bucket(self, scope: Scope) -> Outcome:
        job = self._job
        self._runner.on_progress(self._state.progress)
        if (batch := self._scratch.next_batch(job.bucket)) is None:
            return self._finish(scope.plan)
        job.bucket, writes, has_corrected = batch.bucket, list(batch.deletes), False
        if batch.is_whole:
            has_corrected = self._correct(scope, batch.tally)
        else:
            writes += self._scratch.writes(batch.tally, batch.bucket, split=batch.should_split)
        job.after = None
        self._save(others=lambda: writes)
        if has_corrected:
            self._fold(lambda _: self._claim())
        return Outcome.WORKED

    def _correct(self, scope: Scope, tally: Tally) -> bool:
        """Each commit also rewrites the job's row, so none lands twice. True if there were any."""
        job, has_corrected = self._job, False
        for names in correcting.in_commits(tally, job.after):
            corrections, wrong = correcting.judge(scope, tally, names, job.findings)
            job.after = names[-1]
            self._save(others=self._writes(scope, tally, names, corrections))
            self._runner.on_drift(wrong)
            has_corrected |= job.spec.fix and bool(corrections)
        if job.spec.purpose == "purge" and not job.spec.cleared:
            fold(progress=lambda _: self._claim())  # A fold is what retires their history.
            forgetting.delete_history_by_name(self._partition, tally)
        return has_corrected

    def _writes(
        self, scope: Scope, tally: Tally, names: list[str], corrections: Actions
    ) -> records.Mutations:
        if not scope.spec.fix:
            return tuple
        partition, parents = self._partition, list(filter(tally.disagrees_with_children, names))
        mender = scope.plan.last_mender
        repairs = parents and correcting.may_repair_parents(partition, self._runner.job_id, mender)

        def writes() -> Iterable[Mutation]:
            yield from drafts.inserts(partition, corrections)
            yield from correcting.repair_parents(partition, tally, parents) if repairs else ()

        return writes

    def _finish(self, plan: Plan) -> Outcome:
        job = self._job
        if job.spec.keeps_report and not job.spec.fix and self._is_outdated(plan):
            deletes = [Mutation(delete=key) for key in part_keys(self._row)]
            self._row.value = self._job = Job(job.spec, job.started)
            self._save(others=lambda: deletes)
            return Outcome.WORKED
        if job.spec.purpose == "purge" and job.stage != "forgetting":
            fold(progress=lambda _: self._claim())
            catalog = leases.latest(self._partition).catalog
            job.stage, job.history = "forgetting", forgetting.history_of(job.spec, catalog)
            self._save()
            return Outcome.WORKED
        lifecycle.finish(self._row, plan)
        self._runner.result, findings = job, job.findings
        if job.spec.fix and (findings.wrong or findings.damaged or any(plan.misses.values())):
            self._fold(self._runner.on_progress)
        return Outcome.ENDED

    def _forget(self, plan: Plan) -> Outcome:
        self._claim()
        if history := self._job.history:
            self._runner.on_progress(self._state.progress)
            self._job.history = forgetting.delete_some(self._partition, history)
            self._save()
            return Outcome.WORKED
        forgetting.forget_reports(self._partition)
        return self._finish(plan)

    def _is_outdated(self, plan: Plan) -> bool:
        """Whether a fix has corrected counters since this check's snapshot."""
        entries = leases.latest(self._partition).catalog.feeding(plan.families)
        return any(e.corrected_at > plan.time / 1e6 for e in entries.values())

    def _fold(self, progress: Report) -> None:
        """Left pending, a job's many corrections would make every read expensive."""
        with contextlib.suppress(Contention):  # Then other folds are taking them.
            fold(spare_young=True, progress=progress)


class Comparison(NamedTuple):
    corrections: Actions
    drift: dict[str, Drift]


def compare_in_memory(
    snapshot: Snapshot,
    scope: Scope,
    findings: Findings,
    *,
    seconds: float = math.inf,
    room: float = math.inf,
    on_batch: Callable[[], object] = lambda: None,
) -> Task[Comparison | None]:
    """What a job would correct, with nothing stored. None if that takes more time or room."""
    unread = planning.sources(scope)
    scanner = Scanner(snapshot, scope, findings, seconds=seconds, room=room, on_batch=on_batch)
    tally = yield from scanner.scan(unread)
    if unread:
        return None
    return Comparison(*correcting.judge(scope, tally, tally.names_amiss(), findings))
