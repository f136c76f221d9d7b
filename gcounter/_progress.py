"""How long work tells of its progress."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """How far one stage of a fold or a recount has come."""

    stage: str
    done: int
    total: int | None
    """None while it is not known."""


Report = Callable[[Progress], object]
