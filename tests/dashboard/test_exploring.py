"""One range of dates, a list by any dimension, and every figure beside its true label."""

import csv
from datetime import UTC, date, datetime, timedelta

import pytest
from google.cloud import ndb

import gcounter
from app.dashboard import groups
from gcounter import Bands, Count, Day, Hour, Month, Slug, Sum, Week
from gcounter.testing import fresh_process
from tests.dashboard.test_aggregates import bars, by_step, note, stats
from tests.dashboard.test_pages import rows, words

SPRING = "first=2026-01-15&last=2026-03-31"


@pytest.fixture
def ticket(client):
    with fresh_process():

        class Ticket(gcounter.CountedModel):
            sold = ndb.DateTimeProperty()
            country = ndb.StringProperty()
            city = ndb.StringProperty()
            seats = ndb.IntegerProperty()
            tags = ndb.StringProperty(repeated=True)
            shows = ndb.DateProperty(repeated=True)

            sales = Count("sales", by=[Day("sold"), "country", "seats"])
            places = Sum("places", of="seats", by=[Slug("country"), "city", Day("sold")])
            parties = Count("parties", by=["country", Bands("seats", [1, 3, 10])])
            per_hour = Count("per_hour", by=Hour("sold"))
            per_week = Count("per_week", by=Week("sold"))
            per_month = Count("per_month", by=Month("sold"))
            per_tag = Count("per_tag", by=["tags", "country"])
            shown = Count("shown", by=Day("shows"))

        yield Ticket


@pytest.fixture
def sell(ticket, client):
    def sell(*tickets):
        names = "sold", "country", "city", "seats", "tags", "shows"
        with client.context():
            ndb.put_multi([ticket(**dict(zip(names, each, strict=False))) for each in tickets])
            gcounter.fold()

    return sell


@pytest.fixture
def tickets(sell):
    sell(
        (datetime(2025, 6, 1), "US", "Boston", 20, ["a", "b"], [date(2026, 2, 1)] * 2),
        (datetime(2026, 1, 3, 9), "US", "Costa Mesa", 1),
        (datetime(2026, 1, 20, 9), "US", "Costa Mesa", 2),
        (datetime(2026, 3, 9, 14), "PL", "Warsaw", 3),
        (datetime(2026, 3, 9, 14, 30), "PL", "Warsaw", 3),
        (datetime(2026, 3, 9, 16), "US", "Boston", 12),
        (None, "PL", "Łódź", 3),
    )


def crumbs(page):
    return words(page.html.select_one(".crumbs"))


def file(page, link):
    return list(csv.reader(page.click("CSV", href=link).text.splitlines()))[1:]


def test_one_range_governs_the_figure_the_chart_and_the_list(web, tickets):
    page = web.get(f"/aggregates/sales?{SPRING}&step=month")
    assert stats(page)[0] == "Count 4 15 Jan 2026 to 31 Mar 2026"
    assert bars(page) == ["15 Jan 2026 to 31 Jan 2026 1", "Feb 2026 0", "Mar 2026 3"]
    assert rows(page) == ["2026 15 Jan 2026 to 31 Mar 2026 4 100.0%"]
    assert rows(page.click("country")) == ["PL 2 50.0%", "US 2 50.0%"]
    january = page.click(href="at=2026").click("January")
    assert stats(january)[0] == "Count 1 15 Jan 2026 to 31 Jan 2026"
    assert note(january).endswith("only the part that is in Jan 2026.")
    assert stats(january.click("sales", index=0))[0] == stats(page)[0]


def test_a_row_of_another_dimension_becomes_a_filter(web, tickets, client):
    page = web.get(f"/aggregates/sales?{SPRING}&by=country").click("US")
    assert words(page.html.select_one("#filters")).startswith("country = US")
    assert stats(page)[0] == "Count 2 15 Jan 2026 to 31 Mar 2026"
    assert file(page.click("seats"), "order=") == [["2", "2", "1", "1"], ["12", "12", "1", "2"]]
    python, link = (code.get_text() for code in page.html.select(".snippet code"))
    with client.context():
        assert eval(python, {"gcounter": gcounter}) == web.get(link).json["result"] == 2
    assert stats(page.click("All dates"))[0] == "Count 4 All dates"
    assert stats(page.click("Remove this filter"))[0].startswith("Count 4 15 Jan")


@pytest.mark.parametrize("at", ["2025", "null", "2025-06-01&at=US"])
def test_a_range_outside_the_page_has_none_of_its_figure(web, tickets, at):
    page = web.get(f"/aggregates/sales?at={at}&{SPRING}")
    assert (stats(page)[0], bars(page), rows(page)) == ("Count 0 None of the chosen dates", [], [])
    assert note(page).startswith("You chose 15 Jan 2026 to 31 Mar 2026, ")


