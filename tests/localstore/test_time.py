"""What the passing of time does to snapshots, transactions and the file."""

import contextlib
import sqlite3

import pytest

from gcounter.testing.localstore import database, tables
from tests.localstore.rpc import KEY, refused


@pytest.fixture
def wait(monkeypatch):
    """Stop the store's wall clock, and move it by hand."""
    clock = [database.now()]
    monkeypatch.setattr(database, "now", lambda: clock[0])

    def wait(seconds):
        clock[0] += int(seconds * database.SECOND)

    return wait


def test_a_snapshot_lasts_an_hour_from_its_read(local, wait):
    local.put("a", n=1)
    wait(7200)
    then = {"read_time": local.lookup("a").read_time}
    local.put("a", n=2)
    wait(3599)
    local.put("a", n=3)
    assert local.get("a", **then) == {"n": 1}
    assert local.ids(("n", "=", 1), read=then) == ["a"]
    wait(2)
    with refused("FAILED_PRECONDITION", "too old"):
        local.get("a", **then)
    with refused("FAILED_PRECONDITION", "too old"):
        local.query(read=then)


def test_a_clock_that_goes_back_changes_no_snapshot(local, wait):
    first = local.put("a", n=1)
    wait(0.5)
    then = {
        "read_time": {"seconds": database.now() // 10**6, "nanos": database.now() % 10**6 * 1000}
    }
    assert local.get("a", **then) == {"n": 1}
    wait(-100)
    assert local.put("a", n=2) > first
    assert (local.get("a", **then), local.get("a")) == ({"n": 1}, {"n": 2})


@pytest.mark.parametrize("pauses", [[61], [50] * 5 + [21]])
def test_transactions_expire(local, wait, pauses):
    transaction = local.begin()
    for pause in pauses[:-1]:
        wait(pause)
        local.lookup("a", transaction=transaction)
    wait(pauses[-1])
    with refused("INVALID_ARGUMENT", "expired"):
        local.commit({"upsert": local.entity("a")}, transaction=transaction)


def count_rows(folder):
    with contextlib.closing(sqlite3.connect(folder / database.FILE_NAME)) as file:
        tables = ["versions", "entries", "dead_entries"]
        return [file.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]


def test_a_rewrite_touches_only_changed_entries_and_the_dead_are_forgotten(local, wait, tmp_path):
    local.put("shard", names=list(range(100)))
    local.put("shard", names=list(range(101)))
    assert count_rows(tmp_path) == [2, 102, 0]
    local.delete("shard")
    assert count_rows(tmp_path) == [2, 0, 102]
    wait(3601)
    local.put("other")
    assert count_rows(tmp_path) == [1, 1, 0]


def test_a_snapshot_from_before_very_many_deaths(local):
    local.put_all({id: {"v": list(range(4000))} for id in (1, 2, 3, 4)})
    then = {"read_time": local.lookup(1).read_time}
    local.delete(1, 2, 4)
    local.put(5, v=7)
    assert local.ids(("v", "=", 7), select=[KEY], read=then) == [1, 2, 3, 4]
    assert local.ids(order=[f"-{KEY}"], read=then) == [4, 3, 2, 1]


def test_an_unfinished_scan_does_not_hold_later_reads_in_the_past(local, tmp_path):
    local.put_all({id: {} for id in range(1, 9)})
    with contextlib.closing(database.Database(tmp_path)) as file:
        with file.read() as snapshot:
            scan = snapshot.scan(b"", b"\xff" * 9, reverse=False)
            next(scan)
        version = local.put(9)
        with file.read() as snapshot:
            assert snapshot.time >= version


@pytest.mark.parametrize("few_deaths", [True, False])
def test_a_read_of_the_past_walks_no_whole_table(monkeypatch, few_deaths):
    monkeypatch.setattr(tables.Snapshot, "_few_deaths", lambda _: few_deaths)
    connection, statements = sqlite3.connect(":memory:"), []
    connection.executescript(tables.SCHEMA)
    connection.set_trace_callback(statements.append)
    tables.Snapshot(connection, time=1, clock=2).scan(b"a", b"b", reverse=False)
    plan = [step for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {statements[0]}")]
    assert [step.split()[0] for step in plan if "entries" in step] == ["SEARCH", "SEARCH"]
