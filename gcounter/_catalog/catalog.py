"""The contents of a namespace's catalog. Nothing here makes an RPC."""

import copy
import functools
from collections.abc import Container, Iterable
from typing import Literal

import msgspec
from msgspec import Struct

from .._process import process
from .._rules.subtrees import family_of, may_overlap
from .entries import Entry, State


class JobSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a job has to do. Families of counters are given by their texts."""

    purpose: Literal["automatic", "recount", "purge", "cleanup"]
    """As with `State`, no later release may add a value."""
    families: tuple[str, ...] = ()
    """The counters that should equal what the entities add up to."""
    cleared: tuple[str, ...] = ()
    """Those of the families in which manual counters are not spared."""
    fix: bool = True
    """Whether it corrects the wrong counters, or only reports them."""
    refresh: bool = False
    """Whether it also stores the computed values that are stale."""
    keeps_report: bool = False
    """Whether its row stays when it ends, for the dashboard's check page."""

    def with_families(self, families: Iterable[str]) -> "JobSpec":
        return msgspec.structs.replace(self, families=tuple(sorted(set(families))))

    def overlaps(self, families: Iterable[str]) -> bool:
        return any(overlapping(family, frozenset(self.families)) for family in families)

    def excludes(self, other: "JobSpec") -> bool:
        """Two jobs that corrected one counter at the same time would correct it twice."""
        return self.fix and other.fix and self.overlaps(other.families)


class Writer(Struct, frozen=True):
    """A process that has recently written in the namespace."""

    noted_at: float
    code: dict[str, list[str]]
    """The kinds that it has models for, each with the functions that a declaration could need."""


