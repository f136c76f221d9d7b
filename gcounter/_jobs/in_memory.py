"""A job's comparison with nothing stored, for a process that may not or cannot write."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .._names import Actions
from .._ndb import blocks, tasklets
from .._ndb.snapshots import Snapshot
from . import ranges
from .findings import Drift, Findings
from .scanning import Scanner
from .scopes import InJob, Scope
from .state import Sharing
from .verdicts import Judge


class Comparison(NamedTuple):
    corrections: Actions
    drift: dict[str, Drift]
    findings: Findings


def compare(
    snapshot: Snapshot,
    scope: Scope,
    sharing: Sharing,
    *,
    seconds: float = math.inf,
    room: float = math.inf,
    on_batch: Callable[[Findings], object] = lambda _: None,
) -> Comparison | None:
    """None if it needs more than the time, or the room in bytes."""
    findings, unread = Findings(), ranges.sources(scope)
    scanner = Scanner(
        snapshot, scope, findings, seconds=seconds, room=room, on_batch=lambda: on_batch(findings)
    )
    with blocks.entering(InJob()):
        tally = tasklets.run(scanner.scan(unread))
    if unread:
        return None
    return Comparison(*Judge(scope, sharing).judge(tally, tally.names_amiss(), findings), findings)
