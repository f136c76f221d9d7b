"""Shards are folded however the app is served."""

import contextlib
import sys

import pytest
import requests
import webtest
from flask import Flask
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

import gcounter
from app import mount
from tests.platform.fake_cloud import deliver
from tests.platform.processes import ROOT, answers, environment, eventually, started
from tests.support.emulator import free_port

# Parts of a module for gunicorn to serve.
MOUNTED = """
import os, flask, gcounter
from app import mount
from tests.support import connect

client = connect(namespace=os.environ["SHOP"])
app = flask.Flask("shop")
mount(app, client)
context = client.context
"""
STAND_ALONE = """
import os, gcounter
from app import create_app

app = create_app({"GCOUNTER_NAMESPACE": os.environ["SHOP"]})
context = app.extensions["gcounter"].context
"""
BRIEF_WAITS = """
from gcounter._process import process
from gcounter.testing import Timings

process.timings = Timings(fold_lease=1, shard_overdue=1)
"""
SELL = """
@app.post("/sell")
def sell():
    with context():
        gcounter.Counter.incr("sold")
    return ""
"""
SAVE_AT_IMPORT = """
with context():
    gcounter.Counter.incr("started")
"""


def folded(client, name):
    with client.context():
        return gcounter.Counter.get_count(name, exact=False)


@pytest.fixture
def shop(client):
    shop = Flask("shop")

    @shop.post("/sell")
    def sell():
        with client.context():
            gcounter.Counter.incr("sold")
        return ""

    yield shop
    shop.extensions["gcounter"].close()


def test_with_trusted_hosts(shop, client, no_waiting):
    shop.config["TRUSTED_HOSTS"] = ["shop.example"]
    mount(shop, client)
    webtest.TestApp(shop).post("/sell", headers={"Host": "shop.example"})
    eventually(lambda: folded(client, "sold") == 1)


def test_below_a_dispatcher_that_wraps_the_app(shop, client, no_waiting):
    mount(shop, client)
    shop.wsgi_app = DispatcherMiddleware(NotFound(), {"/shop": shop.wsgi_app})
    webtest.TestApp(shop).post("/shop/sell")
    eventually(lambda: folded(client, "sold") == 1)


def test_cloud_tasks_finds_an_app_below_a_dispatcher(app_engine, shop, client, no_waiting):
    mount(shop, client)
    web = webtest.TestApp(DispatcherMiddleware(NotFound(), {"/my shop": shop}))
    web.post("/my%20shop/sell")
    [task] = eventually(lambda: app_engine.tasks)
    assert task.app_engine_http_request.relative_uri == "/my%20shop/gcounter/tasks/counter-actions"
    assert deliver(task, web.post).json == {"folded": 1, "pending": 0}


def test_before_any_request_cloud_tasks_goes_by_the_application_root(app_engine, shop, client):
    shop.config["APPLICATION_ROOT"] = "/shop/"
    mount(shop, client)
    with client.context():
        gcounter.Counter.incr("started")
    [task] = eventually(lambda: app_engine.tasks)
    assert task.app_engine_http_request.relative_uri == "/shop/gcounter/tasks/counter-actions"


@pytest.fixture
def gunicorn(tmp_path, namespace):
    """Serves a module's source with `gunicorn --preload`, and gives the address."""

    def gunicorn(source, **variables):
        (tmp_path / "shop.py").write_text(BRIEF_WAITS + source)
        address = f"127.0.0.1:{free_port()}"
        options = ["--preload", "--no-control-socket", f"--bind={address}"]
        command = [sys.executable, "-m", "gunicorn", *options, "shop:app"]
        env = environment(PYTHONPATH=ROOT, SHOP=namespace, **variables)
        running.enter_context(started(command, tmp_path / "log", cwd=tmp_path, env=env))
        eventually(lambda: answers(f"http://{address}/nowhere"))
        return f"http://{address}"

    with contextlib.ExitStack() as running:
        yield gunicorn
    assert "SIGSEGV" not in (tmp_path / "log").read_text()


@pytest.mark.parametrize("source", [MOUNTED, STAND_ALONE], ids=["mounted", "stand-alone"])
@pytest.mark.slow(store="local")
def test_under_gunicorn_after_a_save_at_import(gunicorn, client, source):
    url = gunicorn(source + SELL + SAVE_AT_IMPORT)
    requests.post(f"{url}/sell", timeout=60).raise_for_status()
    eventually(lambda: folded(client, "started") == folded(client, "sold") == 1)

    # The parent's own fold may have taken that shard. This one needs the worker's.
    requests.post(f"{url}/sell", timeout=60).raise_for_status()
    eventually(lambda: folded(client, "sold") == 2, seconds=30)


@pytest.mark.slow(store="local")
def test_gunicorns_workers_share_the_local_store_that_their_parent_opened(gunicorn):
    url = gunicorn(STAND_ALONE + SELL + SAVE_AT_IMPORT, DATASTORE_EMULATOR_HOST=None)
    requests.post(f"{url}/sell", timeout=60).raise_for_status()
    assert requests.get(f"{url}/api/counters/", timeout=60).json()["sum"] == 2


@pytest.mark.slow(store="local")
def test_under_gunicorn_a_mount_takes_up_what_another_process_left(gunicorn, client):
    with client.context():
        gcounter.Counter.incr("left")
    gunicorn(MOUNTED)
    eventually(lambda: folded(client, "left") == 1)
