"""Work on every namespace: by a command, and by App Engine's cron."""

import itertools
import json
import logging
import uuid

import flask
import pytest
import webtest

import app as gcounter_app
import gcounter
from tests.building.helpers import rows, states, store_old, use, version
from tests.exactness.models import put_raw
from tests.platform import fake_cloud
from tests.platform.processes import eventually
from tests.support import connect
from tests.support.tap import Tap

CRON = {"X-Appengine-Cron": "true"}
SPARED = "gcounter-demo", "gcounter-demo-acme", "gcounter-doctor", "gcounter-doctor-0a1b"


@pytest.fixture
def database():
    return f"db-{uuid.uuid4().hex}"


@pytest.fixture
def inside(database):
    return lambda namespace: connect(database=database, namespace=namespace or None).context()


@pytest.fixture
def tenants(store_name, release, inside, timings):
    """The default namespace and acme are right, bolt has drift, and other has no counted kind."""
    if store_name == "emulator":
        pytest.skip("Google's emulator lists no namespaces.")
    timings(namespaces_per_step=2)
    for namespace in "", "acme", "bolt":
        with inside(namespace), release(version()) as Member:
            Member(plan="pro").put()
    for namespace in "bolt", *SPARED:
        with inside(namespace):
            store_old(2)
    with inside("other"):
        store_old(1, kind="Other")


@pytest.fixture
def run(command, database):
    def run(*args, **options):
        return command(*args, "--all-namespaces", "--database", database, **options)

    return run


def test_namespaces_are_listed_in_order(tenants, inside):
    with inside("bolt"):
        assert list(gcounter.namespaces()) == ["", "acme", "bolt", *SPARED[:2], "other"]
        assert list(gcounter.namespaces("h")) == ["other"]


def test_a_step_lists_only_the_namespaces_that_it_uses(tenants, database):
    tap = Tap(client := connect(database=database))
    with client.context():
        assert list(itertools.islice(gcounter.namespaces(), 3)) == ["", "acme", "bolt"]
    assert [len(call.reply.batch.entity_results) for call in tap.take()] == [3]


def test_a_recount_covers_each_tenant_and_no_one_else(tenants, release, run, inside):
    with release(version()):
        result = run("recount", status=1)
        assert result.stdout.splitlines() == [
            "Namespace (default)",
            "  Scanned 1 entity of Member.",
            "  Every counter is right.",
            "Namespace acme",
            "  Scanned 1 entity of Member.",
            "  Every counter is right.",
            "Namespace bolt",
            "  Scanned 3 entities of Member.",
            "  stored  actual  counter",
            "       1       3  plan:pro",
            "  1 counter wrong. Add --fix to correct.",
        ]
        assert result.stderr.splitlines()[1:] == [
            "Namespaces: 3. With problems: 1 (bolt). Skipped for having no data: 1."
        ]
        report = json.loads(run("recount", "--fix", "--json").stdout)
        assert {name: each["wrong"] for name, each in report.items()} == {
            "": 0,
            "acme": 0,
            "bolt": 1,
        }
    for namespace in "other", *SPARED:
        with inside(namespace):
            assert rows("GCounter") + rows("GCounterCatalog") == []


def test_status_and_fold_need_no_models(tenants, release, run):
    with release():
        report = json.loads(run("status", "--json").stdout)
        assert [each["state"] for each in report["acme"]["declarations"]] == ["ready"]
        folded = {name: r["folded"] for name, r in json.loads(run("fold", "--json").stdout).items()}
        assert folded == {"": 1, "acme": 1, "bolt": 1, "other": 0}


def test_build_and_cancel_cover_each_tenant(tenants, release, run, inside, tiny_limits):
    with inside("acme"), release(version(("plan", "city"))):
        store_old(30)
        use()
    with release():
        report = json.loads(run("cancel", "city:%s", "--json").stdout)
        assert {name for name, each in report.items() if each["cancelled"]} == {"acme"}
    with release(version(("plan", "city"))):
        report = json.loads(run("build", "--json").stdout)
        assert report == {
            key: {"built": ["city:%s"], "ready": 2, "left_out": []} for key in ["", "acme", "bolt"]
        }


@pytest.fixture
def unreadable_acme(tenants, inside):
    with inside("acme"):
        [shard] = rows("GCounter")
        node = shard.properties["nodes"].array_value.values
        later = {"data": '{"format": 2}', "nodes": [value.string_value for value in node]}
        put_raw("GCounter", {shard.key.path[0].name: later})


def test_one_tenants_failure_does_not_stop_the_rest(unreadable_acme, release, run):
    with release(version()):
        report = json.loads(run("recount", "--json", status=2).stdout)
    assert "format 2" in report["acme"]["error"]
    assert report["bolt"]["wrong"] == 1


def test_a_database_that_is_empty_or_cannot_be_listed_is_an_error(release, run, store_name):
    with release(version()):
        error = run("recount", status=2).stderr.splitlines()[-1]
    wanted = "will not list its namespaces" if store_name == "emulator" else "has no counters"
    assert wanted in error


