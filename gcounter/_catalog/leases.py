"""A process's copy of the catalog, which it may write by for a few seconds: its *lease*.

A commit is sent under a lease that is at most 20 seconds old, and lands within 30 seconds or never.
So 50 seconds after a change to the catalog every commit is counted by it, and a build can take
its snapshot. Google's F1 changes its schema in the same way.

Writers also note themselves in the catalog. A process that finds no other there need not wait those
50 seconds. It waits only for its own commits that are under way.
"""

import contextlib
import logging
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from google.api_core import exceptions as api
from google.cloud import ndb

from .._errors import Contention, ModelTrackingError, StoreUnavailable
from .._maintenance import scheduler
from .._names import Actions
from .._ndb import blocks, contexts, ordering, retries, rpc, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import T, Task
from .._ndb.wire import Entity, Partition
from .._process import process
from .._rules import held as models
from .._rules.counts import Rules
from .._rules.subtrees import family_of
from .._storage.records import Overtaken, Record
from . import permanent, registration, rows, upgrade
from .catalog import Catalog
from .entries import Entry, State
from .rows import Edit, Stored

log = logging.getLogger("gcounter.catalog")

_MOST_RENEWALS = 3


class ReadOnly(blocks.Block):
    """Marks the calls inside `read_only`."""


class CatalogWork(blocks.Block):
    """Marks the RPCs that get and renew a lease, so that tests can tell them from a call's own."""


@contextlib.contextmanager
def read_only() -> Iterator[None]:
    """Reads and checks inside this block register no declaration, and store no build or job."""
    with blocks.entering(ReadOnly()):
        yield


def may_register() -> bool:
    return not blocks.is_inside(ReadOnly)


class Stopwatch:
    """Measures elapsed time by two clocks and takes the longer, so a clock can only end a lease.

    The monotonic clock stops while a machine is suspended, and the wall clock can be set back.
    """

    def __init__(self) -> None:
        self._monotonic, self._wall = process.monotonic(), process.clock()

    @property
    def seconds(self) -> float:
        return max(process.monotonic() - self._monotonic, process.clock() - self._wall)


class Lease:
    """A stored catalog, and how old this process's knowledge of it is."""

    def __init__(self, stored: Stored, age: Stopwatch) -> None:
        self.stored, self.age, self.received = stored, age, process.monotonic()
        self.generation = process.generation
        self.is_reconciled = False
        """Whether this process has registered its declarations by it, or has tried to."""
        self.is_noted = stored.catalog.covers_this_writer(stored.now)
        self.note_has_failed = False
        self.is_being_renewed = False
        self.has_requested_jobs = False
        self.is_in_transaction = False
        """Whether it was read in the commit's own transaction, so that it cannot go stale."""
        self.namespace = _state_of(stored.partition)
        process.tracked_kinds.update(entry.kind for entry in stored.catalog.entries.values())

    @property
    def now(self) -> float:
        """An estimate of Datastore's clock."""
        return self.stored.now + self.age.seconds

    @property
    def is_fresh(self) -> bool:
        return self.age.seconds < process.timings.lease and self.generation is process.generation

    @property
    def is_registered(self) -> bool:
        """Whether a call has nothing to tell the catalog before it uses this copy."""
        return self.is_reconciled or not may_register()

    @property
    def allows_commit(self) -> bool:
        is_visible = self.is_noted or not self.stored.exists
        return is_visible and self.is_fresh and not self.namespace.is_revoked(self)

    @property
    def view(self) -> Catalog:
        """The catalog for readers. It has this process's declarations, stored or not."""
        return self._admitted[0]

    @property
    def refused(self) -> Collection[Entry]:
        """This process's declarations that do not fit in the catalog."""
        return self._admitted[1].values()

    @cached_property
    def _admitted(self) -> tuple[Catalog, dict[str, Entry]]:
        stored = self.stored
        if models.held().keys() <= stored.catalog.counted().keys() and not stored.legacy:
            return stored.catalog, {}
        edit = Edit(stored)
        refused = registration.admit(edit, models.held())
        edit.catalog.entries |= upgrade.listed(edit.catalog, stored.legacy)
        return edit.catalog, refused

    @cached_property
    def counted(self) -> dict[str, Entry]:
        """What a writer counts by: the stored entries, and some of its own before they are stored.

        Callers of a plain `Model` apply its actions in any case, no build can count an event, and
        what 2.0.0 has built is ready already.
        """
        stored, held = self.stored.catalog.counted(), models.held()
        unstored = self.view.counted() | self._admitted[1]
        return stored | {
            name: entry
            for name, entry in unstored.items()
            if name in held and name not in stored
            if models.is_plain(held[name]) or entry.is_of_events or entry.state is State.READY
        }

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The kinds whose stored entities are counted."""
        return frozenset(entry.kind for entry in self.counted.values() if not entry.is_of_events)

    @cached_property
    def rules(self) -> Rules:
        return rows.rules_of(self.counted.values())

    @cached_property
    def _uncountable(self) -> dict[str, Entry]:
        """The entries of a later release, and those with another version of a slug function."""
        return {
            name: entry
            for name, entry in self.counted.items()
            if entry.declaration is None
            or models.has_other_slug(entry.declaration, entry.code_versions)
        }

    @cached_property
    def _permanent_prefixes(self) -> tuple[str, ...]:
        kept = (entry for entry in self.counted.values() if entry.is_permanent)
        return tuple(family_of(entry.family).prefix for entry in kept)

    def counts(self, entity: Entity, missed: set[str], *, is_event: bool = False) -> Actions:
        """The counters that an entity is in. Entries that cannot count it go into `missed`."""
        for name, entry in self._uncountable.items():
            if entry.is_fed_by(entity.key, is_event=is_event):
                missed.add(name)
        return self.rules.counts(entity, missed, is_event=is_event)

    def undone_by_delete(self, counts: Actions) -> Actions:
        """An entity's counts, without those that outlive it."""
        kept = self._permanent_prefixes
        return {n: c for n, c in counts.items() if not n.startswith(kept)} if kept else counts

    def counts_like(self, other: "Lease") -> bool:
        return self.rules is other.rules and self.counted.keys() == other.counted.keys()

    def misses(self, missed: Collection[str], writes: Callable[[Entry], int]) -> Actions:
        """The actions that make these entries, and all that share their counters, not ready.

        A final entry stays ready, and only counts the `writes` that it has lost.
        """
        entries = [self.counted[name] for name in missed]
        distrusted = self.stored.catalog.feeding(e.family for e in entries if not e.is_final)
        lost = {entry.uncounted_counter: writes(entry) for entry in entries if entry.is_permanent}
        return lost | {entry.miss_counter: 1 for entry in distrusted.values()}


