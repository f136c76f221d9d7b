"""What the features work on, and how each is measured."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from app.demo.models import Song
from app.settings import DEMO_NAMESPACE
from gcounter import Counter, fold

from ... import bare, stores
from ...timing import Scale, timed

ENTITIES = 20_000
CHILDREN = 2000
REPEAT_SECONDS = 1.0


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
    """Store the counters below `wide`, and songs that nothing has counted yet.

    At either size the songs make 50,000 counters: 20,000 authors, their plays, and 10,000 codecs.
    """
    authors = size.scale.size(ENTITIES)

    def song(index: int) -> Song:
        author, added = index % authors, datetime(2020, 1, 1) + timedelta(seconds=index)
        values = {"author": f"Author {author}", "codecs": [f"Codec {author // 2}"], "plays": 3}
        return Song(id=f"song-{index}", title=f"Song {index}", added=added, **values)

    with stores.request(stores.connect(namespace=DEMO_NAMESPACE)):
        for batch in bare.batches(range(size.of(ENTITIES))):
            bare.commit(bare.upsert(song(index)) for index in batch).check_success()
        Counter.apply({f"wide:{index}": 1 + index % 997 for index in range(size.of(CHILDREN))})
        fold()
