import pytest

import gcounter
from app.dashboard import timelines
from tests.dashboard.test_aggregates import bars, by_step, note, stats
from tests.dashboard.test_pages import rows

DAYS = {"2025:12:31": 1, "2026:01:10": 2, "2026:01:20": 5, "2026:03:09": 4}
PERIODS = {"2025": 1, "2025:12": 1, "2026": 11, "2026:01": 7, "2026:03": 4}


@pytest.fixture(params=["every level", "days only", "one segment"])
def signups(request, apply):
    counts = {
        "every level": DAYS | PERIODS,
        "days only": DAYS,
        "one segment": {day.replace(":", "-"): count for day, count in DAYS.items()},
    }[request.param]
    apply({f"signups:{day}": count for day, count in counts.items()})


def test_one_page_tells_the_busiest_day_month_and_year(web, signups):
    page = web.get("/counters/signups")
    assert stats(page) == ["Count 12 All dates", "Busiest day 5 Tue 20 Jan 2026"]
    assert stats(by_step(page, "week"))[-1] == "Busiest week 5 Week of 19 Jan 2026"
    assert stats(by_step(page, "month"))[-1] == "Busiest month 7 Jan 2026"
    assert bars(by_step(page, "year")) == ["2025 1", "2026 11"]


def test_a_range_cuts_the_months_at_its_ends(web, signups):
    page = web.get("/counters/signups?step=month&first=2026-04-30&last=2026-1-15")
    assert bars(page) == ["15 Jan 2026 to 31 Jan 2026 5", "Feb 2026 0", "Mar 2026 4", "Apr 2026 0"]
    assert page.click("CSV", href="of=chart").text.splitlines()[1] == '"2026-01-15","2026-01-31",5'


def test_a_month_has_only_its_own_days(web, apply):
    apply({f"signups:{day}": count for day, count in (DAYS | PERIODS).items()})
    page = web.get("/counters/signups:2026:01?first=2025-01-01&last=2026-12-31")
    assert (len(bars(page)), stats(page)[0]) == (31, "Count 7 1 Jan 2026 to 31 Jan 2026")
    assert note(page).endswith("only the part that is in Jan 2026.")
    assert not page.html.select("#step-year")


def test_a_template_of_months_has_no_days(web, apply):
    apply({"on:2026": 3, "on:2026:01": 1, "on:2026:02": 2})
    assert bars(web.get("/counters/on?step=day&first=2026-02-15")) == ["Feb 2026 2"]


def test_a_range_of_too_many_steps_says_that_it_is_cut(web, signups, monkeypatch):
    monkeypatch.setattr(timelines, "MOST_BARS", 2)
    page = web.get("/counters/signups?step=day&first=0001-01-01")
    assert bars(page) == ["Sun 8 Mar 2026 0", "Mon 9 Mar 2026 4"]
    assert "These are the last 2 days" in page


@pytest.mark.parametrize("names", [["2026", "other"], ["4000", "5010"], ["2026-02-30"]])
def test_other_names_keep_their_history(web, apply, names):
    apply({f"n:{name}": 1 for name in names})
    assert "In the last hour" in web.get("/counters/n")


def test_one_range_governs_the_figure_and_the_list_down_to_a_day(web, signups, client):
    page = web.get("/counters/signups?first=2026-01-15&last=2026-03-31")
    assert stats(page)[0] == "Count 9 15 Jan 2026 to 31 Mar 2026"
    with client.context():
        assert eval(page.html.select(".snippet code")[1].get_text(), {"gcounter": gcounter}) == 9
    assert sum(row["count"] for row in page.click("JSON", href="order=").json["children"]) == 9
    assert not any("2025" in row for row in rows(page))
    while links := page.html.select("#rows a"):
        page = web.get(links[0]["href"])
    assert stats(page) == ["Count 5 20 Jan 2026"]


@pytest.mark.parametrize("name", ["2025", "2025:12:31"])
def test_a_range_outside_a_period_has_none_of_its_count(web, apply, name):
    apply({f"signups:{day}": count for day, count in (DAYS | PERIODS).items()})
    page = web.get(f"/counters/signups:{name}?first=2026-01-01&last=2026-03-31")
    assert (stats(page), bars(page), rows(page)) == (["Count 0 None of the chosen dates"], [], [])
    assert "but this page is only of" in note(page)


def test_a_far_off_date_costs_only_its_own_year(web, apply):
    apply({"due:2026:03:09": 2, "due:9999:12:31": 1})
    page = web.get("/counters/due?first=2026-01-01")
    assert stats(page)[0] == "Count 3 From 1 Jan 2026"
    assert page.html.select(".snippet code")[1].get_text().count("due:") < 2 * 366
