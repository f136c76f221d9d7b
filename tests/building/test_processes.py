"""Deploys and rollbacks with real processes. No read may be wrong, whichever releases overlap."""

import collections
import textwrap
from importlib import resources

import pytest

from tests.building.helpers import rows, store_old
from tests.building.instances import DAY, Raised
from tests.exactness.models import put_raw
from tests.platform.processes import eventually


def member(*declarations, name="Member", base="gcounter.CountedModel"):
    """The source of a model. A later line overrides an earlier one."""
    lines = ["plan, city = ndb.StringProperty(), ndb.StringProperty()"]
    lines += ["paid = ndb.IntegerProperty()", *declarations]
    return f"class {name}({base}):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


PLAIN = member(base="ndb.Model")
PLANS = 'plan = gcounter.StringProperty("plan:%s")'
HEADS = 'heads = gcounter.Count("heads", by="plan")'
REVENUE = 'revenue = gcounter.Sum("revenue", of="paid", by="plan")'
PROS = "Counter.get_count('plan:pro')"


def launch(deployment, *models, **options):
    """A release that has started, and has had time to build what is new in it."""
    instance = deployment.start("".join(models), **options)
    deployment.run_for([instance], 0, 1)
    return instance


def join(instance, number=1, model="Member", **values):
    values = {"plan": "pro", "paid": 5} | values
    instance(f"len(ndb.put_multi([{model}(**{values}) for _ in range({number})]))")


def test_a_quota_holds_through_a_changed_condition_and_its_rollback(deployment):
    quota = textwrap.dedent("""
        @ndb.transactional()
        def add():
            if Member.heads["pro"].get() < 50:
                Member(plan="pro", paid=5).put()
    """)
    first = launch(deployment, member(HEADS), quota)
    first("[add() for _ in range(10)]")
    deployment.run_for([first], 16)
    first.kill()

    changed = launch(deployment, member(HEADS.replace(")", ', where={"paid >": 0})')), quota)
    changed("[add() for _ in range(42)]")
    deployment.run_for([changed], 7)
    changed.kill()

    restored = deployment.start(member(HEADS) + quota)
    restored("[add() for _ in range(5)]")
    assert len(rows("Member")) == restored("Member.heads['pro'].get()") == 50
    assert restored("scans") == []


def test_deploy_roll_back_and_roll_forward(deployment):
    store_old(20)
    earlier, later = member(PLANS), member(PLANS, REVENUE)
    deployment.run_for([launch(deployment, earlier)], 16)
    join(launch(deployment, later), 2)
    for number, models in enumerate([earlier, later, earlier, later], 1):
        deployment.advance(60)
        instance = deployment.start(models)
        join(instance)
        assert instance(f"{PROS}, gcounter.aggregate('revenue').get()") == (
            22 + number,
            5 * (22 + number),
        )
        deployment.run_for([instance], 0, 20)
        assert instance("scans") == []
        instance.kill()


def test_two_services_declare_different_aggregates_on_one_kind(deployment):
    store_old(20)
    counting = launch(deployment, member(HEADS))
    deployment.run_for([counting], 16)
    counting("scans.clear()")  # Its build, and the check that follows a kind's first declaration.
    summing = launch(deployment, member(REVENUE))
    for turn in range(1, 13):
        join(counting)
        join(summing)
        assert counting("Member.heads.get()") == 20 + 2 * turn
        assert summing("Member.revenue.get()") == 5 * (20 + 2 * turn)
        deployment.run_for([counting, summing], DAY)
    assert (counting("len(scans)"), summing("len(scans)")) == (0, 1)


def test_a_worker_that_has_the_kind_as_a_plain_model_is_counted(deployment):
    store_old(10)
    web = launch(deployment, member(PLANS))
    deployment.run_for([web], 16)
    worker = deployment.start(PLAIN + member(HEADS, name="Guest"))
    join(worker, 5)
    assert web(PROS) == 15


def test_an_aggregate_that_only_a_report_script_declares_is_up_to_date(deployment):
    store_old(20)
    web = launch(deployment, member(PLANS))
    deployment.run_for([web], 16)
    launch(deployment, member(REVENUE)).kill()
    for week in 1, 2, 3:
        join(web)
        deployment.run_for([web], *[DAY] * 7)
        report = deployment.start(member(REVENUE))
        assert report("Member.revenue.get(), scans") == (100 + 5 * week, [])
        report.kill()


