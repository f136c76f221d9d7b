"""Datastore's documented limits, and what the local store does not serve."""

import contextlib
import sqlite3

import pytest

from gcounter.testing.localstore.database import FILE_NAME
from tests.localstore.rpc import COUNT, KEY, Datastore, refused, unindexed

MEGABYTE = unindexed(bytes(10**6))


@pytest.mark.parametrize(
    ("call", "limit", "words"),
    [
        (lambda db, n: db.put("é" * n), 750, "key name has 1,502 bytes"),
        (lambda db, n: db.put(db.key(1, kind="k" * n)), 1500, "kind has 1,501 bytes"),
        (lambda db, n: db.put(db.key(*["k" * 1400] * n)), 4, "limit is 6,144"),
        (lambda db, n: db.put(1, **{"p" * n: 1}), 1500, "property name has 1,501 bytes"),
        (lambda db, n: db.put(1, v="é" * n), 750, "indexed value of 'v'"),
        (lambda db, n: db.put(1, v=[bytes(n)]), 1500, "indexed value of 'v'"),
        (lambda db, n: db.put(1, v=list(range(n))), 20_000, "20,001 index entries"),
        (lambda db, n: db.put(1, v=[unindexed(bytes(2**19 - 100))] * n), 2, "limit is 1,048,572"),
        (lambda db, n: db.put_all({i + 1: {"v": MEGABYTE} for i in range(n)}), 10, "The commit"),
        (lambda db, n: db.lookup(*range(1, n + 1)), 1000, "1,001 keys"),
        (lambda db, n: db.query(("v", "IN", list(range(n)))), 30, "1 to 30 values"),
        (lambda db, n: db.aggregate([COUNT] * n), 5, "1 to 5 aggregations"),
    ],
)
def test_limits(local, call, limit, words):
    with refused("INVALID_ARGUMENT", words):
        call(local, limit + 1)
    assert local.ids() == []
    call(local, limit)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda db: db.put("__name__"), "key name '__name__' is reserved"),
        (lambda db: db.put(db.key(1, kind="__kind__")), "kind '__kind__' is reserved"),
        (lambda db: db.put(1, __v__=1), "property name '__v__' is reserved"),
        (lambda db: db.put(1, v={"__v__": 1}), "property name '__v__' is reserved"),
        (lambda db: Datastore(db.channel, "a b").put(1), "namespace 'a b'"),
        (lambda db: db.put(Datastore(None, project="other").key(1)), "project_id"),
        (lambda db: db.put(""), "incomplete"),
        (lambda db: db.delete(None), "incomplete"),
        (lambda db: db.put(1, v=[[1]]), "list in a list"),
        (lambda db: db.put(1, v=unindexed([1])), "not the list itself"),
        (lambda db: db.call("AllocateIds", keys=[db.key(1)]), "incomplete"),
        (lambda db: db.call("Commit", mode="TRANSACTIONAL"), "must have a transaction"),
        (lambda db: db.query(("v", "NOT_IN", list(range(11)))), "1 to 10 values"),
        (lambda db: db.query(limit=-1), "negative"),
        (lambda db: db.query((KEY, ">", "a")), "needs a key"),
        (lambda db: db.query(order=["v"], start_cursor=db.query().end_cursor), "cursor"),
    ],
)
def test_bad_requests(local, call, words):
    with refused("INVALID_ARGUMENT", words):
        call(local)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda db: db.call("ReserveIds"), "ReserveIds"),
        (lambda db: db.call("RunQuery", gql_query={}), "gql_query"),
        (lambda db: db.lookup(1, new_transaction={}), "new_transaction"),
        (lambda db: db.commit({"upsert": db.entity(1), "property_transforms": [{}]}), "transforms"),
        (lambda db: db.query(("v", "=", 1), order=["__scatter__"]), "__scatter__"),
        (lambda db: db.query(order=["-__scatter__"]), "__scatter__"),
        (lambda db: db.query(filter={"composite_filter": {"op": "OR"}}), "OR filters"),
    ],
)
def test_what_is_not_served(local, call, words):
    with refused("UNIMPLEMENTED", words):
        call(local)


@pytest.mark.parametrize(("ours", "theirs"), [("named", ""), ("", "named"), ("named", "other")])
@pytest.mark.parametrize(
    "call",
    [
        lambda db, other: db.call("Lookup", keys=[other.key(1)]),
        lambda db, other: db.put(other.key(1)),
        lambda db, other: db.commit({"delete": other.key(1)}),
        lambda db, other: db.call("AllocateIds", keys=[other.key(None)]),
        lambda db, other: db.query((KEY, ">", other.key(1))),
        lambda db, other: db.query((KEY, "HAS_ANCESTOR", other.key(1))),
        lambda db, other: db.call(
            "RunQuery", partition_id=other.partition, query={"kind": [{"name": "Row"}]}
        ),
    ],
)
def test_a_key_of_another_database_is_refused(db, namespace, call, ours, theirs):
    db = Datastore(db.channel, namespace, database=ours)
    with refused("INVALID_ARGUMENT", "database"):
        call(db, Datastore(None, namespace, database=theirs))
    call(db, db)


def test_a_key_with_no_project_is_in_the_requests_database(db, namespace):
    db = Datastore(db.channel, namespace, database="named")
    db.put(Datastore(None, namespace, project="").key(1))
    assert db.ids() == [1]


def test_a_value_may_be_a_key_of_another_database(db, namespace):
    key = Datastore(None, namespace, database="other").key(1)
    db.put("a", link=key)
    assert db.ids(("link", "=", key)) == ["a"]


def test_a_failure_of_the_file_is_answered_and_logged(local, tmp_path, caplog):
    with contextlib.closing(sqlite3.connect(tmp_path / FILE_NAME)) as file:
        file.execute("DROP TABLE versions")
    with refused("UNKNOWN", "no such table"):
        local.get(1)
    assert [record.name for record in caplog.records if record.exc_info] == ["gcounter.localstore"]
