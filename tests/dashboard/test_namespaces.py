"""One dashboard for many namespaces: a host's tenants, and an admin's switch."""

import pytest
import webtest
from flask import Flask, request
from google.cloud import ndb
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

import gcounter
from app import create_app, mount, wsgi_app
from app.dashboard import live
from app.dashboard.rendering import url_for
from tests.dashboard.shop import Sale, Stall
from tests.platform.processes import eventually


class TenantSale(gcounter.CountedModel):
    item = gcounter.StringProperty("tenant_sale:%s")


@pytest.fixture
def tenants(client, namespace):
    """Two namespaces, each with a counter that the other lacks."""
    for tenant in "ab":
        with client.context(namespace=f"{namespace}-{tenant}"):
            gcounter.Counter.apply({f"tenant_sale:only-{tenant}": 7})
    return f"{namespace}-a", f"{namespace}-b"


@pytest.fixture(params=["mount", "wsgi_app"])
def host(request, client):
    """A visitor of a dashboard at /admin, whose namespace is the request's X-Tenant header."""
    app, served = {"mount": _mounted, "wsgi_app": _dispatched}[request.param](client)
    yield webtest.TestApp(served)
    app.extensions["gcounter"].close()


def _mounted(client):
    app = Flask("host")
    options = {"access": lambda: True, "namespace": lambda: request.headers.get("X-Tenant")}
    mount(app, client, url_prefix="/admin", **options)
    return app, app


def _dispatched(client):
    app = wsgi_app(
        client, access=lambda _: True, namespace=lambda request: request.headers.get("X-Tenant")
    )
    return app, DispatcherMiddleware(NotFound(), {"/admin": app})


def test_nothing_kept_crosses_between_tenants(host, tenants, namespace, monkeypatch):
    monkeypatch.setattr(live, "SHARE_SECONDS", 10**12)
    a, b = ({"X-Tenant": tenant} for tenant in tenants)
    for path in "/admin/", "/admin/counters/tenant_sale", "/admin/api/counters/tenant_sale":
        for tenant, own, other in (a, "only-a", "only-b"), (b, "only-b", "only-a"):
            page = host.get(path, headers=tenant)
            assert own in page and other not in page

    empty = host.get("/admin/", headers={"X-Tenant": namespace})
    assert empty.html.select_one("#shards").get_text() == "0"


def test_a_page_neither_updates_nor_acts_once_the_session_has_switched(host, tenants, client):
    a, b = ({"X-Tenant": tenant} for tenant in tenants)
    page = host.get("/admin/check", headers=a)
    poll = page.html.select_one("#status")["data-poll"]
    for refused in (
        host.get(poll, headers=b, status=409),
        page.forms["start"].submit(headers=b, status=409),
    ):
        assert (
            f"shows the namespace {tenants[0]}, but you have since switched to {tenants[1]}"
            in refused
        )
    assert host.get("/admin/check", headers=b).html.h1.text == "Check counters"  # None has run.
    page.forms["start"].submit(headers=a, status=303)


@pytest.mark.parametrize("shown", ["shop", ""])
def test_the_address_of_every_form_names_its_tenant(client, shown, request):
    app, _ = _mounted(client)
    request.addfinalizer(app.extensions["gcounter"].close)
    posts = [rule.endpoint for rule in app.url_map.iter_rules() if "POST" in rule.methods]
    with app.test_request_context(headers={"X-Tenant": shown}):
        app.extensions["gcounter"].namespaces.choose()
        actions = [url_for(endpoint) for endpoint in posts if ".tasks." not in endpoint]
    assert any(action.startswith("/admin/purge?") for action in actions)
    for action in actions:
        webtest.TestApp(app).post(action, headers={"X-Tenant": "other"}, status=409)


def test_aggregates_downloads_and_metrics_are_each_tenants_own(host, tenants, client):
    for tenant in tenants:
        with client.context(namespace=tenant):
            stall = Stall(id=1, name=f"only-{tenant[-1]}").put()
            Sale(stall=stall, price=1).put()
    for path in (
        "?prefix=takings",
        "aggregates/takings",
        "download/aggregates/takings",
        "metrics?below=tenant_sale",
    ):
        for tenant, own, other in (
            (tenants[0], "only-a", "only-b"),
            (tenants[1], "only-b", "only-a"),
        ):
            page = host.get(f"/admin/{path}", headers={"X-Tenant": tenant})
            assert own in page and other not in page


