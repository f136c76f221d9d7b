"""Releases that come, overlap and go, by a test clock. Each read is right, or raises NotReady."""

import json
import logging
from datetime import datetime
from unittest import mock
from zoneinfo import ZoneInfo

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter, InvalidArgument, NotReady
from gcounter._maintenance import scheduler
from gcounter._process import Process
from gcounter._rules import zones
from tests.building.helpers import (
    BY_SLUG,
    minutes_with_a_job,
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
from tests.rules.test_zones import other_rules
from tests.support.tap import Tap

HOUR, DAY = 60, 24 * 60
UNCOUNTED = version((), base=ndb.Model)


@pytest.fixture
def settled(with_upkeep, clock, tiny_limits):
    """Has a release store 30 members, which is a large kind, and lets its first check pass."""

    def settle(declare):
        with with_upkeep(declare):
            model = ndb.Model._kind_map["Member"]
            ndb.put_multi(model(id=n + 1, plan="pro", city=f"c{n % 3}", paid=1) for n in range(30))
            minutes_with_a_job(clock, 20, step=20)

    return settle


def versions(name):
    return sorted(each.state for each in gcounter.status() if each.name == name)


# Writers that lack a declaration


@pytest.mark.parametrize("writer", [version(()), UNCOUNTED], ids=["older model", "ndb.Model"])
def test_a_writer_that_lacks_a_declaration_counts_it(settled, with_upkeep, client, clock, writer):
    whole, tap = version(revenue=revenue()), Tap(client)
    settled(whole)
    tap.take()
    with with_upkeep(writer, is_other=True) as Member:
        ndb.put_multi([Member(plan="free", paid=7), Member(id=1, plan="free", paid=2)])
        ndb.transaction(Member(id=2, plan="pro", paid=11).put)
    with with_upkeep(is_other=True):
        ndb.Key("Member", 3).delete()
    with with_upkeep(whole) as Member:
        assert Counter.descendants("plan") == {"plan:free": 2, "plan:pro": 28}
        assert (Member.revenue["free"].get(), Member.revenue["pro"].get()) == (9, 38)
        assert (minutes_with_a_job(clock, 2 * DAY, step=DAY), scanned(tap)) == ([], 0)


def test_a_process_with_no_declarations_writes_no_catalog(release):
    with release(UNCOUNTED) as Member:
        Member(plan="pro").put()
        Counter.incr("views")
        assert (Counter.get_count("views"), rows("GCounterCatalog")) == (1, [])


def test_a_subclass_counts_by_its_stored_classes(release):
    def declare():
        class Member(gcounter.CountedModel, ndb.PolyModel):
            plan = gcounter.StringProperty("plan:%s")

        class Patron(Member):
            city = gcounter.StringProperty("city:%s")

    with release(declare):
        store_old(2, **{"class": ["Member", "Patron", "Unimported"]})
        store_old(1, prefix="base", **{"class": ["Member"]})
        assert (Counter.get_count("plan:pro"), Counter.children("city").sum) == (3, 2)
    with release():
        ndb.Key("Member", "old-0").delete()
        assert (Counter.get_count("plan:pro"), Counter.children("city").sum) == (2, 1)


def test_a_later_releases_declaration_is_missed_and_refuses_no_put(settled, release):
    settled(version(revenue=revenue()))

    def rewrite(old, new):
        data = rows("GCounterCatalog")[0].properties["data"].string_value
        assert old in data
        put_raw("GCounterCatalog", {"declarations": {"data": data.replace(old, new)}})

    with release(version()) as Member:
        rewrite('"is":"aggregate"', '"is":"histogram"')
        Member(plan="pro", paid=1).put()
        assert Counter.get_count("plan:pro") == 31
        assert states() == {"plan:%s": "ready", "revenue": "building"}
        rewrite('"is":"histogram"', '"is":"aggregate"')
    with release(version(revenue=revenue())) as Member:
        with pytest.raises(NotReady, match="could not count it"):
            Member.revenue.get()
        gcounter.build()
        assert Member.revenue.get() == 31


def test_anothers_declaration_that_would_overflow_a_commit_is_missed(release, timings):
    def with_tags(**more):
        return version(tags=lambda: ndb.IntegerProperty(repeated=True), **more)

    by_tag = with_tags(tagged=lambda: gcounter.Count("tagged", by="tags"))
    timings(commit_bytes=300_000)
    with release(by_tag):
        use()
    with release(with_tags()) as Member:
        Member(plan="pro", tags=list(range(1200))).put()
        assert (len(rows("GCounter")), Counter.get_count("plan:pro")) == (1, 1)
    with release(by_tag) as Member:
        assert (states()["tagged"], Member.tagged[1199].get()) == ("building", 1)


# New declarations


def test_a_build_waits_until_every_other_writer_knows(settled, with_upkeep, client, clock):
    settled(version())
    with with_upkeep(version(), is_other=True) as Member:
        Member(plan="pro", city="c0").put()
    with with_upkeep(version(("plan", "city"))):
        tap = Tap(client)
        with pytest.raises(NotReady, match="within a minute"):
            Counter.get_count("city:c0")
        clock.advance(seconds=40)
        assert (run_due_jobs(), states()["city:%s"]) == (0, "building")
        clock.advance(seconds=11)
        assert (run_due_jobs(), Counter.get_count("city:c0")) == (1, 11)
        assert (minutes_with_a_job(clock, DAY, step=HOUR), scanned(tap)) == ([], 31)


def test_there_is_no_wait_once_other_writers_have_been_quiet_for_six_minutes(release, clock):
    with release(version(), is_other=True) as Member:
        Member(plan="pro").put()
    with release(version(("city",), name="Guest")):
        use()
        assert states()["city:%s"] == "building"
    clock.advance(minutes=6)
    with release(version((), name="Visitor", n=lambda: gcounter.Count("visitors"))):
        use()
        assert (states()["visitors"], status_of("visitors").checked) == ("ready", None)


def test_checks_come_at_doubling_intervals_until_one_finds_nothing(with_upkeep, clock, caplog):
    late = list(range(8))

    def old_instance_writes():
        if late:
            store_old(1, prefix=f"late-{late.pop()}")

    with with_upkeep(version()):
        assert Counter.get_count("plan:pro") == 0
        assert minutes_with_a_job(clock, 50, each_time=old_instance_writes) == [15, 45]
        assert (Counter.get_count("plan:pro"), status_of("plan:%s").corrected) == (8, 1)
        assert minutes_with_a_job(clock, 300) == [55]
        assert (status_of("plan:%s").corrected, status_of("plan:%s").drift) == (0, 0)
    warnings = [record.getMessage() for record in caplog.records if record.levelno > logging.INFO]
    assert len(warnings) == 2 and "'plan:pro' from 3 to 8" in warnings[1]


def test_the_interval_between_checks_is_a_day_at_most(with_upkeep, clock):
    with with_upkeep(version()):
        use()
        for number in range(10):
            store_old(1, prefix=f"late-{number}")
            assert minutes_with_a_job(clock, DAY + 1, step=DAY + 1)


def test_a_declaration_that_joins_a_first_deploy_shares_its_check(with_upkeep, clock):
    with with_upkeep(version()):
        use()
    clock.advance(minutes=5)
    with with_upkeep(version(("plan", "city"))):
        use()
        store_old(1)
        assert minutes_with_a_job(clock, 10) == [10]
        assert Counter.get_counts(["plan:pro", "city:c0"]) == {"plan:pro": 1, "city:c0": 1}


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


def test_a_build_says_that_no_entity_has_a_property(release, caplog):
    with release(version(("city",))):
        put_raw("Member", {"old": {"town": "oslo"}})
        gcounter.build()
        assert "No Member entity has the property 'city'" in status_of("city:%s").problem
        assert "Was it renamed?" in caplog.text
        store_old(1)
        gcounter.recount(fix=True)
        assert status_of("city:%s").problem is None


# Changes and rollbacks


@pytest.mark.parametrize(
    "later", [version(revenue=revenue(where={"city": "c1"})), version(())], ids=["change", "remove"]
)
def test_a_rollback_reads_right_at_once_with_no_scan(settled, with_upkeep, client, clock, later):
    first = version(revenue=revenue())
    settled(first)
    with with_upkeep(later) as Member:
        minutes_with_a_job(clock, 20)
        Member(plan="pro", city="c0", paid=100).put()
    with with_upkeep(first) as Member:
        tap = Tap(client)
        assert (Member.revenue.get(), Counter.get_count("plan:pro")) == (130, 31)
        assert (minutes_with_a_job(clock, 60), scanned(tap)) == ([], 0)


def test_by_name_it_is_the_held_version_or_else_the_newest_ready_one(settled, with_upkeep):
    old, new = version(revenue=revenue()), version(revenue=revenue(where={"city": "c1"}))
    settled(old)
    with with_upkeep(new):
        with pytest.raises(NotReady):
            gcounter.aggregate("revenue").get()
        with with_upkeep():
            assert gcounter.aggregate("revenue").get() == 30
            assert run_due_jobs() == 1  # It needs no model.
            assert gcounter.aggregate("revenue").get() == 10
    with with_upkeep(old):
        assert gcounter.aggregate("revenue").get() == 30


# Missing code

BY_SIZE = version(
    (), size=lambda: gcounter.ComputedProperty(lambda m: m.plan.upper(), "plan:%s", slug=False)
)


@pytest.mark.parametrize(
    ("declare", "advice"),
    [
        (BY_SLUG, "lacks the slug function of Member.plan.*exact=False"),
        (BY_SIZE, "lacks the computed property Member.size.*recount --refresh.*exact=False"),
    ],
)
def test_a_write_without_the_code_makes_it_building(settled, with_upkeep, clock, declare, advice):
    settled(declare)
    with with_upkeep(UNCOUNTED) as Member:
        Member(plan="pro").put()
    with with_upkeep(declare):
        with pytest.raises(NotReady, match=advice):
            Counter.get_count("plan:PRO")
        assert states() == {"plan:%s": "building"}
        assert "lacks the" in status_of("plan:%s").problem
        assert Counter.get_count("plan:PRO", exact=False) in (0, 30)
        assert minutes_with_a_job(clock, 5, step=1) == [1]
        assert (Counter.get_count("plan:PRO"), states()) == (31, {"plan:%s": "ready"})


def test_a_stored_computed_value_needs_no_code(settled, release):
    settled(BY_SIZE)
    with release():
        ndb.Key("Member", 1).delete()
        assert (Counter.get_count("plan:PRO"), states()) == (29, {"plan:%s": "ready"})


def test_its_build_waits_for_a_pause_and_backs_off(settled, with_upkeep, clock):
    def write():
        with with_upkeep(UNCOUNTED) as Member:
            Member(plan="pro").put()

    settled(BY_SLUG)
    with with_upkeep(BY_SLUG):
        assert minutes_with_a_job(clock, 10, step=1, each_time=write) == []
        waits = []
        for _ in range(4):
            write()
            run_due_jobs()
            waits.append(next(n for n in range(1, 20) if minutes_with_a_job(clock, 1, step=1)))
        assert waits[1:] == [2, 4, 8]
        assert Counter.get_count("plan:PRO") == 44


def test_a_writer_tells_the_catalog_of_its_miss_with_no_read(settled, with_upkeep, clock):
    settled(BY_SLUG)
    with with_upkeep(UNCOUNTED) as Member:
        Member(plan="pro").put()
        clock.advance(seconds=16)
        scheduler.drain()
    with with_upkeep(BY_SLUG):
        clock.advance(minutes=1)
        assert run_due_jobs() == 1


def test_a_job_that_needs_code_is_left_to_a_process_that_has_it(settled, release):
    settled(version(("city",), plan=lambda: gcounter.StringProperty("plan:%s", slug=str.upper)))
    with release():
        store_old(1)
        report = gcounter.recount(fix=True)
        assert report == {"city:c0": (10, 11)}
        assert "lacks the slug function" in report.findings.left_out["plan:%s"]
        assert Counter.get_count("plan:PRO") == 30


RENAMED = version((), plan=lambda: gcounter.StringProperty("title:%s", slug=str.title))


@pytest.mark.parametrize("other", [UNCOUNTED, RENAMED], ids=["no function", "another function"])
def test_a_recount_that_leaves_a_declaration_out_does_not_replace_its_code(
    settled, with_upkeep, clock, other
):
    settled(BY_SLUG)
    with with_upkeep(other) as Member:
        Member(plan="pro").put()
        assert "plan:%s" in gcounter.recount(fix=True).findings.left_out
    with with_upkeep(BY_SLUG):
        minutes_with_a_job(clock, 10, step=1)
        assert Counter.get_count("plan:PRO") == 31


def test_no_check_undoes_a_recount_with_a_changed_function(with_upkeep, clock):
    changed = version((), plan=lambda: gcounter.StringProperty("plan:%s", slug=str.title))
    with with_upkeep(BY_SLUG) as Member:
        Member(plan="pro").put()
    with with_upkeep(changed):
        gcounter.recount(fix=True)
    with with_upkeep(BY_SLUG):
        minutes_with_a_job(clock, 60)
        assert Counter.descendants("plan") == {"plan:Pro": 1}


# Conflicts

FREE, TRIAL = version(default="free"), version(default="trial")


@pytest.fixture
def bare(settled, release):
    """One more member has no plan stored, and so counts by the default."""
    settled(FREE)
    with release(FREE):
        put_raw("Member", {"bare": {}})
        gcounter.recount(fix=True)


def test_a_conflict_lasts_until_nobody_has_held_the_stored_version(bare, with_upkeep, clock):
    for _ in range(4):
        with with_upkeep(TRIAL) as Member:
            assert minutes_with_a_job(clock, 3, step=3) == []
            Member(plan="pro").put()
            with pytest.raises(NotReady, match=r"another version.*--take-over.*new text"):
                Counter.get_count("plan:trial")
            assert versions("plan:%s") == ["conflict", "ready"]
        with with_upkeep(FREE):
            assert minutes_with_a_job(clock, 3, step=3) == []
            assert Counter.get_count("plan:free") == 1
    with with_upkeep(TRIAL):
        assert minutes_with_a_job(clock, 20) == [15]
        assert Counter.descendants("plan") == {"plan:pro": 34, "plan:trial": 1}
        assert versions("plan:%s") == ["ready"]
    with with_upkeep(FREE), pytest.raises(NotReady, match="another version"):
        Counter.get_count("plan:free")


@pytest.mark.parametrize(
    "end_it", [lambda: gcounter.build(take_over=True), lambda: gcounter.recount(fix=True)]
)
def test_a_command_ends_a_conflict_at_once(bare, release, end_it):
    with release(TRIAL):
        with pytest.raises(NotReady, match=r"cannot be built.*another version"):
            gcounter.build()
        assert "conflict" in gcounter.recount().findings.left_out["plan:%s"]
        end_it()
        assert Counter.descendants("plan") == {"plan:pro": 30, "plan:trial": 1}


def test_in_a_conflict_a_small_kind_is_counted_by_the_readers_own_version(release):
    moved = version((), city=lambda: gcounter.StringProperty("plan:%s"))
    with release(version()) as Member:
        Member(plan="pro", city="oslo").put()
    with release(moved):
        assert Counter.descendants("plan") == {"plan:oslo": 1}
    with release(version()):
        assert Counter.descendants("plan") == {"plan:pro": 1}


@pytest.mark.parametrize("change", [{"slug": False}, {"slug": str.upper}, {"default": "x"}])
def test_what_makes_a_template_another_version(release, change):
    def declare(**options):
        return version((), plan=lambda: gcounter.StringProperty("plan:%s", **options))

    for each, expected in (declare(), 1), (declare(required=True), 1), (declare(**change), 2):
        with release(each):
            use()
            assert len(gcounter.status()) == expected


def test_a_laptops_declaration_stops_no_other_reads(settled, release):
    settled(version())
    with release(version(city=lambda: gcounter.StringProperty("plan:%s"))):
        use()
    with release(version()):
        assert Counter.get_count("plan:pro") == 30


def test_a_change_from_model_to_counted_model_is_the_same_declaration(release, client, tiny_limits):
    with release(version(base=gcounter.Model)) as Member:
        for member in [Member(plan="pro") for _ in range(12)]:
            member.put()
            Counter.apply(member.get_counter_actions())
    with release(version()) as Member:
        tap = Tap(client)
        Member(plan="pro").put()
        assert (Counter.get_count("plan:pro"), versions("plan:%s")) == (13, ["ready"])
        assert scanned(tap) == 0


def test_a_counted_model_builds_what_a_plain_one_never_did(with_upkeep, clock, tiny_limits):
    with with_upkeep(version(base=gcounter.Model)) as Member:
        store_old(30)
        (member := Member(plan="pro")).put()
        Counter.apply(member.get_counter_actions())
        assert Counter.get_count("plan:pro") == 1
    with with_upkeep(version()):
        with pytest.raises(NotReady, match="plain Model"):
            Counter.get_count("plan:pro")
        assert minutes_with_a_job(clock, 15) == [15]
        assert Counter.get_count("plan:pro") == 31


# Shared counters


def both():
    return version()(), version(name="Guest")()


def test_a_model_joins_and_leaves_shared_counters(settled, with_upkeep, clock):
    settled(version())
    with with_upkeep(both):
        store_old(7, "Guest")
        use()
    with with_upkeep(version()):
        with pytest.raises(NotReady):
            Counter.get_count("plan:pro")
        assert (run_due_jobs(), Counter.get_count("plan:pro")) == (1, 37)
        minutes_with_a_job(clock, 7 * DAY, step=DAY)
        assert Counter.get_count("plan:pro") == 37
        clock.advance(days=1, minutes=1)
        use()
        with pytest.raises(NotReady):
            Counter.get_count("plan:pro")
        assert (run_due_jobs(), Counter.get_count("plan:pro")) == (1, 30)


# Declarations that nobody holds

WHOLE = version(("plan", "city"), revenue=revenue())


def test_an_unheld_declaration_is_dropped_after_8_days_of_use(settled, with_upkeep, clock):
    settled(WHOLE)
    last_held = clock.now
    with with_upkeep(version()) as Member:
        minutes_with_a_job(clock, 7 * DAY + 12 * HOUR, step=12 * HOUR)
        Member(plan="pro", city="c0", paid=5).put()
        assert set(states().values()) == {"ready"}
        assert (gcounter.aggregate("revenue").get(), status_of("revenue").is_held) == (35, False)
        assert status_of("revenue").held.timestamp() == pytest.approx(last_held, abs=60)

        top = gcounter.aggregate("revenue")
        clock.advance(minutes=13 * HOUR)
        use()
        assert states() == {"plan:%s": "ready", "city:%s": "undeclared", "revenue": "undeclared"}
        with pytest.raises(NotReady, match="no longer"):
            top.get()
        assert run_due_jobs() == 1
        assert states() == {"plan:%s": "ready", "city:%s": "undeclared"}
        assert "revenue" not in str(rows("GCounter"))
        Member(plan="pro", city="c0", paid=5).put()
        assert Counter.get_count("city:c0") == 11
    with with_upkeep(WHOLE) as Member:
        with pytest.raises(NotReady):
            Member.revenue.get()
        assert run_due_jobs() == 1
        assert (Member.revenue.get(), Counter.get_count("city:c0")) == (40, 12)


def test_with_no_upkeep_a_dropped_aggregates_rows_still_go(release, clock):
    with release(version(revenue=revenue())) as Member:
        Member(plan="pro", paid=5).put()
    with release(version()):
        for _ in range(9):
            clock.advance(days=1)
            use()
        assert states() == {"plan:%s": "ready"}
        assert "revenue" not in str(rows("GCounter"))


def test_neither_idleness_nor_an_unrelated_process_drops_a_declaration(release, clock):
    with release(version()):
        use()
    with release(version(("city",), name="Guest")):
        for _ in range(10):
            clock.advance(days=1)
            use()
    with release(version(())):
        clock.advance(days=30)
        use()
        assert states()["plan:%s"] == "ready"


def test_only_the_two_latest_unheld_versions_are_kept(release, clock):
    fingerprints = []
    for number in range(5):
        with release(version(revenue=revenue(where={"paid >": number}))) as Member:
            fingerprints.append(Member.revenue.definition.fingerprint)
            use()
            clock.advance(minutes=16)
            use()
            kept = {s.fingerprint for s in gcounter.status() if s.is_aggregate}
    assert kept == set(fingerprints[-3:])


# Purging a declaration


def test_a_purge_is_refused_while_the_declaration_is_held(settled, release, clock):
    settled(WHOLE)
    with release(version()):
        with pytest.raises(InvalidArgument, match="last 15 minutes"):
            status_of("revenue").purge()
        status_of("revenue").purge(force=True)
        clock.advance(minutes=15)
        status_of("city:%s").purge()
        assert (states(), Counter.descendants()) == ({"plan:%s": "ready"}, {"plan:pro": 30})


def test_a_purge_waits_for_writers_keeps_manual_counters_and_removes_history(
    settled, release, clock
):
    settled(version(("plan", "city")))
    with release(version(), is_other=True) as Member:
        Counter.change_counter("city:views", 9)
        key = Member(plan="pro", city="gone").put()
        gcounter.fold()
        clock.advance(minutes=16)
        key.delete()
        gcounter.fold()
        assert max(point.value for point in Counter.history("city:gone", "minute")) == 1
    with release():
        stages = []

        def let_time_pass(progress):
            stages.append(progress.stage)
            clock.advance(seconds=10 * progress.stage.startswith("Waiting"))

        found = status_of("city:%s").purge(progress=let_time_pass)
        assert stages.count("Waiting for every writer to learn of the change") == 5
        assert list(found.manual.examples) == ["city:views"]
        assert Counter.descendants("city") == {"city:views": 9}
        for name in "city:gone", "city:c0":
            assert {point.value for point in Counter.history(name, "minute")} == {0}
        Counter.purge("city:views")
        assert Counter.descendants("city") == {}


def test_a_reader_with_an_old_copy_never_reads_purged_rows(settled, release):
    settled(WHOLE)
    with release():
        top = gcounter.aggregate("revenue")
        assert top.get() == 30
        keeps_its_copy = mock.patch.object(Process, "drop_all_namespace_state")
        with keeps_its_copy, release():
            status_of("revenue").purge(force=True)
        with pytest.raises(NotReady):
            top.get()


# Build and define


def test_build_before_a_deploy(settled, with_upkeep, clock):
    settled(version())
    with with_upkeep(version(), is_other=True) as Member:
        Member(plan="pro", paid=1).put()
    with with_upkeep(WHOLE):
        gcounter.build(progress=lambda now: clock.advance(seconds=20 * ("Wait" in now.stage)))
        assert set(states().values()) == {"ready"}
    with with_upkeep(version(), is_other=True) as Member:
        Member(plan="pro", paid=1).put()
    with with_upkeep(WHOLE, is_other=True) as Member:
        assert Member.revenue.get() == 32


def test_build_fails_while_the_running_release_lacks_code(settled, release, clock):
    def sized(**more):
        return version(size=lambda: ndb.ComputedProperty(lambda member: member.paid > 9), **more)

    with_aggregate = sized(sizes=lambda: gcounter.Count("sizes", by="size"))
    settled(version())
    with release(version(), is_other=True) as Member:
        Member(plan="pro", paid=10).put()
    with release(with_aggregate), pytest.raises(NotReady, match=r"lacks the computed.*Member.size"):
        gcounter.build()

    clock.advance(minutes=6)
    with release(sized(), is_other=True) as Member:
        Member(plan="pro", paid=10).put()
        assert "sizes" not in states()
    with release(with_aggregate) as Member:
        gcounter.build(progress=lambda now: clock.advance(seconds=60 * ("Wait" in now.stage)))
        assert Member.sizes[True].get() == 2


def test_define_stores_an_aggregate_of_any_model(with_upkeep, client, clock, tiny_limits):
    with with_upkeep(UNCOUNTED) as Member:
        ndb.put_multi(Member(plan="pro", paid=1) for _ in range(30))
        defined = gcounter.define(Member, revenue()())
        with pytest.raises(NotReady):
            defined.get()
        gcounter.build()
        Member(plan="pro", paid=2).put()
        assert defined["pro"].get() == 32

        before = str(rows("GCounterCatalog"))
        assert gcounter.define(Member, revenue()()) == defined
        assert str(rows("GCounterCatalog")) == before
        with pytest.raises(InvalidArgument, match="A different aggregate"):
            gcounter.define(Member, gcounter.Count("revenue"))
        minutes_with_a_job(clock, 10 * DAY, step=DAY)
    with with_upkeep():
        assert (gcounter.aggregate("revenue").get(), status_of("revenue").is_defined) == (32, True)
    with with_upkeep(version((), revenue=revenue())) as Member:
        tap = Tap(client)
        assert (Member.revenue.get(), scanned(tap), versions("revenue")) == (32, 0, ["ready"])


def test_a_defined_aggregate_goes_when_it_is_purged(release):
    with release(UNCOUNTED) as Member:
        defined = gcounter.define(Member, revenue()())
        Member(plan="pro", paid=2).put()
        assert defined.get() == 2
        status_of("revenue").purge()
        assert (states(), "revenue" in str(rows("GCounter"))) == ({}, False)
        with pytest.raises(NotReady):
            defined.get()


@pytest.mark.parametrize("command", [gcounter.build, gcounter.cancel])
def test_a_command_that_writes_is_refused_in_read_only_and_in_a_transaction(release, command):
    with release(version()):
        with pytest.raises(gcounter.ModelTrackingError, match="read_only"), gcounter.read_only():
            command()
        with pytest.raises(gcounter.ModelTrackingError, match="cannot join a transaction"):
            ndb.transaction(command)


# Zones, and a damaged catalog


def test_newer_zone_rules_replace_the_stored_ones_and_start_one_check(with_upkeep, clock):
    by_day = gcounter.Day("at", tz=ZoneInfo("Europe/Lisbon"))
    declare = version((), at=ndb.DateTimeProperty, daily=lambda: gcounter.Count("daily", by=by_day))
    with with_upkeep():
        as_in_tokyo = other_rules("Europe/Lisbon", like="Asia/Tokyo")

    def days():
        return [day.value for day in gcounter.aggregate("daily")[2026][1].groups().items]

    with with_upkeep(declare) as Member:
        Member(at=datetime(2026, 1, 1, 22)).put()
        assert (minutes_with_a_job(clock, 30), days()) == ([15], [1])
    with (
        mock.patch.multiple(zones, VERSION=(9999,), pack=lambda _: as_in_tokyo),
        with_upkeep(declare),
    ):
        use()
    with with_upkeep(declare) as Member:  # It has the older rules, and counts by the newer.
        assert (minutes_with_a_job(clock, 60), days()) == ([5], [2])
        Member(at=datetime(2026, 1, 1, 23)).put()
        assert (days(), len(rows("GCounterCatalog"))) == ([2], 3)


@pytest.mark.parametrize("harm", ["garble", "delete"])
def test_a_damaged_catalog_is_restored_from_its_backup(settled, release, client, harm):
    settled(WHOLE)
    with release(UNCOUNTED) as Member:
        if harm == "garble":
            put_raw("GCounterCatalog", {"declarations": {"data": "{"}})
        else:
            ndb.Key("GCounterCatalog", "declarations").delete()
    with release(UNCOUNTED, is_other=True) as Member:
        tap = Tap(client)
        Member(plan="pro", paid=5).put()
        assert (gcounter.aggregate("revenue").get(), scanned(tap)) == (35, 0)
        main, backup = (row.properties["data"].string_value for row in rows("GCounterCatalog"))
        assert main == backup and len(json.loads(main)["entries"]) == 3


def test_with_both_rows_damaged_the_models_build_it_again(release):
    with release(version()) as Member:
        Member(plan="pro").put()
        put_raw(
            "GCounterCatalog", {n: {"data": "{"} for n in ("declarations", "declarations-backup")}
        )
    with release(UNCOUNTED) as Member:
        Member(plan="pro").put()
    with release(version()):
        assert (Counter.get_count("plan:pro"), states()) == (2, {"plan:%s": "building"})


def test_purging_every_counter_leaves_the_misses(settled, release):
    settled(BY_SLUG)
    with release(UNCOUNTED) as Member:
        ndb.delete_multi(Member.query().fetch(keys_only=True))
    with release(BY_SLUG):
        Counter.purge("")
        assert states() == {"plan:%s": "building"}
