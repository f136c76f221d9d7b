"""`with` blocks, such as `time_limit`, that apply only to the tasklet which entered them.

The tasklets of one thread share their context variables, so a plain variable would leak one
tasklet's block into all the others. `patches.carry_blocks` therefore swaps the variable `entered`
whenever the event loop switches to another tasklet.
"""

import contextlib
import math
import reprlib
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from .._errors import InvalidArgument
from .._names import Actions, add, without_aggregates

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class Block:
    """One `with` block: a deadline for the calls inside it, or a dict to record their actions."""

    deadline: float = math.inf
    recorded: Actions | None = None


Blocks = tuple[Block, ...]

entered: ContextVar[Blocks] = ContextVar("gcounter_blocks", default=())
"""The blocks that the running code is inside, outermost first."""


@contextlib.contextmanager
def entering(block: Block) -> Iterator[None]:
    entered.set((*entered.get(), block))
    try:
        yield
    finally:
        # Do not use `ContextVar.reset`: the garbage collector may close an abandoned tasklet at any
        # time, while other blocks are current.
        entered.set(tuple(other for other in entered.get() if other is not block))


def is_inside(kind: type[Block]) -> bool:
    return any(isinstance(block, kind) for block in entered.get())


def call_inside(blocks: Blocks, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function inside these blocks, instead of the current ones."""
    token = entered.set(blocks)
    try:
        return function(*arguments)
    finally:
        entered.reset(token)


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Limit the total time of the Datastore calls made inside the block, including NDB's own."""
    if not isinstance(seconds, int | float) or math.isnan(seconds):
        raise InvalidArgument(f"time_limit takes a number of seconds, not {reprlib.repr(seconds)}.")
    with entering(Block(deadline=time.monotonic() + seconds)):
        yield


def deadline() -> float:
    """When the tightest `time_limit` runs out, by the monotonic clock. It may be infinite."""
    earliest = math.inf
    for block in entered.get():
        earliest = min(earliest, block.deadline)
    return earliest


def seconds_left() -> float:
    return deadline() - time.monotonic()


@contextlib.contextmanager
def record_actions() -> Iterator[Actions]:
    """Yield a dict that collects the actions stored by the writes made inside the block."""
    actions: Actions = {}
    with entering(Block(recorded=actions)):
        yield actions


def record(actions: Actions) -> None:
    """Add stored actions to the dict of each enclosing `record_actions`."""
    for block in entered.get():
        if block.recorded is not None:
            add(block.recorded, without_aggregates(actions))