def test_a_tenant_checks_and_folds_only_its_own_counters(host, tenants, client):
    a, b = ({"X-Tenant": tenant} for tenant in tenants)
    for tenant, name in zip(tenants, "ab", strict=True):
        with client.context(namespace=tenant):
            TenantSale(item=f"only-{name}").put()
    host.post("/admin/check", {"fix": "yes"}, headers=a)
    eventually(lambda: "tenant_sale:only-a" in host.get("/admin/check", headers=a))
    assert "only-" not in host.get("/admin/check", headers=b)
    host.post("/admin/tasks/counter-actions", {"namespace": tenants[1]}, a, status=403)


def test_a_visit_has_a_tenants_overdue_shards_folded(host, tenants, client, timings):
    timings(shard_overdue=0)
    host.get("/admin/", headers={"X-Tenant": tenants[0]})
    with client.context(namespace=tenants[0]):
        eventually(lambda: gcounter.backlog().shards == 0)


def test_a_request_with_no_fit_namespace_is_refused(host):
    assert "no namespace" in host.get("/admin/", status=403)
    assert "not a namespace" in host.get("/admin/", headers={"X-Tenant": "a b"}, status=400)
    host.get("/admin/static/gcounter.css", status=200)


def test_a_mount_has_no_switch(host, tenants):
    page = host.get("/admin/", {"namespace": tenants[1]}, headers={"X-Tenant": tenants[0]})
    assert "only-b" not in page and "switch" not in page.forms


def test_an_admin_switches_and_every_address_stays_there(web, tenants):
    form = web.get("/").forms["switch"]
    form["namespace"] = f" {tenants[0]} "
    overview = form.submit()
    node = overview.click("only-a")
    assert node.html.select_one("#value .figure").get_text() == "7"
    search = overview.forms["find"]
    search["prefix"] = "tenant_sale:only-a"
    assert search.submit().follow().request.url == node.request.url

    for page in overview, node, node.click("Demo"), node.click("Check counters"):
        for attribute in "href", "hx-get", "data-poll", "action":
            for tag in page.html.select(f"[{attribute}^='/']:not(link, :has([name=namespace]))"):
                assert f"namespace={tenants[0]}" in tag[attribute]
    assert "only-a" not in web.get("/")


def test_looking_at_a_mistyped_namespace_stores_nothing_there(web, client, namespace):
    typo = f"{namespace}-typo"
    for path in "/", "/check", "/counters/loc", "/aggregates/fans", "/demo/songs", "/metrics":
        web.get(path, {"namespace": typo})
    assert f"Is {typo} the namespace that you meant?" in web.get("/", {"namespace": typo}).html.text
    with client.context(namespace=typo):
        assert ndb.Query().fetch(keys_only=True) == []

    web.post(f"/demo/places?namespace={typo}", {"co": "PL"})
    assert web.get("/api/counters/loc:pl", {"namespace": typo}).json["count"] == 1


def test_the_demos_models_are_kept_from_other_data(web):
    for other in "", "(default)", "shop":
        assert "GCOUNTER_DEMO=false" in web.get("/", {"namespace": other}, status=400)


def test_without_the_demo_an_admin_may_go_anywhere_and_the_public_nowhere(tenants, request):
    settings = {"GCOUNTER_NAMESPACE": tenants[0], "GCOUNTER_DEMO": False, "GCOUNTER_PUBLIC": True}
    app = create_app(settings)
    request.addfinalizer(app.extensions["gcounter"].close)
    admin, stranger = (
        webtest.TestApp(app, extra_environ={"REMOTE_ADDR": address})
        for address in ("127.0.0.1", "192.0.2.1")
    )
    assert "only-b" in admin.get("/", {"namespace": tenants[1]})
    for demos in "gcounter-demo", "gcounter-demo-2":
        assert "your own models must not meet" in admin.get("/", {"namespace": demos}, status=400)
    assert "switch" not in stranger.get("/").forms
    for path in "/", "/api/counters/tenant_sale":
        assert "only-b" not in stranger.get(path, {"namespace": tenants[1]}, status=403)
