"""Every flight through five aggregates, and their answers against SQLite's on the same rows.

It runs on the local store, since each query on the emulator would scan all the counters.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator

import gcounter
from tests.flights import data
from tests.flights.mirror import Mirror

from .. import stores
from ..report import Row, listing
from ..timing import Scale, timed


def run(scale: Scale) -> Iterator[Row]:
    records = list(data.records(step=round(1 / scale.size_share)))
    with (
        stores.local_store(),
        stores.request(stores.connect()),
        contextlib.closing(Mirror(records)) as mirror,
    ):
        seconds = {"loading": timed(mirror.load), "editing": timed(mirror.edit_and_delete_a_tenth)}
        unset = sum(record.arr_delay is None for record in records)
        yield Row(
            f"{len(records):,} flights ({unset:,} with no delay), a tenth edited, a tenth deleted",
            "",
            listing(seconds, "{:.0f} s"),
            None,
            seconds,
        )
        yield _compare(mirror, f"with {gcounter.backlog().shards} shards pending", scale)
        gcounter.fold()
        yield _compare(mirror, "after a fold", scale)


def _compare(mirror: Mirror, when: str, scale: Scale) -> Row:
    answers = list(mirror.answers(samples=scale.size(100)))
    reads = Counter(answer.read for answer in answers)
    wrong = [repr(answer) for answer in answers if not answer.is_equal]
    return Row(
        f"Their aggregates against SQLite, {when}",
        "none differ",
        f"{len(wrong)} differ ({listing(reads)})",
        not wrong,
        {"compared": reads, "wrong": wrong[:50]},
    )
