import importlib
import sys
import time
from types import SimpleNamespace

import pytest
from google.cloud import ndb

from tests.support.tap import Tap


@pytest.fixture(autouse=True)
def own_kinds():
    """A model that a test defines is forgotten afterwards."""
    before = dict(ndb.Model._kind_map)
    yield
    ndb.Model._kind_map.clear()
    ndb.Model._kind_map.update(before)


@pytest.fixture(autouse=True)
def no_backlog_checks(monkeypatch):
    """Writers look at the backlog at random, which would upset the counts of RPCs and shards."""
    backlog = importlib.import_module("gcounter._storing.backlog")
    monkeypatch.setattr(backlog, "CHECK_ONE_IN", 2**64)


@pytest.fixture
def tap(client):
    return Tap(client)


@pytest.fixture
def set_clock(monkeypatch):
    """Stop the library's wall clock at a time. gRPC, NDB and the store keep the real one."""

    def set_clock(now):
        stopped = SimpleNamespace(**vars(time) | {"time": lambda: now})
        for name, module in list(sys.modules.items()):
            if name.startswith("gcounter.") and hasattr(module, "time"):
                monkeypatch.setattr(module, "time", stopped)

    return set_clock
