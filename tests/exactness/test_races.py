"""Real threads and processes, racing."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.cloud import ndb
from google.cloud.datastore_v1 import types

import gcounter
from gcounter import Counter
from gcounter._upkeep import recount as _recount
from tests.exactness import workload
from tests.exactness.models import RacedItem, put_raw
from tests.exactness.oracle import assert_exact, listed_counts
from tests.support.faults import lose_request, on


@pytest.mark.parametrize("fault_rate", [0, 0.1])
def test_sixteen_writers_on_ten_keys_beside_two_folders_and_a_recount(namespace, fault_rate):
    outcome = workload.run(namespace, 240, fault_rate)
    assert outcome.problems == []
    assert outcome.done["edit"] and outcome.done["fold"] and outcome.done["recount"]
    assert bool(outcome.faults) == bool(fault_rate)


def test_threads_share_open_shards_but_never_at_once(client, tap, clock):
    def write(_):
        with client.context():
            for _ in range(10):
                Counter.incr("hits")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert tap.names() == ["commit"] * 80
    assert Counter.get_count("hits") == 80
    assert gcounter.backlog().shards <= 8


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_leaves_its_parents_shard_alone(tap, client, clock):
    # A gRPC channel does not survive a fork, so the parent makes the child's call for it.
    def child():
        def relay(name, request, send):
            theirs.send(types.CommitRequest.serialize(request))
            return types.CommitResponse.deserialize(theirs.recv())

        tap.intercept = relay
        Counter.incr("hits")

    Counter.incr("hits")
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    assert ours.poll(60)
    reply = client.stub.commit.future(types.CommitRequest.deserialize(ours.recv())).result()
    ours.send(types.CommitResponse.serialize(reply))
    process.join()
    Counter.incr("hits")

    assert (process.exitcode, tap.names()) == (0, ["commit"] * 3)
    assert (Counter.get_count("hits"), gcounter.backlog().shards) == (3, 2)


def test_a_batch_that_keeps_losing_to_a_hot_key_takes_a_lock(tap, elsewhere):
    def rival_first(name, request, send):
        if name == "commit" and not request.transaction:
            elsewhere(RacedItem(id=1, spins=len(tap.calls)).put)
        return send(request)

    tap.intercept = rival_first
    ndb.put_multi([RacedItem(id=n + 1, co="us") for n in range(20)])
    assert tap.names().count("commit") == 3
    assert listed_counts() == {"geo:us": 20}


@pytest.fixture
def long_correction(tap, monkeypatch):
    """Drift that takes a chain of three commits to correct."""
    monkeypatch.setattr(_recount, "_SHARDS_A_COMMIT", 1)
    monkeypatch.setattr("gcounter._rows.drafts.MAX_SIZE", 5)
    put_raw("RacedItem", {"old": {"tags": [f"t{n}" for n in range(9)]}})


def recount(**options):
    return gcounter.recount(RacedItem, fix=True, **options)


@pytest.mark.usefixtures("long_correction")
def test_two_recounts_at_once_correct_once(elsewhere):
    both_have_compared = threading.Barrier(2, timeout=60)

    def one(_):
        waits = [both_have_compared.wait]

        def progress(now):
            if now.stage == "Reading counters" and now.total is not None and waits:
                waits.pop()()

        return elsewhere(lambda: recount(progress=progress))

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(one, range(2))
    assert len(first | second) == 10
    assert_exact()


@pytest.mark.usefixtures("long_correction")
def test_a_recount_cuts_into_anothers_chain_of_corrections(elsewhere):
    rivals = []

    def progress(now):
        if now.stage == "Correcting counters" and not rivals:
            rivals.append(elsewhere(recount))

    ours = recount(progress=progress)
    assert ours and rivals[0] and len(ours) + len(rivals[0]) == 10
    assert_exact()


@pytest.mark.usefixtures("long_correction")
def test_a_recount_cuts_in_while_anothers_reply_is_lost(tap, elsewhere):
    def land(name, request, send):
        send(request)
        elsewhere(recount)
        return lose_request(name, request, send)

    tap.intercept = on("commit", land)
    recount()
    assert_exact()
