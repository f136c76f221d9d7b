import time
from types import SimpleNamespace

import pytest

from gcounter.testing import fresh_process
from tests.support.faults import brisk_transactions
from tests.support.tap import Tap

pytest.register_assert_rewrite("tests.exactness.oracle")


@pytest.fixture(autouse=True)
def short_pauses(timings):
    timings(longest_conflict_pause=0.005, longest_failure_pause=0.005)
    with fresh_process(), brisk_transactions():
        yield


@pytest.fixture
def tap(client, context):
    """One request's line to the store, free of the backlog checks that writers make by lot."""
    with fresh_process(writers_fold=False):
        yield Tap(client)


@pytest.fixture
def clock():
    """The clock that ages shards and receipts. It stands still until a test moves `now`."""
    clock = SimpleNamespace(now=float(int(time.time())))
    with fresh_process(clock=lambda: clock.now):
        yield clock
