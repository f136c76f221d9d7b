"""For each version guard, the race that only it can lose safely."""

import functools

import pytest
from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter, Drift
from tests.exactness.models import RacedItem, put_uncounted
from tests.exactness.oracle import assert_exact, listed_counts
from tests.support.faults import Late, after, lose_request, on


@pytest.fixture
def just_before_the_commit(tap, elsewhere, clock):
    def arrange(*rivals):
        tap.intercept = on("commit", after(lambda: [elsewhere(rival) for rival in rivals]))

    return arrange


def put(co):
    return lambda: RacedItem(id="a", co=co).put()


def delete():
    ndb.Key(RacedItem, "a").delete()


def sealed(co):
    """Leave a shard of its own, which no writer will reuse."""
    return lambda: ndb.transaction(RacedItem(co=co).put)


@pytest.mark.parametrize("rival", [put("ca"), delete], ids=["changed", "deleted"])
@pytest.mark.parametrize("ours", [put("pl"), put("us"), delete], ids=["edit", "no edit", "delete"])
def test_an_entity_does_not_stay_as_it_was_read(just_before_the_commit, ours, rival):
    ndb.transaction(put("us"))
    just_before_the_commit(lambda: ndb.transaction(rival))
    ours()
    assert_exact()


def test_an_absent_entity_appears_before_a_put(just_before_the_commit):
    just_before_the_commit(put("us"))
    put("pl")()
    assert listed_counts() == {"geo:pl": 1}


@pytest.mark.parametrize("deleted", [False, True])
def test_an_entity_appears_under_the_id_that_a_transaction_was_given(tap, elsewhere, deleted):
    keys = []

    def create():
        keys.append(RacedItem(co="pl").put())
        if len(keys) == 1:
            elsewhere(RacedItem(key=keys[0], co="us").put)
        if deleted:
            keys[-1].delete()

    ndb.transaction(create)
    assert listed_counts() == {"geo:us": 1} | ({} if deleted else {"geo:pl": 1})
    assert_exact()


def test_an_absent_entity_appears_before_a_delete(just_before_the_commit):
    just_before_the_commit(put("us"))
    delete()
    assert RacedItem.get_by_id("a") is None
    assert listed_counts() == {}


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("steps", ["put put", "put delete", "delete put", "delete delete put"])
def test_a_batch_writes_one_entity_more_than_once(just_before_the_commit, steps, exists):
    ndb.put_multi([RacedItem(id="a", co="us")] * exists)
    just_before_the_commit(lambda: ndb.transaction(put("ca")))
    new, item = RacedItem(co="ny"), RacedItem(id="a", co="pl")
    writes = {"put": item.put_async, "delete": item.key.delete_async}
    futures = [*(writes[step]() for step in steps.split()), new.put_async()]
    assert [future.result() for future in futures][-1].get() == new
    assert listed_counts() == {"geo:ny": 1} | ({"geo:pl": 1} if steps.endswith("put") else {})


def test_a_shard_is_folded_before_its_writer_reuses_it(just_before_the_commit):
    RacedItem(co="us").put()
    just_before_the_commit(gcounter.fold)
    RacedItem(co="us").put()
    assert listed_counts() == {"geo:us": 2}


def test_a_writer_reuses_a_shard_that_a_fold_has_read(tap, clock, elsewhere):
    RacedItem(co="us").put()
    late = Late()
    tap.intercept = on("commit", late)
    with pytest.raises(gcounter.OutcomeUnknown):
        Counter.incr("geo:us")
    tap.intercept = on("commit", after(late.arrive))
    taken = gcounter.fold()
    assert (listed_counts(), taken) == ({"geo:us": 2}, 0)


def test_another_fold_takes_a_shard_before_its_total_is_read(tap, elsewhere):
    sealed("us")()
    tap.intercept = on("lookup", after(lambda: elsewhere(gcounter.fold)))
    taken = gcounter.fold()
    assert (listed_counts(), taken) == ({"geo:us": 1}, 0)


