"""A process uses its shards' keys again, so that reads pass over few deleted rows."""

import copy
from unittest import mock

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter._ndb.contexts import current_partition
from gcounter._process import Process, process
from gcounter._storage.drafts import KeyPool
from gcounter._write import aftercare
from gcounter.testing import fresh_process
from tests.exactness.models import RacedItem
from tests.support.faults import Late, abort, after, on


def save():
    ndb.transaction(lambda: RacedItem(confirmed=True).put())


def poll():
    aftercare.request_poll(current_partition()).result()


def opened(tap):
    """The key names of the shards that the tapped client has tried to open."""
    commits = [call.request for call in tap.take() if call.name == "commit"]
    names = [step.name for c in commits for m in c.mutations for step in m.insert.key.path]
    return [name for name in names if name.startswith("shard-")]


def test_keys_grow_with_the_backlog_and_not_with_the_saves(tap, elsewhere):
    with fresh_process(writers_fold=True):
        for number in range(1, 401):
            save()
            if number % 40 == 0:
                elsewhere(gcounter.fold)
    assert len(set(opened(tap))) <= 80
    assert Counter.get_count("confirmed") == 400


def test_the_lowest_free_key_comes_first(tap):
    for _ in range(3):
        save()
    first = opened(tap)
    gcounter.fold()
    poll()
    for _ in range(4):
        save()
    again = opened(tap)
    assert again[:3] == first
    assert again[3] not in first


def test_the_key_of_a_refused_commit_is_not_lost(tap):
    tap.intercept = on("commit", abort)
    save()
    refused, _ = opened(tap)
    poll()
    save()
    assert opened(tap) == [refused]


def test_a_key_whose_commit_may_yet_land_is_never_used_again(tap):
    late = Late()
    tap.intercept = on("commit", late)
    RacedItem(id="a", confirmed=True).put()
    unknown, _ = opened(tap)
    for _ in range(2):
        gcounter.fold()
        poll()
        save()
        late.arrive()
    assert unknown not in opened(tap)
    assert Counter.get_count("confirmed") == 3


def test_a_key_that_lands_during_a_look_is_not_taken_for_free(tap, elsewhere):
    def save_before_the_reply(name, request, send):
        reply = send(request)
        elsewhere(save)
        return reply

    tap.intercept = on("run_query", save_before_the_reply)
    poll()
    save()
    assert len(opened(tap)) == 1  # No try has failed.
    assert Counter.get_count("confirmed") == 2


def test_a_fold_that_read_an_earlier_shard_leaves_the_next_of_that_key(tap, elsewhere):
    save()
    rivals = gcounter.fold, poll, lambda: Counter.change_counter("confirmed", 10)
    tap.intercept = on("commit", after(lambda: [elsewhere(rival) for rival in rivals]))
    assert gcounter.fold() == 0
    assert Counter.get_count("confirmed") == 11


def test_a_writer_does_not_rewrite_the_next_shard_of_its_key(tap, clock):
    Counter.incr("a")
    with mock.patch.dict(vars(process), vars(Process())):  # Another process's fold.
        gcounter.fold()
    poll()
    save()
    assert len(set(opened(tap))) == 1
    Counter.incr("a")
    assert Counter.get_counts(["a", "confirmed"]) == {"a": 2, "confirmed": 1}


@pytest.mark.parametrize("run", [ndb.transaction, lambda job: job()], ids=["transaction", "alone"])
def test_a_clone_that_has_the_same_token_takes_another(tap, run):
    pool = KeyPool.of(current_partition())
    clone = copy.deepcopy(pool, {id(pool._lock): pool._lock})
    for _ in range(35):
        save()
    KeyPool.of(current_partition()).__dict__ = vars(clone)
    tap.take()
    run(lambda: RacedItem(confirmed=True).put())
    assert len(opened(tap)) <= 3
    assert Counter.get_count("confirmed") == 36


def test_a_repeated_keyed_change_keeps_the_token(tap):
    for _ in range(3):
        Counter.change_counter("a", 1, idempotency_key="k")
    save()
    assert len({name.rpartition("-")[0] for name in opened(tap)}) == 1


def test_a_key_that_is_used_again_has_its_own_date(tap, clock):
    for _ in range(2):
        save()
        assert gcounter.backlog().oldest.timestamp() == clock.now
        clock.now += 180
        gcounter.fold()
        poll()
    assert len(set(opened(tap))) == 1
    values = [point.value for point in Counter.history("confirmed", "minute")]
    assert values[-8:] == [0, 1, 1, 1, 2, 2, 2, 2]


def test_the_backlog_reads_each_shard_once_and_a_few_at_a_time(tap):
    for _ in range(30):
        save()
    read = []
    for _ in range(3):
        tap.take()
        assert gcounter.backlog().shards == 30
        read.append(sum(len(call.request.keys) for call in tap.take() if call.name == "lookup"))
    assert read == [1 + 25, 1 + 5, 1]
