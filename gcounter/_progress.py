"""How long work tells of its progress."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """How far one stage of a fold or a recount has come."""

    stage: str
    done: int
    total: int | None
    """None while it is not known."""

    def __str__(self) -> str:
        if self.total:
            return f"{self.stage}: {self.done:,} of {self.total:,}"
        return f"{self.stage}: {self.done:,}" if self.done else self.stage


Report = Callable[[Progress], object]
