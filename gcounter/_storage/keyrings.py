"""The keys of a process's shards, which it uses again once a fold has deleted their rows.

A query passes over deleted rows until Datastore compacts them. With a new key for each shard, every
exact read of a busy counter would pass over all the shards that were ever folded.
"""

import heapq
import secrets
from collections.abc import Callable
from typing import NamedTuple

from .._ndb.wire import Partition
from .._process import process

OPENS_PER_LOOK = 40
"""A writer lists the pending shards once for this many that it opens."""


class Keyring:
    """A random token, and the numbers that have been used with it in one partition.

    A number is free, or lent to a commit, or settled: its commit has landed or has been refused.
    One whose commit may still land is never settled, and so is never used again.
    """

    def __init__(self) -> None:
        self._token = secrets.token_hex(12)
        self._issued = 0
        self._free: list[int] = []
        self._settled: set[int] = set()
        # A short-lived process may open only a few shards, so each starts at a random point.
        self._opens_to_look: float = 1 + process.random.randrange(OPENS_PER_LOOK)

    @classmethod
    def of(cls, partition: Partition) -> "Keyring":
        return process.kept(cls, partition)

    def lend(self) -> "Loan":
        """The lowest number that is known to be free, or else a new one."""
        with process.lock:
            if self._free:
                return Loan(self, heapq.heappop(self._free))
            self._issued += 1
            return Loan(self, self._issued)

    def is_look_due(self, opened: float) -> bool:
        """Count shards that have been opened, and say whether it is time to `look`."""
        with process.lock:
            self._opens_to_look -= opened
            if is_due := self._opens_to_look <= 0:
                self._opens_to_look = OPENS_PER_LOOK
            return is_due

    def look(self, list_pending: Callable[[], set[str]]) -> set[str]:
        """List the pending shards' key names, and free the numbers that are not among them."""
        with process.lock:
            settled = set(self._settled)  # The list may miss a commit that lands later than this.
        pending = list_pending()
        gone = {number for number in settled if self.key_name(number) not in pending}
        with process.lock:
            self._free = sorted([*self._free, *(gone & self._settled)])
            self._settled -= gone
        return pending

    def settle(self, number: int) -> None:
        with process.lock:
            self._settled.add(number)

    def key_name(self, number: int) -> str:
        return f"shard-{self._token}-{number}"


class Loan(NamedTuple):
    """A key for a new shard."""

    keyring: Keyring
    number: int

    @property
    def key_name(self) -> str:
        return self.keyring.key_name(self.number)

    def settle(self) -> None:
        self.keyring.settle(self.number)
