"""`gcounter status`, `recount` and `purge`, run in this process with a release's models."""

import json

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter._jobs.runner import Runner
from tests.building.harms import by_paid, computing, garble, misstate, nested, two_models
from tests.building.helpers import revenue, rows, start_due_jobs, states, store_old, use, version
from tests.support.console import edit_in_the_console


@pytest.fixture
def run(command, namespace):
    return lambda *args, **options: command(*args, "--namespace", namespace, **options)


def lines(result):
    return result.stdout.splitlines()


# Recount


def test_a_recount_names_what_it_scanned_and_keeps_the_keys_of_1_0(release, run):
    with release(version(revenue=revenue(places=2))):
        store_old(3)
        assert lines(run("recount", status=1)) == [
            "Scanned 3 entities of Member.",
            "stored  actual  counter",
            "     0       3  plan:pro",
            "  0.00   15.00  revenue",
            "  0.00   15.00  revenue['pro']",
            "3 counters wrong. Add --fix to correct.",
        ]
        nothing = {"count": 0, "examples": {}}
        lists = "uncountable", "stale", "damaged", "miscounted", "doubtful", "manual"
        assert json.loads(run("recount", "--fix", "--json").stdout) == {
            "drift": {
                "plan:pro": {"stored": 0, "actual": 3},
                "revenue": {"stored": "0.00", "actual": "15.00"},
                "revenue['pro']": {"stored": "0.00", "actual": "15.00"},
            },
            "fixed": True,
            "wrong": 3,
            "left": 0,
            "scanned": {"Member": 3},
            "not_scanned": [],
            "left_out": {},
            "refreshed": 0,
            **dict.fromkeys(lists, nothing),
        }
        assert lines(run("recount"))[1:] == ["Every counter is right."]


def test_a_long_list_is_cut_but_json_is_whole(release, run):
    with release(version(("city",))):
        store_old(120)
        assert lines(run("recount", "--workers=2", status=1))[102:] == [
            "... and 20 more",
            "120 counters wrong. Add --fix to correct.",
        ]
        assert len(lines(run("recount", "--limit=0", status=1))) == 123
        assert len(json.loads(run("recount", "--json", status=1).stdout)["drift"]) == 120


def test_an_interrupted_recount_goes_on_and_counts_what_it_had_found(
    release, run, tiny_limits, monkeypatch
):
    step = Runner.step

    def interrupt_near_the_end(worker):
        outcome = step(worker)
        if any(p.progress.stage.startswith("Comp") and p.progress.done for p in gcounter.status()):
            raise KeyboardInterrupt
        return outcome

    with release(version(("city",))):
        store_old(60)
        with monkeypatch.context() as patch:
            patch.setattr(Runner, "step", interrupt_near_the_end)
            assert "Aborted" in run("recount", status=1).stderr
        result = run("recount", "--json", status=1)
        assert "Scanning" not in result.stderr
        report = json.loads(result.stdout)
        assert (report["wrong"], len(report["drift"]), report["scanned"]) == (
            60,
            60,
            {"Member": 60},
        )


def test_what_cannot_be_counted_is_said_once_and_fails_even_a_fix(release, run, caplog):
    with release(computing(lambda member: member.typo)):
        store_old(5)
        result = run("recount", "--fix", "--limit=1", status=1)
    _, title, example, more, verdict = lines(result)
    assert title.endswith("cannot be counted, so it counts as unset: 5")
    assert "'old-0'" in example and "typo" in example
    assert (more, verdict) == ("  ... and 4 more", "5 problems left.")
    assert result.stderr.splitlines()[1:] == ["Scanning", "Folding shards"]
    assert caplog.records == []


def test_stale_values_fail_until_they_are_refreshed(release, run):
    with release(computing(by_paid)) as Member:
        edit_in_the_console(Member(id="ann", paid=1).put(), paid=10)
        _, title, example, verdict = lines(run("recount", "--fix", status=1))
        assert title == "Entities with stale computed values, which --refresh rewrites: 1"
        assert "'ann'" in example and example.endswith(": Member.size")
        assert verdict == "1 problem left."
        assert "Refreshed 1 entity." in lines(run("recount", "--refresh"))
        assert run("get", "size:big", "size:small").stdout == "1\n0\n"


