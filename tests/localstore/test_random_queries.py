"""Seeded random queries get the same answers from the local store as from Google's emulator."""

import random

import grpc
import pytest
from google.cloud.datastore import helpers

from tests.localstore.rpc import COUNT, KEY

pytestmark = pytest.mark.slow(store="emulator")

NUMBERS = [0, 1, 2, 3]
VALUES = {"a": NUMBERS, "b": NUMBERS, "mixed": [0, 1, None, "x", 1.5, True]}
LISTS = ["tags", "sizes"]
OPERATORS = ["=", "=", "<", "<=", ">", ">=", "NOT_EQUAL", "IN", "NOT_IN"]


def entities(db, rng):
    yield db.entity(db.key(1, 77, kind="Other"), a=1)
    for id in range(1, 31):
        values = {name: rng.choice(VALUES[name]) for name in VALUES if rng.random() < 0.9}
        values |= {name: rng.sample(NUMBERS, rng.randrange(4)) for name in LISTS}
        key = db.key(id) if id < 20 else db.key(rng.randint(1, 3), id)
        yield db.entity(key, inner={"x": rng.choice(NUMBERS)}, **values)


def random_query(db, rng):
    """Filters and options over a few properties, so that they often meet on one."""
    names = rng.sample([*VALUES, *LISTS, "inner.x", KEY], rng.randint(1, 3))

    def some(among):
        return rng.sample(among, rng.randint(1, len(among)))

    def operand(name):
        return db.key(rng.randint(1, 19)) if name == KEY else rng.choice(VALUES.get(name, NUMBERS))

    filters, options = [], {}
    for name in rng.choices(names, k=rng.randrange(4)):
        operator = rng.choice(OPERATORS)
        several = [operand(name) for _ in range(rng.randint(1, 3))]
        filters.append((name, operator, several if operator.endswith("IN") else several[0]))
    if rng.random() < 0.15:
        filters.append((KEY, "HAS_ANCESTOR", db.key(rng.randint(1, 3))))
    if rng.random() < 0.5:
        options["order"] = [rng.choice(["", "-"]) + name for name in some(names)]
    if rng.random() < 0.4:
        options["select"] = some(names)
    if rng.random() < 0.2:
        options["distinct_on"] = [{"name": name} for name in some(options.get("select", names))]
    if not options.keys() & {"select", "distinct_on"} and rng.random() < 0.1:
        options["kind"] = None
    return filters, options


def sorts_a_list_that_it_matches(filters, options):
    """The emulator then sorts by all of the list's values. Google's docs say that it should not."""
    matched = {name for name, operator, _ in filters if operator in ("=", "IN")}
    ranged = {name for name, operator, _ in filters if operator not in ("=", "IN")}
    ordered = {name.removeprefix("-") for name in options.get("order", [])}
    return matched & (ranged | ordered) & set(LISTS)


def results(batch):
    return [
        (
            result.entity.key.path[-1].id,
            repr(sorted(helpers.entity_from_protobuf(result.entity).items())),
        )
        for result in batch.entity_results
    ]


def answer(db, filters, options):
    """The refusal's code, or the results without the repeats that the emulator gives for lists."""
    try:
        return list(dict.fromkeys(results(db.query(*filters, **options))))
    except grpc.RpcError as error:
        return error.code()


def in_pages(db, filters, options, limit):
    found, cursor = [], b""
    while (batch := db.query(*filters, start_cursor=cursor, limit=limit, **options)).entity_results:
        found += results(batch)
        cursor = batch.end_cursor
    return found


@pytest.mark.parametrize("seed", [1, 2])
def test_the_local_store_answers_as_the_emulator_does(db, local, seed):
    rng = random.Random(seed)
    local.partition = db.partition
    rows = [{"upsert": entity} for entity in entities(db, rng)]
    for store in db, local:
        store.commit(*rows)
    answered = 0
    for _ in range(400):
        query = filters, options = random_query(db, rng)
        if sorts_a_list_that_it_matches(*query):
            continue
        expected = answer(db, *query)
        assert answer(local, *query) == expected, query
        if isinstance(expected, list) and expected:
            answered += 1
            whole = results(local.query(*filters, **options))
            assert whole == expected or "distinct_on" in options, query
            assert in_pages(local, *query, limit=len(whole) // 3 + 1) == whole, query
            assert results(local.query(*filters, offset=2, limit=3, **options)) == whole[2:5]
            if not options.keys() & {"select", "distinct_on"}:
                counts = [store.aggregate([COUNT], *filters, **options) for store in (local, db)]
                assert counts[0] == counts[1], query
    assert answered > 150
