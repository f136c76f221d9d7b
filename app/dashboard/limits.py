"""How long a request waits for the store, so that an outage is a clear page and not a hang."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from google.cloud import ndb

import gcounter

P = ParamSpec("P")
T = TypeVar("T")

SECONDS = 4.0
# For NDB's own calls, which have no deadline by default. Counted writes are under `in_time`.
NDB_LIMITS: dict[str, Any] = {"timeout": SECONDS, "retries": 0}


def in_time(function: Callable[P, T]) -> Callable[P, T]:
    """Give the library's calls inside `function` a few seconds in all."""

    @functools.wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        with gcounter.time_limit(SECONDS):
            return function(*args, **kwargs)

    return limited


def transaction(work: Callable[[], T]) -> T:
    """Run `work` in a transaction. NDB begins one with no deadline, so try the store first."""
    ndb.Key("GCounterPing", 1).get(use_cache=False, use_global_cache=False, **NDB_LIMITS)
    result: T = ndb.transaction(work)
    return result