class _NamespaceState:
    """What a process keeps for one namespace: its lease, and its commits that are under way."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.lease: Lease | None = None
        self.has_written = False
        self.is_writing = False
        """Whether it has committed since the last renewal."""
        self.commits: dict[Commit, float] = {}
        """Those that may yet land, each with its deadline by the monotonic clock."""
        self.revoked: Stored | None = None
        """The catalog that this process is replacing without a wait. No commit may use it."""
        self.since_revoked = Stopwatch()

    def install(self, stored: Stored, age: Stopwatch) -> Lease:
        lease = Lease(stored, age)
        with self.lock:
            if self.lease is None or self.lease.stored.now <= stored.now or not self.lease.is_fresh:
                self.lease = lease
        return lease

    def is_revoked(self, lease: Lease) -> bool:
        revoked, stored = self.revoked, lease.stored
        return bool(revoked and (stored.version == revoked.version or stored.now < revoked.now))

    def has_commits(self) -> bool:
        with self.lock:
            now = process.monotonic()  # A jump of the wall clock must not cut the wait short.
            self.commits = {commit: end for commit, end in self.commits.items() if end >= now}
            return bool(self.commits)


def _state_of(partition: Partition) -> _NamespaceState:
    return process.namespace_state(_NamespaceState, partition)


# Getting a lease


def cached(partition: Partition) -> Lease | None:
    """The latest copy however old it is, unless the models have changed. It makes no RPC.

    A copy that is past half its life is renewed in the background.
    """
    lease = _state_of(partition).lease
    if lease is None or lease.generation is not process.generation:
        return None
    if lease.age.seconds > process.timings.lease / 2 and not lease.is_being_renewed:
        lease.is_being_renewed, registers = True, lease.is_reconciled and may_register()
        scheduler.submit_in(partition, "catalog", lambda: _renew_in_background(lease, registers))
    return lease


def _renew_in_background(lease: Lease, registers: bool) -> None:
    state, partition = lease.namespace, lease.stored.partition
    is_writing, state.is_writing = state.is_writing, False
    try:
        with contextlib.nullcontext() if registers else read_only():
            tasklets.run(renew(partition, writing=is_writing))
    except (api.GoogleAPIError, ModelTrackingError) as error:
        log.info("Could not read the catalog of %r: %s", partition.namespace, error)
        lease.is_being_renewed = False


def _fresh(partition: Partition) -> Lease | None:
    lease = _state_of(partition).lease
    return lease if lease and lease.is_fresh else None


def for_reading(partition: Partition) -> Task[Lease]:
    """A fresh copy. Outside `read_only`, this process's declarations are registered first."""
    yield from _join_renewal(partition)
    if (lease := _fresh(partition)) and lease.is_registered:
        return lease
    return (yield from _shared(partition, renew(partition, lease)))


