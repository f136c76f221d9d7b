from prometheus_client.parser import text_string_to_metric_families

import gcounter
from app.dashboard import metrics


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