@pytest.mark.parametrize(
    ("query", "figure"),
    [
        ("at=2026&filter=sold = 2026-03-09", "3 9 Mar 2026"),
        ("filter=sold = 2026&filter=sold = 2026-01", "2 Jan 2026"),
        ("filter=sold >= 2026-03-01", "3 Only the dates that pass the filter"),
        ("at=2026&filter=sold != 2026-03", "2 2026: Only the dates that pass the filter"),
    ],
)
def test_the_dates_beside_a_figure_follow_a_filter_on_the_date(web, tickets, query, figure):
    assert stats(web.get(f"/aggregates/sales?{query}"))[0] == f"Count {figure}"


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("sales?at=2026&at=2&at=30", "February 2026 has no day 30."),
        ("per_hour?at=2026&at=4&at=31&at=9", "April 2026 has no day 31."),
        ("sales?first=9.3.26", "first must be a date"),
        ("sales?last=2026-02-30", "last must be a date"),
    ],
)
def test_what_is_no_date_is_refused(web, tickets, address, reason):
    assert reason in web.get(f"/aggregates/{address}", status=400)


def test_an_unset_date_has_the_next_dimension_below_it(web, tickets):
    page = web.get("/aggregates/sales").click(r"\(not set\)")
    assert stats(page)[0] == "Count 1 No date"
    assert rows(page.click("PL")) == ["3 1 1 100.0%"]


def test_presets_move_with_the_calendar(web, sell):
    now = datetime.now(UTC).replace(tzinfo=None)
    ages = [0, 6, 7, 29, 30, 400]
    sell(*((now - timedelta(days), "US") for days in ages))
    days = [(now - timedelta(age)).date() for age in ages]
    page = web.get("/aggregates/sales")
    for preset, count in {
        "Last 7 days": 2,
        "Last 30 days": 4,
        "This month": sum(day >= days[0].replace(day=1) for day in days),
        "This year": sum(day.year == now.year for day in days),
    }.items():
        page = page.click(preset)
        assert stats(page)[0].startswith(f"Count {count} ")
        assert "first=" not in page.request.query_string
    assert stats(by_step(page, "month"))[0] == stats(page)[0]
    page.forms["range"]["last"] = str(days[2])
    assert stats(by_step(page, "day"))[0].startswith("Count 4 Up to ")


def test_steps_go_from_hour_to_year(web, tickets):
    page = web.get("/aggregates/per_hour?first=2026-03-09&last=2026-03-09")
    assert (len(bars(page)), stats(page)[1]) == (24, "Busiest hour 2 Mon 9 Mar 2026, 14:00")
    hour = web.get("/aggregates/per_hour?at=2026-03-09").click("14:00", href="at=14")
    assert stats(hour) == ["Count 2 9 Mar 2026, 14:00"]
    whole = web.get("/aggregates/per_hour")
    assert stats(by_step(whole, "week"))[1] == "Busiest week 3 Week of 9 Mar 2026"
    assert bars(by_step(whole, "year")) == ["2025 1", "2026 5"]


@pytest.mark.parametrize(
    ("name", "figure", "row"),
    [
        ("per_week", "Count 4 12 Jan 2026 to 5 Apr 2026", "Week of 19 Jan 2026 1 25.0%"),
        (
            "per_month",
            "Count 5 1 Jan 2026 to 31 Mar 2026",
            "2026 1 Jan 2026 to 31 Mar 2026 5 100.0%",
        ),
    ],
)
def test_a_range_that_has_to_be_widened_says_so(web, tickets, name, figure, row):
    page = web.get(f"/aggregates/{name}?{SPRING}")
    assert (stats(page)[0], rows(page)[0]) == (figure, row)
    assert note(page).endswith("so the range is wider.")


def test_dates_below_other_dimensions_govern_them_too(web, tickets, monkeypatch):
    page = web.get(f"/aggregates/places?{SPRING}")
    assert rows(page) == ["us 14 70.0%", "pl 6 30.0%"]
    day = page.click(linkid="by-3").click("9 Mar 2026", href="filter")
    assert (stats(day)[0], rows(day)) == ("Sum 18 9 Mar 2026", ["us 12 66.7%", "pl 6 33.3%"])
    assert bars(web.get("/aggregates/places?at=us"))
    monkeypatch.setattr(groups, "MOST_MERGED", 1)
    unasked = web.get("/aggregates/places?at=us")
    assert (bars(unasked), bars(by_step(unasked, "year"))) == ([], ["2025 20", "2026 15"])


