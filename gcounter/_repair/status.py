"""`status`: each declaration that a namespace knows, and how it stands."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from .._catalog import sync
from .._catalog.catalog import Catalog
from .._catalog.entries import Entry
from .._jobs.state import State
from .._ndb import contexts
from .._process import process
from .._progress import Progress
from .._rules.rules import Family
from .._rules.subtrees import is_aggregate
from . import purge

Standing = Literal["building", "ready", "conflict", "undeclared"]


@dataclass(frozen=True, kw_only=True)
class Status:
    """One version of a declaration, in one namespace."""

    kind: str
    name: str
    """The template, or the aggregate's name."""
    is_aggregate: bool
    fingerprint: str
    """Tells two versions apart."""
    state: Standing
    progress: Progress | None
    """Of the job that is building or checking it, if one is."""
    checked: datetime | None
    """When the last check began. None if it has had none."""
    drift: int
    """How many of its counters that check left wrong."""
    problem: str | None
    """Why its last automatic job could not do its work."""
    _family: Family = field(repr=False, compare=False)

    def feeds(self, name: str) -> bool:
        """Whether it can feed this counter, or one below it."""
        return self._family.reaches(name)

    def purge(self) -> None:
        """Remove its counters. It is refused while a declaration in use counts entities there."""
        purge.purge(self._family)


def status() -> list[Status]:
    """The declarations of this process and of any other, by kind and name. It writes nothing."""
    partition = contexts.current_partition()
    with contexts.separate_context(partition.namespace):
        catalog = sync.preview(partition)
        jobs = [State.read(partition, job_id) for job_id in catalog.claims]
    running = [job for job in jobs if job and not job.is_stalled]
    found = [_status(catalog, entry, running) for entry in catalog.entries.values()]
    return sorted(found, key=lambda each: (each.kind, each.name, each.fingerprint))


def _status(catalog: Catalog, entry: Entry, running: list[State]) -> Status:
    declaration = entry.declaration
    jobs = (job for job in running if declaration.text in job.job.value.order.texts)
    return Status(
        kind=declaration.kind,
        name=declaration.name,
        is_aggregate=is_aggregate(declaration.family),
        fingerprint=declaration.fingerprint,
        state=_standing(catalog, entry),
        progress=next((job.progress for job in jobs), None),
        checked=datetime.fromtimestamp(entry.checked_at, UTC) if entry.checked_at else None,
        drift=entry.wrong,
        problem=entry.problem or None,
        _family=declaration.family,
    )


def _standing(catalog: Catalog, entry: Entry) -> Standing:
    now = process.clock()
    if entry.undeclared_at:
        return "undeclared"
    if catalog.is_building(entry):
        return "building"
    is_disputed = any(rival.is_in_use(now) for rival in catalog.rivals(entry))
    return "conflict" if is_disputed else "ready"
