"""What the dashboard and the command line say of aggregates that cannot be rebuilt."""

import pytest

from tests.building.helpers import run_due_jobs, states, status_of
from tests.dashboard.depot import app  # noqa: F401 (The dashboard alone, with no demo.)
from tests.dashboard.test_pages import words
from tests.events.helpers import call
from tests.events.test_protection import declare_in_a_later_release


@pytest.fixture
def recorded(release):
    with release(call()) as model:
        model(endpoint="/a").record()


@pytest.mark.usefixtures("recorded")
def test_it_shows_from_when_it_is_complete_and_what_it_has_lost(web, release, command, namespace):
    with release():
        since, page = status_of("calls").since, web.get("/aggregates/calls")
        assert f"{since:%Y at %H:%M:%S} UTC" in words(page.html.select_one("#since"))
        assert "could not be counted" not in page
        declare_in_a_later_release()
    with release(call()) as model:
        model().record()
        for address in "/aggregates/calls", "/check":
            assert "1 write could not be counted" in words(web.get(address).html)
        assert "Writes not counted: 1" in command("status", "--namespace", namespace).output


@pytest.mark.usefixtures("recorded")
def test_the_check_does_not_offer_to_read_events(web, release):
    with release():
        offer = words(web.get("/check").html.select_one("#check"))
        assert "This reads" in offer and status_of("calls").kind not in offer


@pytest.mark.usefixtures("recorded")
def test_a_changed_version_gives_advice_and_a_purge_asks_first(web, release, clock):
    clock.advance(minutes=16)
    with release(call("region")) as model:
        model(region="eu").record()
        page = web.get("/aggregates/calls")
        assert "Give this one a new name" in words(page.html.select_one(".state.conflict"))
        assert "In conflict" in words(page.html.select_one("#value"))

        [form] = [each for each in page.forms.values() if "purge" in each.action][:1]
        assert "cannot be undone" in form.submit(status=400).text
        form["irreversible"] = True
        form.submit()
        run_due_jobs()
        assert (states(), model.calls.get()) == ({"calls": "ready"}, 1)


@pytest.mark.usefixtures("recorded")
def test_the_commands_leave_it_out_and_ask_before_a_purge(release, command, namespace):
    def run(*arguments, **options):
        return command(*arguments, "--namespace", namespace, **options).output

    with release():
        assert "Complete since" in run("status")
        *_, left_out, verdict = run("recount", "--fix").splitlines()
        assert left_out.startswith("Left out calls: It counts events")
        assert verdict == "Every counter is right."
        refused = run("purge", "--declaration", "calls", "--force", "--yes", status=2)
        assert "cannot be undone" in refused
        assert states() == {"calls": "ready"}
        run("purge", "--declaration", "calls", "--force", "--yes", "--irreversible")
        assert states() == {}
