"""Progress reports for long-running work."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """How much of one stage of a fold or a job is done."""

    stage: str
    done: int
    total: int | None
    """None until the size of the stage is known."""

    def __str__(self) -> str:
        if self.total:
            return f"{self.stage}: {self.done:,} of {self.total:,}"
        return f"{self.stage}: {self.done:,}" if self.done else self.stage


Report = Callable[[Progress], object]
