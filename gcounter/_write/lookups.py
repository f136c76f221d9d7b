"""Reading the rows that a commit replaces, in bounded memory however large they are."""

from collections.abc import Callable, Mapping

from google.cloud import ndb

from .._ndb import contexts, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Key, Message
from .memory import ABSENT, Stored

_SAMPLE_KEYS = 20
"""This many rows fit in memory at any size. A larger batch reads them first, to size its parts."""
_LOOKUP_BYTES = 8 * 2**20


class _ReadQueue:
    """The large batches of an event loop read one after another."""

    def __init__(self) -> None:
        self.latest = tasklets.finished()


def read_stored(
    keys: Mapping[bytes, Key], new_snapshot: Callable[[], Snapshot]
) -> Task[dict[bytes, Stored]]:
    """The version of each row, and the counters that it is in. The rows themselves are not kept."""
    if len(keys) <= _SAMPLE_KEYS:
        found = yield from new_snapshot().lookup(keys.values(), _summary)
    else:
        queue = contexts.per_event_loop(_ReadQueue)
        earlier, own = queue.latest, ndb.Future("A batch's lookups")
        queue.latest = own
        try:
            yield earlier
            found = yield from _read_in_parts(list(keys.values()), new_snapshot)
        finally:
            own.set_result(None)
    return dict.fromkeys(keys, ABSENT) | found


def _read_in_parts(
    keys: list[Key], new_snapshot: Callable[[], Snapshot]
) -> Task[dict[bytes, Stored]]:
    largest = 1

    def measure(result: Message) -> Stored:
        nonlocal largest
        largest = max(largest, result.ByteSize())
        return _summary(result)

    evenly = slice(None, None, -(-len(keys) // _SAMPLE_KEYS))
    found = yield from new_snapshot().lookup(keys[evenly], measure)
    del keys[evenly]
    while keys:
        part = slice(_LOOKUP_BYTES // largest)
        found |= yield from new_snapshot().lookup(keys[part], measure)
        del keys[part]
    return found


def _summary(result: Message) -> Stored:
    return Stored.of(result.version, result.entity)
