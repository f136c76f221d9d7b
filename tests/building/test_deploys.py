"""Versions that come, overlap and go, by a test clock."""

import contextlib
import json
import secrets
import threading

import pytest
from gcounter._ready import errands
from google.cloud import ndb

import gcounter
from gcounter import Counter, NotReady
from gcounter._jobs import automatic
from gcounter._storage.layout import digest
from gcounter._storage.tree import nodes_of
from tests.building.helpers import (
    revenue,
    rows,
    run_due_jobs,
    scanned,
    states,
    status_of,
    store_old,
    use,
    version,
)
from tests.exactness.models import put_raw
from tests.support.tap import Tap


def minutes_with_a_job(clock, minutes, step=5, each_time=lambda: None):
    """Use the namespace for a while, with upkeep."""
    found = []
    for minute in range(step, minutes + 1, step):
        clock.advance(minutes=step)
        each_time()
        use()
        found += [minute] * run_due_jobs()
    return found


@pytest.fixture
def with_upkeep(release):
    """As `release`, but the test runs the due jobs itself."""

    @contextlib.contextmanager
    def start(declare):
        with release(declare) as declared:
            automatic.on_work(lambda partition: lambda seconds: None)
            yield declared

    return start


def test_checks_come_at_doubling_intervals_until_one_finds_nothing(with_upkeep, clock):
    late = list(range(8))

    def old_instance_writes():
        if late:
            store_old(1, prefix=f"late-{late.pop()}")

    with with_upkeep(version()):
        assert Counter.get_count("plan:pro") == 0
        assert minutes_with_a_job(clock, 300, each_time=old_instance_writes) == [15, 45, 105]
        assert (Counter.get_count("plan:pro"), status_of("plan:%s").drift) == (8, 0)
        assert status_of("plan:%s").checked.timestamp() == pytest.approx(clock.now - 195 * 60)


def test_with_no_upkeep_a_small_kind_is_still_checked(release, clock):
    with release(version()):
        use()
        store_old(2)
        clock.advance(minutes=15)
        use()
        assert Counter.get_count("plan:pro") == 2


def test_a_fix_by_hand_does_not_cancel_the_later_check(with_upkeep, clock):
    with with_upkeep(version()):
        use()
        store_old(1)
        gcounter.recount(fix=True)
        assert minutes_with_a_job(clock, 60) == [15]


def test_a_changed_aggregate_is_new_and_the_old_version_stays_ready(release, tiny_limits):
    old, new = version(revenue=revenue()), version(revenue=revenue(where={"city": "c1"}))
    with release(old) as Member:
        ndb.put_multi(Member(plan="pro", city=f"c{n % 3}", paid=1) for n in range(30))
    with release(new) as Member:
        assert Counter.get_count("plan:pro") == 30
        with pytest.raises(NotReady):
            Member.revenue.get()
        with release(old) as Earlier:
            assert Earlier.revenue.get() == 30
        with release():
            assert gcounter.aggregate("revenue").get() == 30
        run_due_jobs()
        assert Member.revenue.get() == 10
    with release(old) as Member:
        assert Member.revenue.get() == 30


def test_a_changed_default_is_a_conflict_until_one_version_is_left(with_upkeep, clock):
    old, new = version(default="free"), version(default="trial")
    with with_upkeep(old):
        put_raw("Member", {"bare": {}})
        assert Counter.get_count("plan:free") == 1
    for _ in range(6):
        for each in new, old:
            with with_upkeep(each):
                assert minutes_with_a_job(clock, 3, step=3) == []
                assert [each.state for each in gcounter.status()] == ["conflict"] * 2
                assert Counter.descendants("plan") == {"plan:free": 1}
    with with_upkeep(new):
        assert minutes_with_a_job(clock, 15) == [15]
        assert Counter.descendants("plan") == {"plan:trial": 1}
        assert [each.state for each in gcounter.status()] == ["ready"]
    with with_upkeep(old):  # A rollback.
        use()
        assert minutes_with_a_job(clock, 15) == [15]
        assert Counter.descendants("plan") == {"plan:free": 1}


@pytest.mark.parametrize("change", [{"slug": False}, {"slug": str.upper}, {"default": "x"}])
def test_what_makes_a_template_another_version(release, change):
    def declare(**options):
        return version((), plan=lambda: gcounter.StringProperty("plan:%s", **options))

    for each, expected in (declare(), 1), (declare(required=True), 1), (declare(**change), 2):
        with release(each):
            use()
            assert len(gcounter.status()) == expected


