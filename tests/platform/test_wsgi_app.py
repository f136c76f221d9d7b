"""The dashboard as a WSGI app, beside a host that is not Flask's."""

import pytest
import webtest
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

import gcounter
from app import wsgi_app
from tests.platform.fake_cloud import deliver
from tests.platform.processes import eventually

STAFF = {"X-Staff": "yes"}


@pytest.fixture
def serve(client, request):
    def serve(**options):
        app = wsgi_app(client, access=lambda request: "X-Staff" in request.headers, **options)
        request.addfinalizer(lambda: app.extensions["gcounter"].close())
        return webtest.TestApp(DispatcherMiddleware(NotFound(), {"/admin": app}))

    return serve


def test_it_lives_where_it_is_mounted_behind_the_check(serve):
    web = serve()
    page = web.get("/admin", headers=STAFF).maybe_follow(headers=STAFF).html
    for tag in page.select("[href^='/'], [src^='/']"):
        link = tag.get("href") or tag["src"]
        assert link.startswith("/admin/")
        web.get(link, headers=STAFF, status=200)
        web.get(link, status=403)
    assert web.get("/admin/api/nothing", headers=STAFF, status=404).json["error"]
    web.get("/admin/demo/places", headers=STAFF, status=404)


def test_the_processs_saves_are_folded_in_any_namespace(serve, client, namespace, no_waiting):
    serve()
    with client.context(namespace=f"{namespace}-2"):
        gcounter.Counter.incr("sold")
        eventually(lambda: gcounter.Counter.get_count("sold", exact=False) == 1, seconds=15)


def test_cloud_tasks_finds_it_before_its_first_request(app_engine, serve, client, no_waiting):
    web = serve(mounted_at="admin/", namespace=lambda request: None)
    with client.context():
        gcounter.Counter.incr("sold")
    [task] = eventually(lambda: app_engine.tasks)
    assert deliver(task, web.post).json == {"folded": 1, "pending": 0}
