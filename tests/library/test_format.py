"""Rows that a release has written must open in every later one. Never regenerate the fixture."""

from pathlib import Path

import pytest
from google.cloud import ndb
from google.protobuf import json_format

import gcounter
from gcounter import Child, Counter
from gcounter._ndb import contexts, rpc, tasklets
from gcounter._ndb.wire import Mutation
from tests.library.models import Town, tree

pytestmark = pytest.mark.usefixtures("context")


def test_format_1(set_clock):
    mutations = []
    for line in (Path(__file__).parent / "format_1.jsonl").read_text("utf-8").splitlines():
        mutations.append(Mutation())
        contexts.current_partition().fill(
            json_format.Parse(line, mutations[-1].upsert).key.partition_id
        )
    tasklets.run(rpc.commit(contexts.current_partition(), mutations))

    set_clock(1_800_000_010)
    Counter.change_counter("loc:us", 4, idempotency_key="task-1")  # Its receipt is there.
    for shards in 1, 0:
        assert tree() == {"big": 2**70, "loc:us": 7, "loc:us:ca": 2, "loc:東京": -1}
        page = Counter.children("loc", order="name")
        assert page.items == [Child("loc:us", 7, True), Child("loc:東京", -1, False)]
        assert (page.total, page.sum) == (2, 6)
        assert [point.value for point in Counter.history("loc:us", "minute")[-4:]] == [0, 3, 3, 7]
        assert gcounter.fold() == shards
    assert gcounter.recount(Town) == {"loc:us": (7, 0), "loc:us:ca": (2, 0), "loc:東京": (-1, 0)}


def test_counters_can_be_rebuilt_after_their_kind_is_deleted():
    Town(co="us", reg="ca").put()
    gcounter.fold()
    ndb.delete_multi(ndb.Query(kind="GCounter").fetch(keys_only=True))
    gcounter.recount(Town, fix=True)
    assert tree() == {"loc:us": 1, "loc:us:ca": 1}
    assert (Counter.children("loc").total, Counter.children("loc").sum) == (1, 1)
