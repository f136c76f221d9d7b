import math
import re
import threading

import pytest
import webtest

import gcounter
from app import create_app
from app.dashboard.charts import LineChart, Reading
from app.dashboard.counters import CounterNode
from gcounter._ndb import blocks
from gcounter.tasks import QueueStatus
from tests.platform.processes import eventually

PLACES = {
    "loc:us": 2000,
    "loc:us:ca": 1500,
    "loc:us:ca:costa-mesa": 1,
    "loc:us:ca:san-diego": 2,
    "loc:us:tx": 400,
    "loc:us::nowhere": 1,
    "loc:pl": 500,
}


def words(element):
    return " ".join(element.get_text(" ").split())


def rows(page, within="#children"):
    return [words(row) for row in page.html.select(f"{within} .rows li")]


def test_the_overview_has_a_card_for_each_counter_and_family(web, apply):
    apply(PLACES | {"confirmed": 7})
    assert [words(card) for card in web.get("/").html.select(".summary")] == [
        "confirmed 7 +7",
        "loc 2,500 +2,500 us 2,000 pl 500 Sum of 2 children",
    ]


def test_a_node_has_shares_an_empty_segment_and_a_remainder(web, apply):
    apply(PLACES)
    page = web.get("/counters/loc:us")
    assert words(page.html.select_one(".crumbs")) == "Counters loc us"
    assert words(page.html.select_one("#value")) == "Count 2,000"
    assert rows(page) == ["ca 1,500 75.0%", "tx 400 20.0%", "(none) –"]
    assert words(page.html.select_one("#remainder")).endswith("100 5.0%")
    assert rows(page.click(r"\(none\)")) == ["nowhere 1 100.0%"]


def test_the_line_of_python_reads_the_figure(web, apply, client):
    apply(PLACES | {'say "\\hi"\n': 9})
    for name, figure in [("loc", 2500), ("loc:us", 2000), ('say "\\hi"\n', 9)]:
        line = web.get("/counters/", {"name": name}).html.select(".snippet code")[1].get_text()
        with client.context():
            assert eval(line) == figure


def test_dates_sort_by_date_unless_asked(web, apply):
    apply({"signups:2026:02": 1, "signups:2026:11": 3, "signups:2026:07": 2, "signups:2026": 6})
    page = web.get("/counters/signups:2026")
    assert [row[:2] for row in rows(page)] == ["02", "07", "11"]
    assert [row[:2] for row in rows(page.click("By count"))] == ["11", "07", "02"]


@pytest.mark.parametrize("typed", ["costa", "Costa Mesa", "  COSTA ", "Cósta M"])
def test_the_filter_takes_text_as_people_type_it(web, apply, typed):
    apply(PLACES)
    assert rows(web.get("/counters/loc:us:ca", {"prefix": typed})) == ["costa-mesa 1 <0.1%"]


@pytest.mark.parametrize(
    ("at", "typed", "lands"),
    [
        ("/counters/loc:us:ca", "Costa Mesa", "/counters/loc:us:ca:costa-mesa"),
        ("/counters/loc:us", "CA:San Diego", "/counters/loc:us:ca:san-diego"),
        ("/counters/loc:us", "loc:pl", "/counters/loc:pl"),
        ("/", "Loc:US", "/counters/loc:us"),
        ("/", "Exact Name", "/counters/Exact%20Name"),
        ("/", "My_Family:Bob Dylan", "/counters/My_Family:bob-dylan"),
        ("/counters/loc:us:ca", "San", "/counters/loc:us:ca:san-diego"),
        ("/counters/loc:us:ca", "Nothing", "/counters/loc:us:ca?prefix=Nothing"),
        ("/", "loc:PL:", "/counters/loc:pl"),
        ("/", "Song Author", "/counters/song_author"),
        ("/counters/days", "2026-3-9", "/counters/days:2026:03:09"),
        ("/counters/days:2026", "3", "/counters/days:2026:03"),
        ("/counters/loc", "", "/counters/loc"),
    ],
)
def test_jumping_to_a_name(web, apply, at, typed, lands):
    apply(PLACES | {"Exact Name": 1, "My_Family:bob-dylan": 1})
    apply({"song_author:bjork": 1, "days:2026:03:09": 1})
    form = web.get(at).forms["find"]
    form["prefix"] = typed
    assert form.submit().follow().request.path_qs == lands


def test_an_unknown_name_links_to_the_one_that_it_spells(web, apply):
    apply(PLACES)
    assert web.get("/counters/loc:US").html.select_one(".blank a")["href"] == "/counters/loc:us"
    assert "Did you mean" not in web.get("/counters/loc:DE")


