"""A writer folds a backlog on another thread, and does not wait for the end."""

import threading

import pytest
from google.cloud import ndb
from google.cloud.datastore_v1 import types

import gcounter
from gcounter import Counter
from tests.support.tap import Tap

pytestmark = pytest.mark.usefixtures("context")

TAGS_THAT_FORCE_A_LOOK = 41 * 200
"""A commit that opens 40 shards always looks at the backlog, and a shard holds 400 names.

A tag makes two names, so that the entities' own index entries leave room in a transaction.
"""
PATIENCE = 30
"""Seconds after which a test gives up on an event."""


class HangingQueries:
    """Holds each query until it is released, and then finds nothing.

    A query on the writer's own thread is not held, so that the test fails and does not hang.
    """

    def __init__(self):
        self.writer = threading.current_thread()
        self.asked, self.released, self.answered = (threading.Event() for _ in range(3))
        self.patience = PATIENCE

    def __call__(self, name, request, send):
        if name != "run_query":
            return send(request)
        self.asked.set()
        if threading.current_thread() is not self.writer:
            self.released.wait(self.patience)
        self.answered.set()
        return types.RunQueryResponse(batch={"more_results": "NO_MORE_RESULTS"})


@pytest.fixture
def tap(client):
    """Hears every thread."""
    return Tap(client)


@pytest.fixture
def queries(tap):
    tap.intercept = queries = HangingQueries()
    yield queries
    queries.released.set()


def photos(count, commits=1):
    class Photo(gcounter.CountedModel):
        tags = gcounter.StringProperty("photo:%s:tagged", repeated=True, slug=False)

    each = commits * TAGS_THAT_FORCE_A_LOOK // count + 1
    return [Photo(tags=[f"{n}-{tag}" for tag in range(each)]) for n in range(count)]


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_save_returns_while_its_upkeep_hangs(queries, in_transaction):
    batch = photos(20)
    ndb.transaction(lambda: ndb.put_multi(batch)) if in_transaction else ndb.put_multi(batch)
    assert queries.asked.wait(PATIENCE)
    assert not queries.answered.is_set()


def test_a_put_multi_looks_at_the_backlog_once_at_its_end(tap, queries):
    ndb.put_multi(photos(1000, commits=2))
    assert queries.asked.wait(PATIENCE)
    *saving, last = tap.names()
    assert (set(saving), len(saving) > 1, last) == ({"commit"}, True, "run_query")


@pytest.mark.parametrize("bound", ["time_limit", "timeout"])
def test_a_bounded_save_does_not_wait_for_upkeep(queries, bound):
    queries.patience = 0.8  # A save that waited its usual second would see the answer.
    if bound == "timeout":
        ndb.put_multi(photos(20), timeout=PATIENCE)
    else:
        with gcounter.time_limit(PATIENCE):
            ndb.put_multi(photos(20))
    assert not queries.answered.is_set()
    assert queries.asked.wait(PATIENCE)


def test_steady_writers_have_their_backlog_folded_on_another_thread(tap):
    folders = []

    def note_folds(name, request, send):
        reply = send(request)
        if name == "commit" and any("delete" in mutation for mutation in request.mutations):
            folders.append(threading.current_thread())
        return reply

    tap.intercept = note_folds
    saves = 0
    while not folders and saves < 1000:
        ndb.transaction(lambda: Counter.incr("hits"))
        saves += 1

    assert folders
    assert threading.current_thread() not in folders
    assert Counter.get_count("hits") == saves