@pytest.mark.parametrize(("harm", "title"), [(garble, "Damaged rows"), (misstate, "Parents that")])
def test_a_harmed_total_fails_until_it_is_fixed(release, run, harm, title):
    with release(nested) as Member:
        Member(plan="pro", city="a").put()
        gcounter.fold()
        harm("plan")
        assert lines(run("recount", status=1))[1].startswith(title)
        assert "now rebuilt: 1" in run("recount", "--fix").stdout
        assert lines(run("recount"))[1:] == ["Every counter is right."]


def test_a_fold_says_once_what_it_cannot_take(release, run):
    with release(version()) as Member:
        Member(plan="pro").put()
        gcounter.fold()
        garble("plan")
        Member(plan="free").put()
        result = run("fold")
    assert result.stdout == "Shards folded: 0. Still pending: 1.\n"
    assert result.stderr.count("Warning: Cannot read the GCounter row") == 1


def test_a_manual_counter_is_mentioned_and_is_no_drift(release, run):
    with release(version()):
        Counter.change_counter("plan:views", 123_456)
        assert lines(run("recount"))[1:] == [
            "Manual counters, which are kept and are no drift: 1",
            "   stored   actual  counter",
            "  123,456        0  plan:views",
            "Every counter is right.",
        ]


def test_a_model_that_is_not_imported_is_counted_from_the_catalog(release, run):
    with release(two_models) as (Member, Guest):
        ndb.put_multi([Member(plan="pro"), Guest(plan="pro")])
        store_old(1, kind="Guest")
    for declare in version(), lambda: None:
        with release(declare):
            report = json.loads(run("recount", "--json", status=1).stdout)
            assert report["drift"] == {"plan:pro": {"stored": 2, "actual": 3}}
            assert report["scanned"] == {"Guest": 2, "Member": 1}
    with release():
        assert lines(run("recount", "--fix"))[-1] == "Fixed 1 counter."
        assert Counter.get_count("plan:pro") == 3


def test_a_recount_names_the_kinds_and_the_declarations_that_it_left_out(release, run):
    with release(lambda: (computing(by_paid)(), version(name="Guest")())) as (Member, Guest):
        ndb.put_multi([Member(paid=1), Guest(plan="pro")])
    with release():
        assert lines(run("recount")) == [
            "Scanned 1 entity of Guest.",
            "Not scanned: Member.",
            "Left out size:%s: This process lacks the computed property Member.size. "
            "Import its model, as with --models.",
            "No wrong counter was found, but some were not checked.",
        ]
    with release(computing(by_paid)):
        assert json.loads(run("recount", "--json").stdout)["not_scanned"] == ["Guest"]


def test_a_recount_with_nothing_declared_fails(release, run):
    with release():
        store_old(1)
        assert "--models" in run("recount", status=2).stderr


# Reading


@pytest.mark.parametrize(
    ("args", "printed"),
    [
        (["get", "plan:pro"], "3"),
        (["tree", "plan"], "3    plan:pro"),
        (["aggregate", "get", "revenue"], "15"),
        (["aggregate", "list"], "revenue: Sum of Member.paid"),
        (["status"], "building"),
    ],
)
def test_a_command_that_reads_stores_nothing(release, run, args, printed):
    with release(version(revenue=revenue())):
        store_old(3)
        assert printed in run(*args).stdout
        assert rows("GCounterCatalog") + rows("GCounterJob") + rows("GCounter") == []


def test_a_check_registers_no_declaration(release, run):
    with release(version()):
        store_old(3)
        run("recount", status=1)
    with release():
        assert lines(run("status"))[0].startswith("No declaration is known.")


@pytest.mark.parametrize("args", [["get", "plan:pro"], ["tree"], ["aggregate", "get", "revenue"]])
def test_what_is_not_ready_is_one_line(release, run, tiny_limits, args):
    with release(version(revenue=revenue())):
        store_old(30)
        if args == ["tree"]:
            Counter.incr("plan:pro")
        [line] = run(*args, status=2).stderr.splitlines()
    assert "does not count all of Member's entities" in line
    assert "gcounter build" in line


