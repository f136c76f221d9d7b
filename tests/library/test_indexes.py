"""No query of the library needs a composite index.

The calls below run on the store under test, and each query that they send is sent again to Google's
older emulator, which is the one that checks. To cover a new query, add the call that makes it.
"""

import copy
from datetime import date

import grpc
import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter
from tests.localstore.rpc import KEY, connected, refused
from tests.support import emulator, require

pytestmark = pytest.mark.slow(store="local")


def use_the_library():
    class Place(gcounter.CountedModel):
        co = gcounter.StringProperty("loc:%s")
        city = gcounter.StringProperty("loc:<co>:%s")
        size = ndb.IntegerProperty()
        founded = ndb.DateProperty(default=date(2020, 5, 5))

        sizes = gcounter.Count("town_sizes", by=["co", "size"])
        growth = gcounter.Average("growth", of="size", by=gcounter.Day("founded"))

    ndb.put_multi([Place(co=f"c{n % 3}", city=f"city {n}", size=n) for n in range(40)])
    Counter.apply({"views": 1}, idempotency_key="once")
    for _ in ["with pending shards", "and folded"]:
        Counter.get_count("loc:c1")
        Counter.get_counts(["loc:c1", "loc:c2"])
        Counter.get_counts([f"loc:c0:city-{n}" for n in range(200)])
        Counter.history("loc:c1", "hour")
        ndb.transaction(lambda: Counter.get_count("loc:c1"))
        for order in ["count", "name"]:
            for prefix in ["", "city"]:
                options = {"order": order, "prefix": prefix, "limit": 2}
                page = Counter.children("loc:c1", **options)
                Counter.children("loc:c1", cursor=page.cursor, **options)
        for group in [Place.sizes["c1"], Place.growth]:
            for order in ["result", "value"]:
                for reverse in [False, True]:
                    group.groups(order=order, reverse=reverse, limit=2)
        Place.sizes["c1"].rank()
        Place.sizes["c1"].between(3, 20)
        Place.sizes["c1"].percentile(50)
        Place.growth.between(date(2019, 3, 3), None)
        gcounter.backlog()
        gcounter.backlog("loc:c1")
        gcounter.recount(Place, retired=["old:%s"], fix=True)
        gcounter.fold()
    gcounter.doctor()


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    require(emulator.installed("datastore"), "Google's older Datastore emulator")
    folder = tmp_path_factory.mktemp("emulator")
    with emulator.requiring_indexes(folder) as host, connected(host) as db:
        yield db


def replayable(call):
    """A call's query, as the older emulator can take it. The indexes that it needs are the same.

    That emulator has no COUNT, which scans what its query would, and no IN, which scans once for
    each value as = would.
    """
    request = type(call.request).pb(call.request)
    query = request.query if call.name == "run_query" else request.aggregation_query.nested_query
    query.ClearField("start_cursor")
    for node in [query.filter, *query.filter.composite_filter.filters]:
        condition = node.property_filter
        if condition.op == condition.IN:
            first = copy.deepcopy(condition.value.array_value.values[0])
            condition.op = condition.EQUAL
            condition.value.CopyFrom(first)
    return {"partition_id": request.partition_id, "query": query}


def test_every_query_of_the_library_is_served_by_built_in_indexes(strict, context, tap):
    use_the_library()
    calls = [call for call in tap.take() if call.name.startswith("run_")]
    assert {call.name for call in calls} == {"run_query", "run_aggregation_query"}
    for request in map(replayable, calls):
        try:
            strict.call("RunQuery", **request)
        except grpc.RpcError as error:
            pytest.fail(f"{error.details()}\n{request['query']}")


def test_a_kind_can_be_split_by_built_in_indexes(strict):
    strict.query(order=["__scatter__"], select=[KEY])
    strict.query((KEY, ">=", strict.key(1)), (KEY, "<", strict.key(9)))


def test_the_emulator_does_refuse_what_needs_a_composite_index(strict):
    with refused("FAILED_PRECONDITION", "index"):
        strict.query(("a", "=", 1), order=["b"])
