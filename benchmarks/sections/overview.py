"""The overview with the demo's sample data, on the emulator, over real HTTP.

Each visit follows a save in each of the demo's kinds, so that no card comes from the app's cache.
"""

import os
import statistics
import time
from collections.abc import Iterator

from app.dashboard.limits import SECONDS
from app.dashboard.live import SHARE_SECONDS

from .. import processes
from ..report import Row
from ..timing import Scale, timed


def run(scale: Scale) -> Iterator[Row]:
    store = {name: os.environ[name] for name in ("DATASTORE_EMULATOR_HOST", "GOOGLE_CLOUD_PROJECT")}
    times = []
    with processes.serve(**store) as server:
        server.visit("/demo/sample", {})
        for number in range(scale.rounds * 2):
            server.visit("/demo/users", {"uname": f"user{number}", "email": "user@example.com"})
            server.visit("/demo/songs", {"title": "New", "author": "Author", "plays": 1})
            server.visit("/demo/places", {"co": "US", "reg": "CA", "ci": "New", "population": 1})
            time.sleep(SHARE_SECONDS)
            times.append(timed(lambda: server.visit("/")))
    yield Row(
        "The overview with the sample data",
        f"well inside {SECONDS:.0f} s",
        f"at worst {max(times):.2f} s; median {statistics.median(times):.2f} s",
        max(times) < SECONDS / 2,
        {"seconds": times},
    )