def test_a_counter_that_moves_to_another_property(with_upkeep, clock):
    moved = version((), city=lambda: gcounter.StringProperty("plan:%s"))
    with with_upkeep(version()) as Member:
        Member(plan="pro", city="oslo").put()
    with with_upkeep(moved):
        assert (Counter.descendants("plan"), run_due_jobs()) == ({"plan:oslo": 1}, 0)
        with with_upkeep(version()):
            assert Counter.descendants("plan") == {"plan:pro": 1}
        assert minutes_with_a_job(clock, 15) == [15]
        assert Counter.get_count("plan:oslo", exact=False) == 1
    with with_upkeep(version()):
        assert Counter.descendants("plan") == {"plan:pro": 1}


def test_a_forgotten_worker_brings_one_check_a_day(with_upkeep, clock):
    app, worker, jobs = version(("plan", "city")), version(), []
    with with_upkeep(app):
        use()
        assert minutes_with_a_job(clock, 30) == [15]
    for hour in range(0, 60, 4):
        with with_upkeep(worker) as Member:
            Member(plan="pro", city="oslo").put()
        clock.advance(minutes=240)
        with with_upkeep(app):
            use()
            jobs += [hour] * run_due_jobs()
    assert jobs == [0, 24, 48]
    clock.advance(days=1)
    with with_upkeep(app):
        use(), run_due_jobs()
        assert Counter.get_count("city:oslo") == 15
        assert minutes_with_a_job(clock, 3 * 24 * 60, step=600) == []


def test_an_undeclared_aggregate_goes_after_a_week_and_a_template_stays(with_upkeep, clock):
    with with_upkeep(version(("plan", "city"), revenue=revenue())) as Member:
        Member(plan="pro", city="oslo", paid=5).put()
    with with_upkeep(version()):
        use()
        minutes_with_a_job(clock, 23 * 60, step=60)
        assert set(states().values()) == {"ready"}
        minutes_with_a_job(clock, 60, step=60)
        assert states() == {"plan:%s": "ready", "city:%s": "undeclared", "revenue": "undeclared"}
        with pytest.raises(NotReady, match="no longer declared"):
            gcounter.aggregate("revenue").get()
        assert minutes_with_a_job(clock, 8 * 24 * 60, step=24 * 60) == [7 * 24 * 60]
        assert states() == {"plan:%s": "ready", "city:%s": "undeclared"}
        assert "revenue" not in str(rows("GCounter"))
        assert Counter.get_count("city:oslo") == 1
        status_of("city:%s").purge()
        assert (states(), Counter.descendants()) == ({"plan:%s": "ready"}, {"plan:pro": 1})


def test_an_undeclared_one_is_built_again_when_it_returns(release, clock):
    with release(version(("plan", "city"))) as Member:
        Member(id=1, city="oslo").put()
    with release(version()) as Member:
        Member(id=1, city="rome").put()
        clock.advance(days=1)
        use()
    with release(version(("plan", "city"))):
        assert Counter.descendants("city") == {"city:rome": 1}


def test_neither_idleness_nor_a_dashboard_undeclares(release, clock):
    with release(version()):
        use()
    with release():
        for _ in range(3):
            clock.advance(days=30)
            use()
        assert states() == {"plan:%s": "ready"}


def test_a_laptops_declaration_stops_no_other_reads(release, tiny_limits):
    with release(version()) as Member:
        ndb.put_multi(Member(plan="pro") for _ in range(30))
    with release(version(city=lambda: gcounter.StringProperty("plan:%s"))):
        use()
    with release(version()):
        assert Counter.get_count("plan:pro") == 30


def test_a_store_of_1_0_0_is_taken_as_ready(with_upkeep, client, clock, tiny_limits):
    with with_upkeep(version(("plan", "city"))):
        store_old(30)
        store_shard_of_1_0({"plan:pro": 29})
        tap = Tap(client, sees_catalog=True)
        assert (Counter.get_count("plan:pro"), scanned(tap)) == (29, 0)
        assert states() == {"plan:%s": "ready", "city:%s": "building"}
        minutes_with_a_job(clock, 60)
        assert (status_of("plan:%s").checked, Counter.get_count("plan:pro")) == (None, 29)
    with with_upkeep(version()):
        gcounter.fold()
        use()
    with with_upkeep(version((), city=lambda: gcounter.StringProperty("city:%s"))):
        use()
    with with_upkeep(version(("plan", "city"))):
        assert minutes_with_a_job(clock, 15) == [15]
        assert (status_of("plan:%s").drift, Counter.get_count("plan:pro")) == (1, 29)
        assert gcounter.recount(fix=True) == {"plan:pro": (29, 30)}


