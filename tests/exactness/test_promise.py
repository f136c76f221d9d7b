"""At every moment, a counter equals the number of stored entities that are in it.

The cases in which a process dies are in test_kills.py.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter, Drift
from tests.exactness.models import RacedItem, RacedPlain, put_uncounted, run_the_loop
from tests.exactness.oracle import assert_exact, listed_counts
from tests.support import connect
from tests.support.faults import after, lose_reply, on
from tests.support.tap import Tap

pytestmark = pytest.mark.usefixtures("tap")


@pytest.fixture(params=[RacedItem, RacedPlain])
def model(request):
    return request.param


def save(entity, **edits):
    entity.populate(**edits)
    entity.put()
    run_the_loop(entity)
    return entity.key


def test_two_requests_unconfirm_one_user(model, elsewhere):
    key = elsewhere(lambda: save(model(confirmed=True)))
    stale = key.get()
    elsewhere(lambda: save(key.get(), confirmed=False))
    save(stale, confirmed=False)
    assert Counter.get_count("confirmed") == 0


def test_one_of_two_is_deleted_twice(model, elsewhere):
    key, _ = save(model(co="us")), save(model(co="us"))
    elsewhere(key.delete)
    key.delete()
    assert Counter.get_count("geo:us") == 1


def test_a_new_instance_is_put_over_an_existing_key(model, elsewhere):
    elsewhere(lambda: save(model(id="a", co="us")))
    save(model(id="a", co="pl"))
    assert Counter.get_counts(["geo:us", "geo:pl"]) == {"geo:us": 0, "geo:pl": 1}


def test_a_loaded_place_changes_region(model, elsewhere):
    key = elsewhere(lambda: save(model(co="us", reg="ca", ci="Costa Mesa")))
    save(key.get(), reg="ny")
    assert listed_counts() == {"geo:us": 1, "geo:us:ny": 1, "geo:us:ny:costa-mesa": 1}


def test_a_transaction_puts_then_raises(model):
    with pytest.raises(ZeroDivisionError):
        ndb.transaction(lambda: [save(model(confirmed=True)), 1 / 0])
    assert Counter.get_count("confirmed") == 0


def test_another_spelling_causes_no_actions(model, elsewhere):
    key = elsewhere(lambda: save(model(co="bob")))
    with gcounter.record_actions() as actions:
        save(key.get(), co="Bob")
    assert actions == {}
    assert listed_counts() == {"geo:bob": 1}


def test_two_spellings_in_one_list_count_once(model):
    save(model(tags=["MP3", "mp3"]))
    assert Counter.get_count("tag:mp3") == 1


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("id", ["named", None])
def test_the_reply_is_lost_and_the_put_is_retried(tap, id, in_transaction):
    def put():
        RacedItem(id=id, confirmed=True).put()

    tap.intercept = on("commit", lose_reply)
    ndb.transaction(put) if in_transaction else put()
    # As in plain NDB, an entity with no id gets another when it is sent again.
    assert Counter.get_count("confirmed") == len(RacedItem.query().fetch()) == (1 if id else 2)


def task():
    return gcounter.fold(spare_young=True)


def test_the_task_is_early_lost_or_late(tap, elsewhere, clock):
    tap.intercept = on("commit", after(lambda: elsewhere(task)))
    RacedItem(confirmed=True).put()
    assert (task(), Counter.get_count("confirmed")) == (0, 1)
    clock.now += 3600
    assert Counter.get_count("confirmed") == 1
    assert (task(), Counter.get_count("confirmed")) == (1, 1)


def test_the_task_is_delivered_three_times_two_of_them_at_once(namespace, clock):
    RacedItem(confirmed=True).put()
    clock.now += 60
    both_have_read = threading.Barrier(2, timeout=60)

    def deliver(_):
        client = connect(namespace=namespace)
        Tap(client).intercept = on("commit", after(both_have_read.wait))
        with client.context():
            return task()

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(deliver, range(2))) == [0, 1]
    assert task() == 0
    assert Counter.get_count("confirmed") == Counter.get_count("confirmed", exact=False) == 1


@pytest.mark.parametrize("in_transaction", [False, True])
def test_pushing_the_task_fails(in_transaction, request, caplog):
    def push(partition):
        raise ConnectionError("The queue is down.")

    request.addfinalizer(gcounter.on_shard(push))
    put = RacedItem(confirmed=True).put
    key = ndb.transaction(put) if in_transaction else put()
    assert key.get().confirmed
    assert Counter.get_count("confirmed") == 1
    assert "The queue is down." in caplog.text


@pytest.mark.parametrize("done", [0, 10])
def test_one_more_is_saved_during_a_recount(elsewhere, done):
    def progress(now):
        if (now.stage, now.done) == ("Scanning", done):
            elsewhere(RacedItem(id="new", confirmed=True).put)

    put_uncounted(10, confirmed=True)
    assert gcounter.recount(RacedItem, fix=True, progress=progress) == {"confirmed": Drift(0, 10)}
    assert Counter.get_count("confirmed") == 11
    assert_exact()
