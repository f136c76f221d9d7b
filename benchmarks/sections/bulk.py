"""One very large call, with no queue: the time of a `put_multi`, the memory of a `delete_multi`.

The put runs on the emulator, and may leave a backlog, which is reported. The delete runs in a
process of its own, on the local store, so that the peak is that of the call.
"""

import functools
import os
import random
from collections.abc import Iterator

from google.cloud import ndb

import gcounter
from gcounter.testing import fresh_process

from .. import bare, processes, stores
from ..report import Row, listing
from ..timing import Scale, interleave, medians, ratio, timed

TAGS_EACH = 20
MOST_TIMES = 3
SCAN_BYTES = 200_000
MOST_MEGABYTES = 200


class Post(gcounter.CountedModel):
    tags = gcounter.StringProperty(counter_name="tagged:%s", repeated=True)


class PlainPost(ndb.Model):
    tags = ndb.StringProperty(repeated=True)


class Scan(gcounter.CountedModel):
    kept = gcounter.BooleanProperty(counter_name="scans", default=True)
    image = ndb.BlobProperty()


def run(scale: Scale) -> Iterator[Row]:
    size = scale.size(10_000)
    for choices in 1000, size * TAGS_EACH:
        yield _put(size, choices, min(scale.rounds, 3))
    for size in scale.size(300), scale.size(3000):
        with stores.local_store():
            yield _delete(size)


def _put(size: int, choices: int, rounds: int) -> Row:
    rng = random.Random(4)
    tags = [[f"tag {n}" for n in rng.sample(range(choices), TAGS_EACH)] for _ in range(size)]
    left = []

    def turn(kind: type[ndb.Model]) -> float:
        stores.empty_emulator()
        # Leaving `fresh_process` waits for the writer's fold, so that it slows no other turn.
        with stores.request(stores.connect()), fresh_process():
            seconds = timed(lambda: ndb.put_multi([kind(tags=each) for each in tags]))
            left.append(gcounter.count_shards())
            stores.empty_emulator()
        return seconds

    kinds = {"gcounter": Post, "uncounted": PlainPost}
    times = interleave({name: functools.partial(turn, kinds[name]) for name in kinds}, rounds)
    slower = ratio(times["gcounter"], times["uncounted"])
    return Row(
        f"`put_multi` of {size:,} entities, each with {TAGS_EACH} tags out of {choices:,}",
        f"at most {MOST_TIMES}x the uncounted time",
        f"{slower:.1f}x ({listing(medians(times), '{:.1f} s')}); {max(left):,} shards left",
        slower <= MOST_TIMES,
        {"median": medians(times), "rounds": times, "left": max(left)},
    )


def _delete(size: int) -> Row:
    client = stores.connect()
    with stores.request(client):
        for ids in bare.batches(range(1, size + 1), 15):
            ndb.put_multi([Scan(id=id, image=bytes(SCAN_BYTES)) for id in ids])
    with processes.pool(1) as pool:
        before, peak = pool.submit(_delete_here, client.namespace, size).result()
    return Row(
        f"Peak memory of a `delete_multi` of {size:,} entities of {SCAN_BYTES // 1000} KB",
        f"under {MOST_MEGABYTES} MB",
        f"{peak:.0f} MB, from {before:.0f} MB before the call",
        peak < MOST_MEGABYTES,
        {"before": before, "peak": peak},
    )


def _delete_here(namespace: str, size: int) -> tuple[float, float]:
    with stores.request(stores.connect(namespace=namespace)):
        stored, before = Scan.kept.get_count(), processes.peak_megabytes(os.getpid())
        ndb.delete_multi([ndb.Key(Scan, id) for id in range(1, size + 1)])
        if (counts := (stored, Scan.kept.get_count())) != (size, 0):
            raise AssertionError(f"The counts before and after were {counts}.")
    return before, processes.peak_megabytes(os.getpid())
