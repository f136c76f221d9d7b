"""Help for tests of code that counts."""

import contextlib
import random
from collections.abc import Callable, Iterator

from .._maintenance import scheduler
from .._ndb import models
from .._process import process
from .._timings import Timings
from ._clients import local_client

__all__ = ["Timings", "fresh_process", "local_client"]


@contextlib.contextmanager
def fresh_process(
    *,
    clock: Callable[[], float] | None = None,
    seed: int | None = None,
    writers_fold: bool | None = None,
    timings: Timings | None = None,
) -> Iterator[None]:
    """Run a block as a process that has saved nothing yet, and forget what it declares.

    Models and `on_shard` hooks from before the block stay. Those added in it go when it ends.
    The block's end waits for its running background work, and cancels its delayed work.
    An argument that is left out stays as it was.

    Args:
        clock: Replaces `time.time` in dating shards, history and the catalog.
        seed: Makes the library's random choices repeatable.
        writers_fold: False stops writers from folding the backlog, so that a test can count RPCs.
        timings: Replaces the library's durations and size limits.
    """
    outer, classes = dict(vars(process)), dict(models.by_name)
    process.drop_state()
    process.tracked_kinds = set(process.tracked_kinds)
    process.hooks = dict(process.hooks)
    process.clock = clock or process.clock
    process.random = process.random if seed is None else random.Random(seed)
    process.writers_fold = process.writers_fold if writers_fold is None else writers_fold
    process.timings = timings or process.timings
    try:
        yield
    finally:
        scheduler.finish()
        vars(process).update(outer)
        models.by_name.clear()
        models.by_name.update(classes)
        process.drop_all_namespace_state()  # The block may have changed what it describes.
        scheduler.resume()
