"""NDB's contexts: their partition and transaction, and the library's state attached to them."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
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
    """A nested context that shares no transaction, event loop or cache with the current one."""
    unshared = dict.fromkeys(["transaction", "eventloop", "batches", "commit_batches", "cache"])
    context: AbstractContextManager[Any]
    context = ndb.get_context().new(namespace=namespace or None, **unshared).use()
    return context


@contextmanager
def set_aside() -> Iterator[None]:
    """Hide any open context, so that the next one is outermost and shares no state with it."""
    state = context_module._state
    hidden = state.context, state.toplevel_context
    state.context = state.toplevel_context = None
    try:
        yield
    finally:
        state.context, state.toplevel_context = hidden


def per_request(state_class: type[T]) -> T:
    """One instance of a class for each outermost context, created on first use."""
    return _get_or_create(vars(context_module.get_toplevel_context()), state_class)


def per_event_loop(state_class: type[T]) -> T:
    """One instance of a class for each event loop. A transaction has a loop of its own."""
    return _get_or_create(vars(ndb.get_context().eventloop), state_class)


def per_transaction(state_class: type[T], transaction: bytes) -> T:
    """One instance of a class for each transaction. It lives as long as NDB's commit batches."""
    return _get_or_create(ndb.get_context().commit_batches, state_class, transaction.hex())


def _get_or_create(holder: dict[Any, Any], create: Callable[[], T], suffix: str = "") -> T:
    # The underscore keeps NDB from copying the entry into a nested context.
    name = f"_gcounter_{create.__name__}{suffix}"
    if name not in holder:
        holder[name] = create()
    state: T = holder[name]
    return state


class _StartTimes(dict[bytes, float]):
    """When each of a request's open transactions was requested, by the monotonic clock."""


def begin_transaction(transaction: bytes, at: float) -> None:
    per_request(_StartTimes)[transaction] = at


def began_at(transaction: bytes) -> float:
    return per_request(_StartTimes).get(transaction, -math.inf)


def forget_beginning(transaction: bytes) -> None:
    per_request(_StartTimes).pop(transaction, None)


class _CommitSent:
    value = False


def end_transaction(transaction: bytes) -> None:
    """Note that a transaction's commit has been sent. NDB stays in its context for callbacks."""
    per_transaction(_CommitSent, transaction).value = True


def live_transaction() -> bytes:
    """The id of the transaction that a call would join. A `call_on_commit` callback has none."""
    context = ndb.get_context(raise_context_error=False)
    transaction: bytes = (context and context.transaction) or b""
    return b"" if transaction and per_transaction(_CommitSent, transaction).value else transaction
