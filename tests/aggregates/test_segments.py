"""Segments are stored data: they sort as their values do, and their spelling never changes."""

import math
from datetime import UTC, datetime

import pytest
from google.cloud import ndb
from hypothesis import given, settings
from hypothesis import strategies as st

from gcounter import Partition
from gcounter._ndb.wire import Key
from gcounter._rules import segments

pytestmark = pytest.mark.slow("local")
HOME = Partition("p", "", "ns")
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)

texts = st.text(st.sampled_from(":;01~ !\0\x01a@é🎉"), max_size=6) | st.text()
numbers = st.integers(-(2**53), 2**53) | st.floats(allow_nan=False) | st.integers(-20, 20)
times = st.datetimes(timezones=st.just(UTC))
steps = st.tuples(texts.filter(bool), st.integers(1, 2**63 - 1) | texts.filter(bool))
paths = st.lists(steps, min_size=1, max_size=3)


def key(path, where=HOME):
    made = Key()
    where.fill(made.partition_id)
    for kind, name in path:
        made.path.add(kind=kind, **{"name" if isinstance(name, str) else "id": name})
    return made


def spell(value):
    return segments.spell(value, HOME)


@pytest.mark.parametrize(
    "values",
    [texts, numbers, st.integers(-(2**63), 2**63), times, st.binary(), st.booleans()],
    ids=["text", "number", "integer", "time", "bytes", "boolean"],
)
@quick
@given(data=st.data())
def test_order_and_round_trip(values, data):
    low, high = sorted([data.draw(values), data.draw(values)])
    assert spell(low) < spell(high) or low == high
    back = segments.read(spell(low), HOME)
    assert (back, type(back)) == (low, type(low))
    assert ":" not in spell(low)
    assert segments.start_of_cut(spell(low)) is None


@quick
@given(paths, paths, st.sampled_from([HOME, HOME._replace(namespace=""), Partition("q", "d", "")]))
def test_keys_sort_as_in_datastore(one, two, where):
    low, high = sorted([one, two], key=lambda path: [(k, isinstance(n, str), n) for k, n in path])
    assert spell(key(low, where)) < spell(key(high, where)) or low == high
    assert segments.read(spell(key(low, where)), HOME) == key(low, where)


@quick
@given(texts, texts)
def test_a_cut_text_compares_rightly_with_a_whole_one(long, short):
    long = short[:2] + long * 3 + "x" * 8
    cut = segments.shorten(spell(long), 8)
    assert long.startswith(segments.start_of_cut(cut))
    assert len(cut.encode()) <= 8 + segments.CUT_BYTES
    if len(spell(short).encode()) <= 8:
        assert (cut < spell(short)) == (long < short)


def test_spellings_are_pinned():
    spellings = {
        "!": None,
        "#": math.nan,
        "b1": True,
        "n=5032026": 2026,
        "n=4985.": 0.05,
        "n-4994~": -5,
        "n0.": -0.0,
        "n*.": -math.inf,
        "sa;0b": "a:b",
        "d20260309120000000000": datetime(2026, 3, 9, 12, tzinfo=UTC),
        "x00ff": b"\0\xff",
        "gn=5001. n=5002.": ndb.GeoPt(1.0, 2.0),
        "kBlog sa!`b Post n=5005": key([("Blog", "a b"), ("Post", 5)]),
        "l  other Post n=5005": key([("Post", 5)], HOME._replace(namespace="other")),
    }
    assert list(map(spell, spellings.values())) == list(spellings)
