"""How long a request waits for the store, so that an outage is a clear page and not a hang."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import ParamSpec, TypeVar

import gcounter

P = ParamSpec("P")
T = TypeVar("T")

SECONDS = 4.0
SEARCH_SECONDS = 45.0
"""A search may scan for this long, and leaves the rest of its page's time to the other reads."""
_SCAN_FACTOR = 14


def in_time(function: Callable[P, T]) -> Callable[P, T]:
    """Give the Datastore calls inside `function` a few seconds in all."""

    @functools.wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        with gcounter.time_limit(SECONDS):
            return function(*args, **kwargs)

    return limited


def time_to_scan() -> AbstractContextManager[None]:
    """A longer limit, for reads that grow with the data. Make a call `in_time` before them."""
    return gcounter.time_limit(_SCAN_FACTOR * SECONDS)
