"""A clock that a test can move on, for the library and for Datastore alike.

No store lets its clock be set, so the times in requests and replies are shifted on the way.
"""

import bisect
import contextlib
import json
import time
from types import SimpleNamespace
from unittest import mock

from google.cloud.ndb import _datastore_api

_MICRO = 1_000_000


class Clock:
    """Real time, plus the jumps that a test has made. With a file, processes can share it."""

    def __init__(self, file=None):
        self._file, self._own_jumps = file, [(0, 0)]

    @property
    def _jumps(self):
        """Each has the real time from which it holds, and the offset so far, in microseconds."""
        is_shared = self._file and self._file.exists()
        return json.loads(self._file.read_text()) if is_shared else self._own_jumps

    @property
    def offset(self):
        return self._jumps[-1][1] / _MICRO

    @property
    def now(self):
        return time.time() + self.offset

    def monotonic(self):
        return time.monotonic() + self.offset

    def advance(self, *, seconds=0, minutes=0, days=0):
        if jump := round((seconds + 60 * minutes + 86_400 * days) * _MICRO):
            time.sleep(0.002)  # So that the store dates earlier commits before the jump.
            self._own_jumps = [*self._jumps, (time.time_ns() // 1000, self._jumps[-1][1] + jump)]
            if self._file:
                self._file.with_suffix(".next").write_text(json.dumps(self._own_jumps))
                self._file.with_suffix(".next").replace(self._file)
            time.sleep(0.002)

    @contextlib.contextmanager
    def for_datastore(self):
        """Have every NDB client of this process see a store that keeps this time."""
        stub = _datastore_api.stub
        with mock.patch.object(_datastore_api, "stub", lambda: _ShiftedStub(stub(), self)):
            yield self

    def shift_request(self, request):
        """Gives the earliest real time that the reply may claim to have been read at.

        A store may date a read by its last commit, which can be from before the last jump.
        """
        options = getattr(request, "read_options", None)
        jumps = self._jumps
        if options is None or not options.HasField("read_time"):
            return jumps[-1][0]
        shown = options.read_time.ToMicroseconds()
        index = bisect.bisect_right([start + offset for start, offset in jumps], shown) - 1
        end = jumps[index + 1][0] if index + 1 < len(jumps) else shown
        options.read_time.FromMicroseconds(min(shown - jumps[index][1], end))
        return 0

    def shift_reply(self, reply, earliest):
        jumps = self._jumps
        if len(jumps) == 1:
            return
        starts, batch = [start for start, _ in jumps], getattr(reply, "batch", reply)
        rows = [*getattr(reply, "found", ()), *getattr(batch, "entity_results", ())]
        times = [(batch, "read_time"), (reply, "commit_time"), *((r, "update_time") for r in rows)]
        for message, name in times:
            if hasattr(message, name) and message.HasField(name):
                real = getattr(message, name).ToMicroseconds()
                real = max(real, earliest) if name == "read_time" else real
                offset = jumps[bisect.bisect_right(starts, real) - 1][1]
                getattr(message, name).FromMicroseconds(real + offset)


class _ShiftedStub:
    def __init__(self, stub, clock):
        self._stub, self._clock = stub, clock

    def __getattr__(self, name):
        def future(request, **options):
            copy = type(request).deserialize(type(request).serialize(request))
            earliest = self._clock.shift_request(type(copy).pb(copy))
            sent = getattr(self._stub, name).future(copy, **options)
            return _ShiftedFuture(sent, lambda reply: self._clock.shift_reply(reply, earliest))

        return SimpleNamespace(future=future)


class _ShiftedFuture:
    def __init__(self, future, shift):
        self._future, self._shift, self._reply = future, shift, None

    def __getattr__(self, name):
        return getattr(self._future, name)

    def result(self):
        if self._reply is None:
            self._reply = self._future.result()
            self._shift(type(self._reply).pb(self._reply))
        return self._reply
