"""The dashboard inside a small app of someone else's."""

import sys
from importlib.util import find_spec

import pytest
import webtest
from flask import (
    Flask,
    abort,
    after_this_request,
    redirect,
    render_template,
    request,
    template_rendered,
)
from google.cloud import ndb
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

import gcounter
from app import mount
from app.dashboard.counters import CounterNode
from tests.platform.fake_cloud import deliver
from tests.platform.processes import ROOT, eventually, run

PREFIX = "/admin/counters"
STAFF = {"X-Staff": "yes"}


class MountedOrder(gcounter.CountedModel):
    item = gcounter.StringProperty("ordered:%s")


@pytest.fixture
def shop(client, tmp_path):
    """It opens an NDB context around each request, and has names that the dashboard has too."""
    for name in ["base.html", "error.html"]:
        (tmp_path / name).write_text("The shop's {{ what }}")
    shop = Flask("shop", template_folder=tmp_path)
    wsgi_app = shop.wsgi_app

    def with_ndb(environ, start_response):
        with client.context():
            return wsgi_app(environ, start_response)

    shop.wsgi_app = with_ndb

    @shop.post("/order")
    def order():
        MountedOrder(item="Tea", namespace=request.args.get("tenant", client.namespace)).put()
        return render_template("base.html", what="receipt")

    @shop.get("/closed")
    def closed():
        abort(403)

    @shop.errorhandler(403)
    @shop.errorhandler(404)
    @shop.errorhandler(500)
    def sorry(error):
        return render_template("error.html", what=f"{error.code} page"), error.code

    yield shop
    shop.extensions["gcounter"].close()


@pytest.fixture
def host():
    """An app with no routes and no NDB context."""
    host = Flask("bare")
    yield host
    host.extensions["gcounter"].close()


def mounted(shop, client, **options):
    options = {"url_prefix": PREFIX, "access": lambda: "X-Staff" in request.headers} | options
    mount(shop, client, **options)
    return webtest.TestApp(shop, extra_environ={"REMOTE_ADDR": "203.0.113.9"})


def folded(client, **options):
    with client.context(**options):
        return gcounter.Counter.get_count("ordered:tea", exact=False)


@pytest.mark.parametrize("prefix", [PREFIX, "admin/counters/"])
def test_the_dashboard_lives_under_its_prefix_behind_the_check(shop, client, prefix):
    web = mounted(shop, client, url_prefix=prefix)
    web.post("/order")
    assert web.get(f"{PREFIX}/api/counters/ordered:tea", headers=STAFF).json["count"] == 1

    page = web.get(f"{PREFIX}/", headers=STAFF).html
    links = [tag.get("href") or tag["src"] for tag in page.select("[href^='/'], [src^='/']")]
    assert f"{PREFIX}/counters/ordered" in links
    for link in links:
        assert link.startswith(f"{PREFIX}/")
        web.get(link, headers=STAFF, status=200)
        web.get(link, status=403)
    web.post(f"{PREFIX}/tasks/counter-actions", status=403)
    web.get(f"{PREFIX}/demo/places", headers=STAFF, status=404)


def test_the_host_keeps_its_templates_headers_and_error_pages(shop, client):
    environment = shop.jinja_env
    before = dict(shop.config), dict(environment.filters), dict(environment.globals)
    web = mounted(shop, client)
    assert (shop.config, environment.filters, environment.globals) == before

    receipt = web.post("/order", b"x" * 2_000_000, headers={"Sec-Fetch-Site": "cross-site"})
    assert receipt.text == "The shop's receipt"
    assert set(receipt.headers) == {"Content-Type", "Content-Length"}
    assert web.get("/closed", status=403).text == "The shop's 403 page"
    assert web.get("/nowhere", status=404).text == "The shop's 404 page"
    assert "shop" not in web.get(f"{PREFIX}/counters/x?order=odd", headers=STAFF, status=400)


@pytest.mark.parametrize("fails", [False, True])
def test_the_host_keeps_its_ndb_context(shop, client, namespace, fails, monkeypatch):
    seen = []

    def look(response=None):
        context = ndb.get_context()
        seen.append((id(context), context.get_namespace(), dict(context.cache)))
        return response

    def render(*_, **__):
        MountedOrder(item="Tea").put()
        return str(1 / (not fails))

    shop.before_request(look)
    shop.after_request(look)
    shop.register_error_handler(500, lambda error: look(("Sorry", 500)))
    web = mounted(shop, client, namespace=f"{namespace}-2", access=lambda: look(True))
    monkeypatch.setattr("app.dashboard.live.render", render)
    web.get(f"{PREFIX}/", expect_errors=fails)
    assert seen == [(seen[0][0], namespace, {})] * (3 + fails)
    with client.context(namespace=f"{namespace}-2"):
        assert gcounter.Counter.get_count("ordered:tea") == 1


def test_the_threads_of_the_cards_share_no_context_with_the_host(shop, client, monkeypatch):
    with client.context():
        gcounter.Counter.apply({"apples": 1, "pears": 2, "plums": 3})
    outermost, read = [], CounterNode.read_summary

    def note_the_context(node, **options):
        outermost.append(ndb.get_toplevel_context())
        return read(node, **options)

    monkeypatch.setattr(CounterNode, "read_summary", note_the_context)
    mounted(shop, client, access=lambda: True).get(f"{PREFIX}/")
    assert len(set(map(id, outermost))) == 3


