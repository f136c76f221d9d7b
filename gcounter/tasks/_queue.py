"""Tasks, and what every queue that carries them offers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import gcounter


@dataclass(frozen=True)
class Task:
    """A piece of upkeep in one namespace. It must be safe to run early, late, twice or never."""

    name: str
    partition: gcounter.Partition
    arguments: Mapping[str, str] = field(default_factory=dict)
    needs_this_version: bool = False
    """Whether it depends on the declarations of the code that pushed it."""


@dataclass(frozen=True)
class QueueStatus:
    """How a queue is faring, for the dashboard's status line."""

    label: str
    problem: str | None = None
    remedy: list[str] = field(default_factory=list)  # Commands that fix the problem.

    @property
    def working(self) -> bool:
        return self.problem is None


class Queue(Protocol):
    """Carries each task to `Upkeep.run`, in this process or another, and retries if that fails."""

    def push(self, task: Task) -> bool:
        """Have the task run now. False means that the caller must do the work itself."""

    def push_later(self, task: Task, delay: float, otherwise: Callable[[], object] = ...) -> None:
        """Have the task run in `delay` seconds, or call `otherwise`. The caller is not held up."""

    def status(self) -> QueueStatus:
        """What is wrong, if anything. It makes no RPC."""

    def remedy_for_silence(self) -> list[str]:
        """The commands to run if it takes tasks but delivers none."""

    def close(self) -> None:
        """Take no more tasks."""
