"""What Datastore would bill under steady load, from the RPCs that were really made.

16 writers save beside a folder, which does what the task route does every two seconds, and beside
a reader of the busiest counter. The bill is that of the writers, the folder and one last fold, less
the write of each entity. Rivals run with one writer, where no retry adds to their bill.
"""

import contextlib
import itertools
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import gcounter

from .. import inputs, stores
from ..contenders import RIVALS, Contender, Counted
from ..report import Row, listing
from ..timing import Scale
from ..wire import Meter, counting_cost
from ..writers import Turn, verify, write

WRITERS = 16
FOLD_EVERY = 2.0
READ_EVERY = 0.25
MOST_DOLLARS, MOST_DELETED, MOST_ROWS = 0.12, 0.05, 100


def run(scale: Scale) -> Iterator[Row]:
    hot = inputs.hot_cities()
    for data in hot, *inputs.both():
        rivals = {kind.name: _rival_cost(kind(data), scale.size(100)) for kind in RIVALS}
        for link in stores.LINKS:
            turn, usage, rows_read = _steady_load(Counted(data, link), link, scale.seconds(10))
            saves, where = len(turn.saved), f"{data.name}, {link}"
            ours = counting_cost(usage, saves)
            share = ours / min(rivals.values())
            yield Row(
                f"Billed cost of counting 100,000 saves, {where}",
                f"at most ${MOST_DOLLARS}, under half of any other's" if data is hot else "",
                f"${ours:.3f} at {turn.rate:,.0f} saves a second, {share:.2f}x the cheapest rival "
                f"({listing(rivals, '${:.3f}')})",
                ours <= MOST_DOLLARS and share < 0.5 if data is hot else None,
                {"median": {"gcounter": ours, **rivals}, "saves": saves, "usage": dict(usage)},
            )
            yield Row(
                f"Shards deleted under steady load, {where}",
                f"at most {MOST_DELETED:.0%} of saves",
                f"{usage['deletes'] / saves:.1%} of {saves:,} saves; {turn.errors} errors",
                usage["deletes"] / saves <= MOST_DELETED and not turn.errors,
                {"deletes": usage["deletes"], "saves": saves, "errors": turn.errors},
            )
            yield Row(
                f"Rows read by `get_count` beside {WRITERS} writers, {where}",
                f"at most {MOST_ROWS}",
                f"at most {max(rows_read)}; median {statistics.median(rows_read):g}",
                max(rows_read) <= MOST_ROWS,
                {"rows": rows_read},
            )


def _rival_cost(rival: Contender, saves: int) -> float:
    meter = Meter(rival.client)
    with stores.request(rival.client):
        for _ in range(saves):
            rival.save(rival.next_records(1))
    return counting_cost(meter.take(), saves)


def _steady_load(saver: Counted, link: str, seconds: float) -> tuple[Turn, Counter[str], list[int]]:
    reader = stores.connect(link, saver.client.namespace)
    meter, readers_meter = Meter(saver.client), Meter(reader)
    _, busiest = saver.data.busiest()
    rows_read = []

    def fold() -> None:
        with stores.request(saver.client):
            gcounter.fold(spare_young=True, turn="folder")
            gcounter.count_shards()

    def read() -> None:
        with stores.request(reader):
            gcounter.Counter.get_count(busiest)
        rows_read.append(readers_meter.take()["reads"])

    with _every(FOLD_EVERY, fold), _every(READ_EVERY, read):
        turn = write(saver, seconds, writers=WRITERS)
    with stores.request(saver.client):
        saver.settle()
    usage = meter.take()
    verify(saver, turn.saved)
    return turn, usage, rows_read


@contextlib.contextmanager
def _every(seconds: float, work: Callable[[], None]) -> Iterator[None]:
    """Repeat the work on a fixed beat, in a thread. If it overruns, it starts again at once."""
    stop = threading.Event()

    def repeat() -> None:
        for due in itertools.count(time.monotonic() + seconds, seconds):
            if stop.wait(due - time.monotonic()):
                return
            work()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        repeating.result()
