"""What the catalog costs: RPCs, billed operations, scans, threads and room."""

import dataclasses
import threading

import pytest
from google.cloud import ndb

import gcounter
from benchmarks.wire import Meter
from gcounter import Counter, NotReady
from gcounter._catalog import leases
from gcounter._maintenance import scheduler
from gcounter._ndb import contexts
from gcounter._process import process
from gcounter._storage.drafts import KeyPool
from gcounter._timings import MINUTE
from gcounter.tasks import start_upkeep
from gcounter.testing import fresh_process
from tests.simulation.instances import Instance
from tests.simulation.releases import ModelSpec, Release
from tests.simulation.scenes import call, put, read, start
from tests.support.tap import Tap

A_DEPLOY = [MINUTE, 15 * MINUTE, MINUTE, MINUTE]


def change_timings(world, **changes):
    world.timings = dataclasses.replace(world.timings, **changes)


def record_waits(world):
    """Gives a list, which gets the name of each RPC that is not made by background work."""
    names, deliver = [], world.network.meddle

    def meddle(name, request):
        names.extend([] if Instance.current.scheduler.is_working else [name])
        return deliver(name, request)

    world.network.meddle = meddle
    return names


def run_upkeep(world, instances, *pauses):
    for seconds in pauses:
        world.network.advance(seconds)
        for instance in instances:
            world.work(instance)


# Saves and reads


@pytest.mark.parametrize("number", [1, 3])
def test_a_busy_process_waits_for_one_rpc_while_its_lease_and_note_are_renewed(world, number):
    busy = [start(world, Member="plan:%s") for _ in range(number)]
    for instance in busy:
        put(world, instance)
    waits = record_waits(world)
    for saved in range(1, 45):
        world.network.advance(9)
        for instance in busy:
            call(world, instance, instance.classes["Member"](plan="new", paid=1).put)
            world.work(instance)
        assert call(world, busy[0], lambda: Counter.get_count("plan:new")) == saved * number
    assert waits == (["commit"] * number + ["run_query"]) * 44


@pytest.mark.parametrize("pause", [0, 60 * MINUTE])
def test_a_read_at_rest_is_one_row(world, pause):
    instance = start(world, Member="plan:%s revenue")
    put(world, instance)
    call(world, instance, gcounter.fold)
    world.network.advance(pause)
    meter, revenue = Meter(world.client), instance.classes["Member"].revenue
    for ask in lambda: Counter.get_count("plan:pro"), revenue.get:
        assert (call(world, instance, ask), meter.take()) == (1, {"rpcs": 1, "reads": 1})


@pytest.mark.parametrize(
    ("pause", "rpcs", "reads", "writes"),
    [
        pytest.param(5, ["commit"], 0, 2, id="the entity and its shard"),
        pytest.param(21, ["lookup", "commit"], 1, 2, id="and the catalog's lookup"),
        pytest.param(5 * MINUTE, ["lookup", "commit", "commit"], 1, 4, id="and the note"),
    ],
)
def test_a_save_after_a_pause(world, pause, rpcs, reads, writes):
    instance = start(world, Member="plan:%s")
    put(world, instance)
    world.network.advance(pause)
    waits, meter = record_waits(world), Meter(world.client)
    call(world, instance, instance.classes["Member"](plan="pro", paid=1).put)
    usage = meter.take()
    assert (waits, usage["rpcs"]) == (rpcs, len(rpcs))
    assert (usage["reads"], usage["writes"]) == (reads, writes)


def test_the_first_save_of_a_process_reads_three_rows_and_notes_it(world):
    put(world, start(world, Member="plan:%s"))
    instance, meter = start(world, Member="plan:%s"), Meter(world.client)
    call(world, instance, instance.classes["Member"](plan="pro", paid=1).put)
    assert +meter.take() == {"rpcs": 3, "reads": 3, "writes": 4}


@pytest.mark.parametrize("kind", ["Member", "Guest"])
@pytest.mark.parametrize("first_rpc", ["lookup", "run_query"])
def test_the_catalogs_lookup_starts_with_the_contexts_first_read(world, kind, first_rpc):
    instance = start(world, Member="plan:%s", Guest="")
    put(world, instance)
    world.network.advance(21)
    waits, model = record_waits(world), instance.classes[kind]

    def request():
        model.get_by_id("b") if first_rpc == "lookup" else model.query().fetch()
        assert waits == [first_rpc, "lookup"]
        return instance.classes["Member"](plan="pro", paid=1).put()

    assert call(world, instance, request)
    assert waits == [first_rpc, "lookup", "commit"]


# Scans