@pytest.mark.parametrize("ending", ["purged", "dropped"])
def test_a_model_that_joined_a_shared_sum_is_rolled_back(deployment, ending):
    alone = member(REVENUE, name="Payment") + "class Order(Payment): pass\n"
    first = launch(deployment, alone)
    join(first, 2, "Order")
    joined = launch(deployment, alone, "class Gift(Payment): pass")
    join(joined, 1, "Gift", paid=7)
    joined.kill()
    assert first("Order.revenue.get()") == 17

    if ending == "purged":
        deployment.run_for([first], 16)
        first("[each.purge() and None for each in gcounter.status() if each.kind == 'Gift']")
    else:
        deployment.run_for([first], *[DAY] * 9)
    assert first("Order.revenue.get()") == 10


def test_an_instance_whose_clock_is_20_minutes_fast(deployment):
    store_old(10)
    slow = launch(deployment, member(HEADS))
    deployment.run_for([slow], 16)
    join(slow)
    fast = deployment.start(member(HEADS, PLANS), skew=20)
    assert fast.attempt(PROS) is None
    fast("upkeep()")
    join(slow)  # Its lease is from before the new declaration, so a build must wait for this.
    assert (fast.attempt(PROS), fast("scans")) == (None, [])
    deployment.run_for([fast], 1)
    assert fast(PROS) == 12
    deployment.run_for([fast, slow], 16, DAY)
    assert fast(PROS) == slow(PROS) == 12


def test_an_upgrade_from_1_0_also_puts_its_template_on_a_second_model(deployment):
    store_old(7, "Guest")
    old = deployment.start(member(PLANS), "1.0.0")
    join(old, 3)
    old("gcounter.fold()")
    old.kill()
    assert deployment.start(member(PLANS) + member(PLANS, name="Guest"))(PROS) == 10


SLUGS = {
    "in the function": ("slug=lambda text: text.lower())", "slug=lambda text: text.upper())"),
    "in a helper": (
        "slug=lambda text: spell(text))\nglobals()['spell'] = str.lower",
        "slug=lambda text: spell(text))\nglobals()['spell'] = str.upper",
    ),
}


@pytest.mark.parametrize("change", SLUGS)
@pytest.mark.parametrize(
    "history", ["built", "never built", "missed by a writer", "built by the new version"]
)
def test_a_task_that_wakes_a_retired_version_undoes_no_recount(deployment, change, history):
    store_old(20)
    before, after = (member(PLANS.replace(")", f", {slug}")) for slug in SLUGS[change])
    retired, current = deployment.start(before), deployment.start(after)
    retired("use()")
    deployment.advance(1)
    if history != "never built":
        (current if history == "built by the new version" else retired)("settle()")
    current("gcounter.recount(Member, fix=True) and None")
    right = {"plan:PRO": 20}
    if history == "missed by a writer":
        join(deployment.start(PLAIN))
        right = {"plan:PRO": 21}

    deployment.run_for([retired], 2, 2, 16, 31, DAY)
    deployment.run_for([current], 2)
    assert current("Counter.descendants('plan')") == right


def test_a_rollback_to_the_earlier_slug_function_can_recount_in_its_turn(deployment):
    store_old(20)
    before, after = (member(PLANS.replace(")", f", {slug}")) for slug in SLUGS["in the function"])
    restored = launch(deployment, before)
    deployment.start(after)("gcounter.recount(Member, fix=True) and None")
    join(deployment.start(PLAIN))
    deployment.run_for([restored], 2, 2)
    with pytest.raises(Raised, match=r"NotReady: .*recounted with another version"):
        restored(PROS)
    restored("gcounter.recount(Member, fix=True) and None")
    assert restored("Counter.descendants('plan')") == {"plan:pro": 21}


BOOKING = """
class Booking(gcounter.CountedModel):
    at, zone = ndb.DateTimeProperty(), ndb.StringProperty()
    days = gcounter.Count("days", by=gcounter.Day("at", tz="zone"))
"""
DAYS = "[Booking.days[date(2026, 3, day)].get() for day in (1, 2)]"


