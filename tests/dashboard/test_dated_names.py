import pytest

from app.dashboard import timelines
from tests.dashboard.test_aggregates import bars, stats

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
    assert stats(page)[-2:] == ["Total of these dates 12", "Busiest day 5 Tue 20 Jan 2026"]
    assert stats(page.click("Month"))[-1] == "Busiest month 7 Jan 2026"
    assert bars(page.click("Year")) == ["2025 1", "2026 11"]


def test_a_range_cuts_the_months_at_its_ends(web, signups):
    page = web.get("/counters/signups?step=month&first=2026-04-30&last=2026-1-15")
    assert bars(page) == ["15 Jan 2026 to 31 Jan 2026 5", "Feb 2026 0", "Mar 2026 4", "Apr 2026 0"]
    assert page.click("CSV", href="of=dates").text.splitlines()[1] == '"2026-01-15","2026-01-31",5'


def test_a_month_has_only_its_own_days(web, apply):
    apply({f"signups:{day}": count for day, count in (DAYS | PERIODS).items()})
    page = web.get("/counters/signups:2026:01?first=2025-01-01&last=2026-12-31")
    assert (len(bars(page)), stats(page)[1]) == (31, "Total of these dates 7")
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
