"""Transactions and snapshots."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.localstore.rpc import ids_of, refused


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