def other_tzdata(folder, version, zones):
    """Code that installs a `tzdata` whose zones each have the rules of a real one."""
    for name, real in zones.items():
        file = folder / "tzdata.zoneinfo" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(resources.files("tzdata.zoneinfo").joinpath(real).read_bytes())
    (folder / "tzdata").mkdir()
    (folder / "tzdata" / "zones").write_text("\n".join(zones))
    return textwrap.dedent(f"""
        import pathlib, types, zoneinfo
        from gcounter._rules import zones
        zones.resources = types.SimpleNamespace(files=pathlib.Path({str(folder)!r}).joinpath)
        zones.VERSION = {version}
        zoneinfo.reset_tzpath([])
    """)


@pytest.mark.parametrize("host", ["newer rules", "no such zone"])
def test_a_booking_is_deleted_under_other_zone_rules(deployment, tmp_path, host):
    web = launch(deployment, BOOKING)
    web("Booking(id=1, at=datetime(2026, 3, 1, 20), zone='Europe/Warsaw').put().id()")
    deployment.run_for([web], 16)
    assert web(DAYS) == [1, 0]

    if host == "newer rules":
        tzdata = other_tzdata(tmp_path, (9999, 1), {"Europe/Warsaw": "Asia/Tokyo"})
    else:
        tzdata = other_tzdata(tmp_path, (2020, 1), {"Asia/Tokyo": "Asia/Tokyo"})
    other = deployment.start(tzdata + BOOKING)
    other("ndb.Key(Booking, 1).delete()")
    if host == "newer rules":  # One check moves what was counted by the earlier rules.
        deployment.run_for([web], 2)
    assert web(DAYS) == other(DAYS) == [0, 0]

    web("Booking(id=2, at=datetime(2026, 3, 1, 20), zone='Europe/Warsaw').put().id()")
    assert web(DAYS) == ([0, 1] if host == "newer rules" else [1, 0])


def test_a_property_that_holds_bytes_becomes_text_and_its_entity_is_deleted(deployment):
    generic = launch(deployment, member("plan = ndb.GenericProperty()", HEADS))
    join(generic, id=1, plan=b"pro")
    deployment.run_for([generic], 16)
    text = launch(deployment, member(HEADS))
    assert text("Member.heads['pro'].get()") == generic("Member.heads[b'pro'].get()") == 1
    text("ndb.Key(Member, 1).delete()")
    groups = "len(Member.heads.groups().items)"
    assert text(groups) == generic(groups) == 0


# With real upkeep, and instances that are killed as they write

BUSY = """
import os, random, signal, threading, time
from gcounter._jobs import runner
from gcounter.tasks import start_upkeep
from dataclasses import replace

process.timings = replace(process.timings, task_merge_window=0.1)
start_upkeep(client)

def write_for_ever():
    while True:
        with client.context(cache_policy=False):
            member = Member(id=random.randint(1, 12), plan=random.choice("abc"), paid=3)
            random.choice([member.put, member.put, member.key.delete])()
        time.sleep(0.05)

def die_after_correcting(*arguments, correct=runner._Step._correct):
    correct(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
"""
WRITE = "threading.Thread(target=write_for_ever, daemon=True).start()"
OLD = "Counter.get_count('plan:old'), Member.revenue['old'].get()"


def test_releases_overlap_and_are_killed_as_they_write_and_build(deployment):
    put_raw("Member", {f"old-{n}": {"plan": "old", "paid": 5} for n in range(30)})
    first = member(PLANS, REVENUE) + BUSY
    changed = member(PLANS, REVENUE.replace(")", ', where={"paid >": 2})')) + BUSY

    def is_ready(instance):
        deployment.advance(0.25)
        counts = instance.attempt(OLD)
        assert counts in (None, (30, 150))
        return counts

    doomed = deployment.start(first + "runner._Step._correct = die_after_correcting")
    with pytest.raises((EOFError, ConnectionError)):
        eventually(lambda: is_ready(doomed))
    running = []
    for models in first, changed, first:
        running.append(instance := deployment.start(models))
        instance(WRITE)
        eventually(lambda: all(map(is_ready, running[-2:])))
        for retired in running[:-1]:
            retired.kill()
    running[-1].kill()

    right = collections.Counter()
    for entity in rows("Member"):
        plan = entity.properties["plan"].string_value
        right.update({f"plan:{plan}": 1, plan: entity.properties["paid"].integer_value})
    reader = deployment.start(member(PLANS, REVENUE))
    groups = "{each.value: each.result for each in Member.revenue.groups().items}"
    assert reader(f"Counter.descendants('plan') | {groups}") == right
    assert reader("scans") == []
