"""Repair destroys nothing and hides nothing."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter, InvalidArgument, ModelTrackingError, recount
from gcounter._jobs.tallies import Scratch
from gcounter._storage.layout import digest
from tests.building.harms import (
    by_paid,
    computing,
    garble,
    lose,
    misstate,
    nested,
    total_key,
    two_models,
)
from tests.building.helpers import revenue, rows, scanned, states, store_old, use, version
from tests.exactness.models import put_raw
from tests.support.console import edit_in_the_console
from tests.support.tap import Tap


def test_a_recount_counts_a_model_that_it_has_not_imported(release):
    with release(two_models) as (Member, Guest):
        ndb.put_multi([Member(plan="pro"), Guest(plan="pro")])
        store_old(1, "Guest")
    with release():
        assert recount() == {"plan:pro": (2, 3)}
    with release(version()) as Member:
        assert recount(Member, fix=True) == {"plan:pro": (2, 3)}
        assert (Counter.get_count("plan:pro"), rows("GCounterJob")) == (3, [])
        assert recount(retired=["plan:%s"]) == {"plan:pro": (3, 1)}
        assert recount(retired=["plan:%s"], fix=True) == {"plan:pro": (3, 1)}
        assert [each.kind for each in gcounter.status()] == ["Member"]


@pytest.mark.parametrize("ready", [False, True])
def test_a_damaged_count_of_misses_is_removed_and_its_declaration_built(release, ready):
    with release(version(("plan", "city"))):
        store_old(3)
        gcounter.Counter.incr("views")
        use()
        gcounter.fold()
        [name, _] = [name for name in paths() if name.startswith("%Aggregates:%misses:")]
        ready and gcounter.build()
        put_raw("GCounter", {total_key(name).id(): {"data": "{", "nodes": [digest(name)]}})
        recount(fix=True)
        assert Counter.get_counts(["plan:pro", "city:c1"]) == {"plan:pro": 3, "city:c1": 1}
        assert set(states().values()) == {"ready"}


def paths():
    return [row.properties["path"].blob_value.decode() for row in rows("GCounter")]


@pytest.mark.parametrize("folded", [False, True])
def test_a_manual_counter_under_a_template_is_kept(release, folded):
    with release(version()):
        Counter.change_counter("plan:views", 123_456)
        folded and gcounter.fold()
        report = recount(fix=True)
        assert (report, report.findings.manual.examples) == ({}, {"plan:views": (123_456, 0)})
        assert Counter.get_count("plan:views") == 123_456
        assert recount(retired=["plan:%s"], fix=True) == {"plan:views": (123_456, 0)}
        assert Counter.get_count("plan:views") == 0


def pages():
    found = map(Counter.children, ["", "plan", "plan:pro", "plan:free"])
    return [(page.total, page.sum, page.count, page.items) for page in found]


@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("name", ["", "plan", "plan:pro", "plan:pro:a"])
@pytest.mark.parametrize("harm", [garble, lose, misstate])
def test_a_harmed_total_is_found_and_rebuilt(release, request, harm, name, size):
    if size == "large":
        request.getfixturevalue("tiny_limits")
    with release(nested) as Member:
        ndb.put_multi(Member(id=n + 1, plan="pro", city="abc"[n % 3]) for n in range(12))
        gcounter.fold()
        ndb.put_multi([Member(plan="free", city="a"), Member(plan="pro", city="a")])
        right = pages()
        harm(name)
        gcounter.fold()

        found = recount(Member).findings
        assert found.damaged or found.miscounted
        recount(Member, fix=True)
        gcounter.fold()
        assert (pages(), gcounter.backlog().shards) == (right, 0)
        found = recount(Member).findings
        assert not (found.damaged or found.miscounted or found.wrong)


def test_a_damaged_shard_has_all_that_it_may_have_held_built_again(release):
    def declare():
        return version()(), version(("city",), name="Guest")()

    with release(declare) as (Member, Guest):
        ndb.put_multi([Member(plan="pro"), Guest(city="oslo")])
        [shard] = rows("GCounter")
        edit_in_the_console(ndb.Key("GCounter", shard.key.path[0].name), data="{")
        assert recount(Member, fix=True).findings.damaged.count == 1
        assert states() == {"plan:%s": "ready", "city:%s": "building"}
        assert Counter.get_counts(["plan:pro", "city:oslo"]) == {"plan:pro": 1, "city:oslo": 1}


def test_a_later_releases_row_is_never_removed(release):
    with release(version()):
        put_raw("GCounter", {total_key("plan:pro").id(): {"data": '{"format": 2}'}})
        with pytest.raises(gcounter.UnreadableRow, match="format 2"):
            recount(fix=True)
        assert len(rows("GCounter")) == 1


def test_entities_that_cannot_be_counted_are_reported(release, caplog):
    with release(computing(lambda member: member.typo)):
        store_old(150)
        found = recount().findings.uncountable
        assert (found.count, len(found.examples)) == (150, 100)
        key, problem = next(iter(found.examples.items()))
        assert "'old-0'" in key
        assert "Member.size" in problem and "typo" in problem
    [alert] = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert (alert.json_fields["event"], alert.json_fields["left"]) == ("drift", 150)


def test_a_value_of_the_wrong_type_is_reported(release):
    with release(version(revenue=revenue())):
        store_old(1, paid="five")
        assert "'five'" in str(recount().findings.uncountable.examples)


def test_stale_computed_values_are_reported_and_refreshed(release):
    with release(computing(by_paid)) as Member:
        key, _ = ndb.put_multi([Member(paid=1), Member(paid=2)])
        store_old(1)
        edit_in_the_console(key, paid=10, unknown="kept")
        edited = key.get().edited
        report = recount(fix=True)
        assert list(report.findings.stale.examples.values()) == ["Member.size"]

        assert recount(refresh=True).findings.refreshed == 2
        assert Counter.descendants() == {"size:big": 1, "size:small": 2}
        assert Member.query(Member.size == "big").get().edited == edited
        assert Member.query(Member.size == "small").count() == 2
        assert "kept" in str(rows("Member"))
        report = recount()
        assert (report, report.findings.stale.count) == ({}, 0)


@pytest.mark.parametrize("rival", ["edit", "delete"])
def test_a_refresh_overwrites_no_concurrent_write(release, client, rival):
    def write_first(name, request, send):
        if name == "commit" and "Member" in [
            m.upsert.key.path[0].kind for m in request.mutations[:1]
        ]:
            tap.intercept = lambda name, request, send: send(request)
            with ndb.get_context().new(eventloop=None, batches=None).use():
                key.delete() if rival == "delete" else Member(key=key, paid=3, city="new").put()
        return send(request)

    with release(computing(by_paid)) as Member:
        key = Member(paid=1).put()
        edit_in_the_console(key, paid=10)
        tap = Tap(client)
        tap.intercept = write_first
        recount(refresh=True)
        assert [member.city for member in Member.query()] == ["new"] * (rival == "edit")
        assert Counter.descendants() == ({"size:small": 1} if rival == "edit" else {})


def test_an_empty_namespace_is_left_empty(release):
    with release(version()):
        assert recount(fix=True).findings == gcounter.Findings(scanned={"Member": 0})
        assert rows("GCounterCatalog") == []


# Purging


def everything_stored():
    kinds = ["GCounter", "GCounterHistory", "GCounterCatalog", "GCounterJob", "GCounterScratch"]
    return str([rows(kind) for kind in kinds])


def test_purge_removes_a_branch_with_its_history(release, clock):
    with release(version()):
        Counter.apply({"views": 1, "views:a": 2, "views:a:b": 3, "views:ab": 4})
        gcounter.fold()
        clock.advance(minutes=2)
        Counter.incr("views:a:c")
        Counter.purge("views:a")
        assert Counter.descendants() == {"views": 1, "views:ab": 4}
        assert {point.value for point in Counter.history("views:a:b", "minute")} == {0}
        assert 4 in {point.value for point in Counter.history("views:ab", "minute")}


@pytest.mark.parametrize("name", ["", "plan", "plan:pro"])
def test_purge_refuses_what_a_declaration_in_use_counts_entities_in(release, name):
    with release(version()) as Member:
        Member(plan="pro").put()
        Counter.incr("plan:pro:views")
        with pytest.raises(InvalidArgument, match="Cannot purge 'plan:pro': Member still counts"):
            Counter.purge(name)
    with release():
        with pytest.raises(InvalidArgument, match="Member still counts entities there"):
            Counter.purge(name)
        assert Counter.descendants() == {"plan:pro": 1, "plan:pro:views": 1}


def test_purging_the_namespace_includes_aggregates(release):
    with release(version(revenue=revenue())) as Member:
        Member(id=1, plan="pro", paid=4).put()
        Counter.incr("views")
    with release(version((), base=ndb.Model)):
        ndb.Key("Member", 1).delete()
    with release(version(revenue=revenue())) as Member:
        Counter.purge("")
        assert (Counter.descendants(), Member.revenue.get()) == ({}, 0)
        assert (len(rows("GCounter")), rows("GCounterHistory")) == (1, [])


def test_erasing_a_customer_leaves_no_trace_and_scans_nothing(release, client, clock):
    with release(version(revenue=revenue())) as Member:
        key = Member(plan="ann@example.com", paid=4).put()
        gcounter.fold()
        clock.advance(minutes=2)
        key.delete()
        gcounter.fold()
        assert "example" not in everything_stored()
        name = Member.plan.counter_name("ann@example.com")
        assert max(point.value for point in Counter.history(name, "minute")) == 1
        tap = Tap(client)
        Counter.purge(name)
        assert (max(point.value for point in Counter.history(name, "minute")), scanned(tap)) == (
            0,
            0,
        )


def test_purge_removes_the_report_that_1_0_0_has_left(release):
    with release():
        put_raw("GCounterCheck", {"latest": {"drift": "plan:ann"}})
        Counter.purge("plan:ann")
        assert rows("GCounterCheck") == []


def test_purge_cannot_join_a_transaction(release):
    with release(), pytest.raises(ModelTrackingError, match="cannot join a transaction"):
        ndb.transaction(lambda: Counter.purge("x"))


def test_two_fixes_of_unrelated_kinds_mend_their_common_parent_once(release, client):
    both_have_scanned = threading.Barrier(2, timeout=60)

    def fix(model):
        waits = [both_have_scanned.wait]
        with client.context():
            recount(model, fix=True, progress=lambda now: now.done and waits and waits.pop()())

    def declare():
        return version()(), version(("city",), name="Guest")()

    with release(declare) as (Member, Guest), ThreadPoolExecutor() as pool:
        ndb.put_multi([Member(plan="pro"), Guest(city="oslo")])
        gcounter.fold()
        misstate("")
        list(pool.map(fix, [Member, Guest]))
        assert (Counter.children().total, Counter.children().sum) == (2, 0)


@pytest.mark.parametrize("killed", ["while it scans", "while it clears up"])
def test_purge_removes_the_names_that_a_dead_job_held(release, clock, tiny_limits, killed):
    def die(progress):
        if progress.done > 25:
            raise KeyboardInterrupt if killed == "while it scans" else ValueError

    with release(version(("city",))) as Member:
        keys = ndb.put_multi(Member(city=f"example-{n}") for n in range(45))
        with (
            mock.patch.object(Scratch, "some_deletes", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            recount(progress=die, workers=1)
        assert rows("GCounterScratch")
        ndb.delete_multi(keys)
        clock.advance(minutes=2)
        Counter.purge("city")
        assert rows("GCounterScratch") == rows("GCounterJob") == []
