"""A writer, a fold or a job gets SIGKILL, just before or after each of its commits."""

import itertools
import signal
import subprocess
import sys
import uuid

import pytest
from google.cloud import ndb

import gcounter
from gcounter.testing import fresh_process
from tests.exactness import doomed
from tests.exactness.models import RacedItem, permanent_models, put_raw
from tests.exactness.oracle import assert_exact, listed_counts
from tests.support import connect
from tests.support.clock import Clock


@pytest.fixture(scope="module")
def deaths(pytestconfig):
    """Iterates over a job's moments, in an empty namespace each, until the job outlives one."""

    def each(job, prepare=lambda: None):
        for moment in itertools.count():
            namespace = uuid.uuid4().hex
            with connect(namespace=namespace).context(cache_policy=False):
                with fresh_process(writers_fold=False):  # Or one may sweep first, by chance.
                    prepare()
                print(namespace, job, moment, file=runner.stdin, flush=True)
                status = int(runner.stdout.readline())
                if not status:
                    return
                assert status == -signal.SIGKILL
                yield moment

    command = [sys.executable, "-m", "tests.exactness.doomed"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes) as runner:
        yield each


def test_a_killed_writer_leaves_the_counts_of_what_it_stored(deaths):
    seen = []
    for _ in deaths("write"):
        assert_exact()
        seen.append(max(listed_counts(), default=None))
    assert seen == [None, "geo:us:ca", "geo:us:ca", "geo:us:ny", "geo:us:ny", "geo:pl"]


def test_a_killed_fold_changes_no_value(deaths):
    def prepare():
        for co in ("us", "us", "pl"):
            ndb.transaction(RacedItem(co=co).put)

    left = []
    for _ in deaths("fold", prepare):
        assert_exact()
        left.append(gcounter.fold())
        assert_exact()
    assert left == [3, 0, 0, 0]  # A first fold has a second commit, which schedules the sweep.


def test_a_killed_recount_is_finished_by_the_next(deaths):
    def prepare():
        put_raw("RacedItem", {"old": {"tags": [f"t{n}" for n in range(5)]}})

    left = []
    for _ in deaths("recount", prepare):
        with Clock().for_datastore() as clock, fresh_process():
            clock.advance(seconds=20)  # By then its lease has run out.
            left.append(len(gcounter.recount(RacedItem, fix=True)))
        assert_exact()
    assert left == sorted(left, reverse=True)
    assert (left[0], len(set(left)), left[-1]) == (6, 3, 0)


def test_a_killed_recorders_events_count_once_when_they_are_delivered_again(deaths):
    call, _ = permanent_models()
    seen = []
    for _ in deaths("record"):
        seen.append(call.calls.get())
        doomed.record()
        assert call.calls.get() == 3
    assert seen == [0, 2, 2, 3]


def test_a_killed_build_of_an_aggregate_that_keeps_deleted_entities_is_finished_once(deaths):
    _, ticket = permanent_models()

    def prepare():
        put_raw("RacedTicket", {name: {"name": name} for name in "abcde"})

    kept = []
    for _ in deaths("build", prepare):
        with Clock().for_datastore() as clock, fresh_process():
            clock.advance(seconds=20)
            gcounter.recount(ticket, fix=True)
            ndb.delete_multi(ticket.query().fetch(keys_only=True))
            gcounter.recount(ticket, fix=True)
            groups = ticket.issued.groups().items
            kept.append((ticket.issued.get(), [group.result for group in groups]))
    assert len(kept) > 4
    assert kept == [(5, [1] * 5)] * len(kept)
