"""Asking a new question on the dashboard, from the form to the purge."""

import flask
import pytest
from google.cloud import ndb

import gcounter
from gcounter.tasks import new_context
from tests.building.helpers import revenue, rows, states, store_old, version
from tests.building.test_check_page import button, deployed, texts  # noqa: F401
from tests.support import connect

# ruff: noqa: F811

PLAIN = version((), base=ndb.Model, joined=ndb.DateTimeProperty)
SPEND = {"model": "Member", "function": "sum", "of": "paid", "name": "spend"}


def fill_in(site):
    form = site.web.get("/ask").click(href="model=Member$").forms["question"]
    form["function"], form["of"], form["name"] = "sum", "paid", "Spend <b>/"
    form.set("by", "plan", index=0)
    form.set("by", "day:joined:{}", index=1)
    form.set("detail", "europe/warsaw", index=1)
    for field, value in ("property", "paid"), ("test", ">="), ("value", "5"):
        form.set(field, value, index=0)
    return form


def test_a_question_is_reviewed_built_kept_live_and_purged(deployed, tiny_limits):
    with deployed(PLAIN) as (site, Member):
        store_old(30)
        review = fill_in(site).submit()
        assert texts(review, ".stats dd") == ["30", "Under $0.01"]
        assert (states(), "This dashboard is public" in review) == ({}, False)
        again = review.forms["change"].submit().forms["question"].submit()
        assert again.request.url == review.request.url

        page = review.forms["confirm"].submit().follow()
        assert texts(page, "#standing h1, #standing b, .figure") == ["Spend <b>/", "Building"]
        site.deliver()
        Member(plan="pro", paid=7).put()
        page = site.web.get(page.request.url)
        assert texts(page, "#standing b, .figure") == ["Ready", "157"]
        assert page.html.select_one("#python pre").get_text() == (
            'spend_b = gcounter.Sum("Spend <b>/", of="paid", by=["plan", gcounter.Day("joined", '
            'tz=zoneinfo.ZoneInfo("Europe/Warsaw"))], where={"paid >=": 5})'
        )
        assert "157" in site.web.get(page.html.select_one("a.headline")["href"])
        assert "already built" in site.web.get(review.request.url)
        assert site.web.get("/ask").click("Spend").request.url == page.request.url

        assert "Being purged" in button(page, "Purge for good").submit().follow()
        site.deliver()
        assert states() == {}
        site.web.get(page.request.url, status=404)


def test_its_build_can_be_cancelled_and_started_again(deployed, tiny_limits):
    with deployed(PLAIN) as (site, _):
        store_old(30)
        page = button(site.web.post("/ask/define", SPEND).follow(), "Cancel").submit().follow()
        site.deliver()
        assert ("Its job was cancelled" in page, states()) == (True, {"spend": "building"})
        page = button(page, "Start again").submit().follow()
        site.deliver()
        assert texts(site.web.get(page.request.url), ".figure") == ["150"]


@pytest.mark.parametrize(("declare", "cost"), [(PLAIN, "$2.40"), (version(), "$1.20")])
def test_the_cost_covers_the_check_of_a_first_declaration(deployed, monkeypatch, declare, cost):
    monkeypatch.setattr(gcounter.Proposal, "count_entities", lambda _: (4_000_000, True))
    with deployed(declare) as (site, _):
        figures = texts(site.web.get("/ask/review", SPEND), ".stats dd")
        assert figures == ["4,000,000", f"About {cost}"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "revenue"}, "has the name 'revenue'"),
        ({"places": "two"}, "as a whole number"),
        ({"by": "bands:paid:{}", "detail": ""}, "Fill in the box"),
        ({"property": "paid", "test": ">", "value": " "}, "Type a value for paid"),
        ({"property": "paid", "test": ">", "value": "<i>"}, "'<i>': write a number"),
    ],
)
def test_a_refused_question_keeps_what_was_typed(deployed, fields, message):
    with deployed(version(revenue=revenue())) as (site, _):
        for send, address in (site.web.get, "/ask/review"), (site.web.post, "/ask/define"):
            page = send(address, SPEND | fields, status=400)
            assert message in texts(page, "#refusal")[0]
            assert (SPEND | fields).items() <= set(page.forms["question"].submit_fields())
        assert set(states()) == {"plan:%s", "revenue"}


@pytest.mark.parametrize(
    "options",
    [{"public": True, "access": lambda: False}, {"namespace": lambda: "acme"}, {"ask": False}],
    ids=["the public", "a tenant", "turned off"],
)
def test_only_the_apps_own_admins_may_ask(deployed, options):
    with deployed(PLAIN, **options) as (site, _):
        assert "/ask" not in site.web.get("/check")
        for address in "/ask", "/ask/review", "/ask/result":
            assert "Member" not in site.web.get(address, SPEND, status=403)
        site.web.post("/ask/define", SPEND, status=403)


def test_the_admin_of_a_public_dashboard_is_told_that_the_answer_will_be_public(deployed):
    with deployed(PLAIN, public=True) as (site, _):
        assert "Anyone will be able to see" in site.web.get("/ask/review", SPEND)


def test_a_tenant_that_may_ask_does_so_only_in_the_namespace_that_it_reviewed(deployed, namespace):
    def pick():
        return f"{namespace}-{flask.request.headers['Tenant']}"

    def catalogs(tenant):
        with new_context(connect(), "", f"{namespace}-{tenant}"):
            return rows("GCounterCatalog")

    with deployed(PLAIN, namespace=pick, ask=True) as (site, _):
        confirm = site.web.get("/ask/review", SPEND, {"Tenant": "a"}).forms["confirm"]
        confirm.submit(headers={"Tenant": "b"}, status=409)
        confirm.submit(headers={"Tenant": "a"}, status=303)
        assert catalogs("a") and not catalogs("b")
        assert "spend" not in site.web.get("/ask", headers={"Tenant": "b"})


def test_a_question_of_events_starts_now_and_its_purge_needs_a_tick(deployed, command, namespace):
    def declare():
        return type(
            "Member", (gcounter.Event,), {"paid": ndb.IntegerProperty(), "__module__": __name__}
        )

    with deployed(declare) as (site, Member):
        review = site.web.get("/ask/review", SPEND)
        assert "recorded from now on" in review
        address = review.forms["confirm"].submit().location
        site.deliver()
        Member(paid=7).record()
        page = site.web.get(address)
        assert (texts(page, ".figure"), "It is complete since" in page) == (["7"], True)

        purge = button(page, "Purge for good")
        purge.submit(status=400)
        refused = command("purge", "spend", "--declaration", "--namespace", namespace, status=2)
        assert "Add --irreversible" in refused.stderr
        assert states() == {"spend": "ready"}
        purge["irreversible"] = True
        purge.submit()
        site.deliver()
        assert states() == {}
