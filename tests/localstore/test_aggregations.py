"""COUNT, SUM and AVG, on either store."""

import math
import random

import pytest

from tests.localstore.rpc import COUNT, KEY, average, count_up_to, refused, total, unindexed


def test_aggregations_of_nothing(db):
    assert db.aggregate([COUNT, total("n"), average("n")]) == [0, 0, None]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, -6], [3, -3, -1.0]),
        ([1, 2.5], [2, 3.5, 1.75]),
        ([1, "2", None, True, unindexed(9)], [4, 1, 1.0]),
        ([[1, 2, 2], [6], []], [3, 9, 3.0]),
        ([2**63 - 1, 1], [2, 2.0**63, 2.0**62]),
        ([math.inf, 1], [2, math.inf, math.inf]),
        ([math.nan, 1], [2, math.nan, math.nan]),
    ],
    ids=["integers", "doubles", "not numbers", "lists", "overflow", "infinity", "nan"],
)
def test_sums_and_averages(db, values, expected):
    db.put_all({id: {"n": value} for id, value in enumerate(values, 1)} | {"absent": {}})
    assert repr(db.aggregate([COUNT, total("n"), average("n")])) == repr(expected)


def test_only_entities_with_every_summed_property_take_part(db):
    db.put_all({1: {"n": 1, "m": 10}, 2: {"n": 2}, 3: {"m": 30}})
    assert db.aggregate([COUNT, total("n"), total("m")]) == [1, 1, 10]


def test_counts_stop_at_their_bounds(db):
    db.put_all({id: {"n": id} for id in range(1, 7)})
    assert db.aggregate([count_up_to(0), count_up_to(2), count_up_to(9)]) == [0, 2, 6]
    assert db.aggregate([count_up_to(2), total("n")]) == [2, 21]
    assert db.aggregate([count_up_to(2)], offset=3) == [2]
    assert db.aggregate([COUNT], offset=4, limit=3) == [2]
    assert db.aggregate([COUNT], offset=9) == [0]
    assert db.aggregate([total("n")], order=["-n"], offset=1, limit=2) == [9]


def test_an_aggregation_between_cursors(db):
    db.put_all({id: {} for id in range(1, 7)})
    cursors = [result.cursor for result in db.query().entity_results]
    assert db.aggregate([COUNT], start_cursor=cursors[0], end_cursor=cursors[3]) == [3]


def test_a_range_on_a_list_counts_each_value(db):
    db.put_all({1: {"v": [0, 1, 2], "tag": "x"}, 2: {"v": [5], "tag": "x"}})
    assert db.aggregate([COUNT], ("v", ">", 0)) == [3]
    assert db.aggregate([COUNT], ("v", ">", 0), ("tag", "=", "x")) == [3]
    assert db.aggregate([total("v")], ("v", ">", 1)) == [7]


def test_aggregations_agree_with_their_queries_at_every_snapshot(db):
    rng = random.Random(1)
    reads = [None]
    for _ in range(4):
        db.delete(*rng.sample(range(1, 30), 8))
        rows = {
            id: {"n": rng.randrange(6), "b": rng.randbytes(2), "tag": rng.choice("abc")}
            for id in rng.sample(range(1, 30), 15)
        }
        reads.append({"read_time": db.put_all(rows).commit_time})
    blobs = [("b", ">=", b"\x40"), ("b", "<", b"\xc0")]
    tag, keys = ("tag", "=", "a"), (KEY, ">", db.key(9))
    shapes = [[], blobs, [tag], [keys], [tag, keys], [*blobs, tag], [("n", "<=", 3)]]
    shapes += [[("n", "=", 2)], [("tag", "IN", ["a", "b"])], [(KEY, "IN", [db.key(3), db.key(20)])]]
    for read in reads:
        for filters in shapes:
            results = db.query(*filters, read=read).entity_results
            numbers = [result.entity.properties["n"].integer_value for result in results]
            assert db.aggregate([COUNT], *filters, read=read) == [len(numbers)], filters
            assert db.aggregate([total("n")], *filters, read=read) == [sum(numbers)], filters


def test_an_aggregation_reads_its_transactions_snapshot(db):
    db.put("a")
    read = {"transaction": db.begin(read_only={})}
    assert db.aggregate([COUNT], read=read) == [1]
    db.put("b")
    assert db.aggregate([COUNT], read=read) == [1]


def test_aliases(db):
    batch = db.aggregation_batch([COUNT, {**COUNT, "alias": "mine"}, COUNT])
    (result,) = batch.aggregation_results
    assert set(result.aggregate_properties) == {"property_1", "mine", "property_2"}
    assert batch.HasField("read_time")


@pytest.mark.parametrize(
    "aggregations",
    [
        [],
        [{}],
        [count_up_to(-1)],
        [total("")],
        [average(KEY)],
        [{**COUNT, "alias": "__a__"}],
        [{**COUNT, "alias": "property_1"}, COUNT],
    ],
)
def test_bad_aggregations(db, aggregations):
    with refused("INVALID_ARGUMENT"):
        db.aggregate(aggregations)


def test_a_keys_only_query_can_be_counted_but_not_summed(db):
    db.put("a", n=1)
    assert db.aggregate([COUNT], select=[KEY]) == [1]
    with refused("INVALID_ARGUMENT", "keys"):
        db.aggregate([total("n")], select=[KEY])