def at_hand(partition: Partition) -> Lease | None:
    """The lease to commit under, if this process already has one."""
    lease = _state_of(partition).lease
    if lease is None or not (lease.allows_commit and lease.is_registered):
        return None
    if lease.age.seconds > process.timings.lease / 2:
        lease.namespace.is_writing = True
        cached(partition)
    return lease


def for_writing(partition: Partition) -> Task[Lease | None]:
    """The lease to commit under. None if Datastore has refused to note this process as a writer."""
    state = _state_of(partition)
    for _ in range(_MOST_RENEWALS):
        yield from _poll(lambda: not _is_being_replaced(state))
        yield from _join_renewal(partition)
        if lease := at_hand(partition):
            return lease
        if not ((lease := _fresh(partition)) and lease.note_has_failed):
            lease = yield from _shared(partition, renew(partition, lease, writing=True))
        if lease.allows_commit:
            return lease
        if lease.note_has_failed:
            return None
    cause = api.DeadlineExceeded("Each copy of the catalog was out of date when it arrived.")
    raise StoreUnavailable("Could not save", cause)


def in_transaction(partition: Partition, transaction: bytes) -> Task[Lease]:
    """A copy that holds until a transaction commits, for a writer that has no lease."""
    snapshot = Snapshot(partition, transaction=transaction)
    lease = Lease((yield from rows.read(snapshot)), Stopwatch())
    lease.is_in_transaction = True
    return lease


def renew(
    partition: Partition, just_read: Lease | None = None, *, writing: bool = False
) -> Task[Lease]:
    """Read the catalog, unless `just_read` has it, and register this process's declarations.

    It raises only if the catalog cannot be read.
    """
    state = _state_of(partition)

    def change(edit: Edit) -> None:
        if may_register():
            registration.reconcile(edit)
        if writing and (edit.stored.exists or not edit.is_empty or state.revoked):
            is_revoked = state.revoked and state.revoked.version == edit.stored.version
            if is_revoked or not edit.catalog.covers_this_writer(edit.now):
                edit.catalog.note_this_writer(edit.now, models.available_code())

    with blocks.entering(CatalogWork()):
        lease = just_read or (yield from look_up(partition))
        if writing or may_register():
            try:
                lease = yield from update(partition, change, start=lease)
            except (api.GoogleAPIError, Contention) as error:
                log.warning("Could not store the catalog of %r: %s", partition.namespace, error)
                lease.note_has_failed = writing
            lease.is_reconciled |= may_register()
    return lease


def look_up(partition: Partition, *, thorough: bool = False) -> Task[Lease]:
    """Read the catalog, and write nothing. `rows.read` says what `thorough` means."""
    state, age = _state_of(partition), Stopwatch()
    earlier = state.lease.stored if state.lease else None
    with blocks.entering(CatalogWork()):
        stored = yield from rows.read(Snapshot(partition), earlier, thorough=thorough)
    return state.install(stored, age)


def latest(partition: Partition) -> Stored:
    """The catalog as it is stored now. This blocks, so it is for jobs and commands."""
    return tasklets.run(look_up(partition)).stored


def prefetch(partition: Partition) -> None:
    """If the lease has run out, start its lookup now, so that a save that follows need not wait."""
    state = _state_of(partition)
    is_stale = state.has_written and not _fresh(partition)
    if is_stale and _renewal_key(partition) not in contexts.per_event_loop(_Renewals):
        _start_renewal(partition, look_up(partition))


class _Renewals(dict[tuple[Partition, float], ndb.Future]):
    """The renewals under way on one event loop. Calls with the same time limit share them."""


def _renewal_key(partition: Partition) -> tuple[Partition, float]:
    return partition, blocks.deadline()


def _start_renewal(partition: Partition, renewal: Task[Lease]) -> ndb.Future:
    renewals, key = contexts.per_event_loop(_Renewals), _renewal_key(partition)
    future = renewals[key] = ordering.start_ahead(renewal)
    future.add_done_callback(lambda _: renewals.pop(key, None))
    return future


def _shared(partition: Partition, renewal: Task[Lease]) -> Task[Lease]:
    lease: Lease = yield _start_renewal(partition, renewal)
    return lease


