"""A batch that is too heavy for one transaction is committed in parts, each with its own shards."""

import pytest
from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter.testing import fresh_process
from tests.exactness.models import RacedItem, RacedPlain, run_the_loop
from tests.exactness.oracle import assert_exact
from tests.support.faults import deliver, lose_request, on

pytestmark = pytest.mark.usefixtures("tap")


def commits(tap):
    return [call.request for call in tap.take() if call.name == "commit"]


@pytest.fixture
def light_commits(timings):
    """About five small entities fit a commit."""
    timings(commit_bytes=20_000)


def test_deleting_500_entities_of_25_kb(tap, elsewhere):
    with fresh_process():

        class Scan(gcounter.CountedModel):
            kept = gcounter.BooleanProperty("scans", default=True)
            image = ndb.BlobProperty()

        def put_some():
            return ndb.put_multi([Scan(image=bytes(25_000)) for _ in range(125)])

        ndb.delete_multi([key for _ in range(4) for key in elsewhere(put_some)])
        calls = tap.take()
        parts = [call.request.mutations for call in calls if call.name == "commit"]
        assert [sum("delete" in mutation for mutation in part) for part in parts] == [250, 250]
        assert sum(len(call.reply.found) for call in calls if call.name == "lookup") == 500
        assert (Scan.query().fetch(1), Counter.get_count("scans")) == ([], 0)


def test_index_entries_weigh_too(tap):
    ndb.put_multi([RacedItem(tags=[f"t{n}" for n in range(500)]) for _ in range(120)])
    assert len(commits(tap)) > 1
    assert Counter.get_count("tag:t7") == 120


def test_each_put_gets_its_own_key_and_the_last_write_wins(tap, light_commits):
    items = [RacedItem(id="twice" if n in (1, 18) else None, serial=n, co="us") for n in range(20)]
    keys = ndb.put_multi(items)
    assert len(commits(tap)) > 2
    assert [item.serial for item in ndb.get_multi(keys)] == [0, 18, *range(2, 20)]
    assert_exact()


@pytest.mark.parametrize("model", [RacedItem, RacedPlain])
@pytest.mark.parametrize("last_fault", [deliver, lose_request])
def test_counts_are_exact_whichever_part_fails(tap, light_commits, model, last_fault):
    items = [model(id=n + 1, co="us") for n in range(20)]
    tap.intercept = on("commit", deliver, last_fault)
    futures = ndb.put_multi_async(items, retries=0)
    if last_fault is lose_request:
        ndb.Future.wait_all(futures)
        assert all(future.exception() for future in futures)
        assert 0 < model.query().count() < 20
        assert_exact()
        futures = ndb.put_multi_async(items)
    for item, future in zip(items, futures, strict=True):
        future.check_success()
        run_the_loop(item)
    assert Counter.get_count("geo:us") == 20
    assert_exact()


def test_a_batch_that_datastore_finds_too_heavy_is_split_too(tap):
    """Composite indexes, and the untracked entities that a batch deletes, have unknown weights."""

    def weigh(name, request, send):
        if name == "commit" and len(request.mutations) > 4:
            raise api.InvalidArgument("datastore transaction or write too big.")
        return send(request)

    tap.intercept = weigh
    ndb.put_multi([RacedItem(co="us") for _ in range(10)])
    assert Counter.get_count("geo:us") == RacedItem.query().count() == 10


def test_transactions_and_changes_stay_all_or_nothing(tap, light_commits):
    ndb.transaction(lambda: ndb.put_multi([RacedItem(co="us") for _ in range(20)]))
    Counter.apply({f"name:{n}": 1 for n in range(1000)})
    assert len(commits(tap)) == 2
