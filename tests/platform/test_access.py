"""Who gets in, and what every response carries."""

import io

import pytest
import webtest
from flask import redirect, request

from tests.platform.fake_cloud import ADMIN, QUEUE
from tests.platform.processes import PLACE

STRANGER = "203.0.113.9"
PAGES = ["/", "/counters/loc", "/api/counters/", "/demo/places", "/static/vendor/htmx-LICENSE.txt"]
TASKS = ["/tasks/counter-actions", "/tasks/recount"]


def statuses(web, headers=None):
    """The set of statuses of the pages, then that of the task routes."""
    pages = {web.get(path, headers=headers, status="*").status_int for path in PAGES}
    tasks = {web.post(path, headers=headers, status="*").status_int for path in TASKS}
    return pages, tasks


def places(web, headers=None):
    return web.get("/api/counters/loc:us", headers=headers).json["count"]


OPEN, CLOSED = ({200}, {200, 204}), ({403}, {403})


@pytest.mark.parametrize(
    ("address", "headers", "expected"),
    [
        ("127.0.0.1", {"Host": "localhost:8080"}, OPEN),
        ("127.0.0.1", {"Host": "LOCALHOST"}, OPEN),
        ("127.0.0.1", {"Host": "127.0.0.1:8080"}, OPEN),
        ("::1", {"Host": "[::1]:8080"}, OPEN),
        ("::ffff:127.0.0.1", {}, OPEN),
        ("127.0.0.1", {"Host": "example.com"}, CLOSED),
        ("127.0.0.1", {"Host": "localhost.example.com"}, CLOSED),
        ("127.0.0.1", {"Host": "127.0.0.1.example.com"}, CLOSED),
        ("127.0.0.1", {"X-Forwarded-For": STRANGER}, CLOSED),
        ("127.0.0.1", {"Forwarded": f"for={STRANGER}"}, CLOSED),
        (STRANGER, {}, CLOSED),
        (STRANGER, {"X-Forwarded-For": "127.0.0.1"}, CLOSED),
        (STRANGER, ADMIN | QUEUE, CLOSED),
        ("", {}, CLOSED),
    ],
)
def test_away_from_app_engine_only_this_machine_gets_in(visit, address, headers, expected):
    assert statuses(visit(address), headers) == expected


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, CLOSED),
        ({"X-AppEngine-User-Is-Admin": "0", "X-AppEngine-QueueName": ""}, CLOSED),
        (ADMIN, ({200}, {403})),
        (QUEUE, ({403}, {200, 204})),
    ],
)
def test_on_app_engine_pages_need_an_admin_and_tasks_the_queue(
    app_engine, visit, headers, expected
):
    assert statuses(visit("127.0.0.1"), headers) == expected


def test_a_stranger_learns_nothing_not_even_which_pages_exist(visit, namespace):
    web = visit(STRANGER)
    for method, path in [("GET", "/"), ("GET", "/nowhere"), ("PUT", "/"), ("GET", "/api/counters")]:
        response = web.request(path, method=method, status=403)
        assert response.content_type == "text/plain"
        assert "only its own machine" in response.text


def test_an_own_check_replaces_the_built_in_one(visit):
    web = visit(access=lambda: request.headers.get("X-Pass") == "yes")
    assert statuses(web) == CLOSED
    web.extra_environ["REMOTE_ADDR"] = STRANGER
    assert statuses(web, {"X-Pass": "yes"}) == OPEN


@pytest.mark.parametrize("verdict", [None, 1, "no", ("Forbidden", 403)])
def test_only_true_lets_a_request_in(visit, verdict):
    assert statuses(visit(access=lambda: verdict)) == CLOSED


def test_a_check_may_send_the_visitor_to_sign_in(visit):
    assert visit(access=lambda: redirect("/sign-in")).get("/", status=302).location == "/sign-in"


def test_on_app_engine_an_own_check_does_not_open_the_task_route(app_engine, visit):
    assert statuses(visit(access=lambda: True)) == ({200}, {403})


def test_the_public_may_look_at_counts_and_nothing_more(app_engine, visit):
    web = visit(STRANGER, public="true")
    web.post("/demo/places", PLACE, headers=ADMIN)
    assert places(web) == 1
    assert "/demo/" not in web.get("/").text
    web.get("/demo/places", status=403)

    changes = [rule for rule in web.app.url_map.iter_rules() if "POST" in rule.methods]
    plain = [rule.rule for rule in changes if not rule.arguments]
    assert set(TASKS) < set(plain)
    for path in [*plain, "/demo/places"]:
        web.post(path, PLACE, status=403)
    assert places(web) == 1


@pytest.mark.parametrize(
    ("headers", "saved"),
    [
        ({}, 1),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "http://localhost:8080"}, 1),
        ({"Origin": "http://localhost:8080"}, 1),
        ({"Sec-Fetch-Site": "cross-site"}, 0),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:3000"}, 0),
        ({"Origin": "http://localhost:3000"}, 0),
        ({"Origin": "https://example.com"}, 0),
        ({"Origin": "null"}, 0),
    ],
)
def test_a_post_from_another_site_changes_nothing(web, headers, saved):
    headers = headers | {"Host": "localhost:8080"}
    response = web.post("/demo/places", PLACE, headers=headers, status="*")
    assert (response.status_int == 403) == (not saved)
    assert places(web, headers) == saved


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "saved"), [(1_000_000, 1), (1_000_001, 0), (3_000_000, 0)])
def test_a_body_over_a_megabyte_is_refused(app, web, size, saved, chunked):
    body = b"co=US&padding=".ljust(size, b"x")
    undeclared = {"HTTP_TRANSFER_ENCODING": "chunked", "wsgi.input_terminated": True}
    response = app.test_client().post(
        "/demo/places",
        input_stream=io.BytesIO(body),
        content_type="application/x-www-form-urlencoded",
        environ_overrides=undeclared if chunked else {},
    )
    assert (response.status_code == 413) == (not saved)
    assert places(web) == saved


@pytest.mark.parametrize("address", ["127.0.0.1", STRANGER])
def test_every_response_has_a_strict_policy(app, address):
    web = webtest.TestApp(app, extra_environ={"REMOTE_ADDR": address})
    for path in [*PAGES, "/nowhere", "/api/counters/?limit=x"]:
        headers = web.get(path, status="*").headers
        assert headers["Content-Security-Policy"].startswith("default-src 'self';")
        assert "unsafe-" not in headers["Content-Security-Policy"]
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert "no-cache" in headers["Cache-Control"] or "no-store" in headers["Cache-Control"]
