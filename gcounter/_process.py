"""Everything that the library keeps for a whole process. `gcounter.testing` can reset it."""

import os
import random
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._ndb.wire import Partition
    from ._rows.drafts import Draft


class Process:
    """The one instance is `process`."""

    def __init__(self) -> None:
        self.tracked_kinds: set[str] = set()
        """The kinds that a model with counters has been defined for."""
        self.shard_hooks: dict[object, Callable[[Partition], object]] = {}
        self.clock: Callable[[], float] = time.time
        """Dates shards, history and receipts. No count depends on it."""
        self.random: random.Random = random.SystemRandom()
        """Spreads retries out, and picks the writers that look at the backlog."""
        self.writers_fold = True
        self.forget_work()

    def forget_work(self) -> None:
        """Drop the shards and threads that must not be shared with a forked child."""
        self.lock = threading.Lock()
        self.open_shards: dict[Partition, list[Draft]] = {}
        self.fold_threads: dict[Partition, threading.Thread] = {}


process = Process()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process.forget_work)
