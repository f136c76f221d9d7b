"""Folds that name themselves hold a lease, so that instances do not read the same shards."""

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter._ndb.contexts import current_partition
from gcounter._write import aftercare
from gcounter.testing import Timings
from tests.support.faults import after, on

pytestmark = pytest.mark.usefixtures("tap", "clock")


def save():
    ndb.transaction(lambda: Counter.incr("hits"))


@pytest.fixture
def folded_by_a():
    save()
    assert gcounter.fold(turn="a") == 1
    save()


def test_another_leaves_for_the_price_of_one_read(folded_by_a, tap):
    tap.take()
    assert gcounter.fold(turn="b") == 0
    assert [(call.name, len(call.request.keys)) for call in tap.take()] == [("lookup", 1)]
    assert gcounter.fold(turn="a") == 1


def test_a_fold_that_does_not_name_itself_always_runs(folded_by_a):
    assert gcounter.fold() == 1


@pytest.mark.parametrize(
    "skew", [Timings.fold_lease, -10 * 86400], ids=["it ran out", "its clock is off"]
)
def test_a_turn_cannot_hold_the_others_up_for_long(folded_by_a, clock, skew):
    clock.now += skew
    assert gcounter.fold(turn="b") == 1


def test_of_two_that_start_together_the_loser_leaves(tap, elsewhere):
    save()
    tap.take()
    tap.intercept = on("commit", after(lambda: elsewhere(lambda: gcounter.fold(turn="a"))))
    assert gcounter.fold(turn="b") == 0
    assert tap.names()[-2:] == ["commit", "lookup"]
    assert Counter.get_count("hits", exact=False) == 1


def test_a_writer_gives_way_to_tasks_and_they_do_not_to_it(folded_by_a, clock, timings):
    def pending_after_a_look():
        aftercare.request_poll(current_partition()).result()
        return gcounter.count_shards()

    timings(writer_folds_from=1)
    assert pending_after_a_look() == 1
    clock.now += Timings.fold_lease
    assert pending_after_a_look() == 0
    save()
    assert gcounter.fold(turn="b") == 1
