"""What each call costs in RPCs and rows."""

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter
from tests.library.models import Town, Village, tree


def rows_read(tap):
    replies = [call.reply for call in tap.take()]
    return sum(
        len(r.batch.entity_results) if hasattr(r, "batch") else len(r.found) for r in replies
    )


def test_one_rpc_each(client, tap):
    with client.context():
        Town(co="us").put()
        Village(co="us").put()
        ndb.put_multi(Town(co="us", reg="ca", ci=f"city {i}") for i in range(500))
        Counter.change_counter("a", 1)
        Counter.change_counter("a", 1, idempotency_key="k")
        assert tap.names() == ["commit"] * 5
        assert Counter.get_count("loc:us") == 501
        assert tap.names() == ["run_query"]


@pytest.mark.parametrize("load", [lambda key: key.get(), lambda key: Town.query().get()])
def test_a_loaded_entity_is_edited_and_deleted_in_one_rpc_each(client, tap, load):
    with client.context():
        key = Town(co="us").put()
    with client.context():
        town = load(key)
        tap.take()
        for town.co in "pl", "de":
            town.put()
        key.delete()
        assert tap.names() == ["commit"] * 3
        assert tree() == {}


@pytest.mark.parametrize("write", [lambda key: Town(key=key).put(), lambda key: key.delete()])
def test_a_key_that_was_not_loaded_is_read_first(client, tap, write):
    with client.context():
        key = Town(co="us").put()
    tap.take()
    with client.context():
        write(key)
        assert tap.names() == ["lookup", "commit"]
        assert tree() == {}


def test_a_transaction_reads_only_the_keys_that_it_has_not(context, tap):
    key = Town(co="us").put()
    tap.take()
    for write in lambda: key.get().put(), lambda: Town(key=key, co="pl").put():
        ndb.transaction(write)
        assert tap.names() == ["begin_transaction", "lookup", "commit"]


def test_a_transaction_does_not_read_the_keys_that_datastore_has_just_chosen(context, tap):
    ndb.transaction(lambda: [Town(co="us").put(), Town(co="pl").put().delete()])
    assert tap.names() == ["begin_transaction", "allocate_ids", "allocate_ids", "commit"]
    assert (Counter.get_count("loc:us"), Counter.get_count("loc:pl")) == (1, 0)
    assert [town.co for town in Town.query()] == ["us"]


def test_an_untracked_kind_goes_through_untouched(context, tap):
    class Untracked(gcounter.CountedModel):
        text = ndb.StringProperty()

    Untracked(id="a").put()
    [commit] = tap.take()
    assert commit.request.mode.name == "NON_TRANSACTIONAL"
    assert len(commit.request.mutations) == 1


def test_a_busy_writer_reuses_its_shard(context, set_clock):
    set_clock(1_800_000_000)
    for _ in range(50):
        Town(co="us").put()
    assert gcounter.fold(spare_young=True) == 0
    assert gcounter.fold() == 1
    assert tree() == {"loc:us": 50}


def test_reads_at_rest_do_not_scan(context, tap):
    Counter.apply({f"p:{i}": i for i in range(1, 1201)})
    gcounter.fold()
    tap.take()
    assert Counter.get_count("p:7") == 7
    assert rows_read(tap) == 1
    page = Counter.children("p")
    assert (page.items[0].count, page.total, page.sum) == (1200, 1200, 600 * 1201)
    assert rows_read(tap) == 52


@pytest.mark.parametrize(("number", "queries"), [(10, 1), (70, 3)])
def test_get_counts_reads_only_its_names_and_their_shards(context, tap, number, queries):
    expected = {f"shop:{n}": 1 for n in range(number)}
    Counter.apply(expected)
    gcounter.fold()
    for name in ["shop:3", *(f"shop:other-{n}" for n in range(45))]:
        ndb.transaction(lambda name=name: Counter.incr(name))
    tap.take()
    assert Counter.get_counts(expected) == expected | {"shop:3": 2}
    rows = [len(call.reply.batch.entity_results) for call in tap.take()]
    assert (len(rows), sum(rows)) == (queries, number + 1)


def test_a_page_does_not_read_all_that_waits_deep_below_it(context, tap):
    Counter.apply({f"p:q:{i}": 1 for i in range(1000)})
    tap.take()
    assert Counter.children().items == [gcounter.Child("p", 0, True)]
    assert sum(len(call.request.keys) for call in tap.take() if call.name == "lookup") == 2


def test_what_a_context_remembers_is_bounded(client, tap, timings):
    timings(remembered_bytes=5000)
    with client.context():
        towns = [Town(co="us") for _ in range(100)]
        ndb.put_multi(towns)
        tap.take()
        for town in towns[-1], towns[0]:
            town.key.delete()
        assert tap.names() == ["commit", "lookup", "commit"]
        assert tree() == {"loc:us": 98}
