"""Building a new declaration on entities that are already stored, on the local store.

Each build runs in a new process, whose peak memory is read from the system. One runs by
`recount(fix=True)`, and one by itself, through the tests' loopback Cloud Tasks server, which posts
its tasks to the app from four threads. Entities of 200 KB are also built on Google's emulator,
which does not cut its replies at 4 MB.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from google.cloud import ndb

import gcounter

from .. import bare, processes, stores
from ..report import Row
from ..timing import Scale, timed

MEGABYTES = 200
_CUSTOMERS_PER_ENTITY = 0.5


class Visit(gcounter.CountedModel):
    customer = gcounter.StringProperty(counter_name="visits:%s")
    notes = ndb.BlobProperty()


def run(scale: Scale) -> Iterator[Row]:
    with stores.local_store_apart():
        size = scale.size(5000)
        seconds, _ = _in_a_new_process(_first_read, _store(size), size)
        yield Row(
            f"First read, {size:,} entities", "a few seconds", f"{seconds:.1f} s", seconds < 5, {}
        )
        for size in scale.size(100_000), scale.size(1_000_000):
            yield from _measure(_by_recount, size, f"{size:,} entities")
        size = scale.size(100_000)
        yield from _measure(_by_cloud_tasks, size, f"{size:,} through Cloud Tasks")
    for name, store in (
        ("the local store", stores.local_store_apart),
        ("the emulator", stores.emulator),
    ):
        with store():
            size = scale.size(2000)
            *_, memory = _measure(_by_recount, size, f"{size:,} of 200 KB on {name}", 200_000)
            yield memory


def _measure(build: Callable[[str], None], size: int, case: str, padding: int = 0) -> Iterator[Row]:
    seconds, megabytes = _in_a_new_process(build, _store(size, padding), size)
    figures = {"seconds": seconds, "megabytes": megabytes}
    yield Row(f"Rate, {case}", "", f"{size / seconds:,.0f} a second", None, figures)
    target = f"under {MEGABYTES} MB"
    yield Row(f"Memory, {case}", target, f"{megabytes:.0f} MB", megabytes < MEGABYTES, figures)


def _store(size: int, padding: int = 0) -> str:
    """Store entities uncounted, two for each counter, in a new namespace."""
    client, customers = stores.connect(), max(int(size * _CUSTOMERS_PER_ENTITY), 1)
    with stores.request(client):
        sample = bare.upsert(Visit(customer="", notes=bytes(padding)))
        for batch in bare.batches(range(size), 20 if padding else bare.BATCH):
            mutations = [bare.new_mutation(upsert=sample.upsert) for _ in batch]
            for number, mutation in zip(batch, mutations, strict=True):
                mutation.upsert.properties["customer"].string_value = f"c{number % customers}"
            bare.commit(mutations).check_success()
    return str(client.namespace)


def _in_a_new_process(
    build: Callable[[str], None], namespace: str, size: int
) -> tuple[float, float]:
    with processes.pool(1) as pool:
        return pool.submit(_build_and_check, build, namespace, size).result()


def _build_and_check(
    build: Callable[[str], None], namespace: str, size: int
) -> tuple[float, float]:
    seconds, megabytes = timed(lambda: build(namespace)), processes.peak_megabytes(os.getpid())
    with stores.request(stores.connect(namespace=namespace)):
        if (found := gcounter.Counter.children("visits", limit=1).sum) != size:
            raise AssertionError(f"The build counted {found:,} of {size:,} entities.")
    return seconds, megabytes


def _first_read(namespace: str) -> None:
    with stores.request(stores.connect(namespace=namespace)):
        gcounter.Counter.get_count("visits:c0")


def _by_recount(namespace: str) -> None:
    with stores.request(stores.connect(namespace=namespace)):
        gcounter.recount(Visit, fix=True)


def _by_cloud_tasks(namespace: str) -> None:
    from app import create_app
    from tests.platform import fake_cloud

    with (
        fake_cloud.running() as cloud,
        mock.patch.dict(os.environ, cloud.environment),
        ThreadPoolExecutor(4) as threads,
    ):
        app = create_app({"GCOUNTER_NAMESPACE": namespace, "GCOUNTER_DEMO": False})

        def post(path: str, body: bytes, headers: dict[str, str]) -> object:
            return app.test_client().post(path, data=body, headers=headers)

        with contextlib.closing(app.extensions["gcounter"]) as site, site.context():
            with contextlib.suppress(gcounter.NotReady):
                gcounter.Counter.get_count("visits:c0")
            while gcounter.status()[0].state == "building":
                for task in [t for t in cloud.tasks if t.schedule_time.timestamp() <= time.time()]:
                    cloud.tasks.remove(task)
                    threads.submit(fake_cloud.deliver, task, post)
                time.sleep(0.25)
