"""Work on a thread of its own, free of the caller's NDB context, transaction and time limit."""

import contextvars
import logging
import threading
from collections.abc import Callable

from google.cloud import ndb

from .._process import process
from .wire import Partition

log = logging.getLogger("gcounter.upkeep")


def start(name: str, partition: Partition, work: Callable[[], object]) -> threading.Thread:
    """Run `work` with the present context's client, in one of its namespaces."""
    client = ndb.get_context().client

    def run() -> None:
        try:
            with client.context(namespace=partition.namespace or None):
                work()
        except Exception:
            log.exception("The %s thread of namespace %r failed.", name, partition.namespace)
        finally:
            threads.discard(thread)

    threads = process.threads
    thread = threading.Thread(
        target=contextvars.Context().run, args=[run], name=f"gcounter-{name}", daemon=True
    )
    thread.start()
    threads.add(thread)
    if not thread.is_alive():
        threads.discard(thread)
    return thread