def test_a_damaged_catalog_starts_afresh(release):
    with release(version()) as Member:
        Member(plan="pro").put()
        put_raw("GCounterCatalog", {"catalog": {"data": "{"}})
    with release(version()):
        assert (Counter.get_count("plan:pro"), states()) == (1, {"plan:%s": "ready"})


def test_a_rollback_to_a_model_with_no_counter_brings_a_check(with_upkeep, clock):
    def before():
        return version(())(), version(("city",), name="Guest")()

    def after():
        return version()(), version(("city",), name="Guest")()

    with with_upkeep(after):
        use()
        assert minutes_with_a_job(clock, 30) == [15, 15]
    with with_upkeep(before) as (Member, Guest):
        ndb.put_multi([Member(plan="pro"), Guest(city="oslo")])
    with with_upkeep(after):
        assert minutes_with_a_job(clock, 30) == [15]
        assert Counter.get_count("plan:pro") == 1


def store_shard_of_1_0(deltas):
    nodes = [digest(name) for name in nodes_of(deltas) | {""}]
    data = json.dumps({"format": 1, "deltas": deltas})
    name = f"shard-{secrets.token_hex(8)}-1700000000000-sealed"
    put_raw("GCounter", {name: {"nodes": nodes, "data": data}})


def test_a_deleted_older_entity_is_made_up_for_though_1_0_0_has_folded(release, tiny_limits):
    with release(version(("city",))):
        store_old(30)
        use()
        store_shard_of_1_0({"city:gone": -1, "city:views": 5})
        run_due_jobs()
        assert Counter.get_counts(["city:gone", "city:views"]) == {"city:gone": 0, "city:views": 5}


def test_an_upgrade_finds_a_templates_counters_among_many_others(release, tiny_limits, monkeypatch):
    monkeypatch.setattr("gcounter._catalog.admission._ROWS_PER_PROBE", 5)
    with release():
        store_old(30, city="oslo")
        store_shard_of_1_0({f"by:{n}:views": 1 for n in range(9)} | {"by:oslo:pro:n": 30})
        gcounter.fold()
    by_city = gcounter.StringProperty("by:<city>:%s:n")
    with release(version((), plan=lambda: by_city)):
        assert Counter.get_count("by:oslo:pro:n") == 30


def test_with_no_upkeep_an_undeclared_aggregate_still_goes(release, clock):
    with release(version(revenue=revenue())) as Member:
        Member(plan="pro", paid=5).put()
    with release(version()):
        for days in 0, 1, 7:
            clock.advance(days=days)
            Counter.get_count("plan:pro"), use()
        assert states() == {"plan:%s": "ready"}
        assert "revenue" not in str(rows("GCounter"))


def test_visits_to_many_namespaces_start_few_checks_at_once(release, clock, namespace, monkeypatch):
    may_end, checking = threading.Event(), []

    def visit_each():
        for number in range(errands.MOST_THREADS + 4):
            with ndb.get_context().new(namespace=f"{namespace}-{number}").use():
                Counter.get_count("plan:pro")

    with release(version()):
        visit_each()
    clock.advance(minutes=15)
    monkeypatch.setattr(
        errands, "run_if_small", lambda *job: (checking.append(job), may_end.wait(30))
    )
    with release(version()):
        visit_each()
        may_end.set()
    assert 0 < len(checking) <= errands.MOST_THREADS


def test_each_rollback_of_a_changed_default_is_corrected_but_ever_later(with_upkeep, clock):
    """A forgotten worker looks just the same, and must not bring a scan each time that it runs."""
    kept, withdrawn, waits = version(default="free"), version(default="trial"), []
    with with_upkeep(kept):
        use()
        assert minutes_with_a_job(clock, 30) == [15]
    for _ in range(4):
        with with_upkeep(withdrawn) as Member:
            Member().put()
            put_raw("Member", {f"bare-{len(waits)}": {}})
        with with_upkeep(kept):
            waits.append(next(n for n in range(1, 20) if minutes_with_a_job(clock, 15, step=15)))
            assert Counter.get_count("plan:free") == len(waits)
    assert waits == [1, 2, 4, 8]
