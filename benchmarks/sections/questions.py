"""What each read of an aggregate costs with nothing pending. No figure here is a time.

The reads run on the local store, which cuts a reply at 300 rows as Datastore does. Each runs at two
sizes, to show how its bill, its CPU time and its memory grow. The CPU time is the reading thread's.

A million groups would take too long to store. So for the reads at that limit, a process that is
capped at the memory of App Engine's smallest instance makes up the index's replies itself.
"""

import json
import os
import resource
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

from google.cloud.datastore_v1 import types

from gcounter._aggregates.walks import MAX_GROUPS
from gcounter._rules import segments
from gcounter._storage import totals
from gcounter.testing import fresh_process
from tests.aggregates import budgets
from tests.support.tap import Tap

from .. import processes, stores
from ..report import Row
from ..timing import Scale, timed

SIZE = 10_000
MOST_GROWTH = 15
"""For ten times the groups, with room for the noise in a CPU time."""
MEMORY_CAP = 384 * 2**20
BATCH_ROWS = 300

_AT_THE_LIMIT: dict[str, Callable[[Any], object]] = {
    "percentile": lambda model: model.scores.percentile(50),
    "top 10 averages": lambda model: model.means.groups(limit=10),
    "rows": lambda model: sum(1 for _ in model.scores.rows()),
}


def run(scale: Scale) -> Iterator[Row]:
    size = max(scale.size(SIZE), 1500)
    with stores.local_store():
        for budget, cost, _, _ in _measure(budgets.Shop, size):
            yield _bill(f"{budget.work}, {size:,} customers", budget, cost)
    with stores.local_store():
        small, large = (_measure(budgets.Market, each) for each in (size // 10, size))
        for budget, cost, _, _ in large:
            yield _bill(budget.work, budget, cost)
        for (_, _, *before), (budget, _, *after) in zip(small, large, strict=True):
            cpu, memory = (new / old for old, new in zip(before, after, strict=True))
            yield Row(
                f"Growth from a tenth of the size: {budget.work}",
                f"at most {MOST_GROWTH}x",
                f"CPU {cpu:.1f}x, memory {memory:.1f}x",
                max(cpu, memory) <= MOST_GROWTH,
                {"cpu": cpu, "memory": memory},
            )
    with stores.local_store_apart():
        for read in _AT_THE_LIMIT:
            yield _at_the_limit(read, scale.size(MAX_GROUPS))


def _measure(make: Callable[[int], Any], size: int) -> list[tuple[Any, Any, float, float]]:
    """Each budget, with what its read billed, its least CPU time and its peak of memory."""
    found: list[tuple[Any, Any, float, float]] = []
    client = stores.connect()
    with fresh_process(writers_fold=False), stores.request(client):
        data = make(size)
        data.load()
        listed = list(data.budgets())
        listed[0].ask()  # A process's first read also reads the catalog.
        meter = budgets.TripMeter(client)
        for budget in listed:
            cost = meter.cost_of(budget)
            cpu = min(timed(budget.ask, time.thread_time) for _ in range(3))
            tracemalloc.start()
            budget.ask()
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            found.append((budget, cost, cpu, peak))
    return found


def _bill(work: str, budget: Any, cost: Any) -> Row:
    limits = {"billed reads": budget.reads, "round trips": budget.trips, "RPCs": budget.rpcs}
    return Row(
        f"Billed: {work}",
        "; ".join(f"{name}: {limit}" for name, limit in limits.items() if limit),
        f"{cost.reads:,}; round trips: {cost.trips}; RPCs: {cost.rpcs}. "
        f"Datastore's own queries would bill {budget.datastores:,}",
        budget.allows(cost),
        cost._asdict() | {"datastore": budget.datastores},
    )


def _at_the_limit(read: str, groups: int) -> Row:
    command = [sys.executable, "-m", __name__, read, str(groups)]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    peak = None if finished.returncode else json.loads(finished.stdout)
    return Row(
        f"Peak memory of a process: {read} of {groups:,} groups",
        f"under a cap of {MEMORY_CAP >> 20} MB",
        f"{peak} MB" if peak else finished.stderr.strip().splitlines()[-1],
        bool(peak),
        {"megabytes": peak},
    )


def _read_made_up_groups(read: str, groups: int) -> None:
    """Print this process's peak memory in MB."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    model, client = budgets.Market(0).Rating, stores.connect()
    with stores.request(client):
        trees = [*model.scores.definition.trees, *model.means.definition.trees]
        parents = {totals.first_position(tree): tree for tree in trees}
        model.scores.get(), model.means.get()
        tap = Tap(client)

        def intercept(name: str, request: Any, send: Callable[[Any], Any]) -> Any:
            tap.calls.clear()
            query = type(request).pb(request).query if name == "run_query" else None
            if not (query and [each.property.name for each in query.projection] == ["by_count"]):
                return send(request)
            low = query.filter.composite_filter.filters[0].property_filter.value.blob_value
            return _batch(parents[low], int(query.start_cursor or 0), groups)

        tap.intercept = intercept
        _AT_THE_LIMIT[read](model)
    print(round(processes.peak_megabytes(os.getpid())))


def _batch(parent: str, start: int, groups: int) -> Any:
    reply = types.RunQueryResponse.pb()()
    batch, stop = reply.batch, min(start + BATCH_ROWS, groups)
    for number in range(start, stop):
        position = totals.position("count", f"{parent}:{segments.number(number)}", 1000 + number)
        batch.entity_results.add().entity.properties["by_count"].string_value = position.decode()
    batch.end_cursor = str(stop).encode()
    batch.more_results = batch.NOT_FINISHED if stop < groups else batch.NO_MORE_RESULTS
    return types.RunQueryResponse.wrap(reply)


if __name__ == "__main__":
    _read_made_up_groups(sys.argv[1], int(sys.argv[2]))
