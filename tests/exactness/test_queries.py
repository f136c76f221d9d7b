"""What Datastore may do to a query, though neither local store does: repeat a row, or refuse it."""

import time

import pytest
from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter._ndb import contexts, queries, tasklets
from gcounter._ndb.snapshots import Snapshot
from gcounter._ndb.wire import Query
from gcounter._storage import layout
from tests.exactness.models import RacedItem, put_raw
from tests.exactness.oracle import assert_exact
from tests.support.faults import Repeats, on

pytestmark = pytest.mark.usefixtures("tap")


def snapshot(seconds_ago=None):
    at = None if seconds_ago is None else int((time.time() - seconds_ago) * 1e6)
    return Snapshot(contexts.current_partition(), time=at)


def names(results):
    return [result.entity.key.path[-1].name for result in results]


@pytest.fixture
def repeats(tap):
    """A total and five shards, whose queries then repeat rows after every cursor."""
    Counter.apply({"a:x": 100})
    gcounter.fold()
    for _ in range(5):
        ndb.transaction(lambda: Counter.apply({"a:x": 1, "a:y": 2}))
    tap.intercept = on("run_query", then=(repeats := Repeats()))
    yield repeats
    assert repeats.injected


def test_a_read_counts_a_repeated_shard_once(repeats):
    assert Counter.get_count("a:x") == 105
    assert Counter.get_counts(["a:x", "a:y"]) == {"a:x": 105, "a:y": 10}
    assert Counter.children("a").sum == 115
    assert ndb.transaction(lambda: Counter.get_count("a:y")) == 10
    assert gcounter.count_shards() == gcounter.backlog().shards == 5


def test_a_fold_takes_a_repeated_shard_once(repeats):
    assert gcounter.fold() == 5
    assert [Counter.get_count(name, exact=False) for name in ("a:x", "a:y")] == [105, 10]


def test_a_purge_subtracts_a_repeated_shard_once(repeats):
    ndb.transaction(RacedItem(co="us").put)
    Counter.purge("a")
    assert Counter.get_counts(["a:x", "a:y"]) == {"a:x": 0, "a:y": 0}
    assert_exact()


def test_a_resumed_scan_repeats_no_row(repeats):
    """A job saves its query, and another process goes on with it."""
    at, query, seen = snapshot(), layout.at_nodes(["a:x", "a:y"]), []
    while results := list(at.query(query, 3)):
        seen += names(results)
        query = Query.FromString(queries.after(query, results[-1]).SerializeToString())
    assert len(seen) == len(set(seen)) == 6


def test_key_ranges_and_exists():
    put_raw("Letter", {name: {} for name in "abcd"})
    b, d = (contexts.current_partition().key("Letter", name) for name in "bd")
    for low, high, expected in (b, d, "bc"), (None, b, "a"), (d, None, "d"), (None, None, "abcd"):
        assert names(snapshot().query(queries.key_range("Letter", low, high))) == list(expected)
    for kind, expected in ("Letter", True), ("Digit", False), (None, True):
        assert tasklets.run(snapshot().exists(queries.of_kind(kind))) is expected


def test_an_old_snapshot_has_expired():
    with pytest.raises(gcounter.SnapshotExpired, match="too old"):
        list(snapshot(seconds_ago=9 * 86400).query(queries.of_kind("Letter")))


def test_a_snapshot_in_the_future_is_a_bad_cursor():
    with pytest.raises(gcounter.InvalidArgument, match="cursor is damaged"):
        list(snapshot(seconds_ago=-3600).query(queries.of_kind("Letter")))


@pytest.mark.parametrize(
    ("refusal", "raised"),
    [
        (api.FailedPrecondition("The requested snapshot version is too old."), "SnapshotExpired"),
        (api.FailedPrecondition("no matching index found."), "FailedPrecondition"),
        (api.InvalidArgument("The property __scatter__ is reserved."), "InvalidArgument"),
    ],
)
def test_only_an_expired_snapshot_is_reported_as_one(tap, refusal, raised):
    def refuse(name, request, send):
        raise refusal

    tap.intercept = on("run_query", refuse)
    with pytest.raises((api.ClientError, gcounter.SnapshotExpired)) as caught:
        list(snapshot(seconds_ago=1).query(queries.of_kind("Letter")))
    assert caught.typename == raised
