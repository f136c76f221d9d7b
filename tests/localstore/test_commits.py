"""Mutations and their guards, on either store."""

import math

import pytest

from tests.localstore.rpc import KEY, Datastore, refused, unindexed

FAIL = {"conflict_resolution_strategy": "FAIL"}


def test_a_lookup_gives_what_the_commit_reported(db):
    reply = db.put_all({"a": {"n": 1}})
    found = db.lookup("a", "b")
    assert [result.version for result in found.found] == [reply.mutation_results[0].version]
    assert [result.entity.key for result in found.missing] == [db.key("b")]
    assert found.read_time.ToMicroseconds() >= reply.commit_time.ToMicroseconds() > 0


def test_a_non_transactional_commit(db):
    upsert = {"upsert": db.entity("a", n=1)}
    with refused("INVALID_ARGUMENT"):
        db.call("Commit", mode="NON_TRANSACTIONAL", mutations=[upsert, upsert])
    db.call("Commit", mode="NON_TRANSACTIONAL", mutations=[upsert])
    assert db.get("a") == {"n": 1}


def test_versions_grow_even_across_a_delete(db):
    first, second = db.put("a", n=1), db.put("a", n=2)
    db.delete("a")
    assert first < second < db.put("a", n=1)


def test_only_a_write_that_changes_nothing_keeps_the_version(db):
    assert db.put("a", n=0.0, m=1) == db.put("a", m=1, n=0.0)
    db.put("a", n=-0.0, m=1)
    assert math.copysign(1, db.get("a")["n"]) == -1


def test_ids_are_allocated_once(db):
    incomplete = db.key(None)
    reply = db.commit(
        {"insert": db.entity(incomplete, n=1)}, {"upsert": db.entity(incomplete, n=2)}
    )
    keys = [result.key for result in reply.mutation_results]
    assert [db.get(key.path[0].id) for key in keys] == [{"n": 1}, {"n": 2}]
    keys += db.call("AllocateIds", keys=[incomplete] * 50).keys
    keys += db.call("AllocateIds", keys=[incomplete] * 50).keys
    assert len({key.path[0].id for key in keys}) == 102
    assert not db.put_all({"a": {}}).mutation_results[0].HasField("key")


@pytest.mark.parametrize(
    ("operation", "id", "code"), [("insert", "old", "ALREADY_EXISTS"), ("update", "x", "NOT_FOUND")]
)
def test_a_failed_mutation_fails_the_whole_commit(db, operation, id, code):
    db.put("old")
    with refused(code):
        db.commit({"upsert": db.entity("new")}, {operation: db.entity(id)})
    assert db.ids() == ["old"]


def test_mutations_of_one_key_apply_in_order(db):
    db.commit({"insert": db.entity("a", n=1)}, {"update": db.entity("a", n=2)})
    db.commit({"delete": db.key("a")}, {"insert": db.entity("a", n=3)})
    assert [db.ids(("n", "=", n)) for n in (1, 2, 3)] == [[], [], ["a"]]
    with refused("INVALID_ARGUMENT"):
        db.commit({"upsert": db.entity("b")}, {"insert": db.entity("b")})
    with refused("INVALID_ARGUMENT"):
        db.commit({"delete": db.key("a")}, {"update": db.entity("a")})


def test_insert_then_delete_guards_an_absence(db):
    guard = [{"insert": db.entity("a")}, {"delete": db.key("a")}]
    assert len(db.commit(*guard).mutation_results) == 2
    assert db.ids() == []
    db.put("a", n=1)
    with refused("ALREADY_EXISTS"):
        db.commit(*guard)
    assert db.get("a") == {"n": 1}


def test_a_guard_compares_with_the_version_before_the_commit(db):
    guard = {"base_version": db.put("a", n=1), **FAIL}
    db.commit({"update": db.entity("a", n=2), **guard}, {"update": db.entity("a", n=3), **guard})
    assert db.get("a") == {"n": 3}


@pytest.mark.parametrize("step", [1, -1], ids=["guarded first", "guarded last"])
def test_an_entitys_mutations_are_all_guarded_or_none(db, step):
    guarded = {"upsert": db.entity("a", n=2), "base_version": db.put("a", n=1), **FAIL}
    with refused("INVALID_ARGUMENT"):
        db.commit(*[guarded, {"delete": db.key("a")}][::step])
    assert db.get("a") == {"n": 1}


@pytest.mark.parametrize("gone", [False, True])
@pytest.mark.parametrize("operation", ["update", "upsert", "delete"])
def test_a_stale_guard_fails_the_commit(db, operation, gone):
    stale = db.put("a", n=1)
    db.delete("a") if gone else db.put("a", n=2)
    target = db.key("a") if operation == "delete" else db.entity("a", n=3)
    with refused("FAILED_PRECONDITION"):
        db.commit({"upsert": db.entity("b")}, {operation: target, "base_version": stale, **FAIL})
    assert (db.get("a"), db.get("b")) == (None if gone else {"n": 2}, None)


def test_by_default_a_stale_guard_skips_only_its_mutation(local):
    """This is what Datastore documents. The emulator ignores a guard without FAIL."""
    stale, fresh = local.put("a", n=1), local.put("a", n=2)
    guarded = {"upsert": local.entity("a"), "base_version": stale}
    skipped, applied = local.commit(guarded, {"upsert": local.entity("b")}).mutation_results
    assert (skipped.conflict_detected, applied.conflict_detected) == (True, False)
    assert skipped.version == fresh
    assert (local.get("a"), local.get("b")) == ({"n": 2}, {})


@pytest.mark.parametrize("other", [{"project": "other"}, {"database": "other"}, {"namespace": "x"}])
def test_partitions_are_separate(db, namespace, other):
    neighbour = Datastore(db.channel, **{"namespace": namespace} | other)
    db.put(namespace, owner=namespace)
    assert neighbour.get(namespace) is None
    assert neighbour.ids(("owner", "=", namespace)) == []


# No emulator weighs a transaction.

TOO_HEAVY = "with its index entries and the entities that it deletes"


def test_a_transaction_weighs_the_entities_that_it_deletes(local):
    for id in range(1, 12):
        local.put(id, v=unindexed(bytes(10**6)))
    with refused("INVALID_ARGUMENT", TOO_HEAVY):
        local.delete(*range(1, 12))
    assert len(local.ids(select=[KEY])) == 11
    deletes = [{"delete": local.key(id)} for id in range(1, 12)]
    local.call("Commit", mode="NON_TRANSACTIONAL", mutations=deletes)
    assert local.ids() == []


def test_a_transaction_weighs_the_index_entries_that_come_or_go(local):
    # Each entry is the key (16 + 4 + 1,001), the kind (4), the name (2), the value (8) and 32
    # more. A value has two, so 4,800 values fit in 10 MiB and 5,000 do not.
    name = "k" * 1000
    with refused("INVALID_ARGUMENT", TOO_HEAVY):
        local.put(name, v=list(range(5000)))
    local.put(name, v=list(range(4800)))
    local.put(name, v=list(range(5000)))
    with refused("INVALID_ARGUMENT", TOO_HEAVY):
        local.put(name, v=list(range(2500, 7500)))
    with refused("INVALID_ARGUMENT", TOO_HEAVY):
        local.delete(name)
