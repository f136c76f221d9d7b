import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from gcounter._storing import backlog, receipts, retries, rows, shards
from tests.support import connect
from tests.support.faults import brisk_transactions
from tests.support.tap import Tap

pytest.register_assert_rewrite("tests.exactness.oracle")


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries._jitter, "uniform", lambda low, high: min(high, 0.005))
    with brisk_transactions():
        yield


@pytest.fixture
def tap(client, context, monkeypatch):
    """One request's line to the store, free of the backlog checks that writers make by lot."""
    monkeypatch.setattr(backlog, "CHECK_ONE_IN", 2**64)
    return Tap(client)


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
def clock(monkeypatch):
    """The clock that ages shards and receipts. It stands still until a test moves `now`."""
    clock = SimpleNamespace(now=float(int(time.time())), time=lambda: clock.now)
    for module in (receipts, rows, shards):
        monkeypatch.setattr(module, "time", clock)
    return clock
