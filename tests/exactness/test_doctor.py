"""The doctor passes on a sound store, and each of its probes fails on a store that breaks it."""

import contextlib

import grpc
import pytest
from google.api_core import exceptions as api
from google.cloud import ndb
from google.cloud.datastore_v1 import types

import gcounter
from gcounter._doctor import probes
from tests.support import PROJECT
from tests.support.faults import lose_request, on, only_first

ALL = {probes.ACCESS: probes.access, **probes.PROBES, probes.CLEAN_UP: probes.clean_up}
DATABASE = f"--project={PROJECT} '--database=(default)'"


def failures():
    tried = [found for found in gcounter.doctor() if not found.skipped]
    return {ALL[found.assumption].__name__: found for found in tried if found.problem}


def written(tap):
    commits = [call.request for call in tap.take() if call.name == "commit"]
    keys = [m.upsert.key or m.insert.key or m.delete for c in commits for m in c.mutations]
    return {
        ndb.Key(key.path[0].kind, key.path[0].name, namespace=key.partition_id.namespace_id)
        for key in keys
    }


def test_a_sound_store_passes_and_is_left_as_it_was(tap, namespace):
    assert gcounter.doctor() == [gcounter.Finding(assumption) for assumption in ALL]
    keys = written(tap)
    [scratch] = {key.namespace() for key in keys}
    assert scratch.startswith("gcounter-doctor-")
    assert ndb.get_multi(list(keys)) == [None] * len(keys)
    assert ndb.get_context().get_namespace() == namespace


# Stores that each break one assumption


def unguarding(applies):
    """Takes the guard off some mutations."""

    def store(name, request, send):
        for mutation in type(request).pb(request).mutations if name == "commit" else []:
            if applies(mutation):
                mutation.ClearField("base_version")
                mutation.ClearField("conflict_resolution_strategy")
                if mutation.HasField("insert"):
                    mutation.upsert.ParseFromString(mutation.insert.SerializeToString())
        return send(request)

    return store


def to_row(row, operation):
    def applies(mutation):
        key = mutation.delete if operation == "delete" else getattr(mutation, operation).key
        return any(step.name == row for step in key.path)

    return applies


def reusing_versions():
    """Takes a row that was deleted and made again for the one that it was."""
    deletes = []

    def applies(mutation):
        if mutation.base_version and to_row("deleted", "delete")(mutation):
            deletes.append(mutation)
            return len(deletes) == 2
        return False

    return unguarding(applies)


def lagging_queries(name, request, send):
    reply = send(request)
    if name == "run_query":
        del reply.batch.entity_results[:]
    return reply


def unversioned_queries(name, request, send):
    reply = send(request)
    for result in reply.batch.entity_results if name == "run_query" else []:
        result.version = 0
    return reply


def committing_one_by_one(name, request, send):
    if name == "commit" and len(request.mutations) == 2:
        send(only_first(request, "mutations"))
    return send(request)


def skipping_conflicts(name, request, send):
    """As Datastore would if it ignored the strategy FAIL."""
    if name == "commit" and any(mutation.base_version for mutation in request.mutations):
        with contextlib.suppress(grpc.RpcError):
            return send(request)
        return types.CommitResponse(mutation_results=[{"conflict_detected": True}])
    return send(request)


def reading_without(option, rpc):
    def store(name, request, send):
        if name == rpc:
            type(request).pb(request).read_options.ClearField(option)
        return send(request)

    return store


def limiting_groups(words):
    def store(name, request, send):
        if name == "commit" and len(request.mutations) > 25:
            raise api.InvalidArgument(words)
        return send(request)

    return store


def refusing_to_clean_up(name, request, send):
    if name == "commit" and len(request.mutations) > 2 and "delete" in request.mutations[0]:
        raise api.PermissionDenied("Missing or insufficient permissions.")
    return send(request)


