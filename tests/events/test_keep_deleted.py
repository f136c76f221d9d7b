"""`keep_deleted=True`: a delete leaves an entity's share, and the aggregate is built only once."""

import pytest
from google.cloud import ndb
from google.cloud.ndb.exceptions import NestedRetryException

import gcounter
from gcounter import NotReady, OutcomeUnknown
from gcounter._jobs.runner import Outcome
from gcounter._maintenance import scheduler
from tests.building.helpers import run_due_jobs, start_due_jobs, states, status_of, store_old
from tests.events.helpers import delete_all, member
from tests.support import faults


def test_a_delete_leaves_the_share_and_an_edit_moves_it(release):
    with release(member()) as model:
        keys = ndb.put_multi([model(id=n, plan="pro", paid=10) for n in (1, 2, 3, 4)])
        model(id=1, plan="free", paid=1).put()
        keys[0].delete()
        ndb.transaction(keys[1].delete)
        keys[1].delete()
        assert (model.revenue["pro"].get(), model.revenue["free"].get()) == (30, 1)
        assert model.members.get() == 2

        model(id=2, plan="pro", paid=100).put()  # It is a new entity.
    with release():
        ndb.Key("Member", 3).delete()
        assert gcounter.aggregate("revenue").get() == 131
        assert gcounter.aggregate("members").get() == 2


def test_a_ttl_policy_leaves_the_share_too(release, clock):
    with release(member()) as model:
        ndb.put_multi([model(plan="pro", paid=10) for _ in range(5)])
        delete_all("Member")
        clock.advance(minutes=16)
        model(plan="pro", paid=1).put()
        scheduler.drain()
        run_due_jobs()
        assert (model.members.get(), model.revenue.get()) == (1, 51)


def test_it_is_built_once_from_the_entities_stored_at_the_time(release, clock):
    with release(member()) as model:
        store_old(4)
        assert model.revenue.get() == 20
        built = status_of("revenue")
        assert (built.is_permanent, built.since) == (True, built.checked)

        ndb.Key("Member", "old-0").delete()
        store_old(3, prefix="unseen")
        gcounter.recount(fix=True)
        gcounter.build()
        assert (model.members.get(), model.revenue.get()) == (6, 20)
        assert status_of("revenue").since == built.since


def test_its_build_does_not_wait_for_a_reader(release):
    with release(member()) as model:
        store_old(4)
        model(paid=1).put()
        scheduler.drain()
        delete_all("Member")
        assert model.revenue.get() == 21


@pytest.mark.parametrize("is_restarted", [False, True])
def test_deletes_and_kills_during_its_build(release, tiny_limits, clock, is_restarted):
    """Each step has a new worker, as if the last had been killed, and an entity goes before it."""
    with release(member("city")) as model:
        store_old(40)
        model(id="new", city="c0", paid=1).put()
        ndb.Key("Member", "old-0").delete()
        with pytest.raises(NotReady):
            model.revenue.get()
        deleted = 1
        while (workers := start_due_jobs()) and workers[0].step() is not Outcome.ENDED:
            ndb.Key("Member", f"old-{deleted}").delete()
            deleted += 1
            clock.advance(seconds=16)
            model(id="new", city="c0", paid=1).put()
            if is_restarted and model.revenue.get(exact=False) > 1:
                gcounter.cancel()
                gcounter.build()
                break
        assert deleted > 3
        assert model.revenue.get() == 1 + 5 * (40 - (deleted if is_restarted else 1))


def test_a_computed_value_that_is_not_stored_counts_as_unset(release):
    def declare():
        class Member(gcounter.CountedModel):
            paid = ndb.IntegerProperty()
            tier = ndb.ComputedProperty(lambda self: "high" if self.paid > 3 else "low")
            tiers = gcounter.Count("tiers", by="tier", keep_deleted=True)

        return Member

    with release(declare) as model:
        store_old(2)
        model(paid=9).put()
        assert (model.tiers[None].get(), model.tiers["high"].get()) == (2, 1)
        scheduler.drain()
    with release():
        type("Member", (ndb.Model,), {"paid": ndb.IntegerProperty()})(paid=9).put()
        assert gcounter.aggregate("tiers")[None].get() == 3
        assert (states(), status_of("tiers").uncounted) == ({"tiers": "ready"}, 0)


def test_a_model_can_inherit_it_later_only_if_it_has_no_entities_yet(release):
    with release(member()) as model:
        model(paid=10).put().delete()
        store_old(2, kind="Guest")
    with release(member()) as model:
        type("Trial", (model,), {})(paid=1).put()
        assert (model.revenue.get(), model.members.get()) == (11, 1)
    with release(member()) as model:
        type("Guest", (model,), {})(id="old-0", paid=100).put()
        gcounter.recount(fix=True)
        with pytest.raises(NotReady, match="new name, or purge"):
            model.revenue.get()
    with release(member()) as model:
        assert model.revenue.get() == 11


def in_one_transaction(*writes):
    ndb.transaction(lambda: [write().result() for write in writes])


def in_one_batch(*writes):
    for future in [write() for write in writes]:
        future.check_success()


@pytest.mark.parametrize("together", [in_one_transaction, in_one_batch])
@pytest.mark.parametrize(
    ("steps", "revenue", "members"),
    [
        ([0, "delete"], 0, 0),
        (["delete", 5], 35, 1),
        (["delete", 5, 7, "delete", "delete", 100], 137, 1),
    ],
)
def test_writes_that_share_a_commit_count_as_they_do_apart(
    release, together, steps, revenue, members
):
    with release(member()) as model:
        key = model(id=1, paid=30).put()
        together(
            *(key.delete_async if s == "delete" else model(id=1, paid=s).put_async for s in steps)
        )
        assert (model.revenue.get(), model.members.get()) == (revenue, members)


@pytest.mark.parametrize("together", [in_one_transaction, in_one_batch])
def test_a_commit_that_deletes_and_puts_one_entity_is_not_sent_again(release, tap, together):
    with release(member()) as model:
        key = model(id=1, paid=30).put()
        tap.intercept = faults.on("commit", faults.lose_reply)
        with pytest.raises((OutcomeUnknown, NestedRetryException), match="may or may not"):
            together(key.delete_async, model(id=1, paid=5).put_async)
        assert model.revenue.get() == 35
