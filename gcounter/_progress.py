"""How long work tells of its progress."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    stage: str
    done: int
    total: int | None
    """None while it is not known."""


Report = Callable[[Progress], object]