class Catalog(Struct, omit_defaults=True):
    """It is one row, so that one lookup reads it and one guarded commit changes it."""

    entries: dict[str, Entry] = {}
    """By the id of their declaration."""
    writers: dict[str, Writer] = {}
    """The last two, by process name. That is enough for a process to tell whether it is alone."""
    jobs: dict[str, JobSpec] = {}
    """By id, oldest first. A job waits for the earlier ones that exclude it."""
    cancelled: tuple[str, ...] = ()
    """The ids of the last few cancelled jobs, so that whoever waits for one does not restart it."""
    latest_check: str = ""
    """The id of the job whose report is kept."""
    mender: str = ""
    """The id of the last job that began to repair the totals of parents."""
    legacy_version: int = 0
    """The version of 2.0.0's own catalog row, or 0 if there is none."""
    legacy_changed_at: float = 0
    legacy_taken: tuple[str, ...] = ()
    """The families in that row which this release has taken over."""

    def copy(self) -> "Catalog":
        entries = {name: copy.copy(entry) for name, entry in self.entries.items()}
        return msgspec.structs.replace(
            self, entries=entries, writers=dict(self.writers), jobs=dict(self.jobs)
        )

    # Entries

    def counted(self) -> dict[str, Entry]:
        """The entries that writers count by."""
        return {name: entry for name, entry in self.entries.items() if entry.is_counted}

    def final(self) -> dict[str, Entry]:
        """The entries that cannot be rebuilt, and that no job may touch."""
        return {name: entry for name, entry in self.entries.items() if entry.is_final}

    def predecessor(self, entry: Entry) -> Entry | None:
        """An earlier, permanent version of an aggregate, which blocks reads of this one."""
        if not entry.is_aggregate:
            return None
        if entry.is_permanent and entry.state is State.CONFLICT:
            return next(iter(self.rivals(entry, ())), None)
        for other in self.entries.values():
            is_other_version = other.name == entry.name and other.fingerprint != entry.fingerprint
            is_earlier = other.registered_at < entry.registered_at
            are_counted = entry.is_counted and other.is_counted
            if is_other_version and is_earlier and other.is_permanent and are_counted:
                return other
        return None

    def feeding(self, families: Iterable[str]) -> dict[str, Entry]:
        """The counted entries that can change a counter of these families."""
        counted = self.counted()
        known = frozenset(entry.family for entry in counted.values())
        reached = set[str]().union(*(overlapping(family, known) for family in families))
        return {name: entry for name, entry in counted.items() if entry.family in reached}

    def rivals(self, entry: Entry, held: Container[str]) -> list[Entry]:
        """The stored versions of a model's templates that give the same names as a held one.

        For an aggregate that needs a build, they are the final entries that share its counters.
        """
        if entry.is_aggregate:
            sharers = () if entry.is_final else self.final().values()
            return [other for other in sharers if other.family == entry.family]
        return [
            other
            for name, other in self.feeding([entry.family]).items()
            if (other.kind, other.model) == (entry.kind, entry.model) and name not in held
        ]

    def is_plain(self, entry: Entry) -> bool:
        """Whether callers of a plain `Model` may still have an entry's actions to apply.

        That ends when a `CountedModel` has had its counters for 15 minutes longer.
        """
        if not entry.plain_at:
            return False
        sharers = [entry, *self.feeding([entry.family]).values()]
        held_at = max(e.held_at for e in sharers if e is entry or e.held_at > e.plain_at)
        return held_at - entry.plain_at < process.timings.deploy

    def plain_feeders(self, entry: Entry) -> list[Entry]:
        """The entries of plain `Model`s that share an entry's counters, itself included."""
        plain = (e for e in self.entries.values() if e.plain_at and e.is_counted)
        return [e for e in plain if may_overlap(e.family, entry.family) and self.is_plain(e)]

    def known_at(self, families: Iterable[str]) -> float:
        """From when every commit counts these families as the catalog now says."""
        wanted = frozenset(families)
        waiting = (e for e in self.entries.values() if e.wait and not e.is_final)
        return max((e.known_at for e in waiting if overlapping(e.family, wanted)), default=0)

    def activate(self, entry: Entry) -> None:
        """Have writers count by an entry. The counters that it shares are built again with it."""
        for other in [entry, *self.feeding([entry.family]).values()]:
            other.invalidate()

    def drop(self, entry: Entry) -> None:
        """Have writers stop counting by an entry. Counters that it shared are built without it."""
        was_counted = entry.is_counted
        entry.drop()
        if was_counted:
            for other in self.feeding([entry.family]).values():
                other.invalidate()

    def take_over(self, entry: Entry, held: Container[str]) -> None:
        """End a conflict in favour of an entry. Only a purge ends one with a final entry."""
        rivals = self.rivals(entry, held)
        if any(rival.is_final for rival in rivals):
            return
        for rival in rivals:
            entry.plain_at = max(entry.plain_at, rival.plain_at)
            self.drop(rival)
        self.activate(entry)

    def changed(self) -> list[Entry]:
        """The entries whose change has yet to be stored."""
        return [
            e for e in self.entries.values() if not e.changed_at and e.state is not State.CONFLICT
        ]

    # Writers

    def covers_this_writer(self, now: float) -> bool:
        """Whether this process may write without adding itself to `writers` first.

        It may if it is listed, or if two others are: then no process takes itself to be alone.
        """
        recent = [
            name for name, w in self.writers.items() if now - w.noted_at < process.timings.note
        ]
        return process.name in recent or len(recent) >= 2

    def note_this_writer(self, now: float, code: dict[str, list[str]]) -> None:
        self.writers[process.name] = Writer(now, code)
        self.writers = dict(sorted(self.writers.items(), key=lambda item: item[1].noted_at)[-2:])

    def other_writers(self, now: float) -> list[Writer]:
        """The other processes that may still hold a lease, or have a commit under way."""
        return [
            writer
            for name, writer in self.writers.items()
            if name != process.name and now - writer.noted_at < process.timings.writer_active
        ]


@functools.lru_cache(maxsize=4096)
def overlapping(family: str, others: frozenset[str]) -> frozenset[str]:
    """Those of the other families that may have a name in common with this one."""
    prefix = family_of(family).prefix
    return frozenset(
        other
        for other in others
        if all(a == b for a, b in zip(prefix, family_of(other).prefix, strict=False))
        and may_overlap(family, other)
    )
