"""`gcounter store`, and a program of the user's that is pointed at it."""

import socket
import sys

import pytest

from tests.platform.processes import GCOUNTER, ROOT, environment, eventually, run, started
from tests.support.emulator import free_port

pytestmark = pytest.mark.slow(store="local")

SCRIPT = """
import gcounter
from google.cloud import ndb

with ndb.Client().context():
    gcounter.Counter.incr("visits")
"""


@pytest.fixture
def env():
    return environment(PYTHONPATH=ROOT, DATASTORE_EMULATOR_HOST=None, GOOGLE_CLOUD_PROJECT=None)


def test_the_printed_line_points_a_program_at_the_store(tmp_path, env):
    port, log = free_port(), tmp_path / "log"
    with started([*GCOUNTER, "store", "--port", str(port)], log, cwd=tmp_path, env=env) as store:
        eventually(lambda: "export" in log.read_text() or store.poll() is not None)
        where, line = log.read_text().splitlines()
        assert str(tmp_path / ".data") in where
        assert line.startswith(f"export DATASTORE_EMULATOR_HOST=127.0.0.1:{port} ")
        run("sh", "-c", f'{line}; "$0" -c "$1"', sys.executable, SCRIPT, cwd=tmp_path, env=env)
    assert store.returncode == 0
    assert run(*GCOUNTER, "get", "visits", "--namespace=", cwd=tmp_path, env=env).stdout == "1\n"


def test_a_port_in_use_is_named_in_one_line(tmp_path, env):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run(*GCOUNTER, "store", f"--port={port}", cwd=tmp_path, env=env, check=False)
    assert result.returncode == 2
    assert result.stderr == f"Error: Cannot listen on port {port}: Address already in use.\n"
    assert not (tmp_path / ".data").exists()
