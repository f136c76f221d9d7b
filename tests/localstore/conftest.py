import pytest

from gcounter.testing import localstore
from tests.localstore.rpc import connected


@pytest.fixture
def db(store, namespace):
    """An empty namespace of the store under test."""
    with connected(store, namespace) as db:
        yield db


@pytest.fixture
def local(tmp_path):
    """A local store of the test's own, for what the emulator does not do."""
    with localstore.serve(tmp_path) as store, connected(store.host) as db:
        yield db
