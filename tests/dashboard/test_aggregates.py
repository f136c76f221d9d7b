import csv
from datetime import date
from decimal import Decimal

import pytest
import webtest
from google.cloud import ndb

import gcounter
from app import create_app
from app.dashboard import groups, nodes
from app.dashboard.addresses import View
from gcounter.testing import fresh_process
from tests.dashboard import shop
from tests.dashboard.shop import Sale, Stall
from tests.dashboard.test_pages import rows, words

HATS = "/aggregates/takings?at=Stall:1"


@pytest.fixture
def sales(client):
    with client.context():
        shop.fill()


@pytest.fixture
def put(client):
    def put(*entities):
        with client.context():
            ndb.put_multi(entities)

    return put


def stats(page):
    return [words(stat) for stat in page.html.select(".stats div")]


def bars(page):
    return [words(row) for row in page.html.select("#chart-values tbody tr")]


def by_step(page, step):
    return page.forms["range"].submit("step", value=step)


def note(page):
    return words(page.html.select_one("#range-note"))


def test_a_card_says_what_is_counted_and_leads_to_the_groups(web, sales):
    overview = web.get("/?prefix=takings")
    assert [words(card) for card in overview.html.select(".summary")] == [
        "takings 64.79 Sum of Sale.price where status = 'paid', by stall and day of paid_at "
        "Hats & Co 56.79 Książki 8.00 2 groups"
    ]
    assert overview.click("JSON").json["children"][0]["count"] == "64.79"
    page = overview.click("2 groups")
    assert rows(page) == ["Hats & Co Stall:1 56.79 87.7%", "Książki Stall:2 8.00 12.3%"]
    day = page.click("Hats").click(linkid=None, href="at=2026$").click("March").click("9 March")
    assert words(day.html.select_one(".crumbs")) == "Counters takings Hats & Co 2026 March 9 March"
    assert stats(day) == ["Sum 30.80 9 Mar 2026"]


def test_the_code_and_the_json_give_the_result(web, sales, client):
    page = web.get(f"{HATS}&at=2026-03")
    python, link = (code.get_text() for code in page.html.select(".snippet code"))
    with client.context():
        assert eval(python, {"gcounter": gcounter}) == Decimal("30.80")
    assert web.get(link).json["result"] == "30.80"


def test_a_day_is_charted_over_its_dates(web, sales):
    page = web.get(HATS)
    assert stats(page) == [
        "Sum 56.79 All dates",
        "Busiest day 30.80 Mon 9 Mar 2026",
    ]
    assert bars(page)[:2] == ["Sat 10 Jan 2026 19.99", "Sun 11 Jan 2026 0.00"]
    assert rows(page) == ["(not set) 1.00 1.8%", "2026 55.79 98.2%"]
    assert "Europe/Warsaw" in page


def test_a_range_cuts_the_months_at_its_ends(web, sales):
    form = web.get(HATS).forms["range"]
    form["first"], form["last"] = "2026-01-15", "2026-04-02"
    page = form.submit("step", value="month")
    assert bars(page) == [
        "15 Jan 2026 to 31 Jan 2026 0.00",
        "Feb 2026 0.00",
        "Mar 2026 30.80",
        "1 Apr 2026 to 2 Apr 2026 5.00",
    ]
    assert stats(page)[0] == "Sum 35.80 15 Jan 2026 to 2 Apr 2026"
    dates = page.click("JSON", href="of=chart").json["dates"]
    assert dates[-1] == {"first": "2026-04-01", "last": "2026-04-02", "result": "5.00"}


def test_inside_a_year_a_range_stays_in_that_year(web, sales):
    page = web.get(f"{HATS}&at=2026&first=2025-11-01&last=2026-01-31&step=month")
    assert bars(page) == ["Jan 2026 19.99"]


def test_an_average_of_nothing_has_no_figure(web, sales):
    page = web.get("/aggregates/spend?step=month&first=2026-01-01&last=2026-03-31")
    assert bars(page) == ["Jan 2026 19.99", "Feb 2026 –", "Mar 2026 12.93"]
    assert stats(page) == [
        "Average 14.70 1 Jan 2026 to 31 Mar 2026",
        "Highest month 19.99 Jan 2026",
    ]
    assert rows(page) == ["2026 1 Jan 2026 to 31 Mar 2026 14.70"]
    assert stats(web.get("/aggregates/spend?at=2020"))[0] == "Average – 2020"


def test_repeated_dates_are_never_added_up(web, put):
    put(Sale(visits=[date(2026, 3, 1), date(2026, 3, 20), date(2026, 4, 2)]))
    page = web.get("/aggregates/visited?step=month")
    assert bars(page) == ["Mar 2026 1", "Apr 2026 1"]
    assert stats(page) == ["Count 1 All dates", "Busiest month 1 Mar 2026 and 1 other"]


def test_bands_are_a_histogram_with_the_empty_ones(web, sales, put):
    filled = ["0 to under 10 4", "10 to under 50 2", "50 to under 100 0", "100 and over 1"]
    assert bars(web.get("/aggregates/price_bands")) == filled
    put(Sale(price=-1))
    assert bars(web.get("/aggregates/price_bands")) == ["under 0 1", *filled]


