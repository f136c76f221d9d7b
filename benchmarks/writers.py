"""Writers that save as fast as they can, and the race between contenders."""

import functools
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from google.api_core.exceptions import GoogleAPIError

import gcounter

from . import stores
from .contenders import Contender, Counted, Textbook, Uncounted
from .inputs import Record
from .timing import interleave, medians, timed

WITH_FOLD = "gcounter with its fold"


@dataclass(frozen=True)
class Turn:
    saved: list[Record]
    errors: int
    seconds: float

    @property
    def rate(self) -> float:
        return len(self.saved) / self.seconds


def write(contender: Contender, seconds: float, *, writers: int = 1, batch: int = 1) -> Turn:
    """Each writer is a thread that finishes its last save. The turn lasts their mean time."""

    def writer(_: int) -> Turn:
        saved, errors = [], 0
        with stores.request(contender.client):
            started = time.perf_counter()
            while (elapsed := time.perf_counter() - started) < seconds:
                records = contender.next_records(batch)
                try:
                    contender.save(records)
                    saved += records
                except (GoogleAPIError, gcounter.ModelTrackingError):
                    errors += 1
        return Turn(saved, errors, elapsed)

    with ThreadPoolExecutor(writers) as pool:
        turns = list(pool.map(writer, range(writers)))
    saved = [record for turn in turns for record in turn.saved]
    return Turn(saved, sum(turn.errors for turn in turns), fmean(turn.seconds for turn in turns))


def verify(contender: Contender, saved: list[Record]) -> None:
    """A rate means nothing unless the contender did count."""
    if type(contender) is not Uncounted:
        with stores.request(contender.client):
            for name, expected in contender.data.tally(saved).most_common(3):
                if (found := contender.count(name)) != expected:
                    raise AssertionError(f"{contender.name}: {name} is {found}, not {expected}.")


class Race:
    """Contenders take turns, each of its own number of seconds.

    A fold follows each of gcounter's turns and is timed apart, so that it slows no other contender
    and can be left out or added in.
    """

    def __init__(self, seconds: Mapping[Contender, float], rounds: int, **load: int) -> None:
        self.rates: dict[str, list[float]] = {each.name: [] for each in seconds} | {WITH_FOLD: []}
        self.errors = Counter(dict.fromkeys((each.name for each in seconds), 0))
        self._saved: dict[Contender, list[Record]] = {each: [] for each in seconds}
        self._spent = dict.fromkeys(seconds, 0.0)
        self._seconds, self._rounds, self._load = seconds, rounds, load

        for contender in seconds:  # Open its connection.
            with stores.request(contender.client):
                contender.count("none")
        interleave({each.name: functools.partial(self._turn, each) for each in seconds}, rounds)
        for contender, saved in self._saved.items():
            if not self.errors[contender.name]:
                verify(contender, saved)

    def figures(self) -> dict[str, Any]:
        return {"median": medians(self.rates), "rounds": self.rates, "errors": dict(self.errors)}

    def _turn(self, contender: Contender) -> None:
        seconds = self._seconds[contender]
        if isinstance(contender, Textbook) and self._spent[contender] > seconds * self._rounds * 2:
            return  # One of its batches can outlast many turns, so it gets fewer.
        turn = write(contender, seconds, **self._load)
        self._spent[contender] += turn.seconds
        self._saved[contender] += turn.saved
        self.errors[contender.name] += turn.errors
        self.rates[contender.name].append(turn.rate)
        if isinstance(contender, Counted):
            with stores.request(contender.client):
                folding = timed(contender.settle)
            self.rates[WITH_FOLD].append(len(turn.saved) / (turn.seconds + folding))