BROKEN = [
    ("access", lagging_queries, "A query missed"),
    ("current_guard", unversioned_queries, "different versions"),
    ("stale_guard", unguarding(to_row("stale", "upsert")), "a write over a changed row"),
    ("stale_guard", unguarding(to_row("stale", "delete")), "a delete of a changed row"),
    ("deleted_guard", unguarding(to_row("deleted", "upsert")), "a write over a deleted row"),
    ("deleted_guard", unguarding(to_row("deleted", "delete")), "a second delete"),
    ("deleted_guard", reusing_versions(), "deleted and made again"),
    ("absent_guard", unguarding(to_row("absent", "insert")), "a row that exists"),
    ("all_or_nothing", committing_one_by_one, "stored beside"),
    ("snapshots", reading_without("read_time", "lookup"), "saw a later write"),
    ("snapshots", reading_without("read_time", "run_query"), "saw a later write"),
    ("query_in_transaction", reading_without("transaction", "run_query"), "Two transactions"),
    ("many_entity_groups", limiting_groups("Refused."), "OPTIMISTIC_WITH_ENTITY_GROUPS"),
    ("clean_up", refusing_to_clean_up, "may be left in the namespace gcounter-doctor-"),
]


def test_every_probe_has_a_store_that_breaks_it():
    assert {name for name, _, _ in BROKEN} == {probe.__name__ for probe in ALL.values()}


@pytest.mark.slow(store="local")  # The emulator stalls each race of two transactions.
@pytest.mark.parametrize(("probe", "store", "cause"), BROKEN, ids=[case[2] for case in BROKEN])
def test_only_that_probe_fails(tap, probe, store, cause):
    tap.intercept = store
    [(failed, finding)] = failures().items()
    assert (failed, finding.passed, len(finding.remedy)) == (probe, False, 1)
    assert cause in finding.problem


@pytest.mark.slow(store="local")
@pytest.mark.parametrize(("secure", "remedy"), [(False, "gcloud emulators"), (True, "gcounter")])
def test_a_store_that_skips_conflicts(tap, client, secure, remedy):
    tap.intercept, client.secure = skipping_conflicts, secure
    found = failures()
    assert list(found) == ["stale_guard", "deleted_guard", "all_or_nothing"]
    assert all("skipped a write" in finding.problem for finding in found.values())
    assert found["stale_guard"].remedy[0].startswith(remedy)


def test_the_legacy_mode_gets_its_command_and_is_cleaned_up(tap):
    def legacy(name, request, send):
        if name == "run_query" and request.read_options.transaction:
            raise api.InvalidArgument("Only ancestor queries are allowed inside transactions.")
        return limiting_groups("operating on too many entity groups")(name, request, send)

    tap.intercept = legacy
    update = f"gcloud firestore databases update {DATABASE} --concurrency-mode=optimistic"
    assert {name: finding.remedy for name, finding in failures().items()} == {
        "query_in_transaction": [update],
        "many_entity_groups": [update],
    }
    assert not any(ndb.get_multi(list(written(tap))))


@pytest.mark.parametrize(
    ("error", "command"),
    [
        (api.PermissionDenied, "--role=roles/datastore.user"),
        (api.Unauthenticated, "gcloud auth application-default login"),
        (api.NotFound, f"gcloud firestore databases create {DATABASE} --type=datastore-mode"),
        (api.ServiceUnavailable, f"gcloud firestore databases describe {DATABASE}"),
    ],
)
def test_a_database_that_cannot_be_used_has_the_other_probes_skipped(tap, client, error, command):
    tap.intercept = on("commit", then=lambda *call: lose_request(*call, error))
    client.secure = True
    finding, *others, _ = gcounter.doctor()
    assert [(each.skipped, each.passed) for each in others] == [(True, False)] * len(probes.PROBES)
    assert "The request was lost." in finding.problem
    assert command in finding.remedy[0]


def test_progress_is_reported_before_each_probe(tap):
    seen = []
    gcounter.doctor(progress=lambda progress: seen.append((*progress[1:], bool(tap.take()))))
    assert seen == [(done, len(ALL), done > 0) for done in range(len(ALL))]
