"""The processor time that gcounter adds to making and loading entities.

Only this process's time is counted, so neither the emulator nor a delay can dilute the ratio.
"Plain NDB" is a plain model with NDB's own functions put back in place of gcounter's wrappers.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from unittest import mock

from google.cloud import ndb

from gcounter._ndb import patches

from .. import inputs, stores
from ..report import Row
from ..timing import Scale, interleave, medians, ratio, timed

ENTITIES = 100
TARGETS = {"tracked": 1.15, "untracked": 1.02}

Work = Callable[[type[ndb.Model], list[inputs.Record]], object]


def run(scale: Scale) -> Iterator[Row]:
    works: dict[str, Work] = {
        "Constructing": lambda kind, records: [kind(**record) for record in records * 5],
        "Loading by query": lambda kind, _: kind.query().fetch(),
        "Loading by `get_multi`": lambda kind, _: ndb.get_multi(_keys(kind, ENTITIES)),
        "Loading by `get`": lambda kind, _: [key.get() for key in _keys(kind, 10)],
    }
    for data in inputs.both():
        client, records = stores.connect(), data.records[:ENTITIES]
        with stores.request(client):
            for kind in data.plain, data.counted:
                keyed = zip(_keys(kind, ENTITIES), records, strict=True)
                ndb.put_multi([kind(key=key, **record) for key, record in keyed])

        for name, work in works.items():
            turn = functools.partial(_seconds, client, work, records)
            turns = {
                "tracked": functools.partial(turn, data.counted),
                "plain": _without_gcounter()(functools.partial(turn, data.plain)),
                "untracked": functools.partial(turn, data.plain),
            }
            times = interleave(turns, scale.rounds * 12)
            shares = {which: ratio(times[which], times["plain"]) for which in TARGETS}
            yield Row(
                f"{name}, {data.name}",
                "at most {tracked}x plain NDB; untracked {untracked}x".format(**TARGETS),
                "{tracked:.2f}x; untracked {untracked:.3f}x".format(**shares),
                all(shares[which] <= TARGETS[which] for which in TARGETS),
                {"median": medians(times), "ratios": shares},
            )


def _keys(kind: type[ndb.Model], number: int) -> list[ndb.Key]:
    return [ndb.Key(kind, id) for id in range(1, number + 1)]


def _seconds(
    client: ndb.Client, work: Work, records: list[inputs.Record], kind: type[ndb.Model]
) -> float:
    with stores.request(client):
        return timed(lambda: work(kind, records), time.process_time)


@contextlib.contextmanager
def _without_gcounter() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for (owner, name), original in patches.originals.items():
            stack.enter_context(mock.patch.object(owner, name, original))
        yield
