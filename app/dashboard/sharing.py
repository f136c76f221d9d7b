"""Reads that viewers share. None passes from one site or namespace to another."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from ..site import Site, current_site

T = TypeVar("T")


class SharedReads(Generic[T]):
    """The results of each site's latest few reads. Whoever asks during a read waits for it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._reads: WeakKeyDictionary[Site, dict[Hashable, Future[T]]] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def get(self, key: Hashable, read: Callable[[], T]) -> T:
        """What `read` gives. `key` must hold all that this depends on, except the namespace."""
        site = current_site()
        key = site.namespace, key
        mine: Future[T] = Future()
        with self._lock:
            reads = self._reads.setdefault(site, {})
            shared = reads.setdefault(key, mine)
            if len(reads) > self._size:
                del reads[next(iter(reads))]
        if shared is mine:
            try:
                mine.set_result(read())
            except BaseException as error:  # Those who wait share the failure, but nobody later.
                with self._lock:
                    reads.pop(key, None)
                mine.set_exception(error)
        return shared.result()
