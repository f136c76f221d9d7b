"""Rare sequences, in which a job or a release is cut short, or two changes meet."""

import json
from unittest import mock

import pytest
from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter, NotReady
from gcounter._catalog import leases
from gcounter._jobs import lifecycle, planning
from gcounter._maintenance import scheduler
from gcounter._ndb import contexts, tasklets
from gcounter._process import process
from gcounter._rules import held
from gcounter._rules.legacy import fingerprint_in_2_0
from gcounter._storage import layout, records
from tests.building.helpers import (
    BY_SLUG,
    interrupt,
    minutes_with_a_job,
    revenue,
    rows,
    scanned,
    start_due_jobs,
    states,
    store_old,
    use,
    version,
)
from tests.exactness.models import put_raw
from tests.support.tap import Tap


def test_an_interrupted_recount_blocks_no_later_build_or_check(release, clock, client):
    with release(version()) as Member:
        Member(plan="pro").put()
        with pytest.raises(KeyboardInterrupt):
            gcounter.recount(fix=True, progress=interrupt)
        store_old(3)  # An instance without gcounter, during the first deploy.
    with release(version()):
        for _ in range(5):
            clock.advance(days=1)
            use()
        assert Counter.get_count("plan:pro") == 4


def test_an_interrupted_recount_leaves_no_read_scanning(release, clock, client):
    tap = Tap(client)
    with release(version()):
        store_old(50)
        with pytest.raises(KeyboardInterrupt):
            gcounter.recount(fix=True, progress=interrupt)
    with release(version()):
        billed = []
        for _ in range(4):
            clock.advance(days=1)
            tap.take()
            assert Counter.get_count("plan:pro") == 50
            scheduler.drain()
            billed.append(scanned(tap))
        assert billed[-1] == 0, billed


def test_a_retried_small_job_with_a_fixed_snapshot_corrects_once(with_upkeep, clock):
    def timed_out(snapshot, range_):  # What _size gives when the COUNT meets its deadline.
        return process.timings.huge_kind
        yield

    with with_upkeep(version(("city",))):
        store_old(7)
        gcounter.build()
        minutes_with_a_job(clock, 20, step=20)
    with with_upkeep(version(("city", "plan"))):
        use()
        [worker] = start_due_jobs()
        with mock.patch.object(planning, "_size", timed_out):
            worker.step()
        clock.advance(seconds=61)
        outage = mock.patch.object(lifecycle, "finish", side_effect=api.ServiceUnavailable("down"))
        with outage, pytest.raises(api.ServiceUnavailable):
            worker.run(waits=True)
        worker.run()
        minutes_with_a_job(clock, 3 * 24 * 60, step=24 * 60)
        assert (states()["plan:%s"], Counter.get_count("plan:pro")) == ("ready", 7)


def test_build_goes_on_after_it_has_resumed_an_outdated_job(with_upkeep, clock, tiny_limits):
    with with_upkeep(BY_SLUG):
        store_old(30)
        use()
        [worker] = start_due_jobs()
        worker.step()
    with with_upkeep(version((), base=ndb.Model)) as Member:
        Member(plan="pro").put()
    clock.advance(minutes=30)
    with with_upkeep(BY_SLUG):
        gcounter.build()
        assert Counter.get_count("plan:PRO") == 31


def test_an_empty_model_joins_a_keep_deleted_aggregate_that_is_building(
    with_upkeep, tiny_limits, clock
):
    def declare(*names):
        def declare():
            class Base(gcounter.CountedModel):
                paid = ndb.IntegerProperty()
                total = gcounter.Sum("total", of="paid", keep_deleted=True)

            ndb.Model._kind_map.pop("Base")
            models = [type(name, (Base,), {}) for name in names]
            return models[0]

        return declare

    with with_upkeep(declare("Member")) as Member:
        store_old(30)
        use()
    with with_upkeep(declare("Member", "Guest")) as Member:
        use()
        minutes_with_a_job(clock, 30)
        assert Member.total.get() == 150


def test_a_plain_model_that_is_gone_makes_no_read_inexact(with_upkeep, clock):
    with with_upkeep(version(base=gcounter.Model, name="Old")):
        use()
        store_old(3)
    clock.advance(days=2)
    with with_upkeep(version()):
        assert "Old" not in ndb.Model._kind_map
        minutes_with_a_job(clock, 3 * 24 * 60, step=24 * 60)
        gcounter.build()
        assert Counter.get_count("plan:pro") == 3


def test_reads_that_cannot_answer_do_not_scan_each_time(release, client):
    tap = Tap(client)
    with release():
        store_old(50)
        Counter.incr("plan:pro")
    with release(version()):
        billed = []
        for _ in range(4):
            tap.take()
            with pytest.raises(NotReady, match="change_counter"):
                Counter.get_count("plan:free")
            scheduler.drain()
            billed.append(scanned(tap))
        assert billed[1:] == [0, 0, 0]


def test_a_slower_thread_does_not_undo_a_revocation(with_upkeep, clock, client):
    with with_upkeep(version()) as Member:
        partition = contexts.current_partition()
        Member(plan="pro").put()
        older = leases.cached(partition).stored
        clock.advance(minutes=6)
        Member(plan="pro").put()
        current = leases.cached(partition)
        assert tasklets.run(leases._revoke(current.stored))  # Thread 1, about to commit wait=0.
        tasklets.run(leases._revoke(older))  # Thread 2, whose edit began at an older version.
        assert not current.allows_commit


def test_an_uncounted_commit_has_the_deadline(release, client):
    tap = Tap(client)
    with release(version((), base=ndb.Model)) as Member:
        Member(plan="pro").put()
        assert [
            c.timeout is not None and c.timeout <= 30 for c in tap.take() if c.name == "commit"
        ] == [True]


@pytest.mark.parametrize("more", [{}, {"revenue": revenue()}], ids=["same", "one more"])
def test_rows_that_2_0_cleared_are_rebuilt(with_upkeep, clock, more):
    """2.0.0's row and its clearing are played by hand."""

    def store_legacy(entries):
        put_raw(
            "GCounterCatalog",
            {"catalog": {"data": json.dumps({"format": layout.FORMAT, "entries": entries})}},
        )

    with with_upkeep(version()) as Member:
        [d] = held.held().values()
        old = {
            "kind": "Member",
            "model": "Member",
            "text": "plan:%s",
            "name": "plan:%s",
            "is_plain": False,
            "fingerprint": fingerprint_in_2_0(d),
            "definition": None,
        }
        store_legacy({"x": {"declaration": old, "seen": clock.now, "is_built": True}})
        ndb.put_multi(Member(plan="pro") for _ in range(3))
        assert Counter.get_count("plan:pro") == 3
        minutes_with_a_job(clock, 60, step=20)
        tasklets.run(records.delete([r.key for r in rows(layout.KIND)]))
        store_legacy({})
    clock.advance(days=2)
    with with_upkeep(version(**more)):
        assert Counter.get_count("plan:pro") == 3
