"""A correction means that something bypasses the library, so its owner is told."""

import logging

import pytest
from google.cloud import ndb

import gcounter
from tests.building.helpers import revenue, run_due_jobs, status_of, store_old, version
from tests.events.helpers import delete_all


def warnings(caplog):
    found = [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]
    caplog.clear()
    return found


@pytest.mark.parametrize("is_automatic", [True, False])
@pytest.mark.parametrize("is_large", [True, False])
def test_a_correction_is_logged_with_examples_and_stays_in_the_status(
    release, clock, caplog, command, request, namespace, is_automatic, is_large
):
    def check():
        clock.advance(minutes=31)
        run_due_jobs() if is_automatic else gcounter.recount(fix=True)

    if is_large:
        request.getfixturevalue("tiny_limits")
    with release(version(["city"], revenue=revenue())) as model:
        ndb.put_multi([model(plan="pro", city=f"c{n}", paid=100) for n in range(30)])
        delete_all("Member")
        model(plan="pro", paid=200).put()
        check()
        [warning] = warnings(caplog)
        assert warning.startswith(f"Corrected 32 counters in namespace {namespace!r}, such as ")
        assert warning.count(" from ") == 3
        assert is_large or "\"revenue['pro']\" from 3200 to 200" in warning
        corrected = status_of("city:%s")
        assert (corrected.corrected, corrected.last_corrected) == (30, corrected.checked)
        assert "Corrected counters: 30" in command("status", "--namespace", namespace).output

        check()
        later = status_of("city:%s")
        assert (warnings(caplog), later.corrected) == ([], 0)
        assert later.last_corrected == corrected.checked < later.checked
        assert "Last corrected" in command("status", "--namespace", namespace).output


def test_a_build_is_no_correction(release, caplog):
    with release(version(["plan"])) as model:
        model(plan="pro").put()
        store_old(5)
    with release(version(["plan", "city"])):
        gcounter.recount(fix=True)
        [warning] = warnings(caplog)
        assert "Corrected 1 counters" in warning
        assert "such as 'plan:pro' from 1 to 6." in warning
        assert status_of("city:%s").last_corrected is None
