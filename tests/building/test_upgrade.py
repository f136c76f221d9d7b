"""The upgrade from 2.0.0 and from 1.0.0, against the real code of those releases."""

import re

import pytest

from tests.building.helpers import rows, store_old
from tests.building.instances import DAY, Raised
from tests.exactness.models import put_raw

MEMBER = """
class Member(gcounter.CountedModel):
    plan = gcounter.StringProperty("plan:%s", default="free")
    city = ndb.StringProperty()
    paid = ndb.IntegerProperty()
    revenue = gcounter.Sum("revenue", of="paid", by="city")
"""
ONLY_PAYING = MEMBER.replace('by="city"', 'by="city", where={"paid >": 0}')
COUNTS = "Counter.get_count('plan:pro'), Member.revenue['a'].get()"
GROUPS = "{each.value: each.result for each in %s.groups().items}"
REVENUE = GROUPS % "Member.revenue"
READY = [("plan:%s", "ready"), ("revenue", "ready")]


def built_by_2_0(deployment, models=MEMBER):
    """An instance of 2.0.0 that has built its declarations on 30 members, and checked them."""
    store_old(30, city="a")
    old = deployment.start(models, "2.0.0")
    deployment.run_for([old], 0, 16)
    return old


def join(instance, paid=5, city="a", name=None):
    instance(f"Member(id={name!r}, plan='pro', city={city!r}, paid={paid}).put()")


def stored_names():
    """Those of the aggregates' counters that have a total."""
    paths = (row.properties["path"].blob_value.decode() for row in rows("GCounter"))
    return {path for path in paths if "@" in path}


def has_catalog_of_2_0():
    return "catalog" in [row.key.path[-1].name for row in rows("GCounterCatalog")]


# What 2.0.0 has built


def test_what_2_0_built_answers_at_once_and_is_checked_until_nothing_is_found(deployment):
    old = built_by_2_0(deployment)
    old("gcounter.fold()")
    old.kill()
    names = stored_names()
    put_raw("Member", {"bypassed": {"plan": "pro", "city": "a", "paid": 100}})

    new = deployment.start(MEMBER)
    assert new.states() == READY
    assert new("Member.revenue['a'].get(exact=False)") == 150
    new.run("with gcounter.read_only(): assert Member.revenue['a'].get() == 150")
    join(new)
    deployment.run_for([new], 0, 7, 7)
    assert (new(COUNTS), new("scans")) == ((31, 155), [])

    deployment.run_for([new], 2)
    assert (new(COUNTS), new("len(scans)")) == ((32, 255), 1)
    deployment.start(version="1.0.0")("ndb.Key('Member', 'bypassed').delete()")  # As a TTL would.
    deployment.run_for([new], 29)
    assert (new(COUNTS), new("len(scans)")) == ((32, 255), 1)
    deployment.run_for([new], 2)
    assert (new(COUNTS), new("len(scans)")) == ((31, 155), 2)
    deployment.run_for([new], 59, 2, DAY, 20 * DAY)
    assert new("len(scans)") == 3
    new("gcounter.fold()")
    assert stored_names() == names


def test_a_writer_that_cannot_register_still_counts_what_2_0_built(deployment):
    built_by_2_0(deployment).kill()
    new = deployment.start(MEMBER)
    new.run("with gcounter.read_only(): Member(plan='pro', city='a', paid=5).put()")
    assert len(rows("GCounterCatalog")) == 1
    assert new(COUNTS) == (31, 155)


def test_what_2_0_had_not_finished_is_built(deployment):
    store_old(30, city="a")
    old = deployment.start(MEMBER, "2.0.0")
    join(old)
    assert old.attempt(COUNTS) is None
    old.kill()

    new = deployment.start(MEMBER)
    assert new.attempt("Counter.get_count('plan:pro')") is None
    assert new.attempt("Member.revenue.get()") is None
    new("settle()")
    assert new(COUNTS) == (31, 155)


