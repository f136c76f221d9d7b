"""Two things to put between a client and its store: a delay, and a meter."""

import functools
import math
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any

from google.cloud import ndb

PRICES = {"reads": 0.03, "writes": 0.09, "deletes": 0.01}
"""Datastore's list prices in us-central1, in dollars for 100,000."""


class _Relay:
    """Takes the place of a client's stub, and decides when each reply is handed over."""

    def __init__(self, client: ndb.Client) -> None:
        self._stub, client.stub = client.stub, self

    def __getattr__(self, name: str) -> Any:
        def future(request: Any, **options: Any) -> Future[Any]:
            relayed: Future[Any] = Future()
            call = getattr(self._stub, name).future(request, **options)
            hand_over = functools.partial(_copy, call, relayed)
            call.add_done_callback(lambda _: self._arrived(name, request, call, hand_over))
            return relayed

        return SimpleNamespace(future=future)

    def _arrived(self, name: str, request: Any, call: Any, hand_over: Callable[[], None]) -> None:
        raise NotImplementedError


def _copy(call: Any, relayed: Future[Any]) -> None:
    if error := call.exception():
        relayed.set_exception(error)
    else:
        relayed.set_result(call.result())


class Delay(_Relay):
    """Holds each reply back. One sleeping thread serves them all, so that RPCs still overlap."""

    def __init__(self, client: ndb.Client, seconds: float) -> None:
        super().__init__(client)
        self._seconds = seconds
        self._held: queue.SimpleQueue[tuple[float, Callable[[], None]]] = queue.SimpleQueue()
        threading.Thread(target=self._release, daemon=True).start()

    def _arrived(self, name: str, request: Any, call: Any, hand_over: Callable[[], None]) -> None:
        self._held.put((time.monotonic() + self._seconds, hand_over))

    def _release(self) -> None:
        while True:
            due, hand_over = self._held.get()
            if (wait := due - time.monotonic()) > 0:
                time.sleep(wait)
            hand_over()


class Meter(_Relay):
    """Counts a client's RPCs, and the reads, writes and deletes that Datastore would bill."""

    def __init__(self, client: ndb.Client) -> None:
        super().__init__(client)
        self._lock = threading.Lock()
        self._usage: Counter[str] = Counter()
        self.deleted: set[bytes] = set()
        """The distinct keys that the client has deleted."""

    def take(self) -> Counter[str]:
        """The usage since the last take."""
        with self._lock:
            usage, self._usage = self._usage, Counter()
        return usage

    def _arrived(self, name: str, request: Any, call: Any, hand_over: Callable[[], None]) -> None:
        billed = {} if call.exception() else _billed(name, _bare(request), _bare(call.result()))
        with self._lock:
            self._usage.update(billed, rpcs=1)
            if billed.get("deletes"):
                keys = (each.delete for each in _bare(request).mutations if each.delete.path)
                self.deleted.update(key.SerializeToString() for key in keys)
        hand_over()


def counting_cost(usage: Counter[str], saves: int) -> float:
    """In dollars for 100,000 saves, without the write of each entity."""
    return sum(usage[item] * price for item, price in PRICES.items()) / saves - PRICES["writes"]


def _billed(name: str, request: Any, reply: Any) -> dict[str, int]:
    match name:
        case "lookup":
            return {"reads": len(reply.found) + len(reply.missing)}
        case "run_query":
            # A keys-only or projection query bills one read. This counts one for each batch.
            is_small = request.query.projection and not request.query.distinct_on
            return {"reads": 1 if is_small else max(len(reply.batch.entity_results), 1)}
        case "run_aggregation_query":
            (count,) = reply.batch.aggregation_results[0].aggregate_properties.values()
            return {"reads": max(math.ceil(count.integer_value / 1000), 1)}
        case "commit":
            deletes = sum(mutation.HasField("delete") for mutation in request.mutations)
            increments = sum(bool(mutation.property_transforms) for mutation in request.mutations)
            writes = len(request.mutations) - deletes
            return {"reads": increments, "writes": writes, "deletes": deletes}
    return {}


def _bare(message: Any) -> Any:
    return type(message).pb(message)
