"""The RPCs that each operation makes, as the meter counts them.

Now and then a writer that opens a shard also looks at the backlog. So the figure is the median of
several tries, and the most that any took is given beside it.
"""

import functools
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from google.cloud import ndb

from gcounter import Counter

from .. import inputs, stores
from ..contenders import Counted
from ..report import Row
from ..timing import Scale
from ..wire import Meter

TRIES = 5

Work = Callable[[], object]


def run(_: Scale) -> Iterator[Row]:
    operations: list[tuple[str, int, Callable[[Counted], Work]]] = [
        ("a create", 1, lambda saver: _new(saver).put),
        ("an edit of a loaded entity", 1, _edit),
        ("a batch of 500", 1, lambda saver: functools.partial(saver.save, saver.next_records(500))),
        ("`change_counter`", 1, lambda _: functools.partial(Counter.change_counter, "visits", 2)),
        ("`get_count`", 1, lambda _: functools.partial(Counter.get_count, "visits")),
        ("a write of a key that was not loaded", 2, _overwrite),
        ("a delete of a key that was not loaded", 2, lambda saver: _stored(saver).delete),
    ]
    for name, target, prepare in operations:
        tries = {data.name: _count(data, prepare) for data in inputs.both()}
        usual = max(statistics.median(counts) for counts in tries.values())
        most = max(map(max, tries.values()))
        measured = f"{usual:g}" + f" (at most {most})" * (most > usual)
        yield Row(f"RPCs for {name}", str(target), measured, usual <= target, tries)


def _count(data: inputs.Input, prepare: Callable[[Counted], Work]) -> list[int]:
    saver, counts = Counted(data), []
    meter = Meter(saver.client)
    for _ in range(TRIES):
        with stores.request(saver.client):
            work = prepare(saver)
            meter.take()
            work()
            counts.append(meter.take()["rpcs"])
    return counts


def _new(saver: Counted, key: ndb.Key | None = None) -> ndb.Model:
    return saver.data.counted(key=key, **saver.next_records(1)[0])


def _stored(saver: Counted) -> ndb.Key:
    """The key of an entity that another request saved."""

    def save() -> ndb.Key:
        with stores.request(saver.client):
            return _new(saver).put()

    with ThreadPoolExecutor(1) as elsewhere:
        return elsewhere.submit(save).result()


def _edit(saver: Counted) -> Work:
    entity = _stored(saver).get()
    entity.populate(**saver.next_records(1)[0])
    return entity.put


def _overwrite(saver: Counted) -> Work:
    return _new(saver, _stored(saver)).put
