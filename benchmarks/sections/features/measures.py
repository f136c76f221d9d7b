"""What the features work on, and how each is measured."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple

from app.demo.models import Song
from app.settings import DEMO_NAMESPACE
from gcounter import Counter, fold

from ... import bare, sales, stores
from ...timing import Scale, timed

ENTITIES = 6000
SALES = 2000
CHILDREN = 2000
REPEAT_SECONDS = 0.5


USUAL = {"songs": ENTITIES, "sales": SALES, "children": CHILDREN}


class Feature(NamedTuple):
    name: str
    """With `{}` for the size."""
    usual: int
    flat_time: bool = False
    flat_memory: bool = False


class Figure(NamedTuple):
    feature: Feature
    amount: int
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Size:
    scale: Scale
    times: int

    def of(self, usual: int) -> int:
        return self.scale.size(usual) * self.times


def typical_seconds(work: Callable[[], object], scale: Scale) -> float:
    """The median of as many runs as fit in a moment, and of one at least."""
    times = [timed(work)]
    while sum(times) < scale.seconds(REPEAT_SECONDS) and len(times) < 15:
        times.append(timed(work))
    return statistics.median(times)


def fill(size: Size) -> None:
    """Store the counters below `wide`, and songs and sales that nothing has counted yet.

    At either size the songs have the same 6,000 authors and 3,000 codecs.
    """
    authors = size.scale.size(ENTITIES)

    def song(index: int) -> Song:
        author, added = index % authors, datetime(2020, 1, 1) + timedelta(seconds=index)
        values = {"author": f"Author {author}", "codecs": [f"Codec {author // 2}"], "plays": 3}
        return Song(id=f"song-{index}", title=f"Song {index}", added=added, **values)

    with stores.request(stores.connect(namespace=DEMO_NAMESPACE)):
        entities = chain(map(song, range(size.of(ENTITIES))), sales.sales(size.of(SALES)))
        for batch in bare.batches(entities):
            bare.commit(map(bare.upsert, batch)).check_success()
        Counter.apply({f"wide:{index}": 1 + index % 997 for index in range(size.of(CHILDREN))})
        fold()