def test_status_follows_a_build(release, run, tiny_limits):
    with release(version()):
        store_old(30)
        heading, row = (line.split(maxsplit=6) for line in lines(run("status")))
        assert heading[:4] == ["kind", "name", "version", "state"]
        assert row[:2] + row[3:] == [
            "Member",
            "plan:%s",
            "building",
            "never",
            "never",
            "No job is running",
        ]

        use()
        [worker] = start_due_jobs()
        worker.step()
        assert lines(run("status"))[1].endswith("Scanning: 0 of 30")
        while states() != {"plan:%s": "ready"}:
            worker.step()
    with release():
        [found] = json.loads(run("status", "--json").stdout)["declarations"]
    assert found.pop("checked").endswith("+00:00")
    assert found.pop("held").endswith("+00:00")
    assert found == {
        "kind": "Member",
        "name": "plan:%s",
        "is_aggregate": False,
        "fingerprint": row[2],
        "state": "ready",
        "progress": None,
        "is_held": True,
        "is_defined": False,
        "source": None,
        "is_cancelled": False,
        "is_purging": False,
        "is_permanent": False,
        "since": None,
        "uncounted": 0,
        "drift": 0,
        "corrected": 0,
        "last_corrected": None,
        "problem": None,
    }


@pytest.mark.parametrize("args", [["recount"], ["recount", "--fix"], ["status"], ["purge", "a"]])
def test_a_namespace_with_nothing_to_count_is_an_error(release, run, args):
    with release(version()):
        store_old(1, kind="Other")
        assert "no counters, and no entities of Member" in run(*args, status=2).stderr
        assert rows("GCounterCatalog") == []


def test_without_models_any_entity_is_data_but_a_catalog_is_not(release, run):
    with release(version()):
        use()
    with release():
        assert "no counters, and no entities." in run("fold", status=2).stderr
        store_old(1)
        assert run("fold").stdout.startswith("Shards folded: 0.")


# Purging


def test_purge_asks_first(release, run):
    with release():
        Counter.apply({"old": 1, "old:a": 2, "older": 3})
        for answer in "n\n", "":
            refused = run("purge", "old", input=answer, status=1)
            assert "Remove the counter 'old' and all below it" in refused.stderr
        assert len(Counter.descendants()) == 3
        assert run("purge", "old", input="y\n").stdout.startswith("Removed the counter 'old'")
        assert Counter.descendants() == {"older": 3}
        assert "where there is no counter" in run("purge", "old", "--yes").stdout
        run("purge", "", "--yes")
        assert Counter.descendants() == {}


def test_purge_refuses_what_is_in_use(release, run):
    with release(version()) as Member:
        Member(plan="pro").put()
        for args, reason in (
            (["plan"], "Member still counts entities there"),
            (["plan:%s"], "add --declaration"),
            (["plan:%s", "--undeclared"], "still declared on Member"),
            (["plan", "--undeclared"], "No template or aggregate is named 'plan'"),
        ):
            assert reason in run("purge", *args, "--yes", status=2).stderr
        assert Counter.get_count("plan:pro") == 1


def test_purge_takes_an_undeclared_template_or_aggregate(release, run, clock):
    with release(version(("plan", "city"), revenue=revenue())) as Member:
        Member(plan="pro", city="Oslo", paid=5).put()
    clock.advance(minutes=16)
    with release(version()):
        assert run("status").stdout.count("No process holds it") == 2
        for name in "city:%s", "revenue":
            run("purge", "--undeclared", name, "--yes")
        assert (states(), Counter.descendants()) == ({"plan:%s": "ready"}, {"plan:pro": 1})
        assert "revenue" not in str(rows("GCounter"))


def test_purge_takes_a_chosen_version_or_all_that_nobody_holds(release, run, clock):
    def versions():
        return [each.fingerprint for each in gcounter.status() if each.name == "revenue"]

    for places in 1, 2, 3:
        clock.advance(minutes=16)
        with release(version(revenue=revenue(places=places))) as Member:
            Member(plan="pro", paid=5).put()
            held = Member.revenue.definition.fingerprint
    with release():
        first, second = (each for each in versions() if each != held)
        assert "has no version 'abc'" in run("purge", "revenue", "--version=abc", status=2).stderr
        assert "--force" in run("purge", "revenue", "--version", held, status=2).stderr
        assert first in run("purge", "revenue", "--version", first.upper(), input="y\n").stderr
        assert set(versions()) == {second, held}
        run("purge", "revenue", "--declaration", "--yes")
        assert versions() == [held]
        assert "goes with" in run("purge", "revenue", "--force", status=2).stderr
        run("purge", "revenue", "--declaration", "--force", "--yes")
        assert versions() == []


