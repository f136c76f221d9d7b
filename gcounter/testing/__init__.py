"""Help for tests of code that counts."""

import contextlib
import random
from collections.abc import Callable, Iterator

from .._ndb import models
from .._process import process
from ._clients import local_client

__all__ = ["fresh_process", "local_client"]


@contextlib.contextmanager
def fresh_process(
    *,
    clock: Callable[[], float] | None = None,
    seed: int | None = None,
    writers_fold: bool | None = None,
) -> Iterator[None]:
    """Run a block as a process that has saved nothing yet, and forget what it declares.

    Models and `on_shard` hooks from before the block stay. Those added in it go when it ends.
    An argument that is left out stays as it was.

    Args:
        clock: Replaces `time.time` in dating shards, history and the catalog.
        seed: Makes the library's random choices repeatable.
        writers_fold: False stops writers from folding the backlog, so that a test can count RPCs.
    """
    earlier, classes = dict(vars(process)), dict(models.by_name)
    process.forget_work()
    process.tracked_kinds = set(process.tracked_kinds)
    process.shard_hooks = dict(process.shard_hooks)
    process.job_hooks = dict(process.job_hooks)
    process.clock = clock or process.clock
    process.random = process.random if seed is None else random.Random(seed)
    process.writers_fold = process.writers_fold if writers_fold is None else writers_fold
    try:
        yield
    finally:
        for thread in list(process.threads):
            thread.join()
        vars(process).update(earlier)
        models.by_name.clear()
        models.by_name.update(classes)