def test_any_code_of_the_host_may_open_a_context(host, client, monkeypatch):
    def load_user(*_, **__):
        with client.context():
            return {}

    def before():
        load_user()
        after_this_request(lambda response: load_user() or response)

    host.before_request(before)
    host.after_request(lambda response: load_user() or response)
    for register in host.context_processor, host.url_defaults, host.teardown_request:
        register(load_user)
    template_rendered.connect(load_user, host)
    host.register_error_handler(Exception, lambda error: load_user() or ("Sorry", 500))
    web = mounted(
        host,
        client,
        access=lambda: not load_user(),
        namespace=lambda: load_user() or client.namespace,
    )
    for path in "/", "/counters/a", "/check", "/api/counters/":
        web.get(PREFIX + path, status=200)
    web.get(f"{PREFIX}/find?prefix=a", status=302)
    web.get(f"{PREFIX}/?order=odd", status=400)
    monkeypatch.setattr("app.dashboard.live.render", None)
    assert web.get(f"{PREFIX}/", status=500).text == "Sorry"


@pytest.mark.skipif(not find_spec("flask_wtf"), reason="This needs Flask-WTF.")
def test_one_argument_exempts_the_dashboard_from_flask_wtf(shop, client):
    from flask_wtf import CSRFProtect

    shop.secret_key = "for the tokens"
    csrf = CSRFProtect(shop)
    web = mounted(shop, client, csrf_exempt=csrf.exempt)
    web.post(f"{PREFIX}/check", headers=STAFF, status=303)
    web.post(f"{PREFIX}/tasks/counter-actions", headers=STAFF, status=[200, 204])
    web.post(f"{PREFIX}/check", headers=STAFF | {"Sec-Fetch-Site": "cross-site"}, status=403)
    assert "CSRF token is missing" in web.post("/order", status=400)


def test_a_check_that_aborts_with_403_refuses_as_any_other(shop, client):
    refused = mounted(shop, client, access=lambda: abort(403)).get(f"{PREFIX}/", status=403)
    assert refused.text == "You are not allowed to see this page.\n"


def test_a_check_may_abort_with_a_challenge(host, client):
    def check():
        raise Unauthorized(www_authenticate=WWWAuthenticate("basic"))

    refused = mounted(host, client, access=check).get(f"{PREFIX}/", status=401)
    assert refused.text == "Unauthorized\n"
    assert refused.headers["WWW-Authenticate"].startswith("Basic")


@pytest.mark.parametrize("refusal", [403, 401, 404, redirect("/sign-in")])
def test_the_public_may_look_however_the_check_aborts(shop, client, refusal):
    web = mounted(shop, client, access=lambda: abort(refusal), public=True)
    web.get(f"{PREFIX}/", status=200)
    assert "read-only" in web.post(f"{PREFIX}/check", status=403)


@pytest.mark.parametrize(
    "route", ["/admin", "/admin/", "/admin/check", "/admin/counters/<int:id>", "/admin/static/a"]
)
def test_a_prefix_that_collides_with_a_route_is_refused(host, client, route):
    host.add_url_rule(route, "taken", lambda: "")
    with pytest.raises(ValueError, match=f"collide with {route} "):
        mount(host, client, url_prefix="/admin")
    mounted(host, client, url_prefix="/other").get("/other/", headers=STAFF, status=200)


def test_routes_that_are_only_nearby_do_not_collide(host, client, caplog):
    for route in "/admin/users", "/admin/users/<id>", "/<path:anything>":
        host.add_url_rule(route, route, lambda **_: "The host's")
    web = mounted(host, client, url_prefix="/admin")
    assert web.get("/admin/users").text == "The host's"
    assert "gcounter" in web.get("/admin/", headers=STAFF)
    assert "collide" not in caplog.text


def test_a_colliding_route_that_is_added_later_is_logged_once(host, client, caplog):
    web = mounted(host, client)
    host.add_url_rule(f"{PREFIX}/check", "late", lambda: "")
    for _ in range(2):
        web.get(f"{PREFIX}/", headers=STAFF)
    assert caplog.text.count(f"collide with {PREFIX}/check (late)") == 1


def test_the_hosts_saves_are_folded_in_whichever_namespace(shop, client, namespace, no_waiting):
    web = mounted(shop, client)
    web.post("/order")
    web.post(f"/order?tenant={namespace}-2")
    eventually(lambda: folded(client) == folded(client, namespace=f"{namespace}-2") == 1)


def test_on_app_engine_tasks_go_to_the_prefix(app_engine, shop, client, no_waiting):
    web = mounted(shop, client)
    web.post("/order")
    [task] = eventually(lambda: app_engine.tasks_to(f"{PREFIX}/tasks/counter-actions"))
    assert deliver(task, web.post).json == {"folded": 1, "pending": 0}


def test_mounting_imports_no_demo_model_and_no_cloud_tasks():
    script = """
import sys, flask, app, gcounter
from tests.support import connect
host = flask.Flask("host")
app.mount(host, connect())
assert host.test_client().get("/gcounter/").status_code == 200
print(gcounter.tracked_models(), {"app.demo.models", "google.cloud.tasks_v2"} & set(sys.modules))
"""
    assert run(sys.executable, "-c", script, cwd=ROOT).stdout == "[] set()\n"
