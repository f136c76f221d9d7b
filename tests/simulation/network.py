"""The line to a real store, on which time is simulated and every commit is seen.

All RPCs are made one at a time, and each takes a simulated millisecond. The store's own times are
replaced on the way, so a run does not depend on how fast the machine is.
"""

import bisect
import json
from concurrent.futures import Future
from dataclasses import dataclass
from types import SimpleNamespace

import grpc
from google.api_core import exceptions as api
from google.cloud.datastore.helpers import entity_from_protobuf

from tests.simulation.releases import KINDS

_MICRO = 1_000_000
_START = 1_800_000_000 * _MICRO


@dataclass(frozen=True)
class Moment:
    """What the store held after one commit."""

    entities: dict
    """The stored values, by kind and id."""
    catalog: dict
    """The entries of the catalog's row, as JSON data."""
    deleted: tuple = ()
    """The time, kind and values of each entity that has ever been deleted."""
    time: float = 0


@dataclass
class SlowCommit:
    request: object
    lands_at: int
    outcome: Future


class Network:
    """Takes the place of a client's stub. `meddle(name, request)` makes each call."""

    def __init__(self, client, meddle):
        self._stub, client.stub, self.meddle = client.stub, self, meddle
        self._now, self._slow = _START, []
        self._store_times, self._commit_times = {}, []
        self.history = [Moment({}, {})]
        self.rpcs = self.scans = self.scanned = 0
        """How many RPCs there were, how many of those read through a kind, and their entities."""

    def __getattr__(self, name):
        def future(request, **_):
            return outcome_of(self.meddle, name, request)

        return SimpleNamespace(future=future)

    @property
    def now(self):
        return self._now / _MICRO

    def advance(self, seconds):
        """Let time pass. The slow commits land on the way."""
        until = self._now + round(seconds * _MICRO)
        while self._slow and self._slow[0].lands_at <= until:
            commit = self._slow.pop(0)
            self._now = max(self._now, commit.lands_at)
            commit.outcome.set_result(outcome_of(self._send, "commit", commit.request))
        self._now = max(self._now, until)

    def send_slowly(self, request, seconds):
        """Have a commit land later. The result is a future of the future of its reply."""
        commit = SlowCommit(_copy(request), self._now + round(seconds * _MICRO), Future())
        bisect.insort(self._slow, commit, key=lambda each: each.lands_at)
        return commit.outcome

    def send(self, name, request):
        self.advance(0)
        return self._send(name, request)

    def _send(self, name, request):
        self._now, self.rpcs, request = self._now + 1000, self.rpcs + 1, _copy(request)
        sent, time = type(request).pb(request), self._now
        if hasattr(sent, "read_options") and sent.read_options.HasField("read_time"):
            time = sent.read_options.read_time.ToMicroseconds()
            sent.read_options.read_time.FromMicroseconds(self._store_times[time])
        try:
            reply = getattr(self._stub, name)(request, timeout=60)
        except grpc.RpcError as error:
            raise api.from_grpc_error(error) from None
        self._replace_times(type(reply).pb(reply), time)
        if name == "commit":
            self._remember(sent, type(reply).pb(reply))
        elif name == "run_query" and not sent.query.projection:
            is_scan = any(kind.name in KINDS for kind in sent.query.kind)
            self.scans += is_scan
            self.scanned += is_scan * len(reply.batch.entity_results)
        return reply

    def _replace_times(self, reply, time):
        batch = getattr(reply, "batch", reply)
        for field in "read_time", "commit_time":
            if hasattr(batch, field) and batch.HasField(field):
                real = self._store_times.setdefault(time, getattr(batch, field).ToMicroseconds())
                getattr(batch, field).FromMicroseconds(time)
                if field == "commit_time":
                    bisect.insort(self._commit_times, (real, time))
        for row in *getattr(reply, "found", ()), *getattr(batch, "entity_results", ()):
            if row.HasField("update_time"):
                index = bisect.bisect_left(self._commit_times, (row.update_time.ToMicroseconds(),))
                row.update_time.FromMicroseconds(self._commit_times[index][1])

    def _remember(self, commit, reply):
        entities, catalog = dict(self.history[-1].entities), self.history[-1].catalog
        deleted = self.history[-1].deleted
        for mutation, result in zip(commit.mutations, reply.mutation_results, strict=True):
            row = getattr(mutation, mutation.WhichOneof("operation"))
            last = getattr(row, "key", row).path[-1]
            if last.kind in KINDS and mutation.HasField("delete"):
                if values := entities.pop((last.kind, last.name), None):
                    deleted += ((self.now, last.kind, values),)
            elif last.kind in KINDS:
                entities[last.kind, last.name or result.key.path[-1].id] = dict(
                    entity_from_protobuf(row)
                )
            elif (last.kind, last.name) == ("GCounterCatalog", "declarations"):
                catalog = json.loads(entity_from_protobuf(row)["data"]).get("entries", {})
        if (entities, catalog) != (self.history[-1].entities, self.history[-1].catalog):
            self.history.append(Moment(entities, catalog, deleted, self.now))


def kinds_in(commit):
    rows = (each.delete or each.upsert.key or each.insert.key for each in commit.mutations)
    return sorted({key.path[-1].kind for key in rows if key.path})


def outcome_of(function, *arguments):
    outcome = Future()
    try:
        outcome.set_result(function(*arguments))
    except Exception as error:
        outcome.set_exception(error)
    return outcome


def _copy(request):
    return type(request).deserialize(type(request).serialize(request))
