"""Nothing but a confirmed purge changes or drops an aggregate that cannot be rebuilt."""

import logging
import lzma
from unittest import mock
from zoneinfo import ZoneInfo

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter, InvalidArgument, NotReady
from gcounter._catalog import leases
from gcounter._maintenance import scheduler
from gcounter._ndb import contexts, tasklets
from gcounter._rules import zones
from gcounter._storage import layout
from tests.building.helpers import rows, run_due_jobs, states, status_of, store_old, use, version
from tests.events.helpers import call, delete_all, import_rows, member


class Events:
    name, declare = "calls", staticmethod(lambda by="endpoint": call(by))
    other_dimensions = "region", "size", "at", None

    @staticmethod
    def add(model, number):
        gcounter.record_multi([model(endpoint="a") for _ in range(number)])


class Kept:
    name, declare = "revenue", staticmethod(lambda by="plan": member(by))
    other_dimensions = "city", "paid", ["city", "plan"], None

    @staticmethod
    def add(model, number):
        model(plan="a", paid=number).put().delete()


@pytest.fixture(params=[Events, Kept])
def case(request, release):
    """An aggregate that has 7 in the group "a", and no entity."""
    with release(request.param.declare()) as model:
        request.param.add(model, 7)
    return request.param


def result(case):
    return gcounter.aggregate(case.name)["a"].get()


def versions(case):
    return {each.state: each for each in gcounter.status() if each.name == case.name}


@pytest.mark.parametrize("is_held", [True, False])
def test_no_check_recount_or_purge_by_name_touches_it(release, case, is_held):
    with release(case.declare() if is_held else lambda: None):
        for fix in False, True:
            found = gcounter.recount(fix=fix, refresh=fix)
            assert (found, list(found.findings.left_out)) == ({}, [case.name])
            assert "cannot rebuild it" in found.findings.left_out[case.name]
        Counter.incr("manual")
        Counter.purge("")
        assert (result(case), Counter.get_count("manual")) == (7, 0)
        assert status_of(case.name).checked is None


def test_every_unheld_version_is_kept_up_to_date_for_good(release, case, clock, timings):
    for by in case.other_dimensions:
        clock.advance(days=1)
        with release(case.declare(by)) as model:
            case.add(model, 1)
            scheduler.drain()
    with release(case.declare(None)) as model:
        timings(unheld_kept=1)
        for _ in range(2):
            clock.advance(days=1)
            case.add(model, 1)
            scheduler.drain()
            run_due_jobs()
        timings(catalog_bytes=100)
        version()()().put()
        assert len([each for each in gcounter.status() if each.name == case.name]) == 5
    with release(case.declare()):
        assert result(case) == 13


def test_a_changed_declaration_is_not_read_until_the_old_one_is_purged(release, case, clock):
    with release(case.declare(None)) as model:
        with pytest.raises(NotReady, match="new name, or purge the old one"):
            gcounter.build()
        case.add(model, 1)
        scheduler.drain()
        case.add(model, 2)
        new = getattr(model, case.name)
        with pytest.raises(NotReady, match="new name, or purge the old one"):
            new.get()
        new.get(exact=False)
        assert "new name" in versions(case)["conflict"].problem
    with release():
        assert result(case) == 10
    clock.advance(minutes=16)
    with release(case.declare(None)) as model:
        case.add(model, 1)
        with pytest.raises(NotReady):
            getattr(model, case.name).get()
        versions(case)["ready"].purge(irreversible=True)
        assert getattr(model, case.name).get() == 4


def test_taking_keep_deleted_off_is_such_a_change(release):
    with release(member()) as model:
        Kept.add(model, 7)
    with release(member(keep_deleted=False)) as model, pytest.raises(NotReady, match="new name"):
        model.revenue.get()


def test_a_purge_has_to_be_confirmed_and_then_it_starts_again(release, case, tap):
    with release(case.declare()) as model:
        with pytest.raises(InvalidArgument, match="cannot be undone"):
            status_of(case.name).purge(force=True)
        with pytest.raises(InvalidArgument, match="last 15 minutes"):
            status_of(case.name).purge(irreversible=True)
        since = status_of(case.name).since
        assert result(case) == 7
    with release():
        status_of(case.name).purge(force=True, irreversible=True)
        assert case.name not in states()
        assert rows("GCounterDeclaration") == []
    with release(case.declare()) as model:
        assert result(case) == 0
        case.add(model, 2)
        assert status_of(case.name).since > since
        tap.take()
        assert (result(case), tap.names()) == (2, ["run_query"])


def test_one_that_returns_during_its_purge_starts_again_too(release, case):
    interrupted = mock.patch("gcounter._jobs.commands.run_job", side_effect=KeyboardInterrupt)
    with release(), interrupted, pytest.raises(KeyboardInterrupt):
        status_of(case.name).purge(force=True, irreversible=True)
    with release(case.declare()) as model:
        assert result(case) == 0
        case.add(model, 2)
        assert result(case) == 2


def test_a_reader_with_an_old_copy_of_the_catalog_notices_a_purge(release, case):
    with release():
        top = gcounter.aggregate(case.name)
        lease = tasklets.run(leases.for_reading(contexts.current_partition()))
        status_of(case.name).purge(force=True, irreversible=True)
        lease.namespace.lease = lease
        with pytest.raises(NotReady, match="no longer"):
            top.get()


