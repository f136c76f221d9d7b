"""The folder: its format, and the processes that share it, exit or are killed."""

import contextlib
import datetime
import itertools
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from gcounter import Counter
from gcounter.testing import local_client, localstore
from gcounter.testing.localstore import database
from gcounter.testing.localstore.database import FILE_NAME
from tests.localstore.rpc import KEY, connected, pages
from tests.support.tap import Tap

ROOT = Path(__file__).parents[2]
SERVER = """
import atexit, contextlib, sys
from gcounter.testing import localstore
stack = contextlib.ExitStack()
print(stack.enter_context(localstore.serve(sys.argv[1])).host, flush=True)
atexit.register(lambda: (print("exiting", flush=True), sys.stdin.readline()))
"""


@contextlib.contextmanager
def other_process(folder):
    """A process that never closes its store, and lingers in atexit until its input ends."""
    command = [sys.executable, "-c", SERVER, folder]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as process:
        try:
            with connected(process.stdout.readline().strip()) as db:
                yield process, db
        finally:
            process.kill()


def run_sql(folder, script):
    with contextlib.closing(sqlite3.connect(folder / FILE_NAME)) as file:
        file.executescript(script)


def test_a_store_serves_until_its_process_exits_and_does_not_delay_that(tmp_path):
    with other_process(tmp_path / "new" / "folder") as (process, db):
        assert process.stdout.readline() == "exiting\n"
        db.put("a")
        assert process.communicate(timeout=30) == ("", "")
        assert process.returncode == 0


def test_a_kill_loses_no_acknowledged_write_and_tears_none(tmp_path):
    acknowledged, enough = [], threading.Event()

    def write(db, writer):
        with contextlib.suppress(grpc.RpcError):
            for n in itertools.count():
                id = f"{writer}-{n}"
                db.put_all({f"{id}{half}": {"half": half} for half in "ab"})
                acknowledged.append(id)
                if len(acknowledged) >= 100:
                    enough.set()

    with ThreadPoolExecutor(8) as pool, other_process(tmp_path) as (process, db):
        for writer in range(8):
            pool.submit(write, db, writer)
        assert enough.wait(30)
        process.kill()
        pool.shutdown()
    with localstore.serve(tmp_path) as store, connected(store.host) as db:
        a, b = ({id[:-1] for id in db.ids(("half", "=", half))} for half in "ab")
    assert a == b >= set(acknowledged)


def test_two_processes_share_a_folder(tmp_path, local):
    local.put("total", n=0)

    def add(db):
        """Try to add one. Gives the snapshot that it read, and whether its guard held."""
        reply = db.lookup("total")
        (total,) = reply.found
        n = total.entity.properties["n"].integer_value
        update = {"update": db.entity("total", n=n + 1), "base_version": total.version}
        outcome, fresh = db.commit(update, {"insert": db.entity(None)}).mutation_results
        return reply.read_time, n, not outcome.conflict_detected, fresh.key.path[0].id

    with other_process(tmp_path) as (_, other), ThreadPoolExecutor(16) as pool:
        times, seen, added, ids = zip(*pool.map(add, [local, other] * 150), strict=True)
        assert local.get("total") == other.get("total") == {"n": sum(added)}
        assert [id for page in pages(other) for id in page] == [*sorted(ids), "total"]
    assert [local.get("total", read_time=time)["n"] for time in times] == list(seen)


def test_a_format_1_file_still_opens(tmp_path):
    run_sql(tmp_path, Path(__file__).with_name("format_1.sql").read_text())
    with localstore.serve(tmp_path) as store, connected(store.host) as db:
        at = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
        values = {"s": "東京", "b": b"\0\xff", "n": -2, "f": -1.5, "t": True, "at": at, "no": None}
        assert db.get("a").items() >= values.items()
        for name, value in (values | {"tags": "y", "k": db.key(7)}).items():
            assert db.ids((name, "=", value)) == ["a"]
        assert db.ids() == [7, "a"]
        assert db.ids(("n", "=", 1)) == []
        db.delete("a")
        assert db.ids(("tags", "=", "y"), select=[KEY]) == []


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    run_sql(tmp_path, "PRAGMA user_version = 2")
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(localstore.UnusableFolder, match=r"has format 2.*Upgrade gcounter"):
        localstore.serve(tmp_path)
    assert (tmp_path / FILE_NAME).read_bytes() == before


@pytest.mark.parametrize("obstacle", ["folder", f"folder/{FILE_NAME}"])
def test_a_file_in_the_way_is_named(tmp_path, obstacle):
    (tmp_path / obstacle).parent.mkdir(exist_ok=True)
    (tmp_path / obstacle).write_text("Not a store. " * 20)
    with pytest.raises(localstore.UnusableFolder, match=r"Cannot open the store .*folder"):
        localstore.serve(tmp_path / "folder")


@contextlib.contextmanager
def locked_by_another_program(folder):
    with contextlib.closing(sqlite3.connect(folder / FILE_NAME)) as file:
        file.execute("BEGIN EXCLUSIVE")
        yield


@contextlib.contextmanager
def locked_by_another_store(folder):
    script = (
        "import fcntl, sys; file = open(sys.argv[1], 'a'); fcntl.lockf(file, fcntl.LOCK_EX);"
        "print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, folder / "datastore.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield


@pytest.mark.parametrize(
    ("locked", "words"),
    [
        (locked_by_another_program, "another program"),
        (locked_by_another_store, "another gcounter process"),
    ],
)
def test_a_locked_file_says_so_at_the_first_try(tmp_path, monkeypatch, locked, words):
    monkeypatch.setattr(database, "OTHER_PROGRAM_SECONDS", 0.05)
    monkeypatch.setattr(database, "OTHER_STORE_SECONDS", 0.05)
    with localstore.serve(tmp_path) as store:
        client = local_client(store.host, "any")
        tap = Tap(client)
        with client.context():
            with (
                locked(tmp_path),
                pytest.raises(Exception, match=f"{FILE_NAME} is locked by {words}"),
            ):
                Counter.incr("visits")
            assert tap.names().count("commit") <= 1
            Counter.incr("visits")
            assert Counter.get_count("visits") == 1
