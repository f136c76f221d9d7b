"""The stores that the benchmarks start, and clients for them."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from unittest import mock

from google.cloud import ndb

from gcounter.testing import localstore
from tests import support
from tests.support import emulator as googles

from . import processes
from .wire import Delay

LINKS = {"direct": 0.0, "+10 ms": 0.010}
"""The seconds that each link adds to an RPC."""


@contextlib.contextmanager
def emulator() -> Iterator[None]:
    if not googles.installed():
        raise SystemExit("This needs gcloud, Java and gcloud's cloud-firestore-emulator.")
    with googles.running() as host, mock.patch.dict(os.environ, _variables(host)):
        yield


def empty_emulator() -> None:
    googles.empty(os.environ["DATASTORE_EMULATOR_HOST"])


@contextlib.contextmanager
def local_store() -> Iterator[dict[str, str]]:
    """Serve an empty local store from this process, and give the variables that point at it."""
    with (
        tempfile.TemporaryDirectory(prefix="gcounter-bench-") as folder,
        localstore.serve(folder) as store,
        mock.patch.dict(os.environ, _variables(store.host)),
    ):
        yield _variables(store.host)


@contextlib.contextmanager
def local_store_apart() -> Iterator[dict[str, str]]:
    """As `local_store`, but in a process of its own, so that it has the other core."""
    with (
        tempfile.TemporaryDirectory(prefix="gcounter-bench-") as folder,
        processes.store(folder) as host,
        mock.patch.dict(os.environ, _variables(host)),
    ):
        yield _variables(host)


def connect(link: str = "direct", namespace: str | None = None) -> ndb.Client:
    """A client for the running store, by default with an empty namespace of its own."""
    client: ndb.Client = support.connect(namespace=namespace or f"bench-{uuid.uuid4().hex}")
    if LINKS[link]:
        Delay(client, LINKS[link])
    return client


def request(client: ndb.Client) -> contextlib.AbstractContextManager[object]:
    """A context with no cache, so that every get really loads."""
    context: contextlib.AbstractContextManager[object] = client.context(cache_policy=False)
    return context


def _variables(host: str) -> dict[str, str]:
    return {"DATASTORE_EMULATOR_HOST": host, "GOOGLE_CLOUD_PROJECT": support.PROJECT}
