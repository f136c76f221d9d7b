from types import SimpleNamespace

import pytest

import gcounter
from app.dashboard import history, live


@pytest.fixture(autouse=True)
def unshared_polls(monkeypatch):
    """Each request sees the store as it is, however soon it follows the last."""
    monkeypatch.setattr(live, "SHARE_SECONDS", 0)


@pytest.fixture(autouse=True)
def still_charts(monkeypatch):
    """No chart moves on because a minute happens to end during the test."""
    monkeypatch.setattr(history, "time", SimpleNamespace(time=lambda: 0))


@pytest.fixture
def apply(client):
    """Change counters and fold them, so that no task moves a stamp during the test."""

    def apply(actions):
        with client.context():
            gcounter.Counter.apply(actions)
            gcounter.fold()

    return apply