VARIED = """
from zoneinfo import ZoneInfo

class Payment(gcounter.CountedModel):
    tag = gcounter.StringProperty("tag:%s", slug=str.upper)
    paid = ndb.IntegerProperty()
    at = ndb.DateTimeProperty(default=datetime(2026, 3, 1, 23, 30))
    daily = gcounter.Average("daily", of="paid", by=gcounter.Day("at", tz=ZoneInfo("Asia/Tokyo")))

class Order(Payment): pass
class Gift(Payment): pass

class Animal(gcounter.CountedModel, ndb.PolyModel):
    legs = ndb.IntegerProperty()
    by_legs = gcounter.Count("by_legs", by="legs")

class Dog(Animal):
    breed = gcounter.StringProperty("breed:%s")

class Vote(gcounter.Model):
    side = gcounter.StringProperty("side:%s")
"""
FILL_VARIED = """
for _ in range(12):
    ndb.put_multi([Order(tag="x", paid=2), Gift(tag="x", paid=4), Animal(legs=2)])
    Dog(legs=4, breed="pug").put()
Counter.change_counter("side:yes", 7)
"""
READ_VARIED = """(
    Counter.get_counts(["tag:X", "breed:pug", "side:yes"]),
    Order.daily[date(2026, 3, 2)].get(),
    Animal.by_legs.get_many([2, 4]),
)"""


def test_shared_counters_subclasses_zones_and_plain_models_are_kept(deployment):
    old = deployment.start(VARIED, "2.0.0")
    old.run(FILL_VARIED)
    before = old(READ_VARIED)
    assert before == ({"tag:X": 24, "breed:pug": 12, "side:yes": 7}, 3, {2: 12, 4: 12})

    new = deployment.start(VARIED)
    assert new(READ_VARIED) == before
    assert new.states() == old.states()
    assert new("scans") == []
    new.run(FILL_VARIED)
    after = ({"tag:X": 48, "breed:pug": 24, "side:yes": 14}, 3, {2: 24, 4: 24})
    assert new(READ_VARIED) == old(READ_VARIED) == after
    deployment.run_for([new], 16)
    assert new("[each.name for each in gcounter.status() if each.corrected]") == []
    assert new(READ_VARIED) == after


@pytest.mark.parametrize("joins", [True, False], ids=["joins", "leaves"])
def test_a_model_joins_or_leaves_shared_counters_in_the_upgrade(deployment, joins):
    more = MEMBER.replace("class Member", "class Base") + "class Guest(Base): pass\n"
    more, fewer = (each + "class Member(Base): pass" for each in (more, more.split("class G")[0]))
    store_old(20, "Guest", city="a")
    built_by_2_0(deployment, fewer if joins else more).kill()

    new = deployment.start(more if joins else fewer)
    assert new.attempt("Counter.get_count('plan:pro')") is None
    assert new.attempt("Member.revenue['a'].get()") is None
    new("settle()")
    assert new(COUNTS) == ((50, 250) if joins else (30, 150))


def test_of_two_versions_in_2_0_only_the_one_that_it_kept_up_is_adopted(deployment):
    built_by_2_0(deployment).kill()
    deployment.advance(10)
    old = deployment.start(ONLY_PAYING, "2.0.0")
    old("settle()")
    join(old)
    old.kill()

    later, earlier = deployment.start(ONLY_PAYING), deployment.start(MEMBER)
    later.run("with gcounter.read_only(): assert Member.revenue['a'].get() == 155")
    assert earlier.attempt("Member.revenue['a'].get()") is None
    earlier("settle()")
    assert earlier(COUNTS) == (31, 155)


def test_a_plain_model_that_becomes_counted_in_the_upgrade_is_built(deployment):
    plain = MEMBER.replace("CountedModel", "Model").split("    revenue")[0]
    old = built_by_2_0(deployment, plain)
    old("Counter.change_counter('plan:pro', 2)")
    old.kill()

    new = deployment.start(MEMBER)
    assert new.attempt("Counter.get_count('plan:pro')") is None
    deployment.run_for([new], 0, 16)
    assert new(COUNTS) == (30, 150)


# Rows that cannot give the right answer

THING = """
class Thing(gcounter.CountedModel):
    value = ndb.%s()
    things = gcounter.Count("things", by="value")
"""


