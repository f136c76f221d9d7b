"""`recount`: compare counters with the entities, and correct them."""

import functools
from collections.abc import Callable, Iterable

from google.api_core.exceptions import PermissionDenied

from .._catalog import admission, sync
from .._catalog import catalog as catalogs
from .._catalog.catalog import Order
from .._catalog.held import held
from .._errors import InvalidArgument
from .._jobs import in_memory, ranges, sharing
from .._jobs.findings import Drift, Findings
from .._jobs.scopes import Scope, feeders_of
from .._ndb import blocks, contexts, tasklets
from .._ndb.models import kind_of
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Partition
from .._progress import Progress, Report
from .._ready.watch import ReadOnly
from .._rules.held import check_not_shadowed, declarations_of, tracked_models
from .._rules.templates import Template
from . import driving


class Recount(dict[str, Drift]):
    """The counters that were wrong, in order of name. `findings` has all else that was found."""

    findings: Findings


def recount(
    *models: type,
    fix: bool = False,
    retired: Iterable[str] = (),
    refresh: bool = False,
    progress: Report | None = None,
    workers: int = driving.WORKERS,
) -> Recount:
    """Find the wrong counters of these models, and with `fix=True`, correct them.

    Args:
        models: With neither these nor `retired`, every tracked model that has been imported.
        retired: Templates that are no longer declared, whose counters should be cleared.
        refresh: Rewrite the stored computed values that are out of date.
        progress: Called with a `Progress` as the work goes on.
        workers: How many ranges of keys to scan at once.
    """
    if type(workers) is not int or not 1 <= workers <= ranges.MOST_PARTS:
        raise InvalidArgument(f"workers must be an int from 1 to {ranges.MOST_PARTS}.")
    order = order_for(models, retired, fix=fix, refresh=refresh)
    partition, report = contexts.current_partition(), progress or (lambda _: None)
    drift: dict[str, Drift] = {}
    shared = functools.lru_cache(maxsize=1000, typed=True)(Drift)  # Most counters drift alike.

    def note(found: dict[str, Drift]) -> None:
        drift.update((name, shared(*values)) for name, values in found.items())

    with contexts.separate_context(partition.namespace):
        findings = _run(partition, order, workers, report, note)
    if len(drift) < findings.wrong.count:  # Another process did some of the job.
        note(findings.wrong.examples)
    result = Recount((name, drift.pop(name)) for name in sorted(drift))
    result.findings = findings
    return result


def _run(
    partition: Partition,
    order: Order,
    workers: int,
    report: Report,
    note: Callable[[dict[str, Drift]], None],
) -> Findings:
    writes = order.fix or order.refresh
    if not tasklets.run(admission.has_rows(Snapshot(partition), None)):
        return Findings(scanned=dict.fromkeys(Scope(order).kinds, 0))  # It may be a mistyped one.
    if writes:
        sync.register(partition)
    try:
        if writes or not blocks.is_inside(ReadOnly):
            return driving.run(partition, order, workers=workers, on_progress=report, on_drift=note)
    except PermissionDenied:
        if writes:
            raise
    return _check_in_memory(Snapshot(partition), order, report, note)


def _check_in_memory(
    snapshot: Snapshot, order: Order, report: Report, note: Callable[[dict[str, Drift]], None]
) -> Findings:
    found = in_memory.compare(
        snapshot,
        Scope(order),
        sharing.settle(catalogs.read(snapshot).value, order, held()),
        on_batch=lambda findings: report(Progress("Scanning", findings.read, None)),
    )
    assert found, "It has no limit of time or room."
    note(found.drift)
    return found.findings


def order_for(
    models: Iterable[type] = (),
    retired: Iterable[str] = (),
    *,
    fix: bool,
    refresh: bool = False,
    is_kept: bool = False,
    leaving_out: Iterable[str] = (),
) -> Order:
    if isinstance(retired, str) or not isinstance(retired, Iterable):
        raise InvalidArgument("retired takes a list of templates, such as retired=['old:%s'].")
    for model in models:
        if not (isinstance(model, type) and _texts_of(model)):
            raise InvalidArgument(f"recount takes model classes that declare counters: {model!r}.")
        check_not_shadowed(model)
    cleared = sorted({Template(text).text for text in retired})
    chosen = models or ([] if cleared else tracked_models())
    counted = sorted({text for model in chosen for text in _texts_of(model)} - {*leaving_out})
    return Order(
        purpose="recount",
        counted=tuple(counted),
        cleared=tuple(cleared),
        feeders=tuple(feeders_of([*counted, *cleared], held())),
        fix=bool(fix),
        refresh=bool(refresh),
        is_kept=is_kept,
    )


def _texts_of(model: type) -> list[str]:
    """What a model feeds, with the `PolyModel` subclasses that are stored in its kind."""
    family = [model] + [
        other
        for other in tracked_models()
        if issubclass(other, model) and kind_of(other) == kind_of(model)
    ]
    return [each.family.text for member in family for each in declarations_of(member)]