def test_every_value_is_told_apart_and_opens(web, put):
    values = [None, "", "null", "Bob", "bob", " bob", "a/b?c&d", "<b>", "two\nlines", "é" * 700]
    put(*(Sale(status=value) for n, value in enumerate(values, 1) for _ in range(n)))
    page = web.get("/aggregates/sale statuses")
    assert len({name.get_text() for name in page.html.select("#rows bdi")}) == len(values)
    opened = [stats(web.get(link["href"])) for link in page.html.select("#rows a")]
    assert opened == [[f"Count {n}"] for n in range(len(values), 0, -1)]
    assert not page.html.select("#rows b")


def test_groups_are_paged_searched_and_downloaded(web, put):
    put(*(Sale(status=f"Step {number:02}") for number in range(60)), Sale(status="=Αθήνα"))
    first = web.get("/aggregates/sale statuses?order=value")
    second = first.click("Next page")
    assert words(second.html.select_one("#position")) == "51–61 of 61 groups"
    assert rows(second.click("Previous page")) == rows(first)
    lines = list(csv.reader(second.click("CSV", href="order=").text.splitlines()))
    assert (len(lines), lines[1]) == (62, ["'=Αθήνα", "'=Αθήνα", "1"])
    assert len(rows(web.get("/aggregates/sale statuses?prefix=STEP 1"))) == 10


@pytest.mark.parametrize(
    ("at", "typed", "lands"),
    [
        ("/aggregates/takings", "ksiazki", "/aggregates/takings?at=Stall:2"),
        ("/aggregates/takings", "Stall:1", HATS),
        (HATS, "2026-3-9", f"{HATS}&at=2026&at=3&at=9"),
        (HATS, "never", f"{HATS}&prefix=never"),
        ("/", "Price Bands", "/aggregates/price_bands"),
    ],
)
def test_enter_opens_the_sole_match(web, sales, at, typed, lands):
    form = web.get(at).forms["find"]
    form["prefix"] = typed
    assert form.submit().follow().request.path_qs == lands


def test_a_cut_search_says_so_and_still_finds_an_exact_value(web, sales, monkeypatch):
    monkeypatch.setattr(nodes, "MOST_SCANNED", 1)
    page = web.get("/aggregates/sale statuses?prefix=open")
    assert "stopped after 1 names" in page
    assert stats(page.click("open")) == ["Count 1"]


def test_a_search_says_when_it_has_not_read_every_entitys_name(web, sales, monkeypatch):
    monkeypatch.setattr(groups, "MOST_NAMED", 1)
    assert "Only the 1 largest were searched by name" in web.get("/aggregates/takings?prefix=ks")


def test_the_public_sees_keys_but_no_entitys_name(namespace, sales, request):
    app = create_app({"GCOUNTER_NAMESPACE": namespace, "GCOUNTER_PUBLIC": True})
    request.addfinalizer(app.extensions["gcounter"].close)
    admin, stranger = (
        webtest.TestApp(app, extra_environ={"REMOTE_ADDR": address})
        for address in ("127.0.0.1", "192.0.2.1")
    )
    for address in "/", "/aggregates/takings", HATS, "/download/aggregates/takings":
        assert "Hats" in admin.get(address)
        page = stranger.get(address)
        assert "Stall:1" in page and "Hats" not in page
    assert rows(stranger.get("/aggregates/takings?prefix=hats")) == []


def test_a_key_that_cannot_be_named_shows_as_itself(web, put, namespace, client):
    with client.context():
        elsewhere = Stall(id=1, name="Another tenant's", namespace=f"{namespace}-2").put()
        keys = [elsewhere, Stall(id=2).put(), ndb.Key(Stall, 3), ndb.Key("Unimported", 4)]
    put(*(Sale(stall=key, price=9 - number) for number, key in enumerate(keys)))
    names = [name.get_text() for name in web.get("/aggregates/takings").html.select("#rows bdi")]
    assert names == [
        f"Key('Stall', 1, namespace='{namespace}-2')",
        "Stall:2",
        "Stall:3",
        "Unimported:4",
    ]


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("/aggregates/takinsg", 404, "takings"),
        ("/aggregates/spend?at=March", 400, "year"),
        ("/aggregates/spend?first=2026-02-30", 400, "first"),
        ("/aggregates/spend?step=decade", 400, "step"),
        ("/aggregates/spend?range=ever", 400, "range"),
        ("/aggregates/spend?by=colour", 400, "colour"),
        ("/aggregates/spend?filter=colour", 400, "colour"),
    ],
)
def test_a_bad_address_names_its_cause(web, address, status, cause):
    assert cause in web.get(address, status=status).html.select_one("#problem").get_text()


@pytest.mark.parametrize(("most", "first"), [(3, "c"), (2, "a")])
def test_a_summary_ranks_averages_only_while_they_are_few(app, context, monkeypatch, most, first):
    monkeypatch.setattr(groups, "MOST_RANKED", most)
    with fresh_process(), app.test_request_context():

        class Rating(gcounter.CountedModel):
            film = ndb.StringProperty()
            stars = ndb.IntegerProperty()
            mean = gcounter.Average("mean stars", of="stars", by="film")

        ndb.put_multi(Rating(film=film, stars=stars) for stars, film in enumerate("abc"))
        summary = groups.GroupNode(View.of(Rating.mean), 1).read_summary().listing
    assert ([row.label for row in summary.rows], summary.paging.total) == ([first], 3)
