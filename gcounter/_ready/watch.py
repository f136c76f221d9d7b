"""What this process knows of a namespace's catalog. A thread keeps that fresh."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent import futures

from google.api_core.exceptions import DeadlineExceeded

from .._catalog import sync
from .._catalog.catalog import Catalog
from .._catalog.entries import MINUTE, SYNC_SECONDS, Entry
from .._catalog.held import held
from .._errors import StoreUnavailable
from .._jobs import automatic
from .._maintenance import scheduler
from .._ndb import blocks
from .._ndb.wire import Partition
from .._process import process
from .._rules.subtrees import is_aggregate
from . import errands

log = logging.getLogger("gcounter.catalog")

TRUSTED_SECONDS = 60 * MINUTE
"""A call waits for a sync if the last is older than this."""
SAVE_WAIT_SECONDS = 2.0
_SYNC_LIMIT_SECONDS = 50.0
_RETRY_SECONDS = 30.0
_LONGEST_TRANSACTION = 10 * MINUTE  # Datastore allows 270 seconds, and clocks differ.


class ReadOnly(blocks.Block):
    """Marks the calls inside `read_only`."""


@contextlib.contextmanager
def read_only() -> Iterator[None]:
    """Reads and checks inside this block register no declaration, and store no build or job."""
    with blocks.entering(ReadOnly()):
        yield


class View:
    """One sync's result, sorted for the gate."""

    def __init__(self, catalog: Catalog, generation: object, earlier: "View | None") -> None:
        self.catalog, self.generation, self.at = catalog, generation, process.clock()
        self.ours = held()
        for name, entry in catalog.entries.items():  # Rather than keep a copy for each namespace.
            entry.declaration = self.ours.get(name, entry.declaration)
        self.unready = [entry for entry in catalog.entries.values() if self._blocks_reads(entry)]
        known = earlier.just_built if earlier else {}
        self.just_built: dict[tuple[str, float], float] = {
            (name, entry.built_at): known.get((name, entry.built_at), time.monotonic())
            for name, entry in catalog.entries.items()
            if entry.built_at and self.at - entry.built_at < _LONGEST_TRANSACTION
        }
        """When this process learned of each recent build, which a transaction may be older than."""

    def _blocks_reads(self, entry: Entry) -> bool:
        """Another process's declaration must not stop the reads of the counters that we have."""
        declaration = entry.declaration
        if declaration.id in self.ours:
            return self.catalog.is_building(entry)
        others = (e.declaration for e in self.catalog.sharing([declaration.text]) if e.is_built)
        if entry.is_built or any(d.id in self.ours or d.kind == declaration.kind for d in others):
            return False
        if is_aggregate(declaration.family):
            return True
        return self.catalog.is_building(entry) and declaration.kind not in process.tracked_kinds


class Watch:
    """One for each partition."""

    registers = True

    def __init__(self) -> None:
        self._view: View | None = None
        self._sync: futures.Future[View] | None = None
        self._started = 0.0
        self._lock = threading.Lock()

    @staticmethod
    def of(partition: Partition) -> "Watch":
        return process.namespace_state(
            _ReadOnlyWatch if blocks.is_inside(ReadOnly) else Watch, partition
        )

    @staticmethod
    def forget(partition: Partition) -> None:
        """Have the next call sync, as after a change that this process has made to the catalog."""
        for watch in Watch, _ReadOnlyWatch:
            process.drop_namespace_state(watch, partition)

    @staticmethod
    def before_save(partitions: Iterable[Partition], timeout: float | None) -> None:
        """Give the syncs a moment to see that a kind is still empty. No save fails for them."""
        syncs, started = [], -math.inf
        for partition in partitions:
            watch = Watch.of(partition)
            if watch._trusted_view(partition) is None:
                syncs.append(watch._start_sync(partition, retry_after=_RETRY_SECONDS))
                started = max(started, watch._started)
        if syncs:
            patience = started + SAVE_WAIT_SECONDS - time.monotonic()
            limit = min(timeout or SAVE_WAIT_SECONDS * 4, blocks.seconds_left()) / 4
            futures.wait(syncs, max(min(patience, limit), 0))

    def view(self, partition: Partition) -> View:
        while (view := self._trusted_view(partition)) is None:
            syncing = self._start_sync(partition, retry_after=0)
            wait = max(min(blocks.seconds_left(), 2 * _SYNC_LIMIT_SECONDS), 0)
            if not futures.wait([syncing], wait).done:
                cause = DeadlineExceeded("The time_limit has run out.")
                raise StoreUnavailable("Could not read the catalog of counters", cause)
            syncing.result()
        return view

    def refresh(self, partition: Partition) -> View:
        """Sync now, in this thread."""
        generation = process.generation
        catalog = (sync.register_if_possible if self.registers else sync.preview)(partition)
        view = self._view = View(catalog, generation, self._view)
        return view

    def _trusted_view(self, partition: Partition) -> View | None:
        view = self._view
        if view is None or view.generation is not process.generation:
            return None
        age = abs(process.clock() - view.at)
        if SYNC_SECONDS <= age < TRUSTED_SECONDS:
            self._start_sync(partition, retry_after=_RETRY_SECONDS)
        return view if age < TRUSTED_SECONDS else None

    def _start_sync(self, partition: Partition, retry_after: float) -> "futures.Future[View]":
        with self._lock:
            last = self._sync
            if last and not last.done():
                return last
            if last and last.exception() and time.monotonic() < self._started + retry_after:
                return last
            syncing = self._sync = futures.Future()
            self._started = time.monotonic()
        try:
            runner = automatic.runner_for(partition)
            work = scheduler.submit_in(
                partition, ("catalog", syncing), lambda: self._run_sync(partition, syncing, runner)
            )
            if work.done():
                work.result()
        except Exception as error:  # Such as a process that may have no more threads.
            syncing.set_exception(error)
        return syncing

    def _run_sync(
        self, partition: Partition, syncing: "futures.Future[View]", runner: automatic.Runner | None
    ) -> None:
        try:
            with blocks.time_limit(_SYNC_LIMIT_SECONDS):
                view = self.refresh(partition)
        except Exception as error:
            log.info("Could not read the catalog of %r: %s", partition.namespace, error)
            syncing.set_exception(error)
        else:
            syncing.set_result(view)
            if self.registers:
                errands.see_to_due_work(partition, view.catalog, view.ours, runner)


class _ReadOnlyWatch(Watch):
    registers = False