def test_purge_says_which_manual_counters_it_kept(release, run):
    with release(version()) as Member:
        Member(plan="pro").put()
        Counter.change_counter("plan:views", 7)
    with release():
        assert lines(run("purge", "plan:%s", "--declaration", "--force", "--yes"))[1:] == [
            "Manual counters, kept until they are purged by name: 1",
            "  stored  actual  counter",
            "       7       0  plan:views",
        ]
        assert Counter.descendants() == {"plan:views": 7}


# Building, defining and cancelling


def test_build_makes_a_large_kind_ready_and_says_what_it_built(release, run, tiny_limits):
    with release(version(revenue=revenue())) as Member:
        store_old(30)
        result = run("build")
        assert lines(result) == ["Built plan:%s, revenue. Declarations ready: 2."]
        assert "Scanning" in result.stderr
        assert (Counter.get_count("plan:pro"), Member.revenue.get()) == (30, 150)
        assert json.loads(run("build", "--json").stdout) == {
            "built": [],
            "ready": 2,
            "left_out": [],
        }


def test_build_fails_on_a_conflict_unless_it_takes_over(release, run):
    with release(version(default="free")) as Member:
        Member().put()
        store_old(1, plan=None)
    with release(version(default="trial")):
        [_, error] = run("build", status=2).stderr.splitlines()
        assert "'plan:%s' cannot be built" in error and "--take-over" in error
        assert lines(run("build", "--take-over")) == ["Built plan:%s. Declarations ready: 1."]


def test_build_before_a_first_deploy_only_warns(release, run):
    with release(version()):
        assert "Warning: The namespace" in run("build").stderr
        assert rows("GCounterCatalog") == []


def test_a_cancelled_build_stays_off_until_build(release, run, tiny_limits, clock):
    with release(version()):
        store_old(30)
        use()
        [worker] = start_due_jobs()
        worker.step()
    with release():
        assert "No declaration is named 'plans'" in run("cancel", "plans", status=2).stderr
        assert lines(run("cancel", "plan:%s"))[0] == "Cancelled the jobs of plan:%s."
        assert rows("GCounterJob") == []
        assert lines(run("cancel")) == ["There was no job to cancel."]
    clock.advance(days=2)
    with release(version()):
        use()
        assert start_due_jobs() == []
        assert "Its job was cancelled" in lines(run("status"))[1]
    with release():
        run("build")
        assert Counter.get_count("plan:pro") == 30


def test_define_takes_a_plain_model_and_prints_its_python(release, run, tiny_limits):
    asked = "member", "SUM", "Big spend", "--of=paid", "--by=plan", "--where", "paid >= 5"
    with release(version((), base=ndb.Model)):
        store_old(30)
        store_old(1, prefix="small", paid=4)
        result = run("define", *asked)
        assert lines(result) == [
            'big_spend = gcounter.Sum("Big spend", of="paid", by="plan", where={"paid >=": 5})'
        ]
        assert "`gcounter build`" in result.stderr
        assert "has the name" in run("define", *asked, "--by=city", status=2).stderr
        assert "Write 'paid'" in run("define", *asked, "--where=payd=1", status=2).stderr
    with release():
        assert "Defined. No job is running" in run("status").stdout
        run("build")
        assert run("aggregate", "get", "big spend", "pro").stdout == "150\n"
        run("purge", "Big spend", "--declaration", "--yes")
        assert states() == {}


def test_a_build_passes_on_the_librarys_warnings(release, run):
    renamed = version(
        (), tier=ndb.StringProperty, members=lambda: gcounter.Count("members", by="tier")
    )
    with release(renamed):
        store_old(3)
        assert "Warning: No Member entity has the property 'tier'" in run("build").stderr
