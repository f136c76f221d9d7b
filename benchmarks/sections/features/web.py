"""The app's features, over real HTTP. Each has a new server, whose memory is the one reported."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping

from app.settings import DEMO_NAMESPACE
from gcounter._jobs.recount import latest_check

from ... import processes, stores
from ...processes import Server
from .measures import CHILDREN, ENTITIES, Feature, Figure, Size, typical_seconds

PAGES = {
    "/": "children",
    "/counters/wide": "children",
    "/counters/wide?order=name": "children",
    "/find?at=wide&prefix=7": "children",
    "/api/counters/wide?history=day&of=sum": "children",
    "/demo/songs": "songs",
}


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

    sizes = {"children": CHILDREN, "songs": ENTITIES}
    csv, filtered = "/api/counters/wide?format=csv", "/counters/wide?prefix=19"
    return {
        **{
            Feature(f"GET `{path}`, {{}} {of}", sizes[of], True, True): get(path)
            for path, of in PAGES.items()
        },
        Feature(f"GET `{filtered}`, {{}} children", CHILDREN, flat_memory=True): get(filtered),
        Feature(f"GET `{csv}`, {{}} children", CHILDREN): get(csv),
        Feature("“Check counters”, {} songs", ENTITIES, flat_memory=True): _check,
        Feature("A form save beside {} songs", ENTITIES, True, True): _save,
        Feature("A long-lived server, {} saves and pages", 100, flat_memory=True): _long_life,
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
