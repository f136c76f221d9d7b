"""Every other feature, through the library, HTTP and the command line, at two sizes.

The store is the local one, which has real indexes. It is served from this process, and each feature
runs in a new one, so that a peak of memory is that feature's own. Short work is repeated and gives
its median; long work runs once. Ten times the size may take 15 times as long, or twice as long
where the work should not depend on it. Memory that must not grow may still vary by a tenth.
"""

from collections.abc import Iterator

from ... import stores
from ...report import Row
from ...timing import Scale
from . import commands, library, web
from .measures import Figure, Size, fill


def run(scale: Scale) -> Iterator[Row]:
    usual, large = (_measure(Size(scale, times)) for times in (1, 10))
    return map(_compare, usual, large)


def _measure(size: Size) -> list[Figure]:
    with stores.local_store() as store:
        fill(size)
        return [*library.measure(size), *web.measure(size, store), *commands.measure(size, store)]


def _compare(usual: Figure, large: Figure) -> Row:
    slower, larger = large.seconds / usual.seconds, large.megabytes / usual.megabytes
    allowed = 2 if usual.feature.flat_time else 15
    return Row(
        usual.feature.name.format(f"{usual.amount:,} and {large.amount:,}"),
        f"time at most {allowed}x" + ", no more memory" * usual.feature.flat_memory,
        f"{_duration(usual.seconds)} and {_duration(large.seconds)} ({slower:.1f}x); "
        f"{usual.megabytes:.0f} and {large.megabytes:.0f} MB",
        slower <= allowed and (larger <= 1.1 or not usual.feature.flat_memory),
        {
            "sizes": [usual.amount, large.amount],
            "seconds": [usual.seconds, large.seconds],
            "megabytes": [usual.megabytes, large.megabytes],
        },
    )


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"
