"""What a namespace knows of one declaration, and when it is next due for a job.

Times are in seconds, by the clock of whichever process wrote them. A wrong clock can make a job
early or late, but no count depends on one.
"""

import math

from msgspec import Struct

from .held import Declaration

MINUTE = 60
DAY = 24 * 60 * MINUTE

SYNC_SECONDS = 3 * MINUTE
"""How often a busy process compares its declarations with the catalog."""
NOTE_SECONDS = 5 * MINUTE
"""How often it is worth a write to say that nothing has changed."""
SETTLE_SECONDS = 15 * MINUTE
"""How long a deploy is given for its old instances to stop."""
ROWS_KEPT_SECONDS = 7 * DAY
"""After an aggregate has become undeclared."""


class Entry(Struct, omit_defaults=True):
    """A declaration in the catalog."""

    declaration: Declaration
    seen: float
    """When a process that holds it last said so."""
    is_built: bool = False
    """Whether its counters include the entities that were stored before it."""
    built_at: float = 0
    """When a job built it. One that needed no job has 0."""
    inherits: bool = False
    """Whether its template had counters before it came."""
    older_jobs: tuple[str, ...] = ()
    """Those that were running when it came to need a build. Their snapshots may be too early."""

    absent_since: float = 0
    """When the namespace was first used without it, since it was last seen."""
    undeclared_at: float = 0
    missed_at: float = 0
    """When a process last had a model of its kind, but not this declaration."""

    due: float | None = None
    """When it needs a job. None if it needs none."""
    interval: float = 0
    """The pause before that job. It doubles until a check finds nothing."""
    extra_at: float = 0
    """The time of its latest check for having been missed."""
    rivals_displaced: int = 0
    """How often a check has overwritten what another version of its template had counted."""

    checked_at: float = 0
    wrong: int = 0
    """How many counters the last check found wrong, and did not correct."""
    problem: str = ""
    """Why the last automatic job could not do its work."""

    def is_in_use(self, now: float) -> bool:
        return now - self.seen < SETTLE_SECONDS

    def next_job(self, *, has_rival: bool) -> float:
        """A rival brings a check forward, but less each time: it may be a forgotten worker."""
        due = math.inf if self.due is None else self.due
        if not has_rival or self.problem:
            return due
        return min(due, self.checked_at + min(SETTLE_SECONDS << self.rivals_displaced, DAY))

    def note_held(self, now: float) -> None:
        if abs(now - self.seen) >= NOTE_SECONDS:
            self.seen, self.absent_since = now, 0

    def note_not_held(self, now: float, *, has_its_kind: bool) -> None:
        self.absent_since = self.absent_since or now
        if now - self.absent_since >= DAY:
            self.undeclare(now)
        elif has_its_kind and abs(now - self.missed_at) >= NOTE_SECONDS:
            self.missed_at = now
            self._plan_extra_check(now)

    def undeclare(self, now: float) -> None:
        self.undeclared_at, self.is_built, self.due = now, False, None

    def note_checked(self, at: float, wrong: int) -> None:
        self.checked_at, self.wrong = at, wrong

    def note_corrected(self, now: float, *, found_drift: bool) -> None:
        """Plan the next check, after a job that has made its counters right."""
        self.problem = ""
        if not self.is_built:
            self.is_built, self.built_at, self.older_jobs = True, now, ()
            self.check_in(SETTLE_SECONDS, now)
        elif self.due is not None and self.due <= self.checked_at:  # An early check is no proof.
            self.check_in(2 * self.interval if found_drift else 0, now)
        # A process that has missed it may go on writing until its next sync, and not say so.
        if self.missed_at > self.checked_at - NOTE_SECONDS - SYNC_SECONDS:
            self._plan_extra_check(now)

    def note_failure(self, now: float, problem: str) -> None:
        self.problem = problem
        self.check_in(max(2 * self.interval, SETTLE_SECONDS), now)

    def check_in(self, seconds: float, now: float) -> None:
        """0 is for never."""
        self.interval, self.due = seconds, now + seconds if seconds else None

    def _plan_extra_check(self, now: float) -> None:
        if self.due is None and self.is_built:
            self.due = self.extra_at = max(now + SETTLE_SECONDS, self.extra_at + DAY)
