"""The jobs that start by themselves: builds, later checks, and clearing undeclared aggregates."""

import math
import os
from collections.abc import Callable, Iterable

from .._catalog.catalog import Catalog, Order
from .._catalog.entries import ROWS_KEPT_SECONDS, Entry
from .._catalog.held import Held
from .._ndb.wire import Partition
from .._process import Hooks, process
from .._rules.subtrees import is_aggregate
from . import claims, sharing
from .scopes import can_run, feeders_of

SWITCH = "GCOUNTER_JOBS"

Runner = Callable[[float], object]
"""Is told in how many seconds there will be a job to start, or to go on with."""


def is_on() -> bool:
    return os.environ.get(SWITCH, "").strip().lower() not in ("off", "0", "false", "no")


upkeep_hooks: Hooks[Callable[[Partition], Runner | None]] = Hooks()
"""Each is asked, in a caller's thread, whether it runs a namespace's jobs."""


def runner_for(partition: Partition) -> Runner | None:
    """What runs a namespace's jobs in this process, if anything does."""
    return next(filter(None, (hook(partition) for hook in upkeep_hooks)), None)


def due_times(catalog: Catalog, ours: Held) -> dict[str, float]:
    """When this process may start a job for each entry that needs one."""
    times = {}
    for name, entry in catalog.entries.items() if is_on() else ():
        if entry.undeclared_at:
            is_in_use = name in ours or catalog.sharing([entry.declaration.text])
            if is_aggregate(entry.declaration.family) and not is_in_use:
                times[name] = max(entry.undeclared_at + ROWS_KEPT_SECONDS, entry.due or 0)
        elif name in ours and catalog.is_automatic(entry):
            due = entry.next_job(has_rival=bool(catalog.rivals(entry)))
            times[name] = max(due, sharing.free_from(catalog, entry, ours))
    return {name: time for name, time in times.items() if time < math.inf}


def due_orders(catalog: Catalog, ours: Held) -> list[Order]:
    """The jobs to start now. Declarations that need the same kinds share one scan."""
    now = process.clock()
    due = [catalog.entries[name] for name, time in due_times(catalog, ours).items() if time <= now]
    orders = [
        Order(purpose="automatic", cleared=(text,))
        for text in sorted({entry.declaration.text for entry in due if entry.undeclared_at})
    ]
    by_kinds: dict[frozenset[str], list[Entry]] = {}
    for entry in due:
        if not entry.undeclared_at:
            feeders = feeders_of([entry.declaration.text], ours).values()
            by_kinds.setdefault(frozenset(each.kind for each in feeders), []).append(entry)
    orders += [order_for(entries, ours) for entries in by_kinds.values()]
    running = [order for order in catalog.claims.values() if can_run(order, ours)]
    return [order for order in orders if not any(map(order.excludes, running))]


def order_for(entries: Iterable[Entry], ours: Held) -> Order:
    texts = tuple(sorted({entry.declaration.text for entry in entries}))
    return Order(purpose="automatic", counted=texts, feeders=tuple(feeders_of(texts, ours)))


def start(partition: Partition, order: Order, ours: Held, worker: str = "") -> str | None:
    """Start a due job, unless another process just has."""
    return claims.start(
        partition, order, worker=worker, is_wanted=lambda now: order in due_orders(now, ours)
    )