def test_numbers_have_a_median_a_95th_percentile_and_running_totals(web, tickets):
    page = web.get("/aggregates/sales?by=seats")
    assert stats(page)[2:] == ["Distinct values of seats 5", "Median 3", "95th percentile 20"]
    assert [row.split()[:3] for row in rows(page)[1:3]] == [["2", "1", "2"], ["3", "3", "5"]]


def test_so_do_bands_with_a_histogram_to_download(web, tickets):
    page = web.get("/aggregates/parties?by=seats")
    assert stats(page)[2:] == ["Median 3 to under 10", "95th percentile 10 and over"]
    assert rows(page)[1] == "3 to under 10 3 5 42.9%"
    assert [row[2] for row in file(page, "of=chart")] == ["2", "3", "2"]
    assert rows(page.click("10 and over")) == ["US 2 100.0%"]


def test_a_history_can_be_downloaded(web, apply):
    apply({"a": 7})
    points = file(web.get("/counters/a?period=day"), "of=chart")
    assert (len(points), points[0][1], points[-1][1]) == (90, "0", "7")


def test_what_would_count_an_entity_twice_is_explained_instead(web, tickets):
    page = web.get("/aggregates/per_tag?by=country")
    assert rows(page) == [] and "count it twice" in words(page.html.select_one(".blank"))
    page = web.get(f"/aggregates/shown?{SPRING}&step=month")
    assert stats(page)[0] == "Count – 15 Jan 2026 to 31 Mar 2026" and "count it twice" in page
    assert bars(page) == ["Jan 2026 0", "Feb 2026 1", "Mar 2026 0"]


@pytest.mark.parametrize("query", ["at=2026-03-09&at=US", f"by=seats&{SPRING}"])
def test_groups_page_both_ways_with_their_running_totals(web, sell, query):
    sell(*((datetime(2026, 3, 9), "US", "Boston", seats) for seats in range(120)))
    second = web.get(f"/aggregates/sales?{query}").click("Next page")
    third = second.click("Next page")
    assert words(third.html.select_one("#position")) == "101–120 of 120 groups"
    assert rows(third)[0] == "100 1 101 0.8%"
    assert rows(third.click("Previous page")) == rows(second)


@pytest.mark.parametrize(
    ("address", "typed", "lands"),
    [
        ("places", "us costa", "places us Costa Mesa"),
        ("places", "warsaw", "places pl Warsaw"),
        ("places?by=city", "lodz", "places"),
        ("sales", "2026-01", "sales 2026 January"),
        ("sales", "2026-3-9", "sales 2026 March 9 March"),
        ("places?at=pl", "2026-3-9", "places pl Warsaw 2026 March 9 March"),
        (f"places?{SPRING}", "2026-01", "places us Costa Mesa 2026 January"),
    ],
)
def test_a_search_of_groups_opens_the_sole_match(web, tickets, address, typed, lands):
    form = web.get(f"/aggregates/{address}").forms["find"]
    form["prefix"] = typed
    page = form.submit().follow()
    assert (crumbs(page), "prefix" in page.request.GET) == (f"Counters {lands}", False)


def test_a_search_of_groups_keeps_to_the_date_and_the_range(web, tickets):
    found = rows(web.get("/aggregates/sales?prefix=2026-03"))
    assert found == ["2026 › March 3"]
    assert rows(web.get(f"/aggregates/places?prefix=boston&{SPRING}")) == ["us › Boston 12"]
    assert rows(web.get(f"/aggregates/places?prefix=lodz&{SPRING}")) == []


@pytest.mark.parametrize("dates", ["", "first=2026-01-01", "last=0001-01-01&step=week", "range=7d"])
def test_every_link_of_awkward_aggregates_opens(web, client, dates):
    with fresh_process():

        class Odd(gcounter.CountedModel):
            at = ndb.DateTimeProperty()
            due = ndb.DateProperty()
            result = ndb.FloatProperty()
            any = ndb.ComputedProperty(lambda self: self.result or "none")

            twice = Count("odd-twice", by=[Month("at"), Day("at"), Bands("result", [1]), "result"])
            two = gcounter.Average(
                "odd-two", of="result", places=1, by=[Week("due"), "any", Hour("at")]
            )
            named = Count("odd-named", by=["result", "any", Day("due")])

        with client.context():
            ndb.put_multi([Odd(at=datetime(2026, 3, 9), due=date.max, result=1.5), Odd(result=0)])
        for name in "twice", "two", "named":
            page = web.get(f"/aggregates/odd-{name}?{dates}")
            while page:
                for link in page.html.select("#by a, .downloads a[href*=csv]"):
                    web.get(link["href"], status=200)
                below = page.html.select("#rows a")
                page = below and web.get(below[-1]["href"])
