"""Queries, on either store."""

import datetime
import operator
import random

import pytest

from tests.localstore.rpc import KEY, ids_of, pages, refused, unindexed

COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NOON = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)


@pytest.mark.parametrize(
    "values",
    [
        [b"", b"\x00", b"\x00\x00", b"\x00\xff", b"\x01", b"\x7f", b"\x80", b"\xff", b"\xff\xff"],
        ["", "A", "a", "a\x00", "a:", "ab", "é", "\uffee", "😀"],
        [-(2**63), -256, -1, 0, 1, 255, 256, 2**63 - 1],
        [float("-inf"), -2.5, -1e-300, 0.0, 1e-300, 2.5, float("inf")],
        [NOON + datetime.timedelta(microseconds=n) for n in (-(10**16), -1, 0, 1)],
        [None, 7, NOON, False, True, b"a", "b", b"c", -1.0],
    ],
    ids=["blobs", "strings", "integers", "doubles", "timestamps", "mixed"],
)
def test_values_sort_and_compare(db, values):
    ids = list(range(len(values), 0, -1))
    db.put_all({id: {"v": value} for id, value in zip(ids, values, strict=True)})
    assert db.ids(order=["v"]) == ids
    assert db.ids(order=["-v"]) == ids[::-1]
    for at, value in enumerate(values):
        for sign, holds in {**COMPARE, "=": operator.eq}.items():
            assert db.ids(("v", sign, value)) == [id for n, id in enumerate(ids) if holds(n, at)]


def test_keys_sort_and_compare(db):
    paths = [(2,), (2, 30), (2, "child"), (10,), ("a",), ("a", 40), ("a\x00",), ("ab",), ("é",)]
    db.commit(*({"upsert": db.entity(db.key(*path))} for path in paths))
    db.put(db.key(3, kind="Other"))
    ids = [path[-1] for path in paths]
    assert db.ids() == ids
    assert db.ids(order=[f"-{KEY}"]) == ids[::-1]
    for sign, holds in {**COMPARE, "=": operator.eq}.items():
        assert db.ids((KEY, sign, db.key("a"))) == [id for n, id in enumerate(ids) if holds(n, 4)]
    assert db.ids((KEY, "IN", [db.key("ab"), db.key(2)])) == [2, "ab"]
    assert db.ids((KEY, "HAS_ANCESTOR", db.key(2))) == [2, 30, "child"]
    assert db.ids((KEY, "HAS_ANCESTOR", db.key("a"))) == ["a", 40]


def test_a_range_within_an_ancestor(db):
    db.commit(*({"upsert": db.entity(db.key(1 + n % 2, n), n=-n)} for n in range(1, 6)))
    assert db.ids((KEY, "HAS_ANCESTOR", db.key(2)), ("n", "<", -1)) == [5, 3]


def test_unindexed_and_absent_values_do_not_match(db):
    rows = {"in": "x", "out": unindexed("x"), "part": ["y", unindexed("x")], "empty": []}
    db.put_all({id: {"v": value} for id, value in rows.items()} | {"absent": {}})
    assert db.ids(("v", "=", "x")) == ["in"]
    assert db.ids(order=["v"]) == ["in", "part"]


@pytest.mark.parametrize("select", [[], [KEY]])
def test_in_gives_an_entity_once_however_many_of_its_values_match(db, select):
    db.put_all(
        {1: {"v": ["a", "b", "c"]}, 2: {"v": ["b", "b"]}, 3: {"v": ["c", "a"]}, 4: {"v": "d"}}
    )
    matching = ("v", "IN", ["a", "b", "c"])
    assert db.ids(matching, select=select) == [1, 2, 3]
    assert [id for page in pages(db, matching, select=select, limit=1) for id in page] == [1, 2, 3]
    read = {"transaction": db.begin()}
    assert db.ids(matching, select=select, read=read) == [1, 2, 3]
    db.call("Rollback", **read)


def test_keys_only_results_have_versions(db):
    version = db.put("a", n=1)
    batch = db.query(select=[KEY])
    (result,) = batch.entity_results
    assert (result.version, dict(result.entity.properties)) == (version, {})
    assert batch.entity_result_type == result.KEY_ONLY


@pytest.mark.parametrize(
    ("blob", "form", "value"),
    [("é".encode(), "string_value", "é"), (b"\xff", "blob_value", b"\xff")],
)
def test_a_projection_gives_a_blob_as_text_if_it_can(db, blob, form, value):
    db.put(1, b=blob)
    [result] = db.query(select=["b"]).entity_results
    found = result.entity.properties["b"]
    assert (found.WhichOneof("value_type"), getattr(found, form)) == (form, value)
    assert found.meaning == 18


