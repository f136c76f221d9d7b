"""Which totals a fold writes, marks and deletes."""

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter._maintenance.folding import Fold
from gcounter._ndb import tasklets
from gcounter._ndb.contexts import current_partition
from gcounter._ndb.snapshots import Snapshot
from gcounter._read.branches import read_nodes
from gcounter._storage import layout, retired
from gcounter._storage.shards import Shard
from tests.exactness.models import RacedItem, put_raw, rows_of
from tests.exactness.oracle import assert_exact, assert_tree
from tests.support.faults import after, on

pytestmark = pytest.mark.usefixtures("tap", "clock")


def history(name, **options):
    return [point.value for point in Counter.history(name, "minute", **options)][-5:]


def nodes(*names):
    return tasklets.run(read_nodes(Snapshot.for_exact_read(), names))


def test_an_ancestor_that_is_unchanged_is_not_written():
    names = ["", "a", "a:b", "a:b:c", "a:b:c:x", "a:b:c:y"]
    Counter.apply({"a:b:c:x": 2, "a:b:c:y": 2})
    gcounter.fold()
    (before, _), stamp = nodes(*names), gcounter.backlog("a:b").stamp
    Counter.apply({"a:b:c:x": -1, "a:b:c:y": 1})
    gcounter.fold()
    unwritten = [n for n, total in nodes(*names)[0].items() if total.version == before[n].version]
    assert unwritten == ["a:b", "a:b:c"]
    assert gcounter.backlog("a:b").stamp != stamp
    assert_tree({"a:b:c:x": 1, "a:b:c:y": 3})


@pytest.fixture
def three_groups(timings):
    """Three shards, each of which a fold gives a commit of its own."""
    for name in "n:a", "n:b", "n:c":
        ndb.transaction(lambda name=name: Counter.incr(name))
    timings(commit_bytes=1)


def test_the_next_groups_own_totals_are_read_before_a_commit_is_answered(three_groups, tap):
    tap.take()
    assert gcounter.fold() == 3
    calls = [call for call in tap.take() if call.name in ("lookup", "commit")]
    steps = [len(call.request.keys) if call.name == "lookup" else "commit" for call in calls]
    # The root and "n", which each commit writes, are read only once.
    assert steps[:6] == [3, 1, "commit", "commit", 1, "commit"]
    assert_tree({"n:a": 1, "n:b": 1, "n:c": 1})


def test_a_total_that_changes_after_it_was_prefetched_is_read_again(three_groups, elsewhere):
    def fold_another_shard():
        for name in "n:b", "n:c":  # Their shards are the first fold's, and stay as they are.
            assert Counter.get_count(name, exact=False) == 0
        Counter.apply({"n:b": 10, "n:c": 100})
        rows = Snapshot.for_exact_read().query(layout.at_nodes(["n"]))
        shards = [Shard.read(row) for row in rows if layout.is_shard(row.entity.key)]
        fold = Fold(current_partition(), None)
        tasklets.run(fold._fold([shard for shard in shards if len(shard.deltas) == 2]))

    def after_a_commit(progress):
        if progress.done == 1:
            elsewhere(fold_another_shard)

    assert gcounter.fold(progress=after_a_commit) == 3
    assert_tree({"n:a": 1, "n:b": 11, "n:c": 101})


# Counters that are back at 0


@pytest.mark.parametrize("fold_between", [False, True])
def test_no_row_holds_the_name_of_a_counter_at_zero(clock, fold_between):
    kept, gone = RacedItem(co="us").put(), RacedItem(co="us", reg="secret", ci="private").put()
    if fold_between:
        gcounter.fold()
    clock.now += 120
    gone.delete()
    gcounter.fold()

    stored = str(rows_of(layout.KIND) | rows_of(retired.KIND))
    assert "geo:us" in stored
    assert "secret" not in stored
    assert "private" not in stored
    assert history("geo:us:secret:private") == history("geo:us:secret", of="sum") == [0, 0, 1, 1, 0]
    assert_exact()

    kept.delete()
    gcounter.fold()
    assert list(rows_of(layout.KIND)) == [f"total-{layout.digest('')}"]
    assert Counter.children().total == 0


DEEP = "b" + ":x" * 200


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ("a:b", ["a:b", "a:b:c"]),
        ("a:b:c", ["a:b:c"]),
        ("c", []),
        (DEEP, [DEEP, DEEP[:-2]]),
        ("", ["a", "a:b", "a:b:c", "a:bb", DEEP, DEEP[:-2]]),
    ],
    ids=["branch", "leaf", "unknown", "too deep to tell apart", "root"],
)
def test_the_retired_history_of_a_branch_can_be_found(clock, top, expected):
    for delta in 1, -1:
        Counter.apply(dict.fromkeys(["a:b:c", "a:bb", DEEP], delta))
        gcounter.fold()
        clock.now += 60
    rows = Snapshot.for_exact_read().query(retired.at_or_below(top))
    assert {row.entity.key.path[-1].name for row in rows} == set(map(layout.digest, expected))


