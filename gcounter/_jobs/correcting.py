"""Storing a tally's corrections. Each commit also rewrites the job's row, so none lands twice."""

from collections.abc import Callable, Iterator

from .._names import Actions
from .._ndb import tasklets
from .._ndb.wire import Mutation
from .._storage import drafts, records
from .._storage.records import Record
from . import mending
from .findings import Drift
from .state import Job, Lease
from .tallies import Tally
from .verdicts import Judge

COMMIT_SIZE = 4000
"""In the units of a shard's size, taking no names to share a prefix."""
_SIZE_OF_A_MEND = 10


def correct(
    job: Record[Job], tally: Tally, judge: Judge, on_commit: Callable[[dict[str, Drift]], object]
) -> bool:
    """Go through the names that are amiss, in order, and say whether any counter has changed.

    Without `fix`, they are only noted.
    """
    has_changed = False
    for names in _in_commits(tally):
        corrections, wrong = judge.judge(tally, names, job.value.findings)
        job.value.after, job.value.lease = names[-1], Lease.now(job.value.lease.worker)
        _commit(job, tally, names, corrections)
        on_commit(wrong)
        has_changed |= job.value.order.fix and bool(corrections)
    return has_changed


def _commit(job: Record[Job], tally: Tally, names: list[str], corrections: Actions) -> None:
    parents = [name for name in names if name in tally.extra_sum or name in tally.extra_children]
    mends = job.value.order.fix and parents and mending.take_turn(job)

    def writes() -> Iterator[Mutation]:
        if job.value.order.fix:
            yield from (draft.mutation(job.partition) for draft in drafts.split(corrections))
        if mends:
            yield from mending.mend_parents(job.partition, tally, parents)

    tasklets.run(records.save([job], writes))


def _in_commits(tally: Tally) -> Iterator[list[str]]:
    names: list[str] = []
    size = 0
    for name in tally.names_amiss():
        needs_mend = name in tally.extra_sum or name in tally.extra_children
        names.append(name)
        size += (name.count(":") + 1) * drafts.size_of(name) * (1 + needs_mend * _SIZE_OF_A_MEND)
        if size >= COMMIT_SIZE:
            yield names
            names, size = [], 0
    if names:
        yield names
