"""Running the library's generators as NDB tasklets."""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

from google.cloud import ndb
from google.cloud.ndb import _batch

T = TypeVar("T")
Task = Generator[ndb.Future, Any, T]
"""The generator of a tasklet. Tasks call each other with `yield from`, which needs no future.

This is unrelated to the queued tasks of `gcounter.tasks`.
"""


@ndb.tasklet  # type: ignore[untyped-decorator]
def _as_tasklet(task: Task[Any]) -> Any:
    return task


def start(task: Task[Any]) -> ndb.Future:
    """Start a task on the context's event loop, and return its future."""
    future: ndb.Future = _as_tasklet(task)
    return future


def run(task: Task[T]) -> T:
    """Start a task and wait for its result."""
    result: T = start(task).result()
    return result


def finished(result: object = None) -> ndb.Future:
    """A future that already has its result."""
    future = ndb.Future()
    future.set_result(result)
    return future


def together(*tasks: Task[T]) -> Task[list[T]]:
    """Run tasks concurrently, and return their results in order."""
    results = []
    for future in [start(task) for task in tasks]:
        results.append((yield future))
    return results


def open_batch(batch_class: Callable[[Any], T], **options: object) -> T:
    """Get or create a batch that NDB will send when its event loop is next idle, as for puts."""
    batch: T = _batch.get_batch(batch_class, options)
    return batch


def run_only(wanted: Callable[[object], bool], *, until: Callable[[], bool]) -> None:
    """Run the event loop for the `wanted` tasklets only, and drop all of its other work."""
    loop = ndb.get_context().eventloop
    loop.idlers.clear()
    while not until():
        if loop.current and not wanted(getattr(loop.current[0][0], "__self__", None)):
            loop.current.popleft()
        elif not loop.run1():
            return
