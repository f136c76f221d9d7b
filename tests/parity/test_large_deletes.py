"""Deleting large entities reads them a few at a time."""

from types import SimpleNamespace

import pytest
from google.cloud import ndb

import gcounter
from tests.parity.helpers import ThreadTap

ENTITIES, ENTITY_BYTES = 240, 200_000
MAX_BYTES_IN_FLIGHT = 20_000_000


class LookupScales(ThreadTap):
    """Weighs the entities that have been asked for, until the client takes up the reply.

    A store may defer some of them, but need not, so each counts in full.
    """

    def __init__(self, client):
        super().__init__(client)
        self.in_flight, self.peak = {}, 0

    @property
    def lookup(self):
        send = self.__getattr__("lookup").future

        def future(request, **options):
            outcome = send(request, **options)
            self.take()
            self.in_flight[outcome] = len(request.keys) * ENTITY_BYTES
            self.peak = max(self.peak, sum(self.in_flight.values()))
            result = outcome.result

            def taken_up():
                self.in_flight.pop(outcome, None)
                return result()

            outcome.result = taken_up
            return outcome

        return SimpleNamespace(future=future)


@pytest.mark.slow(store="emulator")  # The local store would cut its replies anyway.
@pytest.mark.parametrize("batches", [1, 8])
def test_few_large_entities_are_in_flight_at_once(client, batches):
    class Scan(gcounter.CountedModel):
        kept = gcounter.BooleanProperty("scans", default=True)
        image = ndb.BlobProperty()

    keys = []
    with client.context(cache_policy=False):
        while len(keys) < ENTITIES:
            keys += ndb.put_multi([Scan(image=bytes(ENTITY_BYTES)) for _ in range(15)])

    scales = LookupScales(client)
    with client.context():
        # NDB makes a batch for each set of options, as it does for each 500 keys.
        for n in range(batches):
            ndb.delete_multi_async(keys[n::batches], retries=3 + n)

    assert 0 < scales.peak <= MAX_BYTES_IN_FLIGHT
    with client.context():
        assert Scan.query().fetch(keys_only=True) == []
        assert Scan.kept.get_count() == 0
