import pytest

import gcounter
from app.dashboard import live


@pytest.fixture(autouse=True)
def unshared_polls(monkeypatch):
    """Each request sees the store as it is, however soon it follows the last."""
    monkeypatch.setattr(live, "SHARE_SECONDS", 0)


@pytest.fixture
def apply(client):
    """Change counters and fold them, so that no task moves a stamp during the test."""

    def apply(actions):
        with client.context():
            gcounter.Counter.apply(actions)
            gcounter.fold()

    return apply