@pytest.mark.parametrize("folds", [True, False], ids=["folded", "pending"])
@pytest.mark.parametrize(
    ("values", "before", "after", "groups", "is_kept"),
    [
        ([b"a", "a"], "GenericProperty", "StringProperty", {"a": 12}, False),
        ([4, 4.0], "GenericProperty", "GenericProperty", {4: 12}, False),
        ([4, 4.5], "GenericProperty", "GenericProperty", {4: 6, 4.5: 6}, True),
        ([4, 4.0], "FloatProperty", "FloatProperty", {4: 12}, False),
        ([4.0, 4.5], "FloatProperty", "FloatProperty", {4: 6, 4.5: 6}, True),
    ],
)
def test_rows_are_rebuilt_only_if_they_name_groups_differently(
    deployment, values, before, after, groups, is_kept, folds
):
    put_raw("Thing", {f"t{n}": {"value": values[n % 2]} for n in range(12)})
    old = deployment.start(THING % before, "2.0.0")
    old.run("from gcounter._jobs.steps import _Step; _Step._fold = lambda *_: None; settle()")
    assert old("gcounter.fold()" if folds else "gcounter.backlog().shards")

    new = deployment.start(THING % after)
    assert new.attempt(GROUPS % "Thing.things") == (groups if is_kept else None)
    new("settle()")
    assert (new(GROUPS % "Thing.things"), new("len(scans)")) == (groups, not is_kept)


def test_an_aggregate_with_too_many_numbers_to_search_is_rebuilt(deployment):
    put_raw("Thing", {f"t{n}": {"value": n if n < 11 else 11.0} for n in range(12)})
    deployment.start(THING % "GenericProperty", "2.0.0").run("settle(); gcounter.fold()")
    new = deployment.start(THING % "GenericProperty")
    new.run("import dataclasses as d; process.timings = d.replace(process.timings, legacy_names=5)")
    assert new.attempt("Thing.things[11].get()") is None
    new("settle()")
    assert new("Thing.things[11].get()") == 1


# Processes with no models, and leftovers


def test_a_process_with_no_models_reads_what_only_2_0_has_written(deployment):
    built_by_2_0(deployment).kill()
    unbuilt = MEMBER + '    heads = gcounter.Count("heads", by=gcounter.Slug("city"))'
    deployment.start(unbuilt, "2.0.0")("Counter.get_count('unrelated')")

    bare = deployment.start()
    assert bare.states() == [("heads", "building"), *READY]
    assert bare("[each.definition.name for each in gcounter.aggregates()]") == ["heads", "revenue"]
    bare.run("revenue = gcounter.aggregate('Revenue')")
    assert bare(GROUPS % "revenue") == {"a": 150}
    assert bare("Counter.get_count('plan:pro')") == 30
    with pytest.raises(Raised, match=r"NotReady: .*Only 2\.0\.0 has declared 'heads'"):
        bare("gcounter.aggregate('heads').get()")
    with pytest.raises(Raised, match="Cannot tell what may be purged"):
        bare("Counter.purge('plan')")
    assert len(rows("GCounterCatalog")) == 1

    join(deployment.start(MEMBER))
    deployment.advance(1)
    assert bare("revenue.get()") == bare("gcounter.aggregate('revenue').get()") == 155
    assert bare.states() == [("heads", "undeclared"), *READY]


def test_the_command_line_reads_what_only_2_0_has_written(deployment, release, command, namespace):
    built_by_2_0(deployment).kill()
    with release():
        status, revenue, recount = (
            command(*words.split(), "--namespace", namespace).output
            for words in ("status", "aggregate get revenue a", "recount")
        )
    assert re.search(r"Member +revenue +\w+ +ready", status)
    assert ("never" in status, revenue) == (False, "150\n")
    assert "Only 2.0.0 has declared 'revenue'" in recount


def test_a_leftover_stops_answering_with_the_first_write_that_misses_it(deployment):
    built_by_2_0(deployment).kill()
    bare = deployment.start()
    bare.run("revenue = gcounter.aggregate('revenue')")
    assert bare("revenue.get()") == 150
    join(deployment.start(ONLY_PAYING))
    assert bare.attempt("revenue.get()") is None


