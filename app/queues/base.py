"""What every queue offers."""

from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class QueueStatus:
    label: str
    working: bool = True
    problem: str | None = None
    remedy: list[str] = field(default_factory=list)  # Commands that fix the problem.


class Queue(Protocol):
    def push(self, task: str, payload: dict[str, str]) -> bool:
        """Have the task delivered now. False means that the caller must do the work itself."""

    def push_later(self, task: str, payload: dict[str, str], delay: float) -> None:
        """Have the task delivered in `delay` seconds if possible, without holding up the caller."""

    def status(self) -> QueueStatus:
        """How the last task fared. It makes no RPC."""

    def close(self) -> None:
        """Take no more tasks."""
