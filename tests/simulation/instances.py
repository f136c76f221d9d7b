"""Several processes in one. Each has its own models, state, clocks and background work."""

import contextlib
import contextvars
import heapq
import random
import threading
from unittest import mock

from google.cloud import ndb

from gcounter._maintenance import scheduler
from gcounter._process import Process, process
from gcounter._rules import held

_REGISTRIES = ndb.Model._kind_map, ndb.PolyModel._class_map


class ManualScheduler(scheduler._Scheduler):
    """The library's scheduler with no threads: the simulation says when a request runs."""

    def _ensure_thread(self, lane):
        pass

    @property
    def is_working(self):
        return bool(self._running)

    def run_one(self):
        """False if none is due."""
        heaps = [pool.heap for pool in self._pools.values() if pool.heap]
        heap = min(heaps, key=lambda heap: heap[0].due, default=None)
        if heap is None or heap[0].due > process.monotonic():
            return False
        request = self._waiting.pop(heapq.heappop(heap).key)
        self._running.add(request.key)
        thread = threading.current_thread()
        with mock.patch.object(thread, "_name", thread.name):  # A request renames its thread.
            request.run()
        self._running.remove(request.key)
        if following := self._waiting.get(request.key):
            self._enqueue(following)
        return True


class Instance:
    """A process that runs one release."""

    current = None

    def __init__(self, name, release, network, timings):
        self.name, self.release, self.skew, self.is_alive = name, release, 0, True
        self.scheduler, self.classes, self.defined = ManualScheduler(), {}, {}
        own = Process()
        own.name, own.timings, own.random = name, timings, random.Random(name)
        own.clock, own.monotonic = lambda: network.now + self.skew, lambda: network.now - 1e9
        own._states[scheduler._Scheduler] = self.scheduler
        self._state = vars(own), {}, {}
        self.classes = self.run(release.define)

    def run(self, function):
        """Call a function in this process, as on a thread of its own. Calls may be nested."""
        if Instance.current is self:
            return contextvars.Context().run(function)
        with self._swapped_in():
            return contextvars.Context().run(function)

    def rules_by_id(self):
        """What each of its declarations means, by the id that it has in the catalog."""
        rules = {(rule.model, rule.name): rule for rule in self.release.rules}
        return {name: rules[d.model, d.name] for name, d in self.run(held.held).items()}

    @contextlib.contextmanager
    def _swapped_in(self):
        outer, Instance.current = Instance.current, self
        outer_state = _swap(self._state)
        if outer:
            outer._state = outer_state
        try:
            yield
        finally:
            self._state = _swap(outer._state if outer else outer_state)
            Instance.current = outer


def _swap(state):
    places = vars(process), *_REGISTRIES
    earlier = tuple(map(dict, places))
    vars(process).update(state[0])  # Threads of earlier tests may still read it.
    for registry, classes in zip(_REGISTRIES, state[1:], strict=True):
        registry.clear()
        registry.update(classes)
    return earlier
