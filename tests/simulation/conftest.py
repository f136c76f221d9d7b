import pytest

from gcounter._timings import Timings
from tests.simulation.world import World


@pytest.fixture
def world(store_name):
    """The simulation with no faults and no upkeep, for a test that takes each step itself."""
    world = World(0, store_has_locks=store_name == "emulator")
    world.upkeep_rate, world.most_instances, world.timings = 0, 100, Timings(failure_pause=1e-6)
    with world.patches():
        yield world
    world.check()
