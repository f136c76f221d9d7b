"""A cache of reads that all viewers share. Each site and namespace has its own entries."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from ..site import Site, current_site

T = TypeVar("T")


class SharedReads(Generic[T]):
    """Caches the results of the latest `size` reads of each site.

    A request for a key that is still being read waits for that read, and does not start another.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._reads: WeakKeyDictionary[Site, dict[Hashable, Future[T]]] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def get(self, key: Hashable, read: Callable[[], T]) -> T:
        """The cached result for `key`, or else the result of calling `read`.

        `key` must include everything that the result depends on, except the site and the namespace.
        """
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
            except BaseException as error:  # Current waiters get the error, but it is not cached.
                with self._lock:
                    reads.pop(key, None)
                mine.set_exception(error)
        return shared.result()
