import socket
from concurrent.futures import ThreadPoolExecutor

import jinja2
import pytest
import webtest
from google.cloud import ndb

import gcounter
from app import create_app
from app.dashboard import limits, live


def poll_url(page):
    return page.html.select_one("#status")["data-poll"]


@pytest.fixture
def rpcs(app, monkeypatch):
    """The names of the RPCs that the app makes from now on. It schedules no fold."""
    app.extensions["gcounter"].upkeep.close()
    with app.extensions["gcounter"].context():
        client = ndb.get_context().client
    stub, made = client.stub, []

    class Counting:
        def __getattr__(self, name):
            made.append(name)
            return getattr(stub, name)

    monkeypatch.setattr(client, "stub", Counting())
    return made


@pytest.mark.parametrize("address", ["/", "/counters/a"])
def test_an_unchanged_poll_is_204_for_two_reads(web, apply, rpcs, address):
    apply({"a": 1})
    url = poll_url(web.get(address))
    rpcs.clear()
    web.get(url, status=204)
    assert sorted(rpcs) == ["lookup", "run_query"]


def test_viewers_share_those_reads(app, web, apply, rpcs, monkeypatch):
    apply({"a": 1})
    urls = [poll_url(web.get(address)) for address in ("/", "/counters/a")] * 4
    monkeypatch.setattr(live, "SHARE_SECONDS", 10**12)
    rpcs.clear()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda url: app.test_client().get(url), urls))
    assert {reply.status_code for reply in replies} == {204}
    assert len(rpcs) == 2


def test_the_overview_is_reused_but_never_stale(app, web, apply, rpcs, monkeypatch):
    monkeypatch.setattr(live, "SHARE_SECONDS", 10**12)
    for total in "1", "2":
        apply({"a:b": 1})
        assert web.get("/").html.select_one(".figure").get_text() == total
        rpcs.clear()
        assert web.get("/").html.select_one(".figure").get_text() == total
        for_the_page = len(rpcs)
        rpcs.clear()
        with app.extensions["gcounter"].context():
            gcounter.status()
        assert for_the_page == len(rpcs) + 3  # Two for the stamp, and the demo's sample.


def test_a_change_brings_the_page_once(web, apply):
    url = poll_url(web.get("/counters/a"))
    apply({"a:b": 1})
    page = web.get(url)
    assert page.html.select_one("#rows li")["data-value"] == "1"
    web.get(poll_url(page), status=204)


def test_a_change_elsewhere_brings_only_the_status_line(web, apply):
    apply({"a": 1})
    url = poll_url(web.get("/counters/a"))
    apply({"b": 1})
    reply = web.get(url)
    assert [element["id"] for element in reply.html.select("[data-live]")] == ["status"]
    web.get(poll_url(reply), status=204)


def test_no_template_makes_an_rpc(web, rpcs, monkeypatch):
    render, rendered = jinja2.Template.render, {}

    def watched(template, context):
        before = len(rpcs)
        page = render(template, context)
        rendered.setdefault(template.name, []).extend(rpcs[before:])
        return page

    with monkeypatch.context() as patch:
        patch.setattr(jinja2.Template, "render", watched)
        web.get("/")
        polls = [poll_url(web.get(address)) for address in ("/counters/a", "/demo/places")]
        for example in "confirm-an-email", "remove-a-codec", "move-costa-mesa", "behind-its-back":
            page = web.post(f"/demo/examples/{example}")
            web.get(page.html.select_one("a.tool")["href"])
        web.post("/demo/users", status=422)
        for address in "/", "/?prefix=z", "/counters/loc", "/counters/loc:pl", "/check", *polls:
            web.get(address)
        for address in "/aggregates/sizes", "/aggregates/fans", "/counters/signups":
            web.get(address)
        assert "Did you mean" in web.get("/counters/loc:PL")
        web.post("/check")
        web.post(
            "/tasks/recount", {"job": web.app.extensions["gcounter"].upkeep.latest_check().job_id}
        )
        assert "Correction" in web.get("/check")
        web.get("/nowhere", status=404)

    pages = ["overview", "node", "check", "error", "status", "demo/page", "demo/live"]
    assert rendered == {f"gcounter/{page}.html": [] for page in pages}


def test_the_status_line_shows_the_backlog(app, web, client):
    app.extensions["gcounter"].upkeep.close()
    with client.context():
        gcounter.Counter.incr("a")
    status = web.get("/").html.select_one("#status")
    terms = {dt.get_text(): dt.find_next("dd").get_text() for dt in status.select("dt")}
    assert terms.keys() == {"Setup", "Store", "Namespace", "Queue", "Pending shards", "Oldest"}
    assert terms["Pending shards"] == "1"


@pytest.fixture(params=["refuses", "hangs"])
def without_a_store(request, monkeypatch):
    """A visitor of an app whose store's port is closed, or accepts and never answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if request.param == "hangs":
            port.listen()
        monkeypatch.setenv("DATASTORE_EMULATOR_HOST", f"127.0.0.1:{port.getsockname()[1]}")
        monkeypatch.setattr(limits, "SECONDS", 0.1)
        app = create_app()
        yield webtest.TestApp(app, extra_environ={"REMOTE_ADDR": "127.0.0.1"})
        app.extensions["gcounter"].close()


def test_a_store_that_is_down_gets_a_clear_page(without_a_store):
    web = without_a_store
    for address in "/", "/counters/a", "/find?prefix=a", "/check", "/demo/users", "/demo/users/1":
        assert "The store is not answering" in web.get(address, status=503)
    for address in "/check", "/demo/places", "/demo/sample", "/demo/examples/behind-its-back":
        assert "The store is not answering" in web.post(address, {"co": "US"}, status=503)
    assert web.get("/api/counters/a", status=503).json["error"]
    assert web.get("/", status=503).headers["Refresh"] == "5"
    assert "Refresh" not in web.post("/check", status=503).headers