@pytest.mark.parametrize("folded", [0, 1], ids=["absent", "existing"])
def test_another_fold_adds_another_shard_to_the_same_total(just_before_the_commit, folded):
    ndb.put_multi([RacedItem(co="us") for _ in range(folded)])
    gcounter.fold()
    RacedItem(co="us").put()
    just_before_the_commit(sealed("us"), lambda: gcounter.fold(spare_young=True))
    assert gcounter.fold() == 1
    assert Counter.get_count("geo:us", exact=False) == folded + 2
    assert_exact()


@pytest.mark.parametrize("earlier", [0, 1], ids=["first ever", "later"])
def test_another_recount_corrects_the_same_drift_first(just_before_the_commit, earlier):
    def recount():
        return gcounter.recount(RacedItem, fix=True)

    Counter.change_counter("geo:pl", earlier)
    assert recount() == ({"geo:pl": Drift(1, 0)} if earlier else {})
    put_uncounted(3, co="us")
    just_before_the_commit(recount)
    assert recount() == {}
    assert listed_counts() == {"geo:us": 3}


def change():
    Counter.change_counter("paid", 5, idempotency_key="order-1")


def test_the_same_keyed_change_lands_first(just_before_the_commit):
    just_before_the_commit(change)
    change()
    assert Counter.get_count("paid") == 5


# What Datastore may answer, but the stores at hand do not


def refuse(error):
    def fault(name, request, send):
        raise error

    return fault


@pytest.mark.parametrize(
    "error",
    [
        api.Aborted("Conflict."),
        api.NotFound("No entity to update."),
        api.InvalidArgument("Invalid base version, it is greater than the stored version"),
    ],
)
def test_each_spelling_of_a_failed_guard_has_the_save_read_again(tap, error):
    put("us")()
    tap.take()
    tap.intercept = on("commit", refuse(error))
    put("pl")()
    assert tap.names() == ["commit", "lookup", "commit"]
    assert listed_counts() == {"geo:pl": 1}


def test_a_missing_database_is_not_taken_for_a_failed_guard(tap):
    tap.intercept = on("commit", then=refuse(api.NotFound("The database does not exist.")))
    with pytest.raises(api.NotFound):
        RacedItem(co="us").put()
    assert tap.names() == ["commit"]


def test_a_write_that_datastore_skips_does_not_pass_in_silence(tap, caplog):
    def skip(name, request, send):
        reply = send(request)
        reply.mutation_results[0].conflict_detected = True
        return reply

    tap.intercept = on("commit", skip)
    with pytest.raises(gcounter.UnsupportedDatabase, match=r"skipped a write.*gcounter doctor"):
        put("us")()
    assert [record.levelname for record in caplog.records] == ["CRITICAL"]


@pytest.mark.parametrize("call", [RacedItem(co="us").put, Counter.children], ids=["save", "read"])
def test_an_internal_error_is_retried_once(tap, call):
    tap.intercept = functools.partial(lose_request, error=api.InternalServerError)
    with pytest.raises(gcounter.StoreUnavailable, match="2 attempts"):
        call()
    assert len(tap.take()) == 2


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_save_that_the_legacy_mode_refuses_names_the_mode_and_the_fix(tap, in_transaction):
    error = api.InvalidArgument("operating on too many entity groups in a single transaction.")
    tap.intercept = on("commit", then=refuse(error))
    with pytest.raises(gcounter.UnsupportedDatabase) as raised:
        ndb.transaction(put("us")) if in_transaction else put("us")()
    assert "OPTIMISTIC_WITH_ENTITY_GROUPS" in str(raised.value)
    assert str(raised.value).endswith(
        "gcloud firestore databases update --project=gcounter-test '--database=(default)' "
        "--concurrency-mode=optimistic"
    )
