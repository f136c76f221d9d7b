"""Keeping a context's calls in the order in which NDB made them.

A plain commit is on its way as soon as NDB sends it. A counted one may need a lookup first, or a
second try, and those go on only while the event loop runs. So a later call waits for the
unfinished ones that it could observe, and a request that fails finishes them before it ends.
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
"""More would only wait at Datastore, using memory here while their deadlines run."""

_IN_LINE = blocks.Block()
"""Marks the tasks that `join_line` runs, and whatever they start."""

_ANY_WRITE = "any write"


class Footprint(NamedTuple):
    """What a call touches. It waits for the earlier calls that are filed under its `awaits`."""

    filed_under: set[Hashable]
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
            footprint.filed_under.add(("write", kind_of(key)))
            footprint.awaits.add(("query", kind_of(key)))
            if is_complete(key):
                footprint.filed_under.add(identity(key))
                footprint.awaits.add(identity(key))
        return footprint


_AFTER_ALL_WRITES = Footprint(set(), {_ANY_WRITE})


class _Line:
    """The unfinished calls of one event loop that later ones may have to wait for."""

    def __init__(self) -> None:
        self.by_topic: dict[Hashable, dict[ndb.Future, None]] = {}  # Each in order of arrival.

    @property
    def commits(self) -> dict[ndb.Future, None]:
        return self.by_topic.get(_ANY_WRITE, {})

    def ahead_of(self, footprint: Footprint) -> list[ndb.Future]:
        if not self.by_topic or _IN_LINE in blocks.entered.get():
            return []  # A computed property that reads must not wait for the commit that runs it.
        topics = footprint.awaits & self.by_topic.keys()
        return list({future: None for topic in topics for future in self.by_topic[topic]})

    def file(self, future: ndb.Future, topics: set[Hashable]) -> None:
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
    line = contexts.per_event_loop(_Line)
    if not (line.by_topic and line.ahead_of(footprint := Footprint.of(request))):
        return send()

    def sending() -> Task[Any]:
        return (yield send())

    return join_line(footprint, sending())


def join_line(footprint: Footprint, task: Task[Any]) -> ndb.Future:
    """Run a task after the calls that it must follow. Later calls will wait for it in turn."""
    line = contexts.per_event_loop(_Line)
    ahead = line.ahead_of(footprint)
    if _ANY_WRITE in footprint.filed_under and _IN_LINE not in blocks.entered.get():
        ahead += islice(reversed(line.commits), _COMMITS_AT_ONCE - 1, _COMMITS_AT_ONCE)
    marked = (*blocks.entered.get(), _IN_LINE)
    future = blocks.call_inside(marked, tasklets.start, _after(ahead, task))
    line.file(future, footprint.filed_under)
    return future


def _after(ahead: list[ndb.Future], task: Task[Any]) -> Task[Any]:
    yield from _wait_for(ahead)
    return (yield from task)


def _wait_for(calls: list[ndb.Future]) -> Task[None]:
    for future in calls:
        with contextlib.suppress(Exception):  # Its own caller hears of that.
            yield future


def after_commits() -> Task[None]:
    """Wait for the unfinished commits, as a read of counters must: any of them may change one."""
    return _wait_for(contexts.per_event_loop(_Line).ahead_of(_AFTER_ALL_WRITES))


def is_last_commit() -> bool:
    """Whether the running commit is the only unfinished one, as at the end of a `put_multi`."""
    return len(contexts.per_event_loop(_Line).commits) <= 1


def finish_commits() -> None:
    """Finish the commits that NDB has sent. Nothing new is sent, and no user's tasklet resumes."""
    line = contexts.per_event_loop(_Line)
    if line.commits:
        tasklets.run_only(
            lambda tasklet: _IN_LINE in patches.blocks_of(tasklet), until=lambda: not line.commits
        )
