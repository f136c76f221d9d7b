"""`with` blocks, such as `time_limit`, that belong to the tasklet which entered them.

The tasklets of one thread share their context variables, so on its own a variable would carry one
tasklet's block into all the others. `patches` swaps it whenever the event loop changes tasklet.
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
    """What one `with` block asks of the calls inside it."""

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
    finally:  # Not a reset: the garbage collector may close an abandoned tasklet at any time.
        entered.set(tuple(other for other in entered.get() if other is not block))


def is_inside(kind: type[Block]) -> bool:
    return any(isinstance(block, kind) for block in entered.get())


def call_inside(blocks: Blocks, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function inside these blocks, in place of the present ones."""
    token = entered.set(blocks)
    try:
        return function(*arguments)
    finally:
        entered.reset(token)


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Give the Datastore calls made inside the block this long in all, NDB's own included."""
    if not isinstance(seconds, int | float) or math.isnan(seconds):
        raise InvalidArgument(f"time_limit takes a number of seconds, not {reprlib.repr(seconds)}.")
    with entering(Block(deadline=time.monotonic() + seconds)):
        yield


def seconds_left() -> float:
    """Until the tightest `time_limit` runs out. It is infinite if there is none."""
    deadline = math.inf
    for block in entered.get():
        deadline = min(deadline, block.deadline)
    return deadline - time.monotonic()


@contextlib.contextmanager
def record_actions() -> Iterator[Actions]:
    """Gather, in the dict that this gives, the actions stored by the writes made in the block."""
    actions: Actions = {}
    with entering(Block(recorded=actions)):
        yield actions


def record(actions: Actions) -> None:
    """Hand stored actions to each `record_actions` that is listening."""
    for block in entered.get():
        if block.recorded is not None:
            add(block.recorded, without_aggregates(actions))
