"""Transactions and snapshots."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import grpc
import pytest

from tests.localstore.rpc import COUNT, KEY, Datastore, count_up_to, ids_of, pages, refused, total


def test_a_snapshot_outlasts_later_commits(db):
    db.put_all({"kept": {"n": 1}, "changed": {"n": 2}, "deleted": {"n": 3}})
    then = {"read_time": db.query().read_time}
    db.put_all({"changed": {"n": 0}, "added": {"n": 2}})
    db.delete("deleted")
    assert [db.get(id, **then) for id in ("changed", "deleted", "added")] == [
        {"n": 2},
        {"n": 3},
        None,
    ]
    assert db.ids(order=["n"], read=then) == ["kept", "changed", "deleted"]
    assert db.ids(("n", "=", 2), read=then) == ["changed"]
    assert db.ids(order=["n"]) == ["changed", "kept", "added"]
    assert db.query(read=then).read_time == then["read_time"]


def test_there_is_no_snapshot_of_the_future(db):
    with refused("INVALID_ARGUMENT", "future"):
        db.get("a", read_time={"seconds": int(time.time()) + 600})


def test_a_read_only_transaction_keeps_its_snapshot_and_cannot_write(db):
    db.put("a", n=1)
    transaction = db.begin(read_only={})
    assert db.get("a", transaction=transaction) == {"n": 1}
    db.put_all({"a": {"n": 2}, "b": {}})
    assert db.get("a", transaction=transaction) == {"n": 1}
    assert db.ids(read={"transaction": transaction}) == ["a"]
    with refused("INVALID_ARGUMENT", "read-only"):
        db.commit({"delete": db.key("a")}, transaction=transaction)


def test_a_read_only_transaction_in_the_past(db):
    then = db.put_all({"a": {"n": 1}}).commit_time
    db.delete("a")
    assert db.get("a", transaction=db.begin(read_only={"read_time": then})) == {"n": 1}


@pytest.mark.parametrize("end", ["Commit", "Rollback"])
def test_a_transaction_ends_once(db, end):
    transaction = db.begin()
    db.call(end, transaction=transaction, **({"mode": "TRANSACTIONAL"} if end == "Commit" else {}))
    with refused("INVALID_ARGUMENT"):
        db.commit({"upsert": db.entity("a")}, transaction=transaction)
    assert db.get("a") is None


def test_unrelated_commits_do_not_abort_a_transaction(db):
    db.put("a", n=1)
    transaction = db.begin()
    db.lookup("a", "missing", transaction=transaction)
    db.put("b")
    db.commit({"upsert": db.entity("a", n=2)}, transaction=transaction)
    assert db.get("a") == {"n": 2}


# The emulator makes a rival wait for its locks. The local store lets the rival win.
@pytest.mark.parametrize(
    "rival",
    [
        lambda db: db.put("read", n=2),
        lambda db: db.delete("read"),
        lambda db: db.put("missing"),
        lambda db: db.put("phantom", tag="x"),
        lambda db: db.put("match", tag="x", n=2),
        lambda db: db.put("match", tag="y"),
    ],
)
def test_a_change_to_what_was_read_aborts(local, rival):
    local.put_all({"read": {"n": 1}, "match": {"tag": "x"}})
    transaction = local.begin()
    local.lookup("read", "missing", transaction=transaction)
    rival(local)
    assert local.ids(("tag", "=", "x"), read={"transaction": transaction}) == ["match"]
    with refused("ABORTED"):
        local.commit({"upsert": local.entity("result")}, transaction=transaction)
    local.call("Rollback", transaction=transaction)
    assert local.get("result") is None


def rows_read(*filters, **options):
    return lambda db, read: db.ids(*filters, read=read, **options)


def aggregated(aggregation, *filters):
    return lambda db, read: db.aggregate([aggregation], *filters, read=read)


def commit_after(db, reader, rival):
    """Have `reader` query in a transaction, let `rival` commit, and commit the transaction."""
    db.put_all({id: {"n": id, "tags": ["in", "also"]} for id in (10, 20, 30)})
    db.put(90, n=90, tags=["out"])
    transaction = db.begin()
    reader(db, {"transaction": transaction})
    rival(db)
    db.commit({"upsert": db.entity(db.key(1, kind="Result"))}, transaction=transaction)


def two_pages(db, read):
    first = db.query(("n", "<", 50), limit=1, read=read)
    db.query(("n", "<", 50), start_cursor=first.end_cursor, read=read)


# Each of these reads rows 10, 20 and 30, and not 90.
READERS = {
    "equality": rows_read(("tags", "=", "in")),
    "in": rows_read(("tags", "IN", ["in", "also", "unused"])),
    "range": rows_read(("n", ">", 5), ("n", "<", 50)),
    "key range": rows_read((KEY, "<", Datastore(None, project="").key(50))),
    "keys only": rows_read(("tags", "=", "in"), select=[KEY]),
    "projection": rows_read(("n", "<", 50), select=["n"]),
    "two pages": two_pages,
    "sum": aggregated(total("n"), ("tags", "=", "in")),
    "count": aggregated(COUNT, ("n", "<", 50)),
}
RIVALS = {
    "changes": lambda db: db.put(20, n=21, tags=["in"]),
    "adds first": lambda db: db.put(7, n=7, tags=["in"]),
    "adds between": lambda db: db.put(15, n=15, tags=["in"]),
    "adds last": lambda db: db.put(40, n=40, tags=["in"]),
    "deletes": lambda db: db.delete(30),
}


@pytest.mark.parametrize(
    ("reader", "rival"), [pair for pair in product(READERS, RIVALS) if pair != ("count", "changes")]
)
def test_a_change_to_a_querys_results_aborts(local, reader, rival):
    with refused("ABORTED"):
        commit_after(local, READERS[reader], RIVALS[rival])
    assert local.ids(kind="Result") == []


@pytest.mark.parametrize("reader", READERS)
def test_writes_outside_a_querys_results_do_not_abort(local, reader):
    def rival(db):
        db.put(91, n=91, tags=["out"])
        db.delete(90)
        db.put(db.key(20, kind="Other"), n=20, tags=["in"])
        Datastore(db.channel, "elsewhere").put(20, n=20, tags=["in"])
        db.put(20, n=20, tags=["in", "also"])  # As it was.

    commit_after(local, READERS[reader], rival)
    assert local.ids(kind="Result") == [1]


@pytest.mark.parametrize(
    ("reader", "rival"),
    [
        (READERS["count"], RIVALS["changes"]),
        (aggregated(count_up_to(2), ("n", "<", 50)), RIVALS["adds last"]),
        (rows_read(("n", "<", 50), limit=1), RIVALS["deletes"]),
    ],
)
def test_a_write_that_leaves_the_answer_as_it_was_does_not_abort(local, reader, rival):
    commit_after(local, reader, rival)
    assert local.ids(kind="Result") == [1]


def test_a_row_that_enters_an_empty_result_aborts(local):
    with refused("ABORTED"):
        commit_after(local, rows_read(("tags", "=", "new")), lambda db: db.put(90, tags=["new"]))


@pytest.mark.parametrize("changed", [1, 1500])
def test_a_change_in_any_batch_of_a_long_query_aborts(local, changed):
    local.put_all({id: {} for id in range(1, 1501)})
    transaction = local.begin()
    assert len(list(pages(local, read={"transaction": transaction}))) > 1
    local.put(changed, n=1)
    with refused("ABORTED"):
        local.commit({"upsert": local.entity("result")}, transaction=transaction)


def test_every_reply_in_a_transaction_carries_its_snapshots_time(local):
    read = {"transaction": local.begin()}
    first = local.query(read=read).read_time
    assert local.put("a") > first.ToMicroseconds()
    later = [
        local.lookup("a", **read),
        local.query(read=read),
        local.aggregation_batch([COUNT], read=read),
    ]
    assert [reply.read_time for reply in later] == [first] * 3


def test_racing_transfers_lose_nothing_and_readers_see_them_whole(local):
    local.put_all({"from": {"n": 0}, "to": {"n": 0}})

    def transfer(_):
        while True:
            transaction = local.begin()
            moves = [
                {"update": local.entity(id, n=local.get(id, transaction=transaction)["n"] + step)}
                for id, step in [("from", -1), ("to", 1)]
            ]
            try:
                local.commit(*moves, transaction=transaction)
            except grpc.RpcError as error:
                assert error.code() == grpc.StatusCode.ABORTED
            else:
                return local.query(order=["n"])

    with ThreadPoolExecutor(4) as pool:
        for batch in pool.map(transfer, range(40)):
            assert ids_of(batch) == ["from", "to"]
            assert (
                sum(row.entity.properties["n"].integer_value for row in batch.entity_results) == 0
            )
    assert local.get("to") == {"n": 40}
