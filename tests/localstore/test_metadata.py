"""Namespaces, kinds, properties and the scatter sample. Google's emulator has none of them."""

from itertools import pairwise

import pytest
from google.cloud.ndb import metadata, stats

from tests.localstore.rpc import COUNT, KEY, Datastore, pages, unindexed

SCATTER = {"order": ["__scatter__"], "select": [KEY]}


@pytest.mark.parametrize("name", [int, "user-{:05}@example.com".format], ids=["ids", "names"])
def test_the_scatter_sample_splits_a_kind_evenly(local, name):
    positions = {name(n): n for n in range(1, 20_001)}
    local.put_all({id: {} for id in positions})
    sample = [positions[id] for id in local.ids(**SCATTER)]
    assert 40 < len(sample) < 160
    assert sample != sorted(sample)
    for part in (sample, sample[:32]):
        assert max(b - a for a, b in pairwise([0, *sorted(part), 20_000])) < 5_000


def test_the_scatter_sample_is_stable(local):
    then = {"read_time": local.put_all({id: {} for id in range(1, 3001)}).commit_time}
    sample = local.ids(**SCATTER)
    assert [id for page in pages(local, limit=2, **SCATTER) for id in page] == sample
    assert local.aggregate([COUNT], **SCATTER) == [len(sample)]
    upper_half = (KEY, ">", local.key(1500))
    assert local.ids(upper_half, **SCATTER) == [id for id in sample if id > 1500]
    local.put(sample[1], n=1)
    local.delete(sample[0])
    assert local.ids(**SCATTER) == sample[1:]
    assert local.ids(read=then, **SCATTER) == sample


def test_namespaces_are_those_of_the_database_that_hold_an_entity(local):
    for namespace in ("b", "", "a", "emptied"):
        Datastore(local.channel, namespace).put(1, n=1)
    Datastore(local.channel, "other-database", database="named").put(1)
    Datastore(local.channel, "other-project", project="other").put(1)
    then = {"read_time": local.lookup(1).read_time}
    Datastore(local.channel, "emptied").delete(1)
    kind = "__namespace__"
    assert list(pages(local, kind=kind, limit=2)) == [[1, "a"], ["b"]]
    assert local.ids(kind=kind, read=then) == [1, "a", "b", "emptied"]
    assert local.ids((KEY, ">", local.key("a", kind=kind)), kind=kind, select=[KEY]) == ["b"]
    assert local.ids(kind=kind, order=[f"-{KEY}"]) == ["b", "a", 1]
    assert local.aggregate([COUNT], kind=kind) == [3]


def test_kinds_are_those_of_the_namespace_that_have_an_entity(local):
    child = local.key(1, 2, kind="Child")
    child.path[0].kind = "AbsentParent"
    local.put(child)
    local.put_all({1: {"n": 1}, 2: {}})
    Datastore(local.channel, "other").put(Datastore(None, "other").key(1, kind="Elsewhere"))
    assert local.ids(kind="__kind__") == ["Child", "Row"]
    local.delete(1, 2)
    assert local.ids(kind="__kind__") == ["Child"]


def test_ndb_reads_the_metadata(store_name, db, context, namespace):
    if store_name == "emulator":
        pytest.skip("The emulator refuses metadata queries.")
    db.put(1)
    assert metadata.get_kinds() == ["Row"]
    assert namespace in metadata.get_namespaces()
    db.put(2, n=[1, "one"], inner={"x": None}, note=unindexed("text"))
    assert metadata.get_properties_of_kind("Row", start="j") == ["n"]
    types = {"inner.x": ["NULL"], "n": ["INT64", "STRING"]}
    assert metadata.get_representations_of_kind("Row") == types
    assert stats.GlobalStat.query().get() is None
