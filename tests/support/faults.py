"""What can go wrong between a client and its store. Each fault is an `intercept` for a `Tap`."""

import collections
import contextlib
import random
import threading
from copy import deepcopy
from unittest import mock

import grpc
from google.api_core import exceptions as api
from google.cloud.datastore_v1 import types

UNCERTAIN = [api.ServiceUnavailable, api.InternalServerError, api.Unknown, api.DeadlineExceeded]


def brisk_transactions():
    """NDB pauses for up to a second before it first runs a transaction again."""
    return mock.patch("google.cloud.ndb._retry._DEFAULT_INITIAL_DELAY", 0.01)


def deliver(name, request, send):
    return send(request)


def lose_request(name, request, send, error=api.ServiceUnavailable):
    raise error("The request was lost.")


def lose_reply(name, request, send, error=api.ServiceUnavailable):
    with contextlib.suppress(grpc.RpcError):
        send(request)
    raise error("The reply was lost.")


def abort(name, request, send):
    raise api.Aborted("Too much contention.")


def only_first(request, field):
    """A copy of a request, with one item left in a repeated field."""
    copy = type(request).deserialize(type(request).serialize(request))
    del getattr(copy, field)[1:]
    return copy


def defer_keys(name, request, send):
    """Answer only for a lookup's first key."""
    reply = send(only_first(request, "keys"))
    reply.deferred.extend(request.keys[1:])
    return reply


def cut_short(name, request, send, keep=1):
    """End a query's batch early."""
    reply = send(request)
    batch = type(reply).pb(reply).batch
    if len(batch.entity_results) > keep:
        del batch.entity_results[keep:]
        batch.end_cursor = batch.entity_results[-1].cursor if keep else request.query.start_cursor
        batch.more_results = int(types.QueryResultBatch.MoreResultsType.NOT_FINISHED)
    return reply


class Repeats:
    """Ends each batch of a query on `nodes` early, and gives its rows again after the cursor."""

    def __init__(self):
        self.injected, self._before_cursor = 0, {}

    def __call__(self, name, request, send):
        if 'name: "nodes"' not in str(request.query.filter):
            return send(request)
        reply = cut_short(name, request, send, keep=2)
        batch = type(reply).pb(reply).batch
        repeated = self._before_cursor.get(request.query.start_cursor, [])
        self._before_cursor[batch.end_cursor or None] = deepcopy(list(batch.entity_results))
        batch.entity_results.extend(repeated)
        self.injected += len(repeated)
        return reply


class Late:
    """Requests that fail for their sender, but are still on their way to the store."""

    def __init__(self):
        self._held = collections.deque()

    def __call__(self, name, request, send, error=api.ServiceUnavailable):
        copy = type(request).deserialize(type(request).serialize(request))
        self._held.append(lambda: send(copy))
        raise error("The request is late.")

    def arrive(self):
        """Deliver them, and tell how many the store accepted."""
        accepted = 0
        with contextlib.suppress(IndexError):
            while True:
                with contextlib.suppress(grpc.RpcError):
                    self._held.popleft()()
                    accepted += 1
        return accepted


def on(rpc, *faults, then=deliver):
    """Meet the next calls of one RPC with these faults, in turn, and later ones with `then`."""
    waiting = collections.deque(faults)

    def intercept(name, request, send):
        fault = deliver if name != rpc else waiting.popleft() if waiting else then
        return fault(name, request, send)

    return intercept


def after(action, fault=deliver):
    """Let something else happen first, while the request is on its way."""

    def intercept(name, request, send):
        action()
        return fault(name, request, send)

    return intercept


class Chaos:
    """Every fault, at random, for a share of all calls."""

    def __init__(self, rate, seed):
        self.rate, self.late, self.injected = rate, Late(), collections.Counter()
        self._random, self._lock = random.Random(seed), threading.Lock()

    def __call__(self, name, request, send):
        if self._random.random() < 0.05:
            self.late.arrive()
        if self._random.random() >= self.rate:
            return send(request)

        error, keep = self._random.choice(UNCERTAIN), self._random.randrange(3)
        faults = {
            "lost request": lambda: lose_request(name, request, send, error),
            "lost reply": lambda: lose_reply(name, request, send, error),
        }
        if name == "commit":
            faults["late request"] = lambda: self.late(name, request, send, error)
            faults["ABORTED"] = lambda: abort(name, request, send)
        elif name == "lookup":
            faults["deferred keys"] = lambda: defer_keys(name, request, send)
        elif name == "run_query":
            faults["short batch"] = lambda: cut_short(name, request, send, keep)
        elif name == "rollback":  # A lost one would only leave locks to time out.
            del faults["lost request"]
        chosen = self._random.choice(list(faults))
        with self._lock:
            self.injected[chosen] += 1
        return faults[chosen]()
