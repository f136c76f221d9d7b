"""Running the probes, and turning each failure into its cause and the commands that fix it."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from google.api_core import exceptions as api
from google.auth.exceptions import GoogleAuthError
from google.cloud import ndb

from .._errors import ModelTrackingError, UnsupportedDatabase
from .._ndb import contexts, rpc
from .._ndb.blocks import time_limit
from .._ndb.wire import Partition
from .._process import process
from .._progress import Progress, Report
from . import probes
from .scratch import KIND, Scratch

_EXPECTED = (probes.Disproved, ModelTrackingError, api.GoogleAPIError, GoogleAuthError)


class Finding(NamedTuple):
    """The outcome of trying one assumption."""

    assumption: str
    problem: str | None = None
    remedy: Sequence[str] = ()
    """Commands that fix the problem, or that show more of it."""
    skipped: bool = False
    """Whether it was not tried at all. It has then not passed."""

    @property
    def passed(self) -> bool:
        return self.problem is None


def doctor(*, progress: Report | None = None) -> list[Finding]:
    """Try each assumption that exact counts rest on, in the context's database.

    It writes a few rows in a scratch namespace, and deletes them. Nothing else is read or changed.

    Args:
        progress: Called before each probe. A probe can take 10 s if the database does not answer.
    """
    scratch = Scratch(contexts.current_partition())
    findings: list[Finding] = []

    def run(assumption: str, probe: probes.Probe) -> Finding:
        if progress:
            progress(Progress("Trying the database", len(findings), len(probes.PROBES) + 2))
        return _try(assumption, probe, scratch)

    with contexts.separate_context(scratch.partition.namespace):
        try:
            findings.append(access := run(probes.ACCESS, probes.access))
            for assumption, probe in probes.PROBES.items():
                # Without access, every other probe would fail for the same cause.
                findings.append(run(assumption, probe) if access.passed else _skip(assumption))
        finally:
            cleaning = run(probes.CLEAN_UP, probes.clean_up)
    if not cleaning.passed:
        left = f"Rows of {KIND} may be left in the namespace {scratch.partition.namespace}."
        cleaning = cleaning._replace(problem=f"{cleaning.problem} {left}")
    return [*findings, cleaning]


def _skip(assumption: str) -> Finding:
    return Finding(assumption, "Not tried, because the first probe failed.", skipped=True)


def _try(assumption: str, probe: probes.Probe, scratch: Scratch) -> Finding:
    try:
        with time_limit(process.timings.doctor_timeout):
            probe(scratch)
    except _EXPECTED as error:
        return Finding(assumption, *_diagnose(error, probe, scratch.partition))
    return Finding(assumption)


def _diagnose(error: Exception, probe: probes.Probe, where: Partition) -> tuple[str, list[str]]:
    database = [f"--project={where.project}", f"--database={where.database or '(default)'}"]
    describe = f"gcloud firestore databases describe {shlex.join(database)}"
    client = ndb.get_context().client
    match error:
        case UnsupportedDatabase() if rpc.LEGACY_MODE in str(error):
            return _legacy_mode(where)
        case api.InvalidArgument() | api.FailedPrecondition() if probe is probes.many_entity_groups:
            return _legacy_mode(where)  # Whatever the message of the refusal says.
        case UnsupportedDatabase():
            return _broken("Datastore skipped a write whose guard had failed, and stored the rest.")
        case probes.Disproved():
            return _broken(str(error))
        case api.ServiceUnavailable() | api.DeadlineExceeded() if not client.secure:
            problem = f"No local store or emulator answers at {client.host}. Start it again."
            return problem, ["gcounter store"]
        case api.PermissionDenied():
            grant = f"gcloud projects add-iam-policy-binding {shlex.quote(where.project)}"
            return (
                f"This account may not use the database: {error.message}",
                [f"{grant} --member=serviceAccount:ACCOUNT --role=roles/datastore.user"],
            )
        case api.Unauthenticated() | GoogleAuthError():
            return f"The credentials were refused: {error}", [
                "gcloud auth application-default login"
            ]
        case api.NotFound():
            create = f"gcloud firestore databases create {shlex.join(database)}"
            return error.message, [f"{create} --type=datastore-mode --location=LOCATION"]
        case _:
            return f"A call to Datastore failed: {error}", [describe]


def _legacy_mode(where: Partition) -> tuple[str, list[str]]:
    problem = f"The database is in the legacy concurrency mode {rpc.LEGACY_MODE}."
    return problem, [rpc.leave_legacy_mode(where.project, where.database)]


def _broken(what_happened: str) -> tuple[str, list[str]]:
    """The problem and the remedy for a store that breaks one of Datastore's guarantees."""
    if not ndb.get_context().client.secure:
        return (
            f"{what_happened} This emulator cannot keep counts exact: use Firestore's.",
            ["gcloud emulators firestore start --database-mode=datastore-mode"],
        )
    return (
        f"{what_happened} No setting is known to change that, so counts can drift: recount often.",
        ["gcounter recount --fix"],
    )