def test_the_option_turns_the_demo_off_and_takes_no_namespace(release, command):
    with release():
        assert (
            "every declaration"
            in command("recount", "--all-namespaces", "--database=none", status=2).stderr
        )
        assert "not both" in command("fold", "--all-namespaces", "--namespace=a", status=2).stderr


# Cron


@pytest.fixture
def results(caplog):
    """The event that each check has logged, by namespace."""
    caplog.set_level(logging.INFO, "gcounter")

    def results():
        fields = (getattr(record, "json_fields", {}) for record in caplog.records)
        return {f["namespace"]: f["event"] for f in fields if f.get("purpose") == "recount"}

    return results


@pytest.fixture
def mounted(database):
    sites = []

    def mounted(**options):
        host = flask.Flask(__name__)
        gcounter_app.mount(host, connect(database=database), **options)
        sites.append(host.extensions["gcounter"])
        return webtest.TestApp(host, extra_environ={"REMOTE_ADDR": "127.0.0.1"})

    yield mounted
    for site in sites:
        site.close()


@pytest.fixture
def cloud(monkeypatch):
    with fake_cloud.running() as cloud:
        for name, value in (cloud.environment | {"GAE_VERSION": "v7"}).items():
            monkeypatch.setenv(name, value)
        yield cloud


def deliver_all(cloud, web, times=1):
    while cloud.tasks:
        task = cloud.tasks.pop(0)
        for _ in range(times if task.app_engine_http_request.relative_uri.endswith("check") else 1):
            fake_cloud.deliver(task, web.post)


def test_cron_checks_each_tenant_through_the_queue(
    tenants, release, cloud, mounted, results, caplog
):
    with release(version()):
        web = mounted(namespace=lambda: None)
        for stranger in {}, fake_cloud.ADMIN:
            web.get("/gcounter/tasks/check-all", headers=stranger, status=403)
        web.get("/gcounter/tasks/check-all", headers=CRON, status=204)
        routes = [task.app_engine_http_request.app_engine_routing for task in cloud.tasks]
        assert [route.version for route in routes] == [""] * 3
        deliver_all(cloud, web, times=2)
    assert results() == {"": "checked", "acme": "checked", "bolt": "drift"}
    assert {r.json_fields["namespace"] for r in caplog.records if r.levelname == "ERROR"} == {
        "bolt"
    }


def test_a_check_that_fails_is_logged_for_the_alert(
    unreadable_acme, release, cloud, mounted, caplog
):
    with release(version()):
        web = mounted()
        web.get("/gcounter/tasks/check-all", headers=CRON)
        deliver_all(cloud, web)
    alerts = [record.json_fields for record in caplog.records if record.levelname == "ERROR"]
    assert {each["namespace"]: each["event"] for each in alerts} == {
        "acme": "failed",
        "bolt": "drift",
    }


def test_a_new_declaration_is_built_and_is_no_drift(
    tenants, release, cloud, mounted, results, inside
):
    with inside("acme"), release(version()) as Member:
        Member(plan="pro", city="Oslo").put()
    with inside("acme"), release(version(("plan", "city"))):
        web = mounted()
        web.get("/gcounter/tasks/check-all", headers=CRON)
        eventually(lambda: deliver_all(cloud, web) or states()["city:%s"] == "ready")
    assert results()["acme"] == "checked"


def test_away_from_app_engine_it_runs_on_threads_for_the_owner(tenants, release, mounted, results):
    with release(version()):
        tenant = mounted(namespace=lambda: "acme")
        tenant.get("/gcounter/tasks/check-all", status=403)
        tenant.post("/gcounter/tasks/check", {"first": ""}, status=403)
        web = mounted()
        web.get("/gcounter/tasks/check-all", headers={"Sec-Fetch-Site": "cross-site"}, status=403)
        elsewhere = {"REMOTE_ADDR": "203.0.113.9"}
        web.get("/gcounter/tasks/check-all", headers=CRON, extra_environ=elsewhere, status=403)
        web.get("/gcounter/tasks/check-all", status=204)
        eventually(lambda: len(results()) == 3)
    assert results() == {"": "checked", "acme": "checked", "bolt": "drift"}


def test_cron_needs_no_models(tenants, release, cloud, mounted, results):
    with release():
        web = mounted()
        web.get("/gcounter/tasks/check-all", headers=CRON)
        deliver_all(cloud, web)
    assert results() == {"": "checked", "acme": "checked", "bolt": "drift"}


def test_the_demos_models_check_only_the_demos_namespaces(
    store_name, no_other_models, app, web, namespace, results, monkeypatch
):
    if store_name == "emulator":
        pytest.skip("Google's emulator lists no namespaces.")
    for each in namespace, f"{namespace}-acme", f"{namespace}x":
        with connect(namespace=each).context():
            put_raw("Place", {"a": {"co": "us"}})
    monkeypatch.setenv("GCOUNTER_JOBS", "off")
    web.post("/tasks/check", {"namespace": f"{namespace}x"}, status=204)
    web.get("/tasks/check-all", status=204)
    eventually(lambda: len(results()) == 2)
    assert results() == {namespace: "checked", f"{namespace}-acme": "checked"}