def test_a_counter_that_returns_has_its_history(clock):
    for delta in 3, -3, 5, -5:
        Counter.change_counter("p:a", delta)
        before = history("p:a")
        gcounter.fold()
        assert history("p:a") == history("p", of="sum") == before
        clock.now += 60
    Counter.incr("p:a")
    assert history("p:a") == [3, 0, 5, 0, 1]


def test_a_counter_that_came_and_went_within_a_minute_leaves_nothing():
    RacedItem(co="us").put().delete()
    gcounter.fold()
    assert (len(rows_of(layout.KIND)), rows_of(retired.KIND)) == (1, {})


def test_a_counter_at_zero_stays_while_something_is_below_it():
    Counter.apply({"a": 1, "a:b": 1, "a:c": -1})
    gcounter.fold()
    Counter.decr("a")
    gcounter.fold()
    assert_tree({"a:b": 1, "a:c": -1})


def test_a_damaged_history_changes_no_value(caplog, clock):
    put_raw(retired.KIND, {layout.digest("a"): {"data": "{"}})
    for delta in 2, -2:
        clock.now += 60
        Counter.change_counter("a", delta)
        assert gcounter.fold() == 1
    assert retired.KIND in caplog.text
    assert history("a") == [0, 0, 0, 2, 0]


@pytest.mark.parametrize(
    ("stored", "ours", "theirs"),
    [(1, -1, [2]), (1, 2, [-1]), (1, 2, [-1, 1]), (0, 2, [1, -1]), (1, -1, [-1, 1])],
)
def test_another_fold_deletes_a_total_or_makes_it_again(
    tap, elsewhere, clock, stored, ours, theirs
):
    def change_and_fold():
        for delta in theirs:
            ndb.transaction(lambda delta=delta: Counter.change_counter("p:a", delta))
            gcounter.fold(spare_young=True)

    Counter.change_counter("p:a", stored)
    gcounter.fold()
    Counter.change_counter("p:a", ours)
    tap.intercept = on("commit", after(lambda: elsewhere(change_and_fold)))
    assert gcounter.fold() == 1
    count = stored + ours + sum(theirs)
    assert_tree({"p:a": count} if count else {})


# The mark of `Counter.apply`


def manual(*names):
    """What the pending shards say, and what the totals say after a fold."""
    shards = [shard.manual for shard in nodes("")[1]]
    gcounter.fold()
    return shards, [total.manual for total in nodes(*names)[0].values()]


def test_only_the_names_that_were_changed_by_hand_are_marked():
    RacedItem(co="us", reg="ca").put()
    Counter.apply({"geo:us:ca": 4, "geo:us": 0})
    Counter.change_counter("paid", 1, idempotency_key="k")
    marks = manual("geo", "geo:us", "geo:us:ca", "paid")
    assert marks == ([{"geo:us:ca", "paid"}], [False, False, True, True])

    RacedItem(co="us", reg="ca").put()
    assert manual("geo:us", "geo:us:ca") == ([set()], [False, True])


def test_a_change_that_cancels_an_entitys_action_is_marked():
    RacedItem(co="us").put()
    gcounter.fold()
    ndb.transaction(lambda: [RacedItem(co="us").put(), Counter.decr("geo:us")])
    assert manual("geo:us") == ([{"geo:us"}], [True])


def test_a_repeat_of_a_keyed_change_marks_nothing():
    Counter.change_counter("paid", 1, idempotency_key="k")
    gcounter.fold()
    ndb.transaction(
        lambda: [RacedItem(co="us").put(), Counter.change_counter("paid", 1, idempotency_key="k")]
    )
    assert manual("geo:us") == ([set()], [False])


def test_the_rows_of_1_0_do_not_say():
    Counter.incr("b")
    gcounter.fold()
    data = '{"format": 1, "deltas": {"geo:us": 1, "b": 1}}'
    indexed = [layout.digest(name) for name in ("", "geo", "geo:us", "b")]
    put_raw(layout.KIND, {"shard-0-1-sealed": {"data": data, "nodes": indexed}})
    assert manual("geo:us", "b") == ([None], [None, True])
    RacedItem(co="us").put()
    assert manual("geo:us")[1] == [None]
    Counter.incr("geo:us")
    assert manual("geo:us")[1] == [True]
