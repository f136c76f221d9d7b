"""The check page, mounted in an app whose models change from release to release."""

import contextlib

import flask
import pytest
import webtest
from google.cloud import ndb

import app as gcounter_app
import gcounter
from gcounter import Counter
from gcounter._jobs.runner import Runner
from tests.building.harms import by_paid, computing, garble, misstate, nested, two_models
from tests.building.helpers import revenue, rows, start_due_jobs, store_old, use, version
from tests.dashboard.test_metrics import scrape
from tests.platform.processes import eventually
from tests.support.console import edit_in_the_console


class Site:
    """A visitor, and the queue's tasks, which wait until the test delivers them."""

    def __init__(self, client, **options):
        host = flask.Flask(__name__, static_folder=None)
        gcounter_app.mount(host, client, url_prefix="", **options)
        self.upkeep, self.tasks = host.extensions["gcounter"].upkeep, []
        self.upkeep.queue.push = lambda task: self.tasks.append(task) or True
        self.upkeep.queue.push_later = lambda *_: None
        self.web = webtest.TestApp(host, extra_environ={"REMOTE_ADDR": "127.0.0.1"})

    def deliver(self):
        while self.tasks:
            self.upkeep.run(self.tasks.pop(0))
        return self.web.get("/check")

    def check(self, **form):
        self.web.post("/check", form)
        return self.deliver()


@pytest.fixture
def deployed(release, client):
    @contextlib.contextmanager
    def deployed(declare, **options):
        with release(declare) as models:
            use()
            site = Site(client, **options)
            with contextlib.closing(site.upkeep):
                yield site, models

    return deployed


def texts(page, selector):
    return [" ".join(each.get_text(" ").split()) for each in page.html.select(selector)]


def heading(page):
    return texts(page, "#check h1")[0]


def test_a_model_that_was_not_scanned_is_named(deployed):
    with deployed(version()) as (site, Member):
        Member(plan="pro").put()
        assert heading(site.check()) == "Every counter is right"
    with deployed(lambda: (version()(), version(("city",), name="Guest")())) as (site, _):
        page = site.web.get("/check")
        assert heading(page) == "Some counters were not checked"
        assert texts(page, "#scanned")[0].startswith("Read 1 entity of Member on ")
        assert texts(page, ".left-out") == [
            "Not checked: city:%s . It was declared after the check."
        ]
        page = site.check()
        assert heading(page) == "Every counter is right"
        assert texts(page, "#scanned")[0].startswith("Read 0 entities of Guest and 1 of Member")


def test_a_check_needs_no_models(deployed):
    with deployed(two_models) as (_, (Member, Guest)):
        ndb.put_multi([Member(plan="pro"), Guest(plan="pro")])
        store_old(1, kind="Guest")
    with deployed(lambda: None) as (site, _):
        page = site.check()
        assert texts(page, "#wrong tbody tr") == ["plan:pro 2 3 +1"]
        assert heading(site.check(fix="yes")) == "Fixed 1 counter"


def test_a_declaration_whose_code_is_missing_is_named(deployed):
    with deployed(computing(by_paid)) as (_, Member):
        Member(paid=1).put()
    with deployed(lambda: None) as (site, _):
        page = site.check()
        assert heading(page) == "Some counters were not checked"
        assert texts(page, ".left-out")[0].startswith("Not checked: size:%s . This process lacks")


def test_an_empty_namespace_is_not_called_right(deployed):
    with deployed(version()) as (site, _):
        assert heading(site.check()) == "This namespace has nothing to check"


def test_an_aggregates_drift_leads_to_its_group(deployed):
    def average():
        return gcounter.Average("spend", of="paid", by="plan")

    with deployed(version(spend=average)) as (site, _):
        store_old(1, plan="A/b: <i>")
        links = {a.get_text(): a["href"] for a in site.check().html.select("#wrong a")}
        assert len(links) == 5
        for part in "sum", "count":
            page = site.web.get(links[f"spend['A/b: <i>'] ({part})"])
            assert texts(page, "h1") == ["A/b: <i>"]
        assert links["spend (sum)"] == "/aggregates/spend"
        assert links["plan:a-b-<i>"] == "/counters/plan:a-b-%3Ci%3E"


def test_stale_values_are_listed_and_the_button_refreshes_them(deployed):
    with deployed(computing(by_paid)) as (site, Member):
        edit_in_the_console(Member(id="ann", paid=1).put(), paid=10)
        page = site.check()
        assert (heading(page), texts(page, "#stale dd")) == ("Found 1 problem", ["Member.size"])
        assert heading(page.forms["start-refresh"].submit().follow()).startswith("Refreshing")
        assert heading(site.deliver()) == "Refreshed 1 entity"
        assert Counter.descendants() == {"size:big": 1}


