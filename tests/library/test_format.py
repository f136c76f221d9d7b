"""Rows that a release has written must open in every later one. Never regenerate a fixture."""

import re
from datetime import date
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from google.cloud import ndb
from google.protobuf import json_format

import gcounter
from gcounter import Child, Counter
from gcounter._ndb import contexts, queries, rpc, tasklets
from gcounter._ndb.snapshots import Snapshot
from gcounter._ndb.wire import Mutation
from gcounter.testing import fresh_process
from tests.library.models import Town, tree

pytestmark = pytest.mark.usefixtures("context")


def store_fixture(name):
    mutations = []
    for line in (Path(__file__).parent / name).read_text("utf-8").splitlines():
        mutations.append(Mutation())
        contexts.current_partition().fill(
            json_format.Parse(line, mutations[-1].upsert).key.partition_id
        )
    tasklets.run(rpc.commit(contexts.current_partition(), mutations))


def test_format_1(set_clock):
    store_fixture("format_1.jsonl")
    set_clock(1_800_000_010)
    with gcounter.read_only():  # Registering the models would add a shard, for their misses.
        Counter.change_counter("loc:us", 4, idempotency_key="task-1")  # Its receipt is there.
        for shards in 1, 0:
            assert tree() == {"big": 2**70, "loc:us": 7, "loc:us:ca": 2, "loc:東京": -1}
            page = Counter.children("loc", order="name")
            assert page.items == [Child("loc:us", 7, True), Child("loc:東京", -1, False)]
            assert (page.total, page.sum) == (2, 6)
            history = Counter.history("loc:us", "minute")
            assert [point.value for point in history[-4:]] == [0, 3, 3, 7]
            assert gcounter.fold() == shards
    assert gcounter.recount(Town) == {"loc:us": (7, 0), "loc:us:ca": (2, 0), "loc:東京": (-1, 0)}


@pytest.mark.parametrize("has_model", [True, False], ids=["with its model", "with none"])
def test_the_aggregates_and_the_catalog_of_2_0_0(no_other_models, has_model):
    """The fixture has three tickets' counters but no entities, so any scan would give 0."""
    store_fixture("format_1_of_2_0.jsonl")
    with fresh_process():
        if has_model:

            class Ticket(gcounter.CountedModel):
                hall = gcounter.StringProperty("hall:%s")
                price, at = ndb.FloatProperty(), ndb.DateTimeProperty()

                takings = gcounter.Sum(
                    "takings",
                    of="price",
                    places=2,
                    by=["hall", gcounter.Day("at", tz=ZoneInfo("Asia/Tokyo"))],
                    where={"price >": 0},
                )
                mean = gcounter.Average("mean price", of="price", places=2, by="hall")
                prices = gcounter.Count("prices", by=[gcounter.Bands("price", [0, 10]), "price"])

        takings, mean, prices = map(gcounter.aggregate, ["takings", "mean price", "prices"])
        for _ in "pending", "folded":
            assert Counter.get_counts(["hall:a", "hall:b"]) == {"hall:a": 2, "hall:b": 1}
            assert list(takings.rows()) == [
                {"hall": "A", "at": date(2026, 3, 2), "result": Decimal("21.50")},
                {"hall": "B", "at": date(2026, 3, 2), "result": Decimal("4.00")},
            ]
            assert mean["A"].get() == Decimal("10.75")
            assert [(each.value, each.result) for each in prices[10].groups().items] == [(12.5, 1)]
            assert {each.state for each in gcounter.status() if each.kind == "Ticket"} == {"ready"}
            gcounter.fold()


def test_counters_can_be_rebuilt_after_their_kind_is_deleted():
    Town(co="us", reg="ca").put()
    gcounter.fold()
    ndb.delete_multi(ndb.Query(kind="GCounter").fetch(keys_only=True))
    gcounter.recount(Town, fix=True)
    assert tree() == {"loc:us": 1, "loc:us:ca": 1}
    assert (Counter.children("loc").total, Counter.children("loc").sum) == (1, 1)


def bodies(kind):
    """The JSON of a kind's rows. A version differs from run to run, so it is replaced."""
    query = queries.of_kind(kind)
    rows = Snapshot(contexts.current_partition()).query(query)
    texts = (row.entity.properties["data"].string_value for row in rows)
    return {re.sub(r'"follows":[1-9]\d*', '"follows":1', text) for text in texts}


def test_rows_are_written_exactly_as_2_0_0_wrote_them(set_clock):
    """So a rollback can read them."""
    set_clock(1_800_000_010)
    big = 10**40 - 1
    Counter.apply({'é"\n': big, "gone": 1})
    assert bodies("GCounter") == {
        f'{{"format":1,"deltas":{{"gone":1,"é\\"\\n":{big}}},"manual":[0,1],'
        '"opened":1800000010000,"reusable":true}'
    }
    gcounter.fold()
    set_clock(1_800_000_070)
    Counter.apply({'é"\n': big, "gone": -1})
    gcounter.fold(turn="me")

    def series(value, first, second):
        return (
            f'{{"value":{value},"minute":{{"30000000":{first},"30000001":{second}}},'
            f'"hour":{{"500000":{value}}},"day":{{"20833":{value}}}}}'
        )

    assert bodies("GCounter") == {
        f'{{"format":1,"name":"","count":{{"value":0}},"sum":{series(2 * big, big + 1, big - 1)},'
        '"children":1,"manual":false,"turn":["me",6,1800000070000],"follows":1}',
        f'{{"format":1,"name":"é\\"\\n","count":{series(2 * big, big, big)},"sum":{{"value":0}},'
        '"children":0,"manual":true,"follows":1}',
    }
    assert bodies("GCounterHistory") == {
        '{"format":1,"count":{"value":0,"minute":{"30000000":1,"30000001":-1}},'
        '"sum":{"value":0},"follows":0}'
    }
    assert Counter.get_count('é"\n') == 2 * big