@pytest.mark.parametrize("models", ["", MEMBER.split("    revenue")[0]], ids=["bare", "upgraded"])
def test_a_leftover_can_be_purged_once_2_0_has_stopped(deployment, models):
    old = built_by_2_0(deployment)
    old("gcounter.fold()")
    new = deployment.start(models)
    new("settle()")
    purge = "[each.purge() and 0 for each in gcounter.status() if each.name == 'revenue']"
    with pytest.raises(Raised, match="in the last 15 minutes"):
        new(purge)

    old.kill()
    deployment.run_for([new], 16)
    new(purge)
    deployment.run_for([new], 1)
    assert (stored_names(), new.states()) == (set(), [("plan:%s", "ready")])

    returned = deployment.start(MEMBER)
    assert returned.attempt("Member.revenue.get()") is None
    deployment.run_for([returned], 1)
    assert returned(COUNTS) == (30, 150)


def leave_jobs_of_2_0(old):
    """Its kept report, and a recount that stops with partial sums stored."""
    old.run("""
        from gcounter._jobs.steps import Worker
        from gcounter._ndb.contexts import current_partition
        from gcounter._repair import checks

        report = Worker(current_partition(), checks.start_check(fix=False))
        while report.step().name != "ENDED":
            pass

        def stop(progress):
            if progress.stage.startswith("Correcting"):
                raise KeyboardInterrupt

        try:
            gcounter.recount(Member, fix=True, progress=stop)
        except KeyboardInterrupt:
            pass
    """)
    assert len(rows("GCounterJob")) > 1
    assert rows("GCounterTally")


def test_a_purge_deletes_the_report_and_the_dead_jobs_of_2_0(deployment):
    old = built_by_2_0(deployment)
    leave_jobs_of_2_0(old)
    new = deployment.start(MEMBER)
    new("Counter.purge('nothing')")
    assert rows("GCounterTally"), "The job may still be running."
    deployment.advance(2)
    check = new("gcounter._jobs.recount.start_check()")
    new("Counter.purge('nothing')")
    assert [row.key.path[-1].name for row in rows("GCounterJob")] == [check]
    assert rows("GCounterTally") == []
    assert old("gcounter.recount(Member, fix=True)== {}")


def test_all_that_2_0_left_goes_after_30_quiet_days(deployment):
    other_kind = "class Shop(gcounter.CountedModel):\n    shops = gcounter.Count('shops')"
    old = built_by_2_0(deployment, MEMBER + other_kind)
    old("Shop().put(), gcounter.fold()")
    leave_jobs_of_2_0(old)
    old.kill()
    names = stored_names()

    new = deployment.start(ONLY_PAYING)
    deployment.advance(2)
    new("use(), [job.run(waits=True) for job in due_jobs()]")
    deployment.run_for([new], 16, DAY, 28 * DAY)
    new("gcounter.fold()")
    assert new.states() == [*READY, ("revenue", "undeclared"), ("shops", "undeclared")]
    assert names < stored_names()
    assert has_catalog_of_2_0()

    deployment.run_for([new], DAY, 1, 1)
    new("gcounter.fold()")
    assert not has_catalog_of_2_0()
    assert rows("GCounterJob") == rows("GCounterTally") == []
    assert not names & stored_names()
    assert (new.states(), new(COUNTS)) == (READY, (30, 150))

    # Even then, a rollback is noticed by the release that follows it.
    join(deployment.start(MEMBER, "2.0.0"))
    deployment.run_for([deployment.start(ONLY_PAYING), new], 0, 1, 15)
    assert new(COUNTS) == (31, 155)


# Beside 2.0.0

WITH_HEADS = MEMBER + '    heads = gcounter.Count("heads", by="city")'


def test_2_0_runs_beside_this_release_and_after_a_rollback(deployment):
    old, new = built_by_2_0(deployment), deployment.start(WITH_HEADS)
    for _ in range(8):
        join(old)
        join(new)
        assert old(COUNTS) == new(COUNTS)
        old("gcounter.fold()")
        deployment.run_for([old, new], 6)
    assert old("gcounter.recount(Member, fix=True) == {}")
    join(old)
    old.kill()
    deployment.run_for([new], 1, 15, 61, DAY)
    assert (new(COUNTS), new("Member.heads.get()")) == ((47, 235), 47)
    assert new("len(scans)") <= 5
    new.kill()

    old = deployment.start(MEMBER, "2.0.0")
    assert old(COUNTS) == (47, 235)
    for _ in range(3):  # Its folds also sweep.
        join(old)
        old("gcounter.fold()")
        deployment.run_for([old], 2 * DAY)
    assert old("gcounter.recount(Member, fix=True) == {}")
    old.kill()

    new = deployment.start(WITH_HEADS)
    assert new(COUNTS) == (50, 250)
    deployment.run_for([new], 16)
    assert new("Member.heads.get()") == 50
    deployment.run_for([new], 31, DAY)
    assert (new("len(scans)"), new("gcounter.recount() == {}")) == (2, True)


