"""The fixtures `ndb_client` and `ndb_context`: an empty Datastore for each test.

pytest loads a plugin in every run, and importing `gcounter` loads and patches NDB. So the wheel
installs this file outside the package, as `pytest_gcounter`, and the fixtures do the importing.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from google.cloud import ndb

_HOST_VARIABLE = "DATASTORE_EMULATOR_HOST"
_PROJECT_VARIABLES = ["GOOGLE_CLOUD_PROJECT", "DATASTORE_DATASET"]
_CONNECT_SECONDS = 3


@pytest.fixture
def ndb_client(_ndb_host: str) -> Iterator[ndb.Client]:
    """A client for an empty project, on the local store or at DATASTORE_EMULATOR_HOST.

    During the test, `ndb.Client()` gives a client for the same project, also in a child process.
    """
    from gcounter.testing import local_client

    project = f"test-{uuid.uuid4().hex[:20]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(_HOST_VARIABLE, _ndb_host)
        for name in _PROJECT_VARIABLES:
            patch.setenv(name, project)
        yield local_client(_ndb_host, project)


@pytest.fixture
def ndb_context(ndb_client: ndb.Client) -> Iterator[ndb.Context]:
    """An open context of `ndb_client`, so that the test can use its models at once."""
    with ndb_client.context() as context:
        yield context


@pytest.fixture(scope="session")
def _ndb_host(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """Where the tests' store listens."""
    if host := os.environ.get(_HOST_VARIABLE):
        _check_answers(host)
        yield host
    else:
        from gcounter.testing import localstore

        with localstore.serve(tmp_path_factory.mktemp("datastore")) as store:
            yield store.host


def _check_answers(host: str) -> None:
    """Otherwise every test would spend its retries on an emulator that is not running."""
    import grpc

    from gcounter.testing import local_client

    with local_client(host, "any").stub.grpc_channel as channel:
        try:
            grpc.channel_ready_future(channel).result(_CONNECT_SECONDS)
        except grpc.FutureTimeoutError:
            advice = "Start the emulator, or unset the variable to use gcounter's local store."
            message = f"Nothing answers at {_HOST_VARIABLE}={host}. {advice}"
            raise pytest.fail.Exception(message, pytrace=False) from None