def test_paging_keeps_the_filter_and_says_that_the_list_is_cut(web, apply):
    apply({f"n:a{number:02}": 1 for number in range(60)} | {"n:b": 1})
    first = web.get("/counters/n?prefix=A")
    second = first.click("Next page")
    assert "1–50 of 60 matches" in words(first.html)
    listed = [row.split()[0] for row in rows(first) + rows(second)]
    assert listed == [f"a{number:02}" for number in range(60)]
    assert rows(second.click("Previous page")) == rows(first)


def test_names_stay_text(web, apply):
    name = "<img src=x onerror='a(1)'>\""
    apply({name: 1, f"{name}:{name}": 1})
    for page in web.get("/"), web.get("/counters/", {"name": name, "prefix": name + "?"}):
        assert not page.html.select("img, [onerror]")
        assert name in page.html.get_text()


@pytest.mark.parametrize("query", ["order=size", "period=week", "cursor=nonsense"])
def test_a_bad_parameter_gets_a_page_that_names_it(web, query):
    page = web.get(f"/counters/loc?{query}", status=400)
    assert query.partition("=")[0] in page.html.select_one("#problem").get_text()


def test_without_the_demo_an_empty_dashboard_explains_how_to_declare(namespace, request):
    app = create_app({"GCOUNTER_NAMESPACE": namespace, "GCOUNTER_DEMO": False})
    request.addfinalizer(app.extensions["gcounter"].close)
    page = webtest.TestApp(app, extra_environ={"REMOTE_ADDR": "127.0.0.1"}).get("/")
    assert "gcounter.CountedModel" in page
    assert "/demo" not in page


def test_the_public_sees_no_button_that_writes(namespace, request):
    app = create_app({"GCOUNTER_NAMESPACE": namespace, "GCOUNTER_PUBLIC": True})
    request.addfinalizer(app.extensions["gcounter"].close)
    stranger = webtest.TestApp(app, extra_environ={"REMOTE_ADDR": "192.0.2.1"})
    for address in "/", "/check":
        assert not stranger.get(address).html.select("form[method=post], a[href^='/demo']")


def test_only_the_owner_sees_the_cause_of_a_failure(namespace, request, monkeypatch):
    def sources(scope):
        raise gcounter.SnapshotExpired("my-project")

    app = create_app({"GCOUNTER_NAMESPACE": namespace, "GCOUNTER_PUBLIC": True})
    site = app.extensions["gcounter"]
    request.addfinalizer(site.close)
    broken = QueueStatus("Cloud Tasks", "my-project has no queue", ["fix my-project"])
    monkeypatch.setattr(site.upkeep.queue, "status", lambda: broken)
    monkeypatch.setattr(site.upkeep.queue, "push", lambda task: False)
    monkeypatch.setattr("gcounter._jobs.planning.sources", sources)
    owner, stranger = (
        webtest.TestApp(app, extra_environ={"REMOTE_ADDR": address})
        for address in ("127.0.0.1", "192.0.2.1")
    )
    owner.post("/check")
    eventually(lambda: owner.get("/check").text.count("my-project") == 3)
    assert "my-project" not in stranger.get("/check")


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0, 0], ["0", "1"]),
        ([7, 7], ["0", "2", "4", "6", "8"]),
        ([1001, 1003], ["1,001", "1,002", "1,003"]),
        ([-3, 4], ["-4", "-2", "0", "2", "4"]),
        ([2_400_000, 2_400_001], ["0", "1M", "2M", "3M"]),
        ([0, 2 * 10**400], ["0", "5.0e+399", "1.0e+400", "1.5e+400", "2.0e+400"]),
    ],
)
def test_the_value_axis_spans_the_values_in_round_steps(values, labels):
    chart = LineChart([Reading("", value) for value in values], phrase="", zone="")
    assert [tick.label for tick in chart.value_ticks] == labels
    assert all(0 <= dot.y <= 100 for dot in chart.dots)


def test_the_overview_reads_its_cards_concurrently(web, apply, monkeypatch):
    apply({"apples": 1, "pears": 2, "plums": 3})
    together, read = threading.Barrier(3, timeout=30), CounterNode.read_summary

    def read_when_all_have_begun(node, **options):
        together.wait()
        return read(node, **options)

    monkeypatch.setattr(CounterNode, "read_summary", read_when_all_have_begun)
    assert re.search("apples.*pears.*plums", web.get("/").text, re.DOTALL)


def test_the_cards_share_the_time_limit_of_the_overview(web, apply, monkeypatch):
    apply({f"fruit-{number}": 1 for number in range(10)})
    deadlines, read = [], CounterNode.read_summary

    def note_the_deadline(node, **options):
        deadlines.append(blocks.deadline())
        return read(node, **options)

    monkeypatch.setattr(CounterNode, "read_summary", note_the_deadline)
    web.get("/")
    assert deadlines == [deadlines[0]] * 10
    assert deadlines[0] < math.inf
