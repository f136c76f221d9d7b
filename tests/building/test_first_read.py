"""A new declaration's first exact read includes the older entities, or raises."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter, NotReady
from gcounter._catalog import leases
from gcounter._ndb import contexts, tasklets
from tests.building.helpers import (
    revenue,
    rows,
    run_due_jobs,
    scanned,
    start_due_jobs,
    states,
    status_of,
    store_old,
    use,
    version,
)
from tests.support.tap import Tap

WHOLE = version(("plan", "city"), revenue=revenue())

READS = {
    "by name": (lambda _: Counter.get_count("plan:pro"), 30),
    "by names": (lambda _: Counter.get_counts(["x", "plan:pro"]), {"x": 0, "plan:pro": 30}),
    "by property": (lambda Member: Member.plan.get_count_async("pro").result(), 30),
    "page": (lambda _: Counter.children("city").total, 30),
    "iterator": (lambda _: len(list(Counter.iter_children("city"))), 30),
    "descendants": (lambda _: Counter.descendants("plan"), {"plan:pro": 30}),
    "history": (lambda _: Counter.history("plan:pro", "day")[-1].value, 30),
    "history of a sum": (lambda _: Counter.history("city", "day", of="sum")[-1].value, 30),
    "aggregate": (lambda Member: Member.revenue.get(), 150),
    "groups": (lambda Member: [g.result for g in Member.revenue.groups().items], [150]),
    "rank": (lambda Member: Member.revenue["free"].rank(), 2),
}
each_read = pytest.mark.parametrize(("read", "right"), READS.values(), ids=READS)


def forbid_writes(client):
    def intercept(name, request, send):
        if name == "commit":
            raise api.PermissionDenied("Missing or insufficient permissions.")
        return send(request)

    Tap(client, sees_catalog=True).intercept = intercept


def test_an_empty_kind_is_ready_with_no_scan(release, client):
    tap = Tap(client, sees_catalog=True)
    with release(WHOLE) as Member:
        Member(plan="pro", paid=3).put()
        assert set(states().values()) == {"ready"}
        assert (Counter.get_count("plan:pro"), Member.revenue.get(), scanned(tap)) == (1, 3, 0)


def test_after_the_first_call_each_is_one_rpc(release, client):
    with release(WHOLE) as Member:
        store_old(2)
        Member(plan="pro", paid=5).put()
        Counter.get_count("plan:pro")
        tap = Tap(client, sees_catalog=True)
        Member(plan="pro", paid=3).put()
        assert (Counter.get_count("plan:pro"), Member.revenue.get()) == (4, 18)
        assert tap.names() == ["commit", "run_query", "run_query"]


@each_read
def test_a_small_kind_is_counted_by_the_first_read(release, client, read, right):
    with release(WHOLE) as Member:
        store_old(31)
        ndb.Key(Member, "old-30").delete()
        tap = Tap(client)
        assert read(Member) == right
        assert (set(states().values()), gcounter.backlog().shards) == ({"ready"}, 1)
        assert [each(Member) for each, _ in READS.values()] == [r for _, r in READS.values()]
        assert scanned(tap) == 30


def test_small_is_up_to_5000_entities(release):
    with release(version()):
        store_old(5001)
        with pytest.raises(NotReady):
            Counter.get_count("plan:pro")
        ndb.Key("Member", "old-0").delete()
        assert Counter.get_count("plan:pro") == 5000


@each_read
def test_a_large_kind_raises_until_its_job_ends(release, tiny_limits, read, right):
    with release(WHOLE) as Member:
        store_old(30)
        with pytest.raises(NotReady, match=r"Nothing here is running.*gcounter build"):
            read(Member)
        assert run_due_jobs() == 1
        assert read(Member) == right


def test_not_ready_says_how_far_the_job_is(release, tiny_limits):
    with release(WHOLE) as Member:
        store_old(30)
        use()
        [worker] = start_due_jobs()
        worker.step(), worker.step()
        with pytest.raises(NotReady, match=r"'revenue'.*Member.*Scanning: \d+ of 31") as raised:
            Member.revenue.get()
        assert 0 < raised.value.progress.done < 30
        assert (status_of("revenue").state, status_of("revenue").progress) == (
            "building",
            raised.value.progress,
        )


def test_what_never_raises(release, tiny_limits):
    with release(WHOLE) as Member:
        store_old(30)
        Member(plan="pro", paid=1).put()
        gcounter.fold()
        assert [child.name for child in Counter.children().items] == ["plan"]
        assert Counter.get_count("plan:pro", exact=False) == Member.revenue.get(exact=False) == 1
        assert Counter.get_count("plan") == Counter.get_count("plan:pro:x") == 0
        assert Counter.children("elsewhere").total == 0
        assert gcounter.recount(fix=True)["plan:pro"] == (1, 31)
        assert Counter.get_count("plan:pro") == 31


def test_a_plain_models_counter_is_never_built(release):
    def declare():
        version(name="Guest")()
        return version(base=gcounter.Model)()

    with release(declare):
        store_old(3), store_old(3, "Guest")
        assert (Counter.get_count("plan:pro"), run_due_jobs()) == (0, 0)
        assert [(each.state, each.checked) for each in gcounter.status()] == [("ready", None)] * 2


def test_a_transaction_that_began_before_the_build_runs_again(release):
    with release(version()) as Member:
        store_old(3)
        seen = []

        def add_within_quota():
            seen.append(Counter.get_count("plan:pro"))
            return seen[-1] < 3 and Member(plan="pro").put()

        assert (ndb.transaction(add_within_quota), seen) == (False, [3])
        assert ndb.transaction(add_within_quota, retries=0) is False


def test_a_transaction_on_an_empty_kind_runs_once(release):
    with release(version()):
        assert ndb.transaction(lambda: Counter.get_count("plan:pro"), retries=0) == 0


def test_racing_first_reads_share_one_scan(release, client):
    def read(_):
        with client.context():
            return Counter.get_count("plan:pro")

    with release(version()), ThreadPoolExecutor(6) as pool:
        store_old(40)
        tap = Tap(client)
        assert (list(pool.map(read, range(6))), scanned(tap)) == ([40] * 6, 40)
        assert [f.result() for f in [Counter.get_count_async("plan:pro") for _ in "ab"]] == [40] * 2


def test_a_read_does_not_wait_long_for_a_build_that_is_held_up(release, timings):
    timings(small_job=0.2)
    with release(version()):
        store_old(4)
        use()
        [worker] = start_due_jobs()
        seen = []

        def elsewhere(progress):
            with ThreadPoolExecutor() as pool:
                seen.append(pool.submit(read, ndb.get_context().client).result())

        def read(client):
            with client.context():
                return Counter.get_count("plan:pro")

        worker.on_progress = elsewhere
        worker.step()
        assert set(seen) == {4}
        assert Counter.get_count("plan:pro") == 4


@each_read
def test_read_only_credentials_count_a_small_kind_in_memory(release, client, read, right):
    with release(WHOLE) as Member:
        store_old(30)
        forbid_writes(client)
        assert read(Member) == right


def test_read_only_credentials_on_a_large_kind(release, client, tiny_limits):
    with release(version()):
        store_old(30)
        forbid_writes(client)
        with pytest.raises(NotReady):
            Counter.get_count("plan:pro")
        assert gcounter.recount() == {"plan:pro": (0, 30)}


def test_nothing_is_written_inside_read_only(release, client):
    with release(version()), gcounter.read_only():
        store_old(3)
        tap = Tap(client, sees_catalog=True)
        assert (Counter.get_count("plan:pro"), states()) == (3, {"plan:%s": "building"})
        assert gcounter.recount() == {"plan:pro": (0, 3)}
        assert "commit" not in tap.names()


def test_the_switch_turns_automatic_jobs_off(release, monkeypatch):
    monkeypatch.setenv("GCOUNTER_JOBS", " Off")
    with release(version()):
        store_old(3)
        assert (Counter.get_count("plan:pro"), run_due_jobs()) == (3, 0)
        assert "plan:pro" not in str(rows("GCounter"))
        gcounter.recount(fix=True)
        assert states() == {"plan:%s": "ready"}


def test_a_save_that_cannot_read_the_catalog_raises(release, client, timings):
    def intercept(name, request, send):
        if "GCounterCatalog" in str(request):
            raise api.ServiceUnavailable("No.")
        return send(request)

    timings(failure_pause=0.0001)
    Tap(client, sees_catalog=True).intercept = intercept
    with release(version()) as Member:
        with pytest.raises(gcounter.StoreUnavailable, match="4 attempts"):
            Member(plan="pro").put()
        assert rows("Member") == []


def test_a_save_outlives_a_registration_that_fails(release, client):
    def intercept(name, request, send):
        if name == "commit" and "GCounterCatalog" in str(request):
            raise api.PermissionDenied("No.")
        return send(request)

    tap = Tap(client, sees_catalog=True)
    with release(version()) as Member:
        tap.intercept = intercept
        assert Member(plan="pro").put().get().plan == "pro"
    tap.intercept = lambda name, request, send: send(request)
    with release(version()):
        assert Counter.get_count("plan:pro") == 1


def test_a_save_outlives_a_note_that_fails_and_is_still_counted(release, client):
    def refuse(name, request, send):
        if name == "commit" and "GCounterCatalog" in str(request):
            raise api.PermissionDenied("No.")
        return send(request)

    with release(version()) as Member:
        Member(plan="pro").put()
    tap = Tap(client, sees_catalog=True)
    with release(WHOLE, is_other=True) as Member:
        tap.intercept = refuse
        Member(plan="pro").put()
        ndb.transaction(Member(plan="pro").put)
        reads = [call.request for call in tap.take() if call.name == "lookup"]
        assert sum(bool(read.read_options.transaction) for read in reads) == 2
        assert Counter.get_count("plan:pro") == 3


def test_a_process_with_no_models_knows_from_the_catalog(release, tiny_limits):
    with release(WHOLE):
        store_old(30)
        use()
    with release():
        for read in lambda: Counter.get_count("plan:pro"), gcounter.aggregate("revenue").get:
            with pytest.raises(NotReady, match="Nothing here is running"):
                read()
        run_due_jobs()
        assert Counter.get_count("plan:pro") == 30
        assert gcounter.aggregate("Revenue")["pro"].get() == 150


def test_a_manual_count_is_never_overwritten_by_a_build(release):
    with release():
        Counter.apply({"plan:pro": 7, "city:nowhere": 9})
    with release(WHOLE):
        store_old(2)
        assert Counter.get_counts(["city:nowhere", "city:c1"]) == {"city:nowhere": 9, "city:c1": 1}
        with pytest.raises(NotReady, match=r"change_counter has changed.*--fix"):
            Counter.get_count("plan:pro")
        assert (run_due_jobs(), status_of("plan:%s").drift) == (0, 1)
        assert gcounter.recount(fix=True) == {"plan:pro": (7, 2)}
        assert Counter.get_counts(["city:nowhere", "plan:pro"]) == {
            "city:nowhere": 9,
            "plan:pro": 2,
        }


def test_a_build_that_fails_says_why_and_is_tried_again_later(release, clock, tiny_limits):
    def declare():
        class Member(gcounter.CountedModel, ndb.PolyModel):
            plan = ndb.StringProperty()
            tier = gcounter.ComputedProperty(lambda member: member.plan, "tier:%s")

        return Member

    with release(declare) as Member:
        store_old(2, **{"class": ["Member", "Patron"]})
        with pytest.raises(NotReady, match="last job failed: This process lacks what 'tier:%s'"):
            Counter.get_count("tier:pro")
        assert run_due_jobs() == 0
        type("Patron", (Member,), {})
        clock.advance(minutes=15)
        assert (run_due_jobs(), Counter.get_count("tier:pro")) == (1, 2)
        assert status_of("tier:%s").state == "ready"


def test_a_cursor_from_before_the_build_still_counts_the_older_entities(release):
    with release(version(("city",))):
        store_old(4)
        with gcounter.read_only():
            first = Counter.children("city", order="name", limit=2)
        assert Counter.get_count("city:c0") == 1
        rest = Counter.children("city", order="name", cursor=first.cursor)
        assert ([child.name for child in rest.items], rest.total) == (["city:c2", "city:c3"], 4)


def test_a_transaction_that_has_read_the_parent_does_not_wait_on_its_own_lock(release, timings):
    timings(small_job=0.5)

    def read():
        return Counter.get_count("plan"), Counter.get_count("plan:pro")

    with release(version()), gcounter.time_limit(20):
        store_old(3)
        assert ndb.transaction(read) == (0, 3)
        use()
        assert states() == {"plan:%s": "ready"}


def test_a_process_with_no_models_waits_for_each_kind_that_feeds_a_counter(release, tiny_limits):
    with release(version()) as Member:
        Member(plan="pro").put()
        store_old(30, "Guest")
    with release(lambda: (version()(), version(name="Guest")())):
        use()
    with release(), pytest.raises(NotReady, match="Guest"):
        Counter.get_count("plan:pro")


def test_namespaces_share_one_copy_of_the_declarations(release, namespace):
    def declarations_seen(suffix):
        with ndb.get_context().new(namespace=namespace + suffix).use():
            use()
            lease = tasklets.run(leases.look_up(contexts.current_partition()))
        return [lease.rules, *(entry.data for entry in lease.view.entries.values())]

    with release(WHOLE):
        one, other = map(declarations_seen, ["-a", "-b"])
        assert list(map(id, one)) == list(map(id, other))


def test_a_read_lets_a_build_that_is_under_way_finish(release, client):
    """As when upkeep is the first to start it. Else each request would count the kind as well."""
    has_begun, looks = threading.Event(), threading.Semaphore(0)

    def build():
        with client.context():
            worker.step()

    def wait_for_the_read(progress):
        if not has_begun.is_set():
            has_begun.set()
            assert all(looks.acquire(timeout=3) for _ in range(4))

    def note_looks(name, request, send):
        if threading.current_thread().name == "gcounter-build" and "GCounterJob" in str(request):
            looks.release()
        return send(request)

    with release(version()), ThreadPoolExecutor() as pool:
        store_old(4)
        use()
        [worker], tap = start_due_jobs(), Tap(client)
        worker.on_progress, tap.intercept = wait_for_the_read, note_looks
        building = pool.submit(build)
        assert has_begun.wait(30)
        assert Counter.get_count("plan:pro") == 4
        building.result()
        assert scanned(tap) == 4


def test_a_save_to_many_namespaces_reads_their_catalogs_together(release, client, namespace):
    with release(version()) as Member:
        tap = Tap(client, sees_catalog=True)
        ndb.put_multi(Member(namespace=namespace + suffix) for suffix in "abc")
        assert tap.names()[:4] == ["lookup", "lookup", "lookup", "run_query"]
