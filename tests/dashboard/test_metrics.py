import pytest
import webtest
from flask import Flask, redirect
from prometheus_client.parser import text_string_to_metric_families

import gcounter
from app import create_app, mount, wsgi_app
from app.dashboard import metrics

TOKEN = "a-long-enough-token"


def scrape(web, query=""):
    families = text_string_to_metric_families(web.get(f"/metrics{query}").text)
    samples = (sample for family in families for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_the_backlog_and_its_age(app, web, client):
    app.extensions["gcounter"].upkeep.close()
    idle = scrape(web)
    assert idle["gcounter_backlog_shards",] == idle["gcounter_backlog_age_seconds",] == 0
    with client.context():
        gcounter.Counter.incr("a")
    assert scrape(web)["gcounter_backlog_shards",] == 1


def test_the_children_of_each_name_are_gauges(web, apply):
    apply({"a:x": 1, 'a:"y\\\n': -2, "a:prefix:z": 3, "b:東京": 4, "c:x": 5})
    found = scrape(web, "?below=a&below=b&below=a")
    assert {key[1]: value for key, value in found.items() if key[0] == "gcounter_value"} == {
        "a:x": 1,
        'a:"y\\\n': -2,
        "b:東京": 4,
    }


def test_too_many_series_are_refused_rather_than_cut(web, apply, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_SERIES", 2)
    apply({"a:x": 1, "a:y": 1, "b:x": 1})
    assert "below=b" in web.get("/metrics?below=a&below=b", status=400)


def test_it_is_behind_the_access_check(web):
    web.get("/metrics", extra_environ={"REMOTE_ADDR": "192.0.2.1"}, status=403)


@pytest.fixture(params=["create_app", "mount", "wsgi_app"])
def behind_sign_in(request, client):
    """A dashboard that has a metrics token, and sends every visitor to sign in."""

    def sign_in(*_):
        return redirect("/sign-in")

    if request.param == "create_app":
        config = {"NAMESPACE": client.namespace, "ACCESS": sign_in, "METRICS_TOKEN": TOKEN}
        app = create_app({f"GCOUNTER_{name}": value for name, value in config.items()})
    elif request.param == "mount":
        app = Flask("host", static_folder=None)
        mount(app, client, url_prefix="/", access=sign_in, metrics_token=TOKEN)
    else:
        app = wsgi_app(client, access=sign_in, metrics_token=TOKEN)
    yield webtest.TestApp(app)
    app.extensions["gcounter"].close()


def test_the_token_opens_the_metrics_and_nothing_else(behind_sign_in):
    web, scraper = behind_sign_in, {"Authorization": f"Bearer {TOKEN}"}
    assert "gcounter_backlog_shards" in web.get("/metrics", headers=scraper)
    assert "at most 20" in web.get("/metrics?" + "below=a&" * 21, headers=scraper, status=400)
    for path in "/", "/api/counters/", "/check":
        web.get(path, headers=scraper, status=403)
    web.post("/check", headers=scraper, status=403)
    for wrong in "", "Bearer ", f"Bearer {TOKEN}x", "Bearer é", f"Basic {TOKEN}":
        web.get("/metrics", headers={"Authorization": wrong}, status=302)


def test_an_unset_token_opens_nothing_and_a_short_one_is_refused(web, client):
    stranger = {"REMOTE_ADDR": "192.0.2.1"}
    web.get("/metrics", headers={"Authorization": "Bearer "}, extra_environ=stranger, status=403)
    with pytest.raises(ValueError, match="at least 16 characters"):
        wsgi_app(client, metrics_token="secret")
