"""Random reads of random aggregates, some folded and some pending, against brute force.

For a longer search, set READ_SEEDS to the number of stores to try.
"""

import functools
import operator
import os
import random
from datetime import date, datetime, timedelta

import pytest
from google.cloud import ndb

import gcounter
from gcounter.testing import fresh_process
from tests.exactness import group_oracle
from tests.exactness.group_oracle import rounded
from tests.exactness.models import RacedLine, RacedSale

TEXTS = [None, "", "us", "US", "pl", "a:b", "東京"]
PRICES = [None, -10.0, -2.675, -0.1, 0.0, 0.005, 0.1, 0.7, 2.5, 2.675, 10.0, 100.0]
EDGES = [date(1990, 1, 1), date(2024, 3, 1), date(2025, 1, 1), date(2025, 2, 1), date(2026, 1, 1)]


def some_day(chance):
    """Near the start of a year or month, where a range is covered by several periods."""
    return chance.choice(EDGES) + timedelta(chance.choice([-40, -2, -1, -1, 0, 0, 1, 30]))


def some_sale(chance, id):
    moment = datetime(*some_day(chance).timetuple()[:3], chance.choice([0, 4, 5, 23]))
    lines = [(chance.choice(TEXTS), chance.choice([None, -2, 0, 2, 3])) for _ in range(3)]
    return RacedSale(
        id=id,
        confirmed=chance.random() < 0.8,
        stars=chance.choice([None, -1, 0, 1, 2, 5]),
        tags=chance.choices(["a", "b", "B"], k=chance.randrange(3)),
        co=chance.choice(TEXTS[:4]),
        reg=chance.choice([None, "ca", "ny"]),
        ci=chance.choice(TEXTS),
        spins=chance.choice([None, -9, 0, 9, 2**63 - 1]),
        topics=[
            ndb.Key("Topic", id) for id in chance.sample([9, 10, "10", "a"], chance.randrange(3))
        ],
        joined=None if chance.random() < 0.1 else moment,
        price=chance.choice(PRICES),
        lines=[RacedLine(sku=sku, qty=qty) for sku, qty in lines[: chance.randrange(4)]],
    )


def all_pages(group, **options):
    page = group.groups(**options)
    found = [(item.value, item.result) for item in page.items]
    while page.cursor:
        assert len(page.items) == options["limit"]
        page = group.groups(**options, cursor=page.cursor)
        found += [(item.value, item.result) for item in page.items]
    assert page.total == len(found)
    return found


def some_reads(chance, truth, path):
    """Each is what was asked of one group, the library's answer and the right one."""
    group = functools.reduce(operator.getitem, path, getattr(RacedSale, truth.name))
    yield "get", group.get(), truth.result(path)
    yield "rank", group.rank(), truth.rank(path)
    if not group.levels:
        return
    level = group.levels[0]

    values = [each[-1] for each in truth.members if len(each) == len(path) + 1]
    values = [value for value in values if value is not None]
    yield "get_many", group.get_many(values), {v: truth.result((*path, v)) for v in values}
    for order in ("result", "value"):
        options = {"order": order, "reverse": chance.random() < 0.5}
        found = all_pages(group, **options, limit=chance.choice([1, 2, 5]))
        yield options, found, truth.groups(path, **options)

    if level.role in ("year", "month", "day"):
        for _ in range(3):
            ends = [None if chance.random() < 0.2 else some_day(chance) for _ in range(2)]
            yield ends, group.between(*ends), truth.between_dates(path, *ends)
        period, longest = chance.choice([("day", 40), ("month", 500), ("year", 1000)])
        first = some_day(chance)
        asked = first, first + timedelta(chance.randrange(longest)), period
        yield asked, group.series(*asked), truth.series(path, *asked)
    if not level.repeated and (values or level.role not in ("year", "month", "day")):
        ends = chance.choice([None, *values]), chance.choice(values or [None])
        yield ends, group.between(*ends), truth.between(path, *ends)
    if truth.name == "prices":
        for p in (0, 50, 100, chance.randrange(100), chance.randrange(1000) / 10):
            yield p, group.percentile(p), truth.percentile(path, p)


@pytest.mark.parametrize("seed", range(int(os.environ.get("READ_SEEDS", 2))))
def test_every_read_equals_brute_force(context, seed):
    chance = random.Random(seed)
    seen = {name: {(): None} for name in group_oracle.SHARES}
    """The groups that have ever held anything, so that emptied ones are read too."""

    with fresh_process(writers_fold=False):
        for writes, fold_first in [(30, False), (12, True), (12, False), (0, True)]:
            if fold_first:
                gcounter.fold()
            ids = chance.sample(range(1, 36), writes)
            ndb.put_multi([some_sale(chance, id) for id in ids[writes // 4 :]])
            ndb.delete_multi([ndb.Key(RacedSale, id) for id in ids[: writes // 4]])

            for name, truth in group_oracle.truths().items():
                seen[name] |= truth.members
                outermost = [path for path in seen[name] if len(path) == 1]
                for path in [(), chance.choice(outermost), *chance.sample(list(seen[name]), 2)]:
                    for asked, found, right in some_reads(chance, truth, path):
                        assert rounded(found) == rounded(right), (name, path, asked)
