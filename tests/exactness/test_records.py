"""Records: what they can hold, and the times that Datastore gives them."""

import msgspec
import pytest

from gcounter._ndb import contexts, tasklets
from gcounter._ndb.snapshots import Snapshot
from gcounter._storage import records
from gcounter._storage.records import Overtaken, Record
from gcounter.testing import fresh_process
from tests.support.faults import deliver, lose_reply, lose_request, on

pytestmark = pytest.mark.usefixtures("tap")


class Note(msgspec.Struct, omit_defaults=True):
    number: int = 0
    unparsed: list[msgspec.Raw] = []


def new(note):
    return Record(contexts.current_partition().key("Note", "note"), note)


def reread(record):
    [found] = tasklets.run(records.read(Snapshot(record.partition), [record.key], Note))
    return found


@pytest.mark.parametrize(
    "note", [Note(), Note(-(10**45) - 1, [msgspec.Raw('{"later": [1e999, "東京"]}'.encode())])]
)
def test_a_value_comes_back_as_it_was_saved(note):
    record = new(note)
    tasklets.run(records.save([record]))
    assert reread(record).value == note


@pytest.mark.parametrize("fault", [deliver, lose_request, lose_reply])
def test_times_are_datastores(tap, fault):
    record = new(Note(1))
    tap.intercept = on("commit", fault)
    with fresh_process(clock=lambda: 0.0):
        tasklets.run(records.save([record]))
        first = reread(record)
        assert 1e9 < record.read_at == record.updated == first.updated <= first.read_at < 1e10

        tasklets.run(records.save([Record(record.partition.key("Note", "other"), Note())]))
        second = reread(record)
        assert second.updated == first.updated < second.read_at

        tasklets.run(records.save([record]))  # Unchanged, as when a lease is renewed.
        assert reread(record).updated == record.updated > first.updated
    with pytest.raises(Overtaken):
        tasklets.run(records.save([first]))
