"""The pytest plugin, in a project of the user's."""

import re
import socket

import pytest

from tests.platform.processes import environment, run
from tests.support.docs import examples

pytestmark = pytest.mark.slow(store="local")

EACH_TEST_STARTS_EMPTY = """
import os
import pytest
from google.cloud import ndb

@pytest.mark.parametrize("turn", range(2))
@pytest.mark.parametrize("namespace", [None, "tenant"])
def test_it_starts_empty(ndb_client, turn, namespace):
    for client in [ndb_client, ndb.Client()]:
        with client.context(namespace=namespace):
            gcounter.Counter.incr("visits")
    with ndb_client.context(namespace=namespace):
        assert gcounter.Counter.get_count("visits") == 2

def test_where_it_is(ndb_client):
    assert not ndb_client.secure and ndb_client.project != "production"
    print(f"\\nAt {ndb_client.host}.")

def test_the_environment_is_put_back():
    assert os.environ["GOOGLE_CLOUD_PROJECT"] == "production"
"""


@pytest.fixture
def run_pytest(programs, tmp_path):
    def run_pytest(source, **variables):
        (tmp_path / "test_shop.py").write_text(source)
        env = environment(GOOGLE_CLOUD_PROJECT="production", **variables)
        return run(programs / "pytest", "-s", cwd=tmp_path, env=env, check=False)

    return run_pytest


@pytest.mark.parametrize("own_emulator", [False, True])
def test_the_fixtures_give_each_test_an_empty_store(run_pytest, store, own_emulator):
    source = examples("docs/testing.md") + EACH_TEST_STARTS_EMPTY
    result = run_pytest(source, DATASTORE_EMULATOR_HOST=store if own_emulator else None)
    assert "8 passed" in result.stdout, result.stdout
    host = re.search(r"At (127.0.0.1:\d+)", result.stdout)[1]
    assert (host == store) == own_emulator


def test_an_emulator_that_is_not_running_is_named(run_pytest):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        result = run_pytest(examples("docs/testing.md"), DATASTORE_EMULATOR_HOST=host)
    assert "2 errors" in result.stdout
    assert f"Nothing answers at DATASTORE_EMULATOR_HOST={host}. Start" in result.stdout


def test_a_run_without_the_fixtures_imports_nothing_of_ours(run_pytest):
    result = run_pytest("""
import sys

def test_other_things():
    assert "pytest_gcounter" in sys.modules
    assert not {"gcounter", "google.cloud.ndb", "grpc"} & set(sys.modules)
""")
    assert "1 passed" in result.stdout, result.stdout
