"""Real threads and processes, racing."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.cloud import ndb
from google.cloud.datastore_v1 import types

import gcounter
from gcounter import Counter
from tests.exactness import workload
from tests.exactness.models import RacedItem
from tests.exactness.oracle import listed_counts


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
