import time
from types import SimpleNamespace

import pytest

from gcounter.testing import fresh_process
from tests.support.tap import Tap


@pytest.fixture(autouse=True)
def wall_clock():
    """Each test is a fresh process, whose writers do not upset the counts of RPCs by folding."""
    clock = SimpleNamespace(stopped_at=None)
    with fresh_process(clock=lambda: clock.stopped_at or time.time(), writers_fold=False):
        yield clock


@pytest.fixture
def tap(client):
    return Tap(client)


@pytest.fixture
def set_clock(wall_clock):
    """Stop the library's wall clock at a time. gRPC, NDB and the store keep the real one."""
    return lambda now: setattr(wall_clock, "stopped_at", now)
