"""Interleaved rounds, so that a slow spell of the machine falls on every contender alike."""

import gc
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Scale:
    rounds: int
    size_share: float
    time_share: float

    def size(self, full: int) -> int:
        return max(round(full * self.size_share), 1)

    def seconds(self, full: float) -> float:
        return full * self.time_share


FULL = Scale(rounds=5, size_share=1, time_share=1)
QUICK = Scale(rounds=1, size_share=0.05, time_share=0.25)


def interleave(turns: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """What each turn returned in each round. Every other round runs them in reverse."""
    results: dict[str, list[T]] = {name: [] for name in turns}
    order = list(turns)
    for _ in range(rounds):
        for name in order:
            results[name].append(turns[name]())
        order.reverse()
    return results


def timed(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    gc.collect(1)  # The last turn's garbage is not this one's to clear.
    started = clock()
    work()
    return clock() - started


def medians(samples: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in samples.items()}


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The median of each round's own ratio."""
    return statistics.median(a / b for a, b in zip(ours, theirs, strict=True))


def p95(samples: Sequence[float]) -> float:
    return statistics.quantiles(samples, n=20, method="inclusive")[-1]
