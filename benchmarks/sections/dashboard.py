"""The app as `make run` starts it, on a local store that holds every city, over real HTTP.

Viewers share the backlog that was read in the last half second. Each round waits that out and
starts with another request, so every request pays for that read often enough to show in its p95.
"""

import contextlib
import functools
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from google.cloud import ndb

import gcounter
from app.dashboard.live import SHARE_SECONDS
from app.demo.models import Place
from app.settings import DEMO_NAMESPACE
from app.stores import LOCAL_PROJECT, LocalStore

from .. import bare, inputs, processes
from ..report import Row
from ..timing import Scale, p95, timed

TARGET_MS = 50
NODE = "/counters/loc:us:ca"


def run(scale: Scale) -> Iterator[Row]:
    records = inputs.geonames()[: scale.size(len(inputs.geonames()))]
    with tempfile.TemporaryDirectory(prefix="gcounter-bench-") as folder:
        _fill(Path(folder), records)
        with processes.serve(GCOUNTER_DATA=folder) as server:
            places = itertools.cycle(inputs.one_country().records)
            california = (place for place in places if place["reg"] == "CA")
            pages = {
                f"page {path}": functools.partial(server.visit, path)
                for path in ("/", "/counters/loc", NODE)
            }
            poll = server.poll_address(f"{NODE}?period=day")  # By minute, it would soon change.
            phases: dict[str, Mapping[str, Callable[[], object]]] = {
                "at rest": pages | {"unchanged poll": lambda: server.visit(poll, expect=204)},
                "between saves": {
                    "form save": lambda: server.visit("/demo/places", next(california)),
                    "changed poll": lambda: server.visit(poll),
                    **pages,
                },
            }
            for phase, requests in phases.items():
                for name, times in _milliseconds(requests, scale.rounds * 8).items():
                    yield Row(
                        f"Dashboard with {len(records):,} cities, {phase}: {name}",
                        f"p95 under {TARGET_MS} ms",
                        f"p95 {p95(times):.1f} ms; median {statistics.median(times):.1f} ms",
                        p95(times) < TARGET_MS,
                        {"p95": p95(times), "milliseconds": times},
                    )


def _fill(folder: Path, records: list[inputs.Record]) -> None:
    store = LocalStore(LOCAL_PROJECT, "", folder)
    with contextlib.closing(store), store.context(DEMO_NAMESPACE):
        for batch in bare.batches(records):
            ndb.put_multi([Place(**record) for record in batch], use_cache=False)
        gcounter.fold()


def _milliseconds(
    requests: Mapping[str, Callable[[], object]], rounds: int
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in requests}
    for request in requests.values():  # The first visit compiles the templates.
        time.sleep(SHARE_SECONDS)
        request()
    order = list(requests)
    for _ in range(rounds):
        time.sleep(SHARE_SECONDS)
        for name in order:
            times[name].append(timed(requests[name]) * 1000)
        order.append(order.pop(0))
    return times
