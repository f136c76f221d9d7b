"""Every test runs against a real store: the local one, or Google's emulator."""

import contextlib
import dataclasses
import gc
import io
import os
import subprocess
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import webtest
from google.cloud import ndb

import gcounter
from gcounter._process import process
from tests.support import PROJECT, connect, emulator, require, shortcut

RELEASES = {"1.0.0": "798976d", "2.0.0": "8bbe38f"}


def pytest_addoption(parser):
    parser.addoption("--store", choices=["local", "emulator"], default="local")
    parser.addoption("--browser-too", action="store_true", help="Every browser test, on any store.")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Twice the cores, since many tests wait. Each worker starts a store of its own."""
    return min(2 * os.cpu_count(), 8)


def pytest_collection_modifyitems(config, items):
    """`make test` runs the suite on two stores, and each slow test on one of them."""
    store = config.getoption("--store")
    others = [
        item
        for item in items
        if any(
            store not in [*mark.args, *mark.kwargs.values()] for mark in item.iter_markers("slow")
        )
    ]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if item not in others]


def pytest_collection_finish():
    """Spare the garbage collector the thousands of tests, which live as long as the run does."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def store_name(request):
    return request.config.getoption("--store")


@pytest.fixture(scope="session", autouse=True)
def _running_store(store_name, tmp_path_factory):
    """Apart from `store`, so that it still starts for a test with a parameter of that name."""
    with contextlib.ExitStack() as stack:
        if store_name == "emulator":
            require(emulator.installed(), "Google's Firestore emulator")
            host = stack.enter_context(emulator.running(briefly=True))
        else:
            from gcounter.testing import localstore

            local = stack.enter_context(localstore.serve(tmp_path_factory.mktemp("store")))
            stack.enter_context(shortcut.to(local))
            host = local.host
        os.environ["DATASTORE_EMULATOR_HOST"] = host
        os.environ["GOOGLE_CLOUD_PROJECT"] = PROJECT
        yield host


@pytest.fixture(scope="session")
def store(_running_store):
    """The host of the store under test. DATASTORE_EMULATOR_HOST points at it."""
    return _running_store


@pytest.fixture(scope="module", autouse=True)
def _empty_emulator(_running_store, store_name):
    """A query in the emulator passes over its kind in every namespace, so old rows slow it."""
    if store_name == "emulator":
        emulator.empty(_running_store)


@pytest.fixture
def timings():
    """`timings(shard_size=3)` changes some of the library's `Timings` for the rest of the test."""

    def change(**changes):
        process.timings = dataclasses.replace(process.timings, **changes)

    original = process.timings
    yield change
    process.timings = original


@pytest.fixture
def no_other_models():
    """Hides the tracked models of other test modules, which the whole suite imports at once."""
    with mock.patch.dict(ndb.Model._kind_map) as models:
        for model in gcounter.tracked_models():
            if model.__module__.startswith("tests."):
                del models[model._class_name()]
        yield


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture
def client(namespace):
    """A client with an empty namespace of its own. Each `client.context()` is one request."""
    return connect(namespace=namespace)


@pytest.fixture
def context(client):
    """One request with no cache, so that every get really loads."""
    with client.context(cache_policy=False) as context:
        yield context


@pytest.fixture
def elsewhere(namespace):
    """Runs a function to its end as another request, which no tap hears."""
    client = connect(namespace=namespace)

    def request(function):
        with client.context(cache_policy=False):
            return function()

    with ThreadPoolExecutor() as pool:
        yield lambda function: pool.submit(request, function).result()


@pytest.fixture
def app(namespace):
    """The stand-alone app, with its demo in the namespace that `client` sees."""
    from app import create_app

    app = create_app({"GCOUNTER_NAMESPACE": namespace})
    yield app
    app.extensions["gcounter"].close()


@pytest.fixture
def web(app):
    """A visitor on the app's own machine."""
    return webtest.TestApp(app, extra_environ={"REMOTE_ADDR": "127.0.0.1"})


@pytest.fixture(scope="session")
def released(pytestconfig, tmp_path_factory):
    """A folder with the library as 1.0.0 released it."""
    return _unpack_release("1.0.0", pytestconfig, tmp_path_factory.mktemp("1.0.0"))


@pytest.fixture(scope="session")
def released_2_0(pytestconfig, tmp_path_factory):
    """A folder with the library as 2.0.0 released it."""
    return _unpack_release("2.0.0", pytestconfig, tmp_path_factory.mktemp("2.0.0"))


def _unpack_release(version, pytestconfig, folder):
    command = ["git", "archive", "--format=zip", RELEASES[version], "gcounter"]
    archive = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True)
    if archive.returncode:
        pytest.skip("This needs the repository's history.")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    return folder
