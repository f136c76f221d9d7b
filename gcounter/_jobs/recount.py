"""`recount`, and the *check*: a recount that runs in the background and keeps its report."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from google.api_core.exceptions import PermissionDenied

from .._catalog import leases
from .._catalog.catalog import Catalog, JobSpec
from .._catalog.entries import State
from .._catalog.rows import Edit
from .._errors import InvalidArgument
from .._ndb import contexts, queries, tasklets
from .._ndb.models import kind_of
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Partition
from .._progress import Progress, Report
from .._rules import held as models
from .._rules.templates import Template
from . import commands, lifecycle, planning
from .findings import Drift, Findings
from .job import MOST_PARTS, JobState
from .runner import compare_in_memory


class Recount(dict[str, Drift]):
    """The counters that were wrong, in order of name. `findings` has all else that was found."""

    findings: Findings


def recount(
    *models: type,
    fix: bool = False,
    retired: Iterable[str] = (),
    refresh: bool = False,
    progress: Report | None = None,
    workers: int | None = None,
) -> Recount:
    """Find the wrong counters of these models, and with `fix=True`, correct them.

    Args:
        models: With neither these nor `retired`, every declaration of the namespace.
        retired: Templates that are no longer declared, whose counters should be cleared.
        refresh: Rewrite the stored computed values that are out of date.
        progress: Called with a `Progress` as the work goes on.
        workers: How many ranges of keys to scan at once. By default, `GCOUNTER_WORKERS` or 8.
    """
    if workers is not None and (type(workers) is not int or not 1 <= workers <= MOST_PARTS):
        raise InvalidArgument(f"workers must be an int from 1 to {MOST_PARTS}.")
    if isinstance(retired, str) or not isinstance(retired, Iterable):
        raise InvalidArgument("retired takes a list of templates, such as retired=['old:%s'].")
    cleared = sorted({Template(text).text for text in retired})
    spec = JobSpec(purpose="recount", cleared=tuple(cleared), fix=bool(fix), refresh=bool(refresh))
    kinds = _kinds_of(models) if models or cleared else None

    drift: dict[str, Drift] = {}
    shared = functools.lru_cache(maxsize=1000, typed=True)(Drift)  # Most counters drift alike.

    def note(found: dict[str, Drift]) -> None:
        drift.update((name, shared(*values)) for name, values in found.items())

    partition = contexts.current_partition()
    with contexts.separate_context(partition.namespace):
        findings = _run(partition, spec, kinds, workers, progress or (lambda _: None), note)
    if len(drift) < findings.wrong.count:  # Another process did some of the job.
        note(findings.wrong.examples)
    result = Recount((name, drift.pop(name)) for name in sorted(drift))
    result.findings = findings
    return result


def _kinds_of(classes: Iterable[type]) -> set[str]:
    for cls in classes:
        if not (isinstance(cls, type) and hasattr(cls, "_get_kind")):
            raise InvalidArgument(f"recount takes model classes that declare counters: {cls!r}.")
        models.check_not_shadowed(cls)
    return set(map(kind_of, classes))


def _run(
    partition: Partition,
    spec: JobSpec,
    kinds: set[str] | None,
    workers: int | None,
    report: Report,
    note: Callable[[dict[str, Drift]], None],
) -> Findings:
    lease = tasklets.run(leases.look_up(partition))
    declared = {entry.kind for entry in lease.view.entries.values()}
    for kind in (kinds or set()) - declared:
        raise InvalidArgument(f"recount takes model classes that declare counters, unlike {kind}.")
    if not tasklets.run(Snapshot(partition).exists(queries.of_kind(None))):
        return Findings(scanned=dict.fromkeys(sorted(kinds or declared), 0))  # It may be mistyped.

    writes = spec.fix or spec.refresh
    if writes:
        with commands.own_context("A recount that corrects"):
            catalog = commands.change_catalog(partition, lambda edit: _prepare(edit, spec, kinds))
    spec = _covering(spec, catalog if writes else lease.view, kinds)
    if not spec.families:
        return Findings()
    try:
        if leases.may_register():
            return commands.run_job(
                partition, spec, workers=workers, on_progress=report, on_drift=note
            )
    except PermissionDenied:
        if writes:
            raise

    findings, snapshot = Findings(), Snapshot(partition, time=lease.stored.time)
    misses = tasklets.run(planning.read_misses(snapshot, lease.stored.catalog.counted().values()))
    scope = planning.scope_of(spec, lease, misses, findings)
    comparison = compare_in_memory(
        snapshot,
        scope,
        findings,
        on_batch=lambda: report(Progress("Scanning", findings.read, None)),
    )
    if found := tasklets.run(comparison):
        note(found.drift)
    return findings


def _prepare(edit: Edit, spec: JobSpec, kinds: set[str] | None) -> None:
    """A fix puts this process's versions and functions in force, and drops retired templates."""
    catalog, held = edit.catalog, models.held()
    if not spec.fix:
        return
    chosen = []
    for name, entry in catalog.entries.items():
        if name not in held and entry.is_counted and entry.family in spec.cleared:
            catalog.drop(entry)
        elif kinds is None or entry.kind in kinds:
            chosen.append(entry)
            if name in held and entry.state is State.CONFLICT:
                catalog.take_over(entry, held)

    # The recount leaves out a family whose code this process lacks, so that code stays in force.
    for entry in chosen:
        if entry.code_versions:
            feeders = catalog.feeding([entry.family]).values()
            if not planning.why_lacks_code([entry, *feeders]):
                entry.replace_code(models.code_version(entry.declaration))


