"""Everything that the library keeps for a whole process. `gcounter.testing` can reset it."""

import os
import random
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from ._jobs.automatic import Runner
    from ._ndb.wire import Partition
    from ._storage.drafts import Draft

T = TypeVar("T")

_MOST_KEPT = 5000


class Process:
    """The one instance is `process`."""

    def __init__(self) -> None:
        self.tracked_kinds: set[str] = set()
        """The kinds that a model with counters has been defined for."""
        self.shard_hooks: dict[object, Callable[[Partition], object]] = {}
        self.job_hooks: dict[object, Callable[[Partition], Runner | None]] = {}
        self.generation = object()
        """Replaced whenever a model with counters is defined."""
        self.clock: Callable[[], float] = time.time
        """Dates shards, history and the catalog. No count depends on it."""
        self.random: random.Random = random.SystemRandom()
        """Spreads out retries, and the times at which writers list the pending shards."""
        self.writers_fold = True
        """Whether a writer that finds many pending shards folds them. Tests turn it off."""
        self.forget_work()

    def forget_work(self) -> None:
        """Drop the shards and threads that must not be shared with a forked child."""
        self.lock = threading.Lock()
        self.open_shards: dict[Partition, list[Draft]] = {}
        self.fold_threads: dict[Partition, threading.Thread] = {}
        self.threads: set[threading.Thread] = set()
        self.name = secrets.token_hex(8)
        self._kept: OrderedDict[tuple[type, Partition], Any] = OrderedDict()

    def kept(self, state_class: type[T], partition: "Partition") -> T:
        """A partition's instance of a class. The least recently used are dropped."""
        place = state_class, partition
        with self.lock:
            state: T = self._kept.pop(place, None) or state_class()
            self._kept[place] = state
            if len(self._kept) > _MOST_KEPT:
                self._kept.popitem(last=False)
        return state

    def forget(self, state_class: type, partition: "Partition") -> None:
        with self.lock:
            self._kept.pop((state_class, partition), None)


process = Process()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process.forget_work)