# A lost catalog


def damage():
    import_rows(map(damaged, rows("GCounterCatalog")))


def damaged(row):
    layout.set_text(row, "data", "{")
    return row


def replace_with_another():
    delete_all("GCounterCatalog")
    kept = rows("GCounterDeclaration")
    delete_all("GCounterDeclaration")
    with mock.patch.dict(ndb.Model._kind_map):
        gcounter.define(type("Other", (ndb.Model,), {}), gcounter.Count("others"))
    import_rows(kept)


@pytest.mark.parametrize(
    "harm", [damage, lambda: delete_all("GCounterCatalog"), replace_with_another]
)
@pytest.mark.parametrize("first", ["holder", "reader", "read only", "purge", "next version"])
def test_it_outlives_its_catalog(release, case, harm, first):
    with release():
        since = status_of(case.name).since
    with release():
        harm()
    declare = {"holder": case.declare(), "read only": case.declare()}
    with release(
        (declare | {"next version": case.declare(None)}).get(first, lambda: None)
    ) as model:
        if first == "purge":
            Counter.purge("")
        if first == "next version":
            with pytest.raises(NotReady, match="new name"):
                getattr(model, case.name).get()
        elif first == "read only":
            assert gcounter.read_only()(result)(case) == 7
        else:
            assert result(case) == 7
    with release(case.declare()) as model:
        case.add(model, 1)
        assert (result(case), versions(case)["ready"].since) == (8, since)


def test_a_catalog_from_before_its_build_does_not_build_it_again(release, monkeypatch):
    with release(member()) as model:
        store_old(4)
        monkeypatch.setenv("GCOUNTER_JOBS", "off")
        use()
        exported = rows("GCounterCatalog")
        monkeypatch.delenv("GCOUNTER_JOBS")
        gcounter.build()
        delete_all("Member")
        import_rows(exported)
    with release():
        run_due_jobs()
    with release(member()) as model:
        assert (model.revenue.get(), model.members.get()) == (20, 0)


# Other rows and rules


def test_a_repair_gives_a_damaged_total_its_count_back(release, case):
    with release(case.declare()):
        gcounter.fold()
        import_rows(damaged(row) for row in rows("GCounter") if case.name in str(row))
        with pytest.raises(gcounter.UnreadableRow):
            result(case)
        gcounter.recount(fix=True)
        top = gcounter.aggregate(case.name)
        assert (top.get(), [(g.value, g.result) for g in top.groups().items]) == (7, [("a", 7)])
        assert not gcounter.recount().findings.miscounted
        assert status_of(case.name).problem is None


def test_a_damaged_shard_is_reported_and_the_rest_is_kept(release, case):
    with release(case.declare()) as model:
        problems = []
        for write in lambda: Counter.incr("unrelated"), lambda: case.add(model, 1):
            gcounter.fold()
            write()
            import_rows(damaged(row) for row in rows("GCounter") if layout.is_shard(row.key))
            gcounter.recount(fix=True)
            assert result(case) == 7
            problems.append("damaged row" in (status_of(case.name).problem or ""))
        assert problems == [False, True]


def repacked(rules):
    return lzma.compress(lzma.decompress(rules), check=lzma.CHECK_SHA256)


def test_newer_zone_rules_start_no_check(release, clock):
    declare = call(gcounter.Day("at", tz=ZoneInfo("Europe/Warsaw")))
    with release(declare) as model:
        model().record()
    newer = mock.patch.object(zones, "VERSION", (9999,))
    other_rules = mock.patch.object(zones, "pack", lambda d, pack=zones.pack: repacked(pack(d)))
    with newer, other_rules, release(declare) as model:
        model().record()
        clock.advance(days=1)
        model().record()
        assert (run_due_jobs(), model.calls.get()) == (0, 3)


def declare_in_a_later_release():
    """Give the permanent declarations a field that this release does not know."""
    [row] = [r for r in rows("GCounterCatalog") if r.key.path[0].name == "declarations"]
    text = row.properties["data"].string_value
    layout.set_text(row, "data", text.replace('"counts":', '"unknown":1,"counts":'))
    import_rows([row])


def test_writes_that_cannot_be_counted_are_logged_and_shown(release, case, caplog):
    with release():
        declare_in_a_later_release()
    with release(case.declare()) as model:
        case.add(model, 3)
        assert result(case) == 7
        found = status_of(case.name)
        assert (found.state, found.uncounted) == ("ready", 3 if case is Events else 1)
    [error] = [each.getMessage() for each in caplog.records if each.levelno == logging.ERROR]
    assert f"could not be counted in {case.name!r}" in error


def test_it_is_complete_from_when_every_recorder_knows_of_it(release, clock):
    with release(call(), is_other=True) as model:
        model().record()
        assert abs(status_of("calls").since.timestamp() - clock.now) < 10
    with release(call(name="more"), is_other=True) as model:
        model().record()
        assert (model.calls.get(), states()["more"]) == (1, "ready")
        assert 40 < status_of("more").since.timestamp() - clock.now <= 51
