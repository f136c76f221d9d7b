"""`Counter`: values, changes, and the fold that changes none of them."""

import time

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter, InvalidArgument
from tests.library.models import Town, tree

pytestmark = pytest.mark.usefixtures("context")


def test_changes_and_reads():
    Counter.incr("a")
    Counter.decr("a:b")
    Counter.change_counter("a", 4)
    Counter.apply({"c": 10**39, "d": 0})
    expected = {"a": 5, "a:b": -1, "c": 10**39, "unknown": 0}
    assert Counter.get_counts(expected) == expected
    assert Counter.get_count("a", exact=False) == 0

    assert gcounter.fold() >= 1
    assert gcounter.fold() == 0
    assert Counter.get_counts(expected) == expected
    Counter.incr("a")
    assert (Counter.get_count("a"), Counter.get_count("a", exact=False)) == (6, 5)
    assert Counter.get_counts([]) == {}


def test_many_names_in_one_change():
    actions = {f"n:{i % 7}:{i}": i + 1 for i in range(2500)}
    Counter.apply(actions)
    assert Counter.get_counts(actions) == actions
    seen = []
    taken = gcounter.fold(progress=seen.append)
    assert 0 < seen[0].done < taken
    assert seen[-1] == ("Folding shards", taken, None)
    assert Counter.get_counts(actions) == actions


@pytest.mark.parametrize(
    "name", ["__x__", "a/b", ":", ":a", "a:", "a::b", "\0", "東京", "😀" * 250, ":" * 300, " "]
)
def test_any_text_is_a_name(name):
    Counter.change_counter(name, 2)
    for _ in "pending", "folded":
        assert Counter.get_count(name) == 2
        assert tree() == {name: 2} if len(name) < 300 else Counter.children().total == 1
        gcounter.fold()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Counter.incr(""), "1 to 1,000 bytes"),
        (lambda: Counter.incr("é" * 501), "has 1,002"),
        (lambda: Counter.incr(b"a"), "must be a str"),
        (lambda: Counter.incr(["a"]), "must be a str"),
        (lambda: Counter.incr("\ud800"), "valid Unicode"),
        (lambda: Counter.change_counter("a", 1.0), "must be an int"),
        (lambda: Counter.change_counter("a", "1"), "must be an int"),
        (lambda: Counter.change_counter("a", True), "must be an int"),
        (lambda: Counter.change_counter("a", -(10**40)), "over 40 digits"),
        (lambda: Counter.change_counter("a", 1, idempotency_key=""), "idempotency_key must"),
        (lambda: Counter.apply({"fine": 1, "": 1}), "1 to 1,000 bytes"),
        (lambda: Counter.apply([("a", 1)]), "map names to deltas"),
        (lambda: Counter.get_count(None), "must be a str"),
        (lambda: Counter.get_counts("abc"), "list of names"),
        (lambda: Counter.children(order="size"), "'count' or 'name'"),
        (lambda: Counter.children(limit=0), "1 to 1,000"),
        (lambda: Counter.children(limit=1001), "1 to 1,000"),
        (lambda: Counter.children(cursor="junk"), "cursor is damaged"),
        (lambda: Counter.children(cursor=5), "cursor is damaged"),
        (lambda: Counter.history("a", "week"), "'minute' or 'hour' or 'day'"),
        (lambda: gcounter.time_limit("3").__enter__(), "a number of seconds, not '3'"),
        (lambda: gcounter.time_limit(float("nan")).__enter__(), "a number of seconds, not nan"),
    ],
)
def test_bad_input_is_refused_before_any_rpc(tap, misuse, message):
    with pytest.raises(InvalidArgument, match=message):
        misuse()
    assert tap.names() == []


def test_a_change_joins_the_transaction_and_is_seen_only_after_it():
    def change(then):
        Counter.incr("a")
        assert Counter.get_count("a") == 0
        then()

    with pytest.raises(ZeroDivisionError):
        ndb.transaction(lambda: change(lambda: 1 / 0))
    ndb.transaction(lambda: change(lambda: None))
    assert tree() == {"a": 1}


def test_a_change_after_the_commit_is_not_lost():
    ndb.transaction(lambda: ndb.get_context().call_on_commit(lambda: Counter.incr("a")))
    assert tree() == {"a": 1}


def test_repeats_of_a_key_count_once():
    def deliver():
        Counter.apply({"a": 1, "b": 2}, idempotency_key="task/1")
        Counter.change_counter("c", 1, idempotency_key="task/1")

    ndb.transaction(lambda: (deliver(), deliver()))
    gcounter.fold()
    deliver()
    Counter.apply({"a": 1, "b": 0}, idempotency_key="task/1")
    ndb.transaction(lambda: (deliver(), Town(co="us").put()))
    Counter.change_counter("c", 1, idempotency_key="task/2")
    assert tree() == {"a": 1, "b": 2, "c": 2, "loc:us": 1}


def test_the_backlog_and_its_stamps():
    assert gcounter.backlog()[:2] == (0, None)
    stamps = [gcounter.backlog("loc").stamp]
    town = Town(co="us")
    for step in town.put, gcounter.fold, lambda: Counter.apply({"loc:us": -1, "loc:pl": 1}):
        step()
        stamps.append(gcounter.backlog("loc").stamp)
    waiting = gcounter.backlog()
    assert waiting.shards == 1
    assert abs(waiting.oldest.timestamp() - time.time()) < 600
    gcounter.fold()
    stamps.append(gcounter.backlog("loc").stamp)
    assert len(set(stamps)) == 5

    Counter.incr("elsewhere")
    assert gcounter.backlog("loc") == (0, None, stamps[-1])


def test_a_stamp_follows_a_reused_shard_without_keys_only_versions(tap, set_clock):
    def without_versions(name, request, send):
        reply = send(request)
        for result in reply.batch.entity_results if name == "run_query" else []:
            result.version = 0
        return reply

    tap.intercept = without_versions
    stamps = []
    for seconds, delta in (0, 1), (1, 1), (5, 0), (6, 0):
        set_clock(1_800_000_000 + seconds)
        Counter.change_counter("a", delta)
        stamps.append(gcounter.backlog("a").stamp)
    assert gcounter.backlog().shards == 1
    assert stamps[0] != stamps[1] != stamps[2] == stamps[3]


def test_the_hook_hears_of_new_shards_and_cannot_fail_a_save(client):
    heard = []

    def hook(partition):
        heard.append((partition, ndb.in_transaction(), Counter.get_count("loc:us")))
        raise RuntimeError("The queue is down.")

    remove = gcounter.on_shard(hook)
    try:
        ndb.transaction(Town(co="us").put)
    finally:
        remove()
    ndb.transaction(Town(co="us").put)
    assert heard == [((client.project, "", client.namespace), False, 1)]
    assert tree() == {"loc:us": 2}
