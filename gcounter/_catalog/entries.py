"""One declaration in the catalog: its state, and when it next needs a job.

Each entry has a hidden counter of *misses*, which is above 0 while its counters cannot be trusted.
Registering, replacing or dropping the entry adds one, and so does a write by a process that lacks
the code to count it. Only a finished build takes misses away. An exact read fetches that counter
with its own, and answers only if it is 0.

All times are in seconds since 1970, by Datastore's clock.
"""

import enum
import functools
import math
import sys

from msgspec import Raw, Struct

from .._names import MISSES
from .._ndb.wire import Key, kind_of
from .._process import process
from .._rules import declarations
from .._rules.declarations import Declaration
from .._storage import layout

_NO_DATA = Raw(b"null")
_CODE_VERSIONS_KEPT = 8


class State(enum.StrEnum):
    """The life of a declaration.

    register --> BUILDING <--> READY
        |          ^    \\       |
        v          |     v      v
     CONFLICT -----+    UNDECLARED

    No later release may store another value here: this one would take the catalog for damaged.
    """

    BUILDING = "building"
    """Writers count it, but its counters are incomplete until a job has scanned the entities."""
    READY = "ready"
    CONFLICT = "conflict"
    """Another version of the model's templates has the same counters. No writer counts this one."""
    UNDECLARED = "undeclared"
    """It was dropped. No writer counts it, and the entry remains only while its rows do."""


