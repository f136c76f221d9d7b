"""The "Check counters" recount. Its state is in Datastore, as any instance may get its task."""

# NDB's model constructor has no annotations.
# mypy: allow-untyped-calls

import contextlib
import logging
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from flask import Response, request
from google.cloud import ndb

import gcounter

from ..site import site
from .limits import NDB_LIMITS, transaction
from .live import no_content

log = logging.getLogger(__name__)

MOST_LISTED = 200
PROGRESS_SECONDS = 1.0
# A check that has been silent for this long has lost its task or its instance.
PATIENCE = {"queued": timedelta(seconds=20), "running": timedelta(seconds=120)}


class GCounterCheck(ndb.Model):
    """The latest check of a namespace."""

    _use_cache = _use_global_cache = False

    run = ndb.TextProperty()
    fix = ndb.BooleanProperty(indexed=False)
    phase = ndb.TextProperty()  # queued, running, done or failed
    updated = ndb.DateTimeProperty(indexed=False, auto_now=True, tzinfo=UTC)
    progress = ndb.JsonProperty()  # [stage, done, total]
    wrong = ndb.IntegerProperty(indexed=False)
    drift = ndb.JsonProperty(compressed=True)  # The first few [name, stored, actual].
    problem = ndb.TextProperty()

    @property
    def state(self) -> str:
        patience = PATIENCE.get(self.phase)
        stalled = patience and datetime.now(UTC) - self.updated > patience
        return "stalled" if stalled else str(self.phase)

    @property
    def active(self) -> bool:
        return self.state in PATIENCE


def latest() -> GCounterCheck | None:
    check: GCounterCheck | None = GCounterCheck.get_by_id("latest", **NDB_LIMITS)
    return check


def start(*, fix: bool) -> None:
    """Begin a check in place of the latest: through a task, or here if no queue works."""
    previous = latest()
    if not gcounter.tracked_models() or (previous and previous.active and previous.fix == fix):
        return
    run = uuid.uuid4().hex
    check = GCounterCheck(id="latest", run=run, fix=fix, phase="queued")
    check.put(**NDB_LIMITS)
    never_delivered = previous and previous.phase == "queued" and previous.state == "stalled"
    if never_delivered or not site.queue.push("recount", {"run": run}):
        _perform(run)


def run_check() -> Response:
    """The task's route. Only the first delivery finds the check queued."""
    _perform(request.form.get("run", ""))
    return no_content()


class _Replaced(Exception):
    """The check has been taken by another delivery, or replaced by a newer one."""


def _perform(run: str) -> None:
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
        check = latest()
        if check is None or (check.run, check.phase) != (run, expected):
            return None
        check.populate(**changes)
        check.put()
        return check

    changed = transaction(change)
    if changed is None:
        raise _Replaced
    return changed
