"""The commands, each timed from the start of its process to the end."""

from collections.abc import Iterator, Mapping

from ... import processes
from .measures import USUAL, Feature, Figure, Size, typical_seconds

# The arguments, what grows, and whether time and memory should be unaffected by it.
COMMANDS = [
    ("fold", "songs", True, True),
    ("get wide:7 plays", "children", True, True),
    ("tree", "children", True, True),
    ("tree wide --limit 0 --json", "children", False, False),
    ("status", "sales", True, True),
    ("build", "sales", True, True),
    ("aggregate groups buyers shop-1", "sales", True, True),
    ("aggregate groups units --by product --filter at>=2026-03-02", "sales", False, False),
    ("aggregate rows units --csv", "sales", False, False),
    ("recount", "songs", False, True),
]


def measure(size: Size, store: Mapping[str, str]) -> Iterator[Figure]:
    for line, grows, flat_time, flat_memory in COMMANDS:
        feature = Feature(f"`gcounter {line}`, {{}} {grows}", USUAL[grows], flat_time, flat_memory)
        yield _measure(feature, line.split(), size, store)


def _measure(feature: Feature, line: list[str], size: Size, store: Mapping[str, str]) -> Figure:
    peaks: list[float] = []
    seconds = typical_seconds(lambda: peaks.append(processes.command(line, **store)), size.scale)
    return Figure(feature, size.of(feature.usual), seconds, max(peaks))
