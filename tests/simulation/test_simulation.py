"""A short run of the simulation in `world.py`. `make soak` has a long one."""

import collections
from secrets import token_hex

import pytest

from gcounter._catalog.catalog import Catalog
from gcounter._catalog.entries import Entry
from gcounter._catalog.leases import Lease
from gcounter._ndb.wire import Partition
from gcounter._storage import receipts
from tests.simulation.world import Violation, simulate

STEPS = 20


def test_every_read_is_right_or_not_ready_and_all_settle(store_name):
    """Any change in the RPCs changes a seed's course, so it runs until all this has been seen."""
    at_least = {
        "reads stored": 200,
        "reads scanned": 10,
        "reads not ready": 20,
        "reads during a conflict": 5,
        "reads after a miss": 5,
        "reads after a drop": 5,
        "reads of events": 20,
        "reads that keep deleted": 20,
        "interruptions": 10,
        "late commits": 10,
        "kills": 3,
    }
    unseen = collections.Counter(at_least)
    for seed in range(40):
        unseen -= simulate(seed, STEPS, store_has_locks=store_name == "emulator")
        if seed >= 7 and not unseen:
            break
    assert unseen == {}


@pytest.mark.slow("local")
@pytest.mark.parametrize(
    ("owner", "name", "without_it"),
    [
        pytest.param(Entry, "known_at", property(lambda entry: entry.changed_at), id="the wait"),
        pytest.param(Lease, "misses", lambda lease, missed, writes: {}, id="the miss"),
        pytest.param(Catalog, "covers_this_writer", lambda catalog, now: True, id="the note"),
        pytest.param(Lease, "undone_by_delete", lambda lease, counts: counts, id="the kept share"),
        pytest.param(
            receipts,
            "key_of_event",
            lambda key: receipts.key(Partition.of(key), token_hex(), []),
            id="the receipt",
        ),
    ],
)
def test_it_finds_a_wrong_count_when_a_rule_is_taken_out(monkeypatch, owner, name, without_it):
    monkeypatch.setattr(owner, name, without_it)
    with pytest.raises(Violation, match=r"Wrong read|found drift|writes past the library"):
        for seed in range(103, 200):  # Any start will do. From here, the search is short.
            simulate(seed, STEPS)