def test_the_public_sees_how_many_cannot_be_counted_but_not_which(deployed):
    declare = computing(lambda member: member.typo)
    with deployed(declare) as (site, _):
        store_old(2, prefix="secret")
        page = site.check()
        assert "'secret-0'" in texts(page, "#uncountable dt")[0]
        assert "typo" in texts(page, "#uncountable dd")[0]
    with deployed(declare, public=True, access=lambda: False) as (site, _):
        page = site.web.get("/check")
        assert texts(page, "#uncountable h2") == ["Entities that cannot be counted 2"]
        assert ("secret" in page, "typo" in page, page.forms) == (False, False, {})


@pytest.mark.parametrize(("harm", "part"), [(garble, "#damaged"), (misstate, "#miscounted")])
def test_a_harmed_total_is_listed_and_fixed(deployed, harm, part):
    with deployed(nested) as (site, Member):
        Member(plan="pro", city="a").put()
        gcounter.fold()
        harm("plan")
        page = site.check()
        assert texts(page, f"{part} .note") == ["A fix rebuilds them."]
        page.forms["start-fix"].submit()
        assert heading(site.deliver()) == "Fixed the totals"
        assert heading(site.check()) == "Every counter is right"


def test_a_manual_counter_is_listed_as_no_drift(deployed):
    with deployed(version()) as (site, _):
        Counter.change_counter("plan:views", 123_456)
        page = site.check()
        assert heading(page) == "Every counter is right"
        assert texts(page, "#manual tbody tr") == ["plan:views 123,456 0"]


@pytest.mark.parametrize("form", [{}, {"refresh": "yes"}], ids=["check", "refresh"])
def test_a_second_tab_is_shown_the_running_fix(deployed, form):
    with deployed(version()) as (site, _):
        store_old(1)
        site.web.post("/check", {"fix": "yes"})
        assert heading(site.web.post("/check", form).follow()) == "Fixing the counters"
        assert heading(site.deliver()) == "Fixed 1 counter"


def test_with_no_queue_the_request_ends_and_the_page_shows_progress(
    deployed, tiny_limits, monkeypatch
):
    step, seen = Runner.step, []

    def look_after_each(worker):
        outcome = step(worker)
        seen.extend((bar.get("value"), bar.get("max")) for bar in bars())
        return outcome

    def bars():
        return site.web.get("/check").html.select("#check progress")

    with deployed(version(("city",))) as (site, _):
        store_old(60)
        site.upkeep.queue.push = lambda task: False
        monkeypatch.setattr(Runner, "step", look_after_each)
        site.web.post("/check")
        eventually(lambda: site.upkeep.latest_check().state == "done")
    assert [done for done, total in seen if total == "60" and 0 < int(done) < 60]


def test_each_declaration_is_listed_with_how_it_stands(deployed, tiny_limits, clock):
    with deployed(version(revenue=revenue())) as (site, Member):
        ndb.put_multi(Member(plan="pro", city="Oslo", paid=1) for _ in range(30))
        store_old(1)
        assert texts(site.web.get("/check"), "#declarations li")[0] == (
            "plan:%s Member Ready Never checked"
        )
        [plan, _] = texts(site.check(), "#declarations li")
        assert plan.startswith("plan:%s Member Ready Checked ")
        assert plan.endswith("That check left 1 counter wrong.")

    clock.advance(minutes=16)
    with deployed(version()) as (site, _):
        page = site.web.get("/check")
        assert texts(page, "#declarations b") == ["Ready", "Ready"]
        assert "No running code holds it" in texts(page, "#declarations li")[1]
        [purge] = [form for form in page.forms.values() if "purge" in form.action]
        assert "Being purged" in texts(purge.submit().follow(), "#declarations li")[1]
        assert texts(site.deliver(), "#declarations b") == ["Ready"]


def test_a_build_shows_its_progress(release, client, tiny_limits):
    with release(version()):
        store_old(30)
        site = Site(client)
        with contextlib.closing(site.upkeep):
            assert texts(site.web.get("/check"), "#declarations li") == [
                "plan:%s Member Building Never checked No job is running. Cancel"
            ]
            [worker] = start_due_jobs()
            worker.step()
            assert texts(site.web.get("/check"), "#declarations .unready") == ["Scanning: 0 of 30"]


def drift_metric(site):
    found = scrape(site.web).items()
    return {key[2]: value for key, value in found if key[0] == "gcounter_drift_counters"}


