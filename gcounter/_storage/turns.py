"""Whose turn it is to fold. It is noted in the root's total, which every fold rewrites anyway.

All the folds of a namespace write that row, so of two at once, one has read its shards in vain.
A turn only saves that cost: the guards keep counts exact without it.
"""

from typing import Any, NamedTuple

from .._process import process
from .layout import integer


class Turn(NamedTuple):
    """Asks others to leave the folding to `holder` for a while after each of its folds."""

    holder: str
    seconds: int
    since: int = 0
    """In milliseconds, by the holder's clock."""

    @classmethod
    def load(cls, data: Any) -> "Turn":
        holder, seconds, since = data
        return cls(holder, integer(seconds), integer(since))

    def renewed(self) -> "Turn":
        return self._replace(since=int(process.clock() * 1000))

    def yields_to(self, other: "Turn | None") -> bool:
        """Whether to leave the fold to `other`. A writer's short turn never holds up a task's."""
        if other is None or other.holder == self.holder or other.seconds < self.seconds:
            return False
        return abs(self.renewed().since - other.since) < other.seconds * 1000
