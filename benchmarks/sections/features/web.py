"""The app's features, over real HTTP. Each has a new server, whose memory is the one reported."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping

from app.settings import DEMO_NAMESPACE
from gcounter._jobs.recount import latest_check

from ... import processes, stores
from ...processes import Server
from .measures import ENTITIES, USUAL, Feature, Figure, Size, typical_seconds

# The address, what grows, and whether time and memory should be unaffected by it.
PAGES = [
    ("/", "children", True, True),
    ("/counters/wide", "children", True, True),
    ("/counters/wide?order=name", "children", True, True),
    ("/counters/wide?prefix=19", "children", False, True),
    ("/find?at=wide&prefix=7", "children", True, True),
    ("/api/counters/wide?history=day&of=sum", "children", True, True),
    ("/api/counters/wide?format=csv", "children", False, False),
    ("/aggregates/buyers?at=shop-1", "sales", True, True),
    ("/aggregates/units?filter=at>=2026-03-02", "sales", True, True),
    ("/api/aggregates/units/groups?by=product&filter=at>=2026-03-02", "sales", False, False),
    ("/api/aggregates/units?format=csv", "sales", False, False),
    ("/check", "sales", True, True),
    ("/metrics", "sales", True, True),
    ("/demo/songs", "songs", True, True),
]


def measure(size: Size, store: Mapping[str, str]) -> Iterator[Figure]:
    for feature, work in _features().items():
        amount = size.of(feature.usual)
        with processes.serve(**store) as server:
            server.visit("/counters/none")  # Open the connection, and compile the templates.
            seconds = typical_seconds(functools.partial(work, server, amount), size.scale)
            yield Figure(feature, amount, seconds, processes.peak_megabytes(server.pid))


def _features() -> dict[Feature, Callable[[Server, int], object]]:
    def get(path: str) -> Callable[[Server, int], object]:
        return lambda server, _: server.visit(path)

    return {
        **{
            Feature(f"GET `{path}`, {{}} {grows}", USUAL[grows], flat_time, flat_memory): get(path)
            for path, grows, flat_time, flat_memory in PAGES
        },
        Feature("“Check counters”, {} songs", ENTITIES, flat_memory=True): _check,
        Feature("A form save beside {} songs", ENTITIES, True, True): _save,
        Feature("A long-lived server, {} saves and pages", 30, flat_memory=True): _long_life,
    }


def _check(server: Server, _: int) -> None:
    server.visit("/check", {})
    with stores.request(stores.connect(namespace=DEMO_NAMESPACE)):
        while (check := latest_check()) and check.state == "running":
            time.sleep(0.05)
    if not check or check.state != "done" or check.findings.wrong:
        raise AssertionError(f"The check did not find every counter right: {check}")


def _save(server: Server, index: int) -> None:
    server.visit("/demo/songs", {"title": "New", "author": f"Author {index % 50}"})


def _long_life(server: Server, requests: int) -> None:
    for index in range(requests):
        _save(server, index)
        server.visit(f"/counters/wide:{index}")
