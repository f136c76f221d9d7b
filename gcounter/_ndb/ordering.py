"""Keeping a context's calls in the order in which NDB made them.

A plain commit is on its way as soon as NDB sends it. A counted commit may first need a lookup, or
may need a retry, and those steps advance only while the event loop runs. To hide that difference,
a call waits for the unfinished calls whose effects it could observe, and a request that fails
finishes its commits before it ends.
"""

import contextlib
from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from typing import Any, NamedTuple

from google.cloud import ndb

from . import blocks, contexts, patches, tasklets
from .messages import AllocateIdsRequest, CommitRequest, LookupRequest, Request, RunQueryRequest
from .tasklets import Task
from .wire import Key, identity, is_complete, key_of, kind_of

_COMMITS_AT_ONCE = 8
"""Further commits would only wait at Datastore, holding memory while their deadlines run."""

_QUEUED = blocks.Block()
"""Marks the tasks that `enqueue` runs, and every tasklet that they start."""

_ANY_WRITE = "any write"


class Footprint(NamedTuple):
    """What a call touches (`topics`), and the topics of earlier calls it waits for (`awaits`).

    A topic is a key, the writes or the queries of a kind, or `_ANY_WRITE`.
    """

    topics: set[Hashable]
    awaits: set[Hashable]

    @classmethod
    def of(cls, request: Request[Any]) -> "Footprint":
        match request:
            case CommitRequest():
                return cls.of_writes(map(key_of, request.mutations))
            case LookupRequest():
                keys: set[Hashable] = set(map(identity, request.keys))
                return cls(keys, keys)
            case RunQueryRequest() if request.query.kind:
                kind = request.query.kind[0].name
                return cls({("query", kind)}, {("write", kind)})
            case AllocateIdsRequest():
                return cls(set(), set())
        return _AFTER_ALL_WRITES  # A transaction, or a query of every kind.

    @classmethod
    def of_writes(cls, keys: Iterable[Key]) -> "Footprint":
        footprint = cls({_ANY_WRITE}, set())
        for key in keys:
            footprint.topics.add(("write", kind_of(key)))
            footprint.awaits.add(("query", kind_of(key)))
            if is_complete(key):
                footprint.topics.add(identity(key))
                footprint.awaits.add(identity(key))
        return footprint


_AFTER_ALL_WRITES = Footprint(set(), {_ANY_WRITE})


class _Queue:
    """The unfinished calls of one event loop that later calls may have to wait for."""

    def __init__(self) -> None:
        self.by_topic: dict[Hashable, dict[ndb.Future, None]] = {}  # Each in order of arrival.

    @property
    def commits(self) -> dict[ndb.Future, None]:
        return self.by_topic.get(_ANY_WRITE, {})

    def ahead_of(self, footprint: Footprint) -> list[ndb.Future]:
        if not self.by_topic or _QUEUED in blocks.entered.get():
            return []  # A computed property that reads must not wait for the commit that runs it.
        topics = footprint.awaits & self.by_topic.keys()
        return list({future: None for topic in topics for future in self.by_topic[topic]})

    def add(self, future: ndb.Future, topics: set[Hashable]) -> None:
        for topic in topics:
            self.by_topic.setdefault(topic, {})[future] = None

        def remove(_: ndb.Future) -> None:
            for topic in topics:
                del self.by_topic[topic][future]
                if not self.by_topic[topic]:
                    del self.by_topic[topic]

        future.add_done_callback(remove)


def send_in_order(request: Request[Any], send: Callable[[], ndb.Future]) -> ndb.Future:
    """Send a call that is one RPC: at once, unless it could observe an unfinished commit."""
    queue = contexts.per_event_loop(_Queue)
    if not (queue.by_topic and queue.ahead_of(footprint := Footprint.of(request))):
        return send()

    def sending() -> Task[Any]:
        return (yield send())

    return enqueue(footprint, sending())


def enqueue(footprint: Footprint, task: Task[Any]) -> ndb.Future:
    """Run a task after the calls that it must follow, and make later calls wait for it."""
    queue = contexts.per_event_loop(_Queue)
    ahead = queue.ahead_of(footprint)
    if _ANY_WRITE in footprint.topics and _QUEUED not in blocks.entered.get():
        ahead += islice(reversed(queue.commits), _COMMITS_AT_ONCE - 1, _COMMITS_AT_ONCE)
    future = start_ahead(_after(ahead, task))
    queue.add(future, footprint.topics)
    return future


def start_ahead(task: Task[Any]) -> ndb.Future:
    """Start a task whose reads do not wait for commits, so that a commit can wait for it."""
    return blocks.call_inside((*blocks.entered.get(), _QUEUED), tasklets.start, task)


def _after(ahead: list[ndb.Future], task: Task[Any]) -> Task[Any]:
    yield from _wait_for(ahead)
    return (yield from task)


def _wait_for(calls: list[ndb.Future]) -> Task[None]:
    for future in calls:
        with contextlib.suppress(Exception):  # That call's own caller gets its error.
            yield future


def after_commits() -> Task[None]:
    """Wait for all unfinished commits. Counter reads do this, as any commit may change a count."""
    return _wait_for(contexts.per_event_loop(_Queue).ahead_of(_AFTER_ALL_WRITES))


def is_last_commit() -> bool:
    """Whether the running commit is the only unfinished one, as at the end of a `put_multi`."""
    return len(contexts.per_event_loop(_Queue).commits) <= 1


def finish_commits() -> None:
    """Finish the commits that NDB has sent. Nothing new is sent, and no user's tasklet resumes."""
    queue = contexts.per_event_loop(_Queue)
    if queue.commits:
        tasklets.run_only(
            lambda tasklet: _QUEUED in patches.blocks_of(tasklet), until=lambda: not queue.commits
        )