class Entry(Struct, kw_only=True, omit_defaults=True):
    """A declaration, and what its namespace knows about it."""

    # These fields stay readable when `data` is from a later release, or has been dropped.
    kind: str
    model: str
    name: str
    fingerprint: str
    rows: str
    """The fingerprint under which an aggregate's rows lie. It differs for rows that 2.0.0 built."""
    family: str
    """The pattern of the counter names that it feeds."""
    is_permanent: bool = False
    """Whether its counters cannot be rebuilt from the stored entities."""
    is_of_events: bool = False
    data: Raw = _NO_DATA

    state: State
    registered_at: float = 0
    changed_at: float = 0
    """When the catalog last added a miss for it. 0 marks a change that is not yet stored."""
    wait: float = 0
    """How long after that every writer is sure to know."""
    since: float = 0
    """For a final entry: from when it is complete. If it needed a build, that is its snapshot."""
    zones: str = ""
    """The digest of the time zone rules that it counts by, if it needs any."""
    zones_version: tuple[int, ...] = ()

    held_at: float = 0
    """When a process last had it in its models."""
    plain_at: float = 0
    """When a process last had it on a plain `Model`."""
    is_defined: bool = False
    """Whether `define` stored it. It then stays until it is purged."""
    source: str = ""
    """For a defined aggregate, the line of Python that declares the same."""
    unheld_seconds: float = 0
    """For how long processes that have its kind, but do not hold it, have used the namespace."""
    lacked_at: float = 0
    """When `unheld_seconds` was last increased."""

    retry_at: float = 0
    """No automatic job starts before this."""
    setbacks: int = 0
    """How many recent builds have failed, or been followed by a miss. Each doubles the pause."""
    writer_misses: int = 0
    """Its misses when they were last read, to tell whether writers are still adding more."""
    is_cancelled: bool = False
    check_at: float = 0
    """When to check it for writes that bypassed the library. 0 is for never."""
    check_interval: float = 0
    is_recounted: bool = False
    """Whether a user's recount has changed it. Its functions may differ, so checks only report."""
    code_versions: tuple[str, ...] = ()
    """The last few versions of the functions that it needs, which its holders have had."""
    replaced_code: tuple[str, ...] = ()
    """Those that a recount with another version has replaced. No job may count by them."""

    checked_at: float = 0
    drift: int = 0
    """How many counters the last check left wrong."""
    corrected: int = 0
    """How many counters the last check corrected."""
    corrected_at: float = 0
    """The snapshot of the last check that corrected any."""
    problem: str = ""
    """Why the last automatic job could not do its work."""
    unseen: tuple[str, ...] = ()
    """The properties that it reads, but that the last scan found in no entity."""

    @classmethod
    def of(cls, declaration: Declaration, state: State) -> "Entry":
        return cls(
            kind=declaration.kind,
            model=declaration.model,
            name=declaration.name,
            fingerprint=declaration.fingerprint,
            rows=declaration.rows,
            family=declaration.family.text,
            is_permanent=declaration.is_permanent,
            is_of_events=declaration.counts == "events",
            data=_shared(declaration.encode()),
            state=state,
        )

    def share_memory(self) -> None:
        """A process may cache the same entry for thousands of namespaces."""
        self.data = _shared(bytes(self.data))
        for field in "kind", "model", "name", "fingerprint", "rows", "family":
            setattr(self, field, sys.intern(getattr(self, field)))

    # What it is

    @property
    def declaration(self) -> Declaration | None:
        """None if it has been dropped, or if it is from a later release."""
        return _decode(bytes(self.data), self.rows)

    @property
    def miss_counter(self) -> str:
        return _miss_counter(self.kind, self.model, self.family, self.fingerprint)

    @property
    def uncounted_counter(self) -> str:
        """For a permanent entry: the hidden counter of the writes that could not be counted."""
        return _miss_counter(self.miss_counter, repr(self.registered_at))

    @property
    def is_aggregate(self) -> bool:
        return self.family != self.name  # A template's name is its pattern.

    @property
    def is_counted(self) -> bool:
        """Whether writers count by it."""
        return self.state in (State.BUILDING, State.READY)

    @property
    def is_final(self) -> bool:
        """Whether it is permanent and ready. It stays so, and no job touches it, until a purge."""
        return self.is_permanent and self.state is State.READY

    @property
    def stays_until_purged(self) -> bool:
        return self.is_defined or (self.is_permanent and self.is_counted)

    @property
    def known_at(self) -> float:
        """From when every commit is counted by its latest change."""
        return self.changed_at + self.wait

    def is_fed_by(self, key: Key, *, is_event: bool) -> bool:
        """Events and stored entities are apart, even if their kinds have the same name."""
        return (self.kind, self.is_of_events) == (kind_of(key), is_event)

    def is_in_use(self, now: float) -> bool:
        return now - self.held_at < process.timings.deploy

    # Transitions

    def invalidate(self) -> None:
        """Have it built, unless it is final. The commit that stores this change adds a miss."""
        if not self.is_final:
            self.state, self.changed_at = State.BUILDING, 0
            self.retry_at, self.writer_misses, self.problem = 0, 0, ""

    def drop(self) -> None:
        """Have writers stop counting it. The commit that stores this change adds a miss."""
        self.state = State.UNDECLARED  # First, since a final entry ignores `invalidate`.
        self.invalidate()
        self.state, self.data, self.zones, self.check_at = State.UNDECLARED, _NO_DATA, "", 0
        self.is_defined, self.source = False, ""

    def distrust(self) -> None:
        """Add a miss, because rows that held its counters or its misses have been lost."""
        if self.is_counted:
            self.invalidate()
        elif self.state is State.UNDECLARED:
            self.drop()

    def note_misses(self, misses: int, now: float) -> None:
        """Postpone its build for as long as writers that lack its code keep adding misses."""
        has_pause_ended = self.writer_misses and self.retry_at <= now
        if self.state is State.READY and misses:
            was_just_built = now - self.checked_at < process.timings.longest_pause
            self.state, self.setbacks = State.BUILDING, self.setbacks + 1 if was_just_built else 1
        elif not has_pause_ended or misses == self.writer_misses:
            return
        self.writer_misses = misses
        self.retry_at = now + _doubled(process.timings.miss_pause, self.setbacks - 1)

    def note_failure(self, problem: str, now: float) -> None:
        self.problem, self.setbacks = problem, self.setbacks + 1
        self.retry_at = now + _doubled(process.timings.deploy, self.setbacks - 1)

    def note_corrected(self, snapshot: float, *, check_again: bool) -> None:
        """A job has made its counters right as of a snapshot, and has cleared its misses."""
        if 0 < self.check_at <= snapshot:  # An earlier job does not replace the planned check.
            interval = _doubled(self.check_interval, 1) if check_again else 0
            self.check_at, self.check_interval = interval and snapshot + interval, interval
        if self.problem:
            self.setbacks = 0
        self.state, self.problem, self.is_cancelled = State.READY, "", False
        self.retry_at = self.writer_misses = 0
        if self.is_final:  # Its misses are now ignored, so a read must not be older than this.
            self.since, self.changed_at = snapshot, 0

    def start_checks(self, now: float) -> None:
        """Check it for the writes of instances that do not follow the catalog."""
        self.check_interval = process.timings.deploy
        self.check_at = now + self.check_interval

    # Who uses it

    def note_held(self, now: float, *, is_plain: bool) -> None:
        """To save writes, this changes the entry only every few minutes."""
        if now - (self.plain_at if is_plain else self.held_at) >= process.timings.note:
            self.held_at, self.unheld_seconds = now, 0
            self.plain_at = now if is_plain else self.plain_at

    def note_code(self, version: str) -> None:
        if version and version not in self.code_versions:
            self.code_versions = (*self.code_versions, version)[-_CODE_VERSIONS_KEPT:]

    def replace_code(self, version: str) -> None:
        """A recount is about to count it by this version of its functions."""
        if version:
            self.replaced_code = tuple(each for each in self.code_versions if each != version)

    def note_lacked(self, now: float) -> None:
        """Count the time since it was last held. An idle spell counts as a day at most."""
        elapsed = now - max(self.held_at, self.lacked_at)
        if elapsed >= process.timings.lack_note:
            self.unheld_seconds += min(elapsed, process.timings.longest_pause)
            self.lacked_at = now

    def next_job_at(self) -> float:
        """When it needs an automatic job, leaving other entries aside. Infinite for never."""
        if self.is_cancelled or self.is_final:
            return math.inf
        if self.state is State.BUILDING or (self.state is State.UNDECLARED and self.is_aggregate):
            return self.retry_at
        if self.state is State.READY and self.check_at:
            return max(self.check_at, self.retry_at)
        return math.inf


def _doubled(seconds: float, times: int) -> float:
    return float(min(seconds * 2 ** min(times, 20), process.timings.longest_pause))


@functools.lru_cache(maxsize=4096)
def _shared(data: bytes) -> Raw:
    return Raw(data)


@functools.lru_cache(maxsize=4096)
def _decode(data: bytes, rows: str) -> Declaration | None:
    declaration = declarations.decode(data)
    return declaration and declaration.at(rows)


@functools.lru_cache(maxsize=4096)
def _miss_counter(*identity: str) -> str:
    return f"{MISSES}:{layout.digest(repr(identity))}"