def test_an_adopted_aggregate_that_2_0_has_cleared_is_counted_again(deployment):
    built_by_2_0(deployment).kill()
    deployment.run_for([deployment.start(MEMBER)], 0, 16)
    old = deployment.start(MEMBER.split("    revenue")[0], "2.0.0")
    deployment.run_for([old], 0, DAY + 1, 7 * DAY + 1)
    old("gcounter.fold()")
    assert not stored_names()
    old.kill()

    new = deployment.start(MEMBER)
    assert new.attempt("Member.revenue['a'].get()") is None
    deployment.run_for([new], 1)
    assert new(COUNTS) == (30, 150)


def test_no_correction_starts_while_a_job_of_2_0_may_correct(deployment):
    old = built_by_2_0(deployment)
    new = deployment.start(MEMBER)
    deployment.run_for([new], 0)
    put_raw("Member", {"bypassed": {"plan": "pro", "city": "a", "paid": 100}})
    deployment.advance(16)
    leave_jobs_of_2_0(old)

    new.run("use(); [job] = due_jobs()")
    assert (new("job.run().name"), new("scans")) == ("BUSY", [])
    assert old("gcounter.recount(Member, fix=True)['plan:pro'] == (30, 31)")
    assert new("job.run(waits=True).name") == "ENDED"
    assert new(COUNTS) == (31, 250)


def test_a_correction_that_both_releases_make_is_undone_by_the_next_check(deployment):
    old, new = built_by_2_0(deployment), deployment.start(MEMBER)
    deployment.run_for([new], 0)
    put_raw("Member", {"bypassed": {"plan": "pro", "city": "a", "paid": 100}})
    deployment.advance(16)
    new.run("use(); [job] = due_jobs(); assert job.step().name == 'PLANNED'")
    old("gcounter.recount(Member, fix=True) and None")
    old.kill()
    new("job.run(waits=True).name")
    assert new(COUNTS) == (32, 350)
    deployment.run_for([new], 1, 15)
    assert new(COUNTS) == (31, 250)


def test_groups_at_0_are_marked_only_while_2_0_is_not_running(deployment):
    old, new = built_by_2_0(deployment), deployment.start(MEMBER)
    join(old, 0, "free")
    for _ in range(4):
        join(new, -1)
        deployment.run_for([old, new], 6)
    assert new("len(scans)")
    assert old("gcounter.recount(Member) == {}")
    old.kill()

    deployment.run_for([new], 1, 11, 4)
    assert new(REVENUE) == {"a": 146, "free": 0}

    old = deployment.start(MEMBER, "2.0.0")
    join(old, 4)
    assert old(REVENUE)["a"] == 150
    bare = deployment.start()
    new.kill()
    deployment.advance(7)
    bare("gcounter.recount(fix=True) and None")
    assert old("gcounter.recount(Member) == {}")


# 1.0.0


def test_the_templates_of_1_0_are_built_like_new_ones(deployment):
    models = MEMBER.split("    revenue")[0]
    old = deployment.start(models, "1.0.0")
    old.run("""
        ndb.put_multi([Member(plan="pro") for _ in range(12)])
        Counter.change_counter("plan:gift", 3)
        gcounter.fold()
        Member(plan="pro", city="a", paid=5).put()
        Counter.change_counter("visits", 4, idempotency_key="once")
    """)
    old.kill()
    put_raw("Member", {"bypassed": {"plan": "pro"}})

    new = deployment.start(MEMBER)
    assert new.attempt("Counter.get_count('plan:pro')") is None
    assert new("Counter.get_count('plan:pro', exact=False)") == 12
    new("Counter.change_counter('visits', 4, idempotency_key='once')")
    assert new("Counter.get_count('visits')") == 4
    new("settle()")
    assert new(COUNTS) == (14, 5)
    assert new("Counter.get_count('plan:gift')") == 3
