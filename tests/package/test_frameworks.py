"""Upkeep and the dashboard in a Django app and a FastAPI app, set up as the docs say."""

import contextlib
import re

import pytest
import requests

import gcounter
from gcounter.testing import local_client
from tests.platform.processes import answers, eventually, started
from tests.support.docs import examples
from tests.support.emulator import free_port

pytestmark = pytest.mark.slow(store="local")

PAGE = "docs/your-own-app.md"
DASHBOARD = "Mount it in Django, FastAPI or any other framework"

SHOP = """
import gcounter, gcounter_app
from google.cloud import ndb

class Order(gcounter.CountedModel):
    item = gcounter.StringProperty("ordered:%s")

client = ndb.Client()

def place(item):
    with client.context():
        Order(item=item).put()
        return {"ordered": Order.item.get_count(item)}

def is_staff(session_id):
    return session_id == "staff"
"""
DJANGO = """
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], SECRET_KEY="test")
urlpatterns = [path("orders/<item>", lambda request, item: JsonResponse(place(item)))]
application = get_wsgi_application()
"""
FASTAPI = """
from fastapi import FastAPI

api = FastAPI()
api.post("/orders/{item}")(place)
"""
FRAMEWORKS = {
    "Django": (DJANGO, "waitress-serve", "shop:application"),
    "FastAPI": (FASTAPI, "uvicorn", "shop:api"),
}


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
def serve(framework, programs, tmp_path, env):
    """Serves the shop with these sections of the docs added, and gives its address."""
    source, server, application = FRAMEWORKS[framework]

    def serve(*sections):
        (tmp_path / "shop.py").write_text(SHOP + source + examples(PAGE, *sections))
        port, log = free_port(), tmp_path / "log"
        command = [programs / server, "--host=127.0.0.1", f"--port={port}", application]
        process = running.enter_context(started(command, log, cwd=tmp_path, env=env))
        eventually(lambda: process.poll() is not None or answers(f"http://127.0.0.1:{port}"))
        assert process.poll() is None, log.read_text()
        return f"http://127.0.0.1:{port}"

    with contextlib.ExitStack() as running:
        yield serve


@pytest.fixture
def folded(store, env):
    """Reads a counter of the shop's as of its last fold."""

    def folded(name):
        with local_client(store, env["GOOGLE_CLOUD_PROJECT"]).context():
            return gcounter.Counter.get_count(name, exact=False)

    return folded


def test_one_call_has_the_apps_saves_folded(serve, folded):
    url = serve("Upkeep")
    assert requests.post(f"{url}/orders/tea").json() == {"ordered": 1}
    eventually(lambda: folded("ordered:tea") == 1)


def test_with_the_dashboard_mounted(serve, framework, folded):
    url, staff = serve(DASHBOARD, framework, "Upkeep"), {"sessionid": "staff"}
    assert requests.post(f"{url}/orders/tea").json() == {"ordered": 1}
    eventually(lambda: folded("ordered:tea") == 1)

    assert requests.get(f"{url}/counters/").status_code == 403
    page = requests.get(f"{url}/counters/", cookies=staff).text
    assets = re.findall(r'"(/counters/static/[^"]+)"', page)
    assert "tea" in page and assets
    assert all(requests.get(url + asset, cookies=staff).ok for asset in assets)
    counter = requests.get(f"{url}/counters/api/counters/ordered:tea", cookies=staff)
    assert counter.json()["count"] == 1