def test_a_check_during_a_build_does_not_call_the_unbuilt_counters_wrong(deployed, tiny_limits):
    with deployed(version()) as (_, Member):
        ndb.put_multi(Member(plan="pro", city="Oslo") for _ in range(30))
    with deployed(version(("plan", "city"))) as (site, _):
        [build] = start_due_jobs()
        build.step()
        site.web.post("/check")
        Runner(build.partition, site.upkeep.latest_check().job_id).run(waits=True)
        page = site.web.get("/check")
        assert heading(page) == "Some counters were not checked"
        assert texts(page, ".left-out") == ["Not checked: city:%s . It is still being built."]
        assert drift_metric(site) == {"plan:%s": 0}
        build.run(waits=True)
        assert drift_metric(site) == {"plan:%s": 0, "city:%s": 0}


def test_a_report_goes_with_its_metric_once_a_fix_has_overtaken_it(deployed):
    with deployed(version()) as (site, _):
        store_old(1)
        assert (heading(site.check()), drift_metric(site)) == ("1 counter is wrong", {"plan:%s": 1})
        gcounter.recount(fix=True)
        page = site.web.get("/check")
        assert (heading(page), drift_metric(site)) == ("Check counters", {"plan:%s": 0})
        assert texts(page, "#declarations .note") == ["That check corrected 1 counter."]


def test_the_progress_of_a_job_goes_when_it_has_died(deployed, tiny_limits, clock):
    with deployed(version()) as (site, _):
        store_old(60)
        site.upkeep.queue.run_here = lambda task: None
        site.web.post("/check")
        Runner(site.upkeep.home, site.upkeep.latest_check().job_id).step()
        assert site.web.get("/check").html.select("progress")
        clock.advance(minutes=1)
        page = site.web.get("/check")
        assert page.html.select("progress") == []
        assert "Its worker has stopped" in page


def button(page, text):
    [form] = [form for form in set(page.forms.values()) if form.html.button.text == text]
    return form


def test_a_check_can_be_cancelled_but_not_from_the_page_of_an_earlier_one(deployed):
    with deployed(version()) as (site, _):
        store_old(1)
        cancel = button(site.web.post("/check").follow(), "Cancel the check")
        assert texts(cancel.submit().follow(), "#check p") == ["It was cancelled."]
        site.web.post("/check")
        cancel.submit()
        assert heading(site.deliver()) == "1 counter is wrong"


def test_a_cancelled_build_waits_for_the_button_that_starts_it_again(deployed, tiny_limits):
    store = version((), base=ndb.Model)
    with deployed(store):
        store_old(30)
    with deployed(version()) as (site, _):
        [build] = start_due_jobs()
        build.step()
        page = button(site.web.get("/check"), "Cancel").submit().follow()
        assert "Its job was cancelled" in texts(page, "#declarations li")[0]
        assert start_due_jobs() == []
        assert site.web.post("/check").follow().html.select("#declarations progress") == []
        button(page, "Start again").submit()
        assert texts(site.deliver(), "#declarations b") == ["Ready"]
        assert Counter.get_count("plan:pro") == 30


@pytest.mark.parametrize("others", [{}, {"kept": lambda: gcounter.BooleanProperty("city:x:y")}])
def test_a_long_purge_is_a_job_that_takes_history_and_reports_too(
    deployed, tiny_limits, timings, clock, others
):
    timings(sweep_step_rows=7)
    with deployed(version(("plan", "city"), **others)) as (site, Member):
        ndb.put_multi(Member(plan="pro", city=f"c{n}") for n in range(30))
        gcounter.fold()
        store_old(1)
        assert "city:c0" in site.check()
    clock.advance(minutes=16)
    with deployed(version(**others)) as (site, _):
        assert Counter.history("city:c7", "day")[-1].value == 1
        purge = button(site.web.get("/check"), "Purge for good")
        for _ in range(2):
            purge.submit()
        assert Counter.get_count("city:c7") == 1
        page = site.deliver()
        assert ("city:%s" in page, "city:c0" in page) == (False, False)
        assert Counter.descendants("city") == {}
        assert not any(
            point.value for n in range(30) for point in Counter.history(f"city:c{n}", "day")
        )
        assert rows("GCounterJob") == []


def test_a_purge_that_fails_says_why(deployed, clock):
    def declare():
        size = lambda: gcounter.StringProperty("size:%s")  # noqa: E731
        return computing(by_paid)(), version((), name="Guest", size=size)()

    with deployed(declare) as (_, (Member, Guest)):
        ndb.put_multi([Member(paid=1), Guest(size="big")])
    clock.advance(minutes=16)
    with deployed(lambda: None) as (site, _):
        site.web.post(site.web.get("/check").html.select_one("form[action*=Guest]")["action"])
        [error] = texts(site.deliver(), "#declarations .error")
        assert error.startswith("Cannot tell what may be purged. This process lacks")
