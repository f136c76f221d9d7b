"""Time limits on Datastore calls, so that an outage gives an error page instead of a hang."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import ParamSpec, TypeVar

import gcounter

P = ParamSpec("P")
T = TypeVar("T")

SECONDS = 4.0
SEARCH_SECONDS = 45.0
"""The time limit of a search. It is below that of `time_to_scan`, to leave time for other reads."""
_SCAN_FACTOR = 14


def in_time(function: Callable[P, T]) -> Callable[P, T]:
    """Give the Datastore calls inside `function` a few seconds in all."""

    @functools.wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        with gcounter.time_limit(SECONDS):
            return function(*args, **kwargs)

    return limited


def time_to_scan() -> AbstractContextManager[None]:
    """A longer time limit, for reads whose duration grows with the data.

    Make one call under `in_time` first, so that an outage is still noticed within seconds.
    """
    return gcounter.time_limit(_SCAN_FACTOR * SECONDS)