@pytest.mark.slow("local")
def test_50_instances_share_one_scan_and_a_rollback_needs_none(world):
    change_timings(world, small_kind=5)
    world.upkeep_rate = 1
    old = start(world, Member="plan:%s")
    for number in range(12):
        put(world, old, id_=f"m{number}")
    run_upkeep(world, [old], *A_DEPLOY)  # A kind's first declaration is checked once.
    put(world, old)
    world.network.scanned, deliver = 0, world.network.meddle

    new = [start(world, Member="revenue") for _ in range(50)]
    assert set().union(*(read(world, instance) for instance in new)) == {"not ready"}
    waiting = list(new)

    def meddle(name, request):
        """Another instance's upkeep comes between any two RPCs."""
        reply = deliver(name, request)
        if waiting and world.network.now > ready_at and Instance.current is new[0]:
            world.work(waiting.pop())
        return reply

    world.network.meddle, ready_at = meddle, world.network.now + 50
    run_upkeep(world, new, 51, 20)
    assert set().union(*(read(world, instance) for instance in new)) == {"stored"}
    assert world.network.scanned == 13

    put(world, new[0], id_="during")
    run_upkeep(world, new[:2], *A_DEPLOY)
    rolled_back = start(world, Member="plan:%s")
    assert read(world, rolled_back) == {"stored"}
    run_upkeep(world, [rolled_back], *A_DEPLOY)
    assert world.network.scanned == 13


# A full catalog


@pytest.mark.parametrize("small_kind", [0, 5000])
def test_a_full_catalog_refuses_only_the_declaration_that_does_not_fit(world, small_kind):
    change_timings(world, catalog_bytes=1200, small_kind=small_kind)
    put(world, start(world, Member="plan:%s"))
    new = start(world, Member="plan:%s revenue")
    assert put(world, new, id_="b")
    for refused in new.classes["Member"].revenue.get, gcounter.build:
        with pytest.raises(NotReady, match="catalog of this namespace is full, so 'revenue' is"):
            call(world, new, refused)
    assert call(world, new, lambda: Counter.get_count("plan:pro")) == 2
    states = {each.name: each.state for each in call(world, new, gcounter.status)}
    assert (states, world.network.scans) == ({"plan:%s": "ready", "revenue": "undeclared"}, 0)


@pytest.mark.parametrize(("seconds_apart", "upkeep"), [(70, False), (20 * MINUTE, True)])
def test_unused_versions_do_not_fill_the_catalog(world, seconds_apart, upkeep):
    change_timings(world, catalog_bytes=4000)
    for version in range(1, 9):
        release = Release((ModelSpec("Member", frozenset(["revenue"]), over=version),))
        instance = world.start(release, upkeep)
        put(world, instance)
        assert read(world, instance) <= {"stored", "scanned"}
        for _ in range(2):
            world.network.advance(seconds_apart)
            put(world, instance)
            world.work(instance)
        world.stop(instance)


# Many namespaces, and real threads


@pytest.fixture
def member():
    with fresh_process():

        class Subscriber(gcounter.CountedModel):
            plan = gcounter.StringProperty("subscribed:%s")

        yield Subscriber


def test_a_tenant_keeps_its_lease_and_its_shard_while_10_000_others_are_served(member, client):
    now = process.clock()
    process.clock, process.monotonic = lambda: now, lambda: 0
    with client.context():
        member(plan="pro").put()
        home = contexts.current_partition()
        for number in range(10_000):
            tenant = home._replace(namespace=f"tenant-{number}")
            assert leases.cached(tenant) is None
            KeyPool.of(tenant)
        tap = Tap(client, sees_catalog=True)
        member(plan="pro").put()
        assert tap.names() == ["commit"]
        assert gcounter.fold() == 1


def test_a_save_to_many_new_namespaces_starts_few_threads(member, client, namespace):
    def count_threads(name, request, send):
        seen.append(sum(each.name.startswith("gcounter") for each in threading.enumerate()))
        return send(request)

    seen, names = [], [f"{namespace}-{number}" for number in range(20)]
    earlier = sum(each.name.startswith("gcounter") for each in threading.enumerate())
    Tap(client, sees_catalog=True).intercept = count_threads
    process.timings = dataclasses.replace(process.timings, fold_delay=0)
    upkeep = start_upkeep(client)
    with client.context():
        ndb.put_multi([member(namespace=name, plan="pro") for name in names])
    scheduler.drain()
    upkeep.close()
    assert 0 < max(seen) - earlier <= sum(lane.value for lane in scheduler.Lane)
    with client.context(namespace=names[-1]):
        assert Counter.get_count("subscribed:pro") == 1


def test_get_async_leaves_the_event_loop_free_while_a_new_declaration_is_built(member, client):
    is_building, may_go_on = threading.Event(), threading.Event()

    def hold_the_build(name, request, send):
        if threading.current_thread().name == "gcounter-build":
            is_building.set()
            assert may_go_on.wait(30)
        return send(request)

    with client.context(cache_policy=False):
        key = member(plan="pro").put()

        class Subscriber(gcounter.CountedModel):
            everyone = gcounter.Count("everyone")

        Tap(client).intercept = hold_the_build
        answer = Subscriber.everyone.get_async()
        while not (is_building.is_set() or answer.done()):
            ndb.sleep(0.001).wait()
        assert key.get() and not answer.done()
        may_go_on.set()
        assert answer.result() == 1
