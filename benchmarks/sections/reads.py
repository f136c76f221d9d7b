"""Reads at rest, when every shard has been folded: the rows billed, and the time taken.

All three sharded rivals read the same way, by one lookup of 20 keys. On the emulator a query
takes time in proportion to its whole kind, so the times of `get_count` and COUNT are the emulator's
and say little of Datastore's.
"""

import functools
from collections.abc import Callable, Iterator

from google.cloud import ndb

import gcounter

from .. import bare, inputs, stores
from ..contenders import Counted, Increments
from ..report import Row, listing
from ..timing import Scale, interleave, medians, timed
from ..wire import Meter


def run(scale: Scale) -> Iterator[Row]:
    for data in inputs.both():
        yield from _one_counter(data, scale)
    yield _top_children(scale.size(100_000))


def _one_counter(data: inputs.Input, scale: Scale) -> Iterator[Row]:
    ours, sharded = Counted(data), Increments(data)
    records = data.records[: scale.size(5000)]
    for contender in ours, sharded:
        with stores.request(contender.client):
            for batch in bare.batches(records, 100):
                contender.save(batch)
            contender.settle()

    value, name = data.busiest()
    expected = data.tally(records)[name]
    ways = {
        "gcounter": (ours, lambda: ours.count(name)),
        "exact=False": (ours, lambda: gcounter.Counter.get_count(name, exact=False)),
        "20 shards": (sharded, lambda: sharded.count(name)),
        "COUNT": (ours, lambda: bare.count(data.counted.__name__, data.field, value)),
    }

    rows = {}
    for way, (owner, read) in ways.items():
        meter = Meter(client := stores.connect("direct", owner.client.namespace))
        with stores.request(client):
            if (found := read()) != expected:
                raise AssertionError(f"{way} read {found}, not {expected}.")
        rows[way] = meter.take()["reads"]
    work = f"a count of {expected:,} among {len(records):,} {data.name}"
    yield Row(f"Rows read at rest for {work}", "1", listing(rows), rows["gcounter"] == 1, rows)

    for link in stores.LINKS:
        turns = {
            way: functools.partial(
                _milliseconds, stores.connect(link, owner.client.namespace), read
            )
            for way, (owner, read) in ways.items()
        }
        times = medians(interleave(turns, scale.rounds * 6))
        yield Row(f"Time for {work}, {link}", "", listing(times, "{:.1f} ms"), None, times)


def _milliseconds(client: ndb.Client, read: Callable[[], int]) -> float:
    with stores.request(client):
        return timed(read) * 1000


def _top_children(children: int) -> Row:
    counts = {f"wide:{index}": 1 + index * 7919 % children for index in range(children)}
    meter = Meter(client := stores.connect())
    with stores.request(client):
        for names in bare.batches(counts, 10_000):
            gcounter.Counter.apply({name: counts[name] for name in names})
        gcounter.fold()
        gcounter.Counter.get_count("wide")  # A process's first read also reads the catalog.
        meter.take()
        page = gcounter.Counter.children("wide", limit=50)
    if [child.count for child in page.items] != sorted(counts.values(), reverse=True)[:50]:
        raise AssertionError("These are not the top 50 children.")
    rows = meter.take()["reads"]
    work = f"Top 50 of {children:,} children, at rest"
    return Row(work, "at most 60 rows read", str(rows), rows <= 60, {"rows": rows})
