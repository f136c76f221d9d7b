"""The backlog stays bounded, and a fold gets through it whatever it holds."""

import contextlib
import json

import pytest
from google.cloud import ndb
from google.cloud.datastore_v1.types import CommitRequest

import gcounter
from gcounter import Counter
from gcounter._storage import layout
from gcounter._storage.drafts import Draft
from gcounter.testing import Timings, fresh_process
from tests.exactness.models import RacedItem, put_raw
from tests.exactness.oracle import listed_counts
from tests.support.faults import lose_request, on
from tests.support.tap import Tap

MIB = 2**20


@pytest.fixture
def watch(client, context):
    """Follows the number of shards by the commits that add and delete them."""
    tap, shards, sizes = Tap(client), set(), [0]

    def intercept(name, request, send):
        reply = send(request)
        for mutation in type(request).pb(request).mutations if name == "commit" else []:
            shards.update(step.name for step in mutation.insert.key.path if "shard-" in step.name)
            shards.difference_update(step.name for step in mutation.delete.path)
        sizes.append(len(shards))
        return reply

    tap.intercept = intercept
    with fresh_process(seed=1):
        yield sizes


def broken_queue(partition):
    raise ConnectionError("The queue is down.")


@pytest.mark.parametrize(("processes", "hook"), [("one", broken_queue), ("many", None)])
def test_writers_keep_the_backlog_bounded(watch, clock, request, caplog, processes, hook):
    caplog.set_level("CRITICAL", "gcounter")
    if hook:
        request.addfinalizer(gcounter.on_shard(hook))
    for _ in range(400):
        with fresh_process() if processes == "many" else contextlib.nullcontext():
            RacedItem(confirmed=True).put()
        clock.now += 0.1 if processes == "many" else 3
    assert max(watch) < 250
    assert gcounter.backlog().shards == watch[-1]
    assert Counter.get_count("confirmed") == 400


def test_commits_that_open_many_shards_keep_it_bounded_too(watch, timings):
    timings(shard_size=3)
    for _ in range(20):
        ndb.transaction(lambda: Counter.apply({f"tag:{n}": 1 for n in range(40)}))
    assert max(watch) < 250
    assert Counter.children("tag").sum == 800


def test_a_save_succeeds_when_its_writers_fold_fails(tap, caplog):
    tap.intercept = on("run_query", then=lose_request)
    with fresh_process(writers_fold=True, seed=1):
        for _ in range(40):
            assert ndb.transaction(RacedItem(confirmed=True).put)
    assert "The save has landed" in caplog.text


def put_shards(count, actions):
    """A backlog, made faster than by a commit for each shard."""
    client = ndb.get_context().client
    partition, mutations = gcounter.Partition(client.project, "", client.namespace), []
    for number in range(count):
        draft = Draft()
        for name, delta in actions(number).items():
            draft.add(name, delta)
        mutations.append(draft.mutation(partition))
    request = CommitRequest(project_id=client.project, mode="NON_TRANSACTIONAL")
    type(request).pb(request).mutations.extend(mutations)
    client.stub.commit.future(request).result()


def size_in_datastore(entity):
    """A row with its index entries, each of which is kept ascending and descending."""
    size = entity.ByteSize()
    for name, held in entity.properties.items():
        for value in held.array_value.values or [held]:
            if not value.exclude_from_indexes:
                size += 2 * (entity.key.ByteSize() + len(name) + value.ByteSize() + 32)
    return size


def fold_and_weigh(tap):
    """The size of each of a fold's commits. The rows that a commit deletes are part of it."""
    tap.take()
    gcounter.fold()
    read, sizes = {}, []
    for call in tap.take():
        request, reply = type(call.request).pb(call.request), type(call.reply).pb(call.reply)
        if call.name == "run_query":
            read |= {row.entity.key.path[0].name: row.entity for row in reply.batch.entity_results}
        elif call.name == "commit":
            touched = [read[m.delete.path[0].name] for m in request.mutations if m.delete.path]
            touched += [row for m in request.mutations for row in (m.insert, m.upsert)]
            sizes.append(sum(map(size_in_datastore, touched)))
    assert gcounter.backlog().shards == 0
    return sizes


def test_a_fold_gets_through_a_huge_backlog(tap):
    put_shards(1600, lambda number: {"hits": 1, f"page:{number % 700}": 1})
    assert max(fold_and_weigh(tap)) < 10 * MIB
    assert (Counter.get_count("hits"), Counter.children("page").total) == (1600, 700)


def test_a_fold_counts_the_shards_that_it_deletes_towards_its_limit(tap, timings):
    timings(commit_bytes=Timings.commit_bytes // 20)
    put_shards(50, lambda number: {f"tag:{n}": 1 for n in range(50)})
    assert max(fold_and_weigh(tap)) < 10 * MIB // 20
    assert Counter.children("tag").sum == 50 * 50


@pytest.mark.parametrize(
    "names",
    [
        [f"{n:04}".ljust(1000, "\x01") for n in range(500)],
        [f"{n:04}".ljust(249, "\x01") for n in range(500)],
        [f"{n:04}" + "😀" * 245 for n in range(1200)],
        ["a" + ":" * 999, "b" + ":" * 999],
    ],
    ids=["escaped and long", "escaped and many", "wide", "deep"],
)
def test_a_fold_gets_through_the_worst_names(tap, names):
    delta = 10**40 - 1
    Counter.apply(dict.fromkeys(names, delta))
    assert max(fold_and_weigh(tap)) < 10 * MIB
    assert Counter.get_counts(names[:2]) == dict.fromkeys(names[:2], delta)
    assert Counter.children().total == len(names)


DAMAGE = {
    "no data": {},
    "a number": {"data": 7},
    "not JSON": {"data": "{"},
    "nested without end": {"data": "[" * 100_000},
    "a later format": {"data": json.dumps({"format": 2})},
    "a bad delta": {"data": json.dumps({"format": 1, "deltas": {"geo:us": 1.5}})},
    "half a character": {"data": json.dumps({"format": 1, "deltas": {"\ud800": 1}})},
    "a long name": {"data": json.dumps({"format": 1, "deltas": {"é" * 501: 1}})},
    "a bad name": {"data": json.dumps({"format": 1, "deltas": {"": 1}})},
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("row", ["shard", "total"])
def test_an_unreadable_row_blocks_only_itself_and_is_never_guessed_at(tap, caplog, row, damage):
    assert Counter.get_count("geo:us") == 0
    name = "shard-0-1-sealed" if row == "shard" else f"total-{layout.digest('geo:us')}"
    nodes = ["geo:us"] if row == "total" else ["", "geo", "geo:us"]
    put_raw(
        layout.KIND, {name: DAMAGE[damage] | {"nodes": [layout.digest(node) for node in nodes]}}
    )
    for co in ("us", "pl"):
        ndb.transaction(RacedItem(co=co).put)

    assert gcounter.fold() == (2 if row == "shard" else 1)
    assert name in caplog.text
    assert Counter.get_count("geo:pl") == Counter.get_count("geo:pl", exact=False) == 1
    with pytest.raises(gcounter.UnreadableRow, match=name):
        Counter.get_count("geo:us")

    ndb.Key(layout.KIND, name).delete()
    gcounter.fold()
    assert listed_counts() == {"geo:us": 1, "geo:pl": 1}