def test_a_projection_gives_indexed_values_only(db):
    db.put_all(
        {"a": {"n": 1, "at": NOON, "x": 1}, "b": {"n": 2}, "c": {"n": unindexed(3), "at": 1}}
    )
    batch = db.query(select=["n", "at"])
    (result,) = batch.entity_results
    values = {name: value.integer_value for name, value in result.entity.properties.items()}
    assert values == {"n": 1, "at": NOON.timestamp() * 10**6}
    assert batch.entity_result_type == result.PROJECTION


def test_limits_offsets_and_cursors(db):
    db.put_all({id: {} for id in range(1, 7)})
    batch = db.query(offset=1, limit=3)
    assert (ids_of(batch), batch.skipped_results) == ([2, 3, 4], 1)
    assert batch.more_results == batch.MORE_RESULTS_AFTER_LIMIT
    assert db.query(limit=6).more_results == batch.NO_MORE_RESULTS
    assert db.ids(limit=0) == []
    assert db.query(offset=10).skipped_results == 6
    after_2 = batch.entity_results[0].cursor
    assert db.ids(start_cursor=after_2, end_cursor=batch.end_cursor) == [3, 4]
    db.delete(4)
    assert db.ids(start_cursor=batch.end_cursor) == [5, 6]
    with refused("INVALID_ARGUMENT"):
        db.query(start_cursor=b"nonsense")


def test_random_queries_of_random_snapshots_agree_with_a_model(db):
    rng = random.Random(1)
    rows, snapshots = {}, []
    for _ in range(8):
        doomed = rng.sample(sorted(rows), len(rows) // 4)
        db.delete(*doomed)
        changes = {
            id: {"n": rng.randrange(6), "tags": rng.sample("abcd", rng.randrange(4))}
            for id in rng.sample(range(1, 25), 10)
        }
        db.put_all(changes)
        rows = {id: row for id, row in rows.items() if id not in doomed} | changes
        snapshots.append(({"read_time": db.lookup(1).read_time}, rows))
    snapshots.append((None, rows))

    for _ in range(80):
        read, rows = rng.choice(snapshots)
        order = rng.choice([[KEY], [f"-{KEY}"], ["n"], ["-n"], ["-n", KEY], ["n", f"-{KEY}"]])
        by_value = KEY not in order[0]
        ids = sorted(rows, reverse=order[-1].startswith("-"))
        if by_value:
            ids.sort(key=lambda id: rows[id]["n"], reverse=order[0].startswith("-"))
        filters = []
        for size in rng.sample([1, 1, 2], rng.randrange(3)):
            tags = rng.sample("abcd", size)
            filters.append(("tags", "IN", tags) if size > 1 else ("tags", "=", tags[0]))
            ids = [id for id in ids if set(tags) & set(rows[id]["tags"])]
        for sign in rng.sample(sorted(COMPARE), rng.randrange(3)):
            bound = rng.randrange(1, 5 if by_value else 25)
            filters.append(("n", sign, bound) if by_value else (KEY, sign, db.key(bound)))
            ids = [id for id in ids if COMPARE[sign](rows[id]["n"] if by_value else id, bound)]
        found = pages(db, *filters, order=order, limit=rng.randint(2, 9), read=read)
        assert [id for page in found for id in page] == ids, (filters, order)


# The emulator repeats such an entity, and never cuts a batch short.


def test_an_entity_sorts_by_the_first_of_its_values_in_range(local):
    local.put_all({1: {"v": [1, 9]}, 2: {"v": [5]}, 3: {"v": [3, 4, 6]}})
    assert list(pages(local, ("v", ">", 2), limit=1)) == [[3], [2], [1]]
    assert local.ids(("v", "<", 9), order=["-v"]) == [3, 2, 1]


@pytest.mark.parametrize(
    ("rows", "size", "batches"), [(601, 1, [300, 300, 1]), (5, 990_000, [4, 1])]
)
def test_big_results_come_in_batches(local, rows, size, batches):
    local.put_all({id + 1: {"data": unindexed(bytes(size))} for id in range(rows)})
    batch = local.query()
    assert batch.more_results == batch.NOT_FINISHED
    assert [len(page) for page in pages(local)] == batches


def test_a_batch_that_holds_the_last_row_is_finished(local):
    local.put_all({id: {} for id in range(1, 302)})
    batch = local.query(limit=300)
    assert batch.more_results == batch.MORE_RESULTS_AFTER_LIMIT
    assert local.query(offset=1).more_results == batch.NO_MORE_RESULTS


@pytest.mark.parametrize(
    ("rows", "size", "expected"), [(200, 1, (200, 100, 100)), (5, 990_000, (4, 0, 396))]
)
def test_a_big_lookup_defers_the_rest_of_its_keys(local, rows, size, expected):
    local.put_all({id + 1: {"data": unindexed(bytes(size))} for id in range(rows)})
    reply = local.lookup(*range(1, 401))
    assert (len(reply.found), len(reply.missing), len(reply.deferred)) == expected
    keys = [result.entity.key for result in (*reply.found, *reply.missing)] + list(reply.deferred)
    assert sorted(key.path[0].id for key in keys) == list(range(1, 401))
