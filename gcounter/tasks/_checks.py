"""A check: a recount run as a task. Its state is in Datastore, as any instance may get the task."""

# NDB's model constructor has no annotations.
# mypy: allow-untyped-calls

import contextlib
import logging
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from google.cloud import ndb

import gcounter

from ._queue import Queue, Task

log = logging.getLogger("gcounter.tasks")

CHECK_TASK = "recount"
STATE_SECONDS = 4.0  # The longest wait for the store when reading or writing a check's state.
MOST_LISTED = 200
PROGRESS_SECONDS = 1.0
# A check that has been silent for this long has lost its task or its instance.
PATIENCE = {"queued": timedelta(seconds=20), "running": timedelta(seconds=120)}


class GCounterCheck(ndb.Model):
    """The latest check of a namespace."""

    _use_cache = _use_global_cache = False

    run = ndb.TextProperty()  # A random id, which ties the check to its task.
    fix = ndb.BooleanProperty(indexed=False)
    phase = ndb.TextProperty()  # queued, running, done or failed
    updated = ndb.DateTimeProperty(indexed=False, auto_now=True, tzinfo=UTC)
    progress = ndb.JsonProperty()  # [stage, done, total]
    wrong = ndb.IntegerProperty(indexed=False)
    drift = ndb.JsonProperty(compressed=True)  # The first few [name, stored, actual].
    problem = ndb.TextProperty()

    @property
    def state(self) -> str:
        """The phase, or "stalled" if the check has been silent for too long."""
        patience = PATIENCE.get(self.phase)
        stalled = patience and datetime.now(UTC) - self.updated > patience
        return "stalled" if stalled else str(self.phase)

    @property
    def active(self) -> bool:
        return self.state in PATIENCE


class _Replaced(Exception):
    """The check has been taken by another delivery, or replaced by a newer one."""


def latest_check() -> GCounterCheck | None:
    """The latest check of the context's namespace, if it has had one."""
    with gcounter.time_limit(STATE_SECONDS):
        check: GCounterCheck | None
        check = GCounterCheck.get_by_id("latest", timeout=STATE_SECONDS, retries=0)
    return check


def start_check(queue: Queue, partition: gcounter.Partition, *, fix: bool) -> None:
    """Begin a check in place of the latest: through a task, or here if the queue does not work."""
    previous = latest_check()
    if not gcounter.tracked_models() or (previous and previous.active and previous.fix == fix):
        return
    check = GCounterCheck(id="latest", run=uuid.uuid4().hex, fix=fix, phase="queued")
    with gcounter.time_limit(STATE_SECONDS):
        check.put(timeout=STATE_SECONDS, retries=0)
    task = Task(CHECK_TASK, partition, {"run": check.run})
    never_delivered = previous and previous.phase == "queued" and previous.state == "stalled"
    if never_delivered or not queue.push(task):
        run_check(task)


def run_check(task: Task) -> None:
    """Recount, and store the result. Only the task's first delivery finds the check queued."""
    run = task.arguments.get("run", "")
    with contextlib.suppress(_Replaced):
        check = _advance(run, "queued", phase="running")
        try:
            drift = gcounter.recount(fix=check.fix, progress=_reporter(run))
        except _Replaced:
            raise
        except Exception as error:  # A recount runs the models' own code, which can raise anything.
            log.exception("The check of the counters failed")
            _advance(run, "running", phase="failed", problem=f"{type(error).__name__}: {error}")
        else:
            listed = [[name, *drift[name]] for name in list(drift)[:MOST_LISTED]]
            _advance(run, "running", phase="done", wrong=len(drift), drift=listed)


def _reporter(run: str) -> Callable[[gcounter.Progress], None]:
    """A callback that stores the recount's progress, which also shows that it is alive."""
    due = 0.0

    def report(progress: gcounter.Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            _advance(run, "running", progress=[progress.stage, progress.done, progress.total])
            due = time.monotonic() + PROGRESS_SECONDS

    return report


def _advance(run: str, expected: str, **changes: Any) -> GCounterCheck:
    """Change the latest check, provided that it is this run, in the expected phase."""

    def change() -> GCounterCheck | None:
        check = latest_check()
        if check is None or (check.run, check.phase) != (run, expected):
            return None
        check.populate(**changes)
        check.put()
        return check

    with gcounter.time_limit(STATE_SECONDS):
        changed: GCounterCheck | None = ndb.transaction(change)
    if changed is None:
        raise _Replaced
    return changed