def _covering(spec: JobSpec, catalog: Catalog, kinds: set[str] | None) -> JobSpec:
    """The spec with the families of these kinds, or with None, of all kinds."""
    held = models.held()
    families = {
        entry.family
        for name, entry in catalog.entries.items()
        if (entry.is_counted or name in held) and (kinds is None or entry.kind in kinds)
    }
    return spec.with_families(families.union(spec.cleared))


# Checks


@dataclass(frozen=True, kw_only=True)
class Check:
    """A namespace's latest check."""

    job_id: str
    fix: bool
    refresh: bool
    state: Literal["running", "done", "failed"]
    started: datetime
    progress: Progress | None
    """None unless a worker is running it."""
    findings: Findings
    """They are complete only once it is done."""
    left_out: dict[str, str]
    """The declarations that it did not cover, by name, each with the reason."""
    problem: str | None
    is_abandoned: bool
    """Whether it is unfinished, and no worker has touched it for a while."""

    @property
    def is_partial(self) -> bool:
        """Whether it left out a declaration that another check could cover."""
        return not self.left_out.keys() <= self.findings.permanent


def latest_check() -> Check | None:
    """The latest check of the context's namespace, unless a later fix has outdated it."""
    partition = contexts.current_partition()
    catalog = tasklets.run(leases.look_up(partition)).view
    state = JobState.read(partition, catalog.latest_check) if catalog.latest_check else None
    if state is None:
        return None
    job = state.job.value
    later = (entry for entry in catalog.counted().values() if entry.family not in job.spec.families)
    return Check(
        job_id=catalog.latest_check,
        fix=job.spec.fix,
        refresh=job.spec.refresh,
        state="failed" if job.stage == "failed" else "done" if job.has_ended else "running",
        started=datetime.fromtimestamp(job.started, UTC),
        progress=state.progress if state.is_running else None,
        findings=job.findings,
        left_out={e.name: "It was declared after the check." for e in later}
        | job.findings.left_out,
        problem=job.problem or None,
        is_abandoned=not (job.has_ended or state.is_running),
    )


def start_check(*, fix: bool = False, refresh: bool = False) -> str | None:
    """Return the new job's id. None if there is nothing to check, or if a running check has to do.

    Only a repair takes the place of a running check, and nothing takes the place of a repair.
    """
    partition = contexts.current_partition()
    spec = JobSpec(purpose="recount", fix=fix, refresh=refresh, keeps_report=True)
    spec = _covering(
        spec, commands.change_catalog(partition, lambda e: _prepare(e, spec, None)), None
    )

    def is_wanted(edit: Edit) -> bool:
        running = edit.catalog.jobs.get(edit.catalog.latest_check, lifecycle.CLEANUP)
        if running == lifecycle.CLEANUP:
            return True
        return (fix or refresh) and not (running.fix or running.refresh)

    return lifecycle.start(partition, spec, is_wanted=is_wanted) if spec.families else None
