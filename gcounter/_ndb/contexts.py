"""NDB's contexts: where one points, and room for our state beside its own."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from google.cloud import ndb
from google.cloud.ndb import context as context_module

from .wire import Partition

T = TypeVar("T")


def current_partition() -> Partition:
    context = ndb.get_context()
    client = context.client
    return Partition(client.project, client.database or "", context.get_namespace() or "")


def separate_context(namespace: str) -> AbstractContextManager[Any]:
    """A context of its own, outside any transaction and with nothing else to wait for."""
    unshared = dict.fromkeys(["transaction", "eventloop", "batches", "commit_batches", "cache"])
    context: AbstractContextManager[Any]
    context = ndb.get_context().new(namespace=namespace or None, **unshared).use()
    return context


def per_request(state_class: type[T]) -> T:
    """The instance of a class that lives as long as the outermost context."""
    return _kept(vars(context_module.get_toplevel_context()), state_class)


def per_event_loop(state_class: type[T]) -> T:
    """The instance of a class that belongs to the event loop. A transaction has its own loop."""
    return _kept(vars(ndb.get_context().eventloop), state_class)


def per_transaction(state_class: type[T], transaction: bytes) -> T:
    """The instance of a class that lives as long as a transaction's own list of mutations."""
    return _kept(ndb.get_context().commit_batches, state_class, transaction.hex())


def _kept(room: dict[Any, Any], create: Callable[[], T], suffix: str = "") -> T:
    # The underscore keeps NDB from copying the entry into a nested context.
    name = f"_gcounter_{create.__name__}{suffix}"
    if name not in room:
        room[name] = create()
    state: T = room[name]
    return state


class _Beginnings(dict[bytes, float]):
    """When each of a request's open transactions was asked for, by the monotonic clock."""


def begin_transaction(transaction: bytes, at: float) -> None:
    per_request(_Beginnings)[transaction] = at


def began_at(transaction: bytes) -> float:
    return per_request(_Beginnings).get(transaction, -math.inf)


def forget_beginning(transaction: bytes) -> None:
    per_request(_Beginnings).pop(transaction, None)


class _Ending:
    has_ended = False


def end_transaction(transaction: bytes) -> None:
    """Note that its commit has been sent. NDB stays in its context to run the callbacks."""
    per_transaction(_Ending, transaction).has_ended = True


def live_transaction() -> bytes:
    """The transaction that a read or write would join. A `call_on_commit` callback has none."""
    context = ndb.get_context(raise_context_error=False)
    transaction: bytes = (context and context.transaction) or b""
    return b"" if transaction and per_transaction(_Ending, transaction).has_ended else transaction
