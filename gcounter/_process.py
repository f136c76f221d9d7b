"""The state that the library keeps for a whole process, in one object: `process`.

Each part of the library defines its own state class, and gets the instance from `process.state` or
`process.namespace_state`. No part keeps changing state in a module's globals. So a test can
simulate several processes by swapping `vars(process)`, and `vars(Process())` is a new process.
"""

import os
import random
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from ._timings import Timings

T = TypeVar("T")

MOST_NAMESPACES = 20_000
"""Each class of per-namespace state is kept for this many of the most recently used namespaces."""


class Process:
    """The clocks, settings and state of one process."""

    def __init__(self) -> None:
        self.clock: Callable[[], float] = time.time
        """The wall clock. It dates shards and history, and no count depends on it."""
        self.monotonic: Callable[[], float] = time.monotonic
        """The clock that says when scheduled work is due, and how old cached state is."""
        self.random: random.Random = random.SystemRandom()
        """Spreads out retries, and the times at which writers list the pending shards."""
        self.timings = Timings()
        self.writers_fold = True
        """Whether a writer that finds many pending shards folds them. Tests turn it off."""
        self.tracked_kinds: set[str] = set()
        """The kinds that a model with counters has been defined for."""
        self.generation = object()
        """Replaced whenever a model with counters is defined."""
        self.hooks: dict[object, tuple[Hooks[Any], Any]] = {}
        """Every registered hook, with the `Hooks` that it was added to."""
        self._start()

    def _start(self) -> None:
        """Pick a new random name for the process, and drop its state.

        This also runs in a forked child, which keeps only the attributes that `__init__` sets.
        """
        self.name = secrets.token_hex(8)
        """Identifies this process to the others that use the same database."""
        self.drop_state()

    def state(self, state_class: type[T]) -> T:
        """This process's one instance of a class, which is made on first use."""
        state: T | None = self._states.get(state_class)
        if state is None:  # If two threads race, both get the instance that was stored first.
            state = self._states.setdefault(state_class, state_class())
        return state

    def namespace_state(self, state_class: type[T], partition: Hashable) -> T:
        """This process's instance of a class for one namespace, which is made on first use."""
        states = self.state(_NamespaceStates)
        with states.lock:
            cache = states.by_class[state_class]
            try:
                state: T = cache[partition]
            except KeyError:
                state = cache[partition] = state_class()
        return state

    def drop_state(self) -> None:
        """Drop all instances of state classes."""
        self._states: dict[type, Any] = {}

    def drop_namespace_state(self, state_class: type, partition: Hashable) -> None:
        """Drop one namespace's instance of a class."""
        states = self.state(_NamespaceStates)
        with states.lock:
            states.by_class[state_class].pop(partition, None)

    def drop_all_namespace_state(self) -> None:
        self._states.pop(_NamespaceStates, None)


class _NamespaceStates:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_class: dict[type, LRUCache[Hashable, Any]] = defaultdict(
            lambda: LRUCache(MOST_NAMESPACES)
        )


class Hooks(Generic[T]):
    """The functions that are registered for one event. Iterate over it to call them."""

    def add(self, hook: T) -> Callable[[], None]:
        """Register a hook in this process, and return a function that removes it."""
        handle = object()
        process.hooks[handle] = self, hook

        def remove() -> None:
            process.hooks.pop(handle, None)

        return remove

    def __iter__(self) -> Iterator[T]:
        return (hook for owner, hook in list(process.hooks.values()) if owner is self)


process = Process()

if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=process._start)
