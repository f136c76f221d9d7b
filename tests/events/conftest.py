import pytest

from tests.building.conftest import clock, command, release, tiny_limits
from tests.support.tap import Tap

__all__ = ["clock", "command", "release", "tiny_limits"]


@pytest.fixture
def tap(client):
    return Tap(client)