def _join_renewal(partition: Partition) -> Task[None]:
    while renewal := contexts.per_event_loop(_Renewals).get(_renewal_key(partition)):
        yield renewal


# Committing under a lease


class Commit:
    """A commit that may yet land. While there is one, this process is not quiet."""

    def __init__(self) -> None:
        self._states: list[_NamespaceState] = []

    @classmethod
    def begin(cls, leases: Iterable[Lease]) -> "Commit | None":
        """None if one of the leases has just run out. The commit must then not be sent."""
        commit = cls()
        for lease in leases:
            state = lease.namespace
            with state.lock:
                if is_allowed := lease.is_in_transaction or lease.allows_commit:
                    state.commits[commit] = process.monotonic() + process.timings.commit_timeout
                    state.has_written = state.is_writing = True
                    commit._states.append(state)
            if not is_allowed:
                commit.end(None)
                return None
        return commit

    def end(self, error: BaseException | None) -> None:
        """Say how it has ended. One that got no answer counts until its deadline has passed."""
        was_refused = isinstance(error, api.ClientError) and not isinstance(
            error, retries.UNCERTAIN
        )
        for state in self._states:
            if error is None or was_refused:
                with state.lock:
                    state.commits.pop(self, None)
            else:
                state.has_commits()  # This forgets the earlier ones, in a long outage.

    def send(self, sending: Task[T]) -> Task[T]:
        try:
            reply = yield from sending
        except Exception as error:
            self.end(error)
            raise
        self.end(None)
        return reply


# Changing the catalog


def update(
    partition: Partition,
    change: Callable[[Edit], Task[None] | None],
    *,
    beside: Sequence[Record[Any]] = (),
    start: Lease | None = None,
) -> Task[Lease]:
    """Change the latest catalog, and store it in one commit with the records `beside` it.

    `change` is called again if another process changes the catalog first. It may be a task.
    """

    def attempt(failures: object) -> Task[Lease]:
        lease = start if start and not failures else (yield from look_up(partition))
        edit = Edit(lease.stored)
        yield from change(edit) or ()
        if edit.is_empty and not beside:
            return lease
        yield from permanent.admit_empty_kinds(
            Snapshot(partition), edit.catalog, lease.stored.catalog
        )
        try:
            if edit.catalog.changed():
                yield from _set_waits(edit)
            for entry in edit.catalog.final().values():
                entry.since = entry.since or lease.now + entry.wait
            age = Stopwatch()
            saved = yield from rows.save(edit, beside)
        except Exception as error:
            if edit.transaction:
                yield from rpc.roll_back(partition, edit.transaction)
                if isinstance(error, retries.RETRIABLE):  # No read in a transaction is retried.
                    raise api.Aborted(str(error)) from error
            if isinstance(error, Overtaken) and error.record not in beside:
                raise api.Aborted("Another process has changed the catalog.") from None
            raise
        return _state_of(partition).install(saved, age)

    return retries.retry("update the catalog", attempt, on=(api.Aborted,))


def _set_waits(edit: Edit) -> Task[None]:
    """Say how long the changed entries must wait until every commit is counted by them."""
    is_alone = not edit.catalog.other_writers(edit.now)
    is_quiet = is_alone and (yield from _revoke(edit.stored))
    if is_quiet and registration.new_and_unbuilt(edit):
        if edit.stored.exists:  # A writer that has failed to note itself may fill an empty kind.
            edit.transaction = yield from rpc.begin(edit.stored.partition)
        yield from registration.skip_needless_builds(edit)
    registration.invalidate_sharers(edit)
    for entry in edit.catalog.changed():
        entry.wait = 0 if is_quiet else process.timings.spread


def _revoke(stored: Stored) -> Task[bool]:
    """Stop this process from committing by a catalog. True once no such commit can still land."""
    state = _state_of(stored.partition)
    with state.lock:
        if state.revoked is None or state.revoked.now <= stored.now:  # Threads may race.
            state.revoked, state.since_revoked = stored, Stopwatch()
    return (yield from _poll(lambda: not state.has_commits()))


def _is_being_replaced(state: _NamespaceState) -> bool:
    """Whether another thread has just revoked the lease, to store a change that has no wait.

    A save waits briefly for that. Then it adds itself to the writers, which makes that thread's
    commit fail and start again.
    """
    is_recent = state.since_revoked.seconds < process.timings.brief_wait
    return bool(is_recent and state.lease and state.is_revoked(state.lease))


def _poll(condition: Callable[[], bool]) -> Task[bool]:
    return scheduler.wait_until(condition, process.timings.brief_wait)
