"""The state that the library keeps for each of the user's transactions."""

from dataclasses import dataclass, field
from typing import Any

from google.cloud import ndb

from .._errors import ModelTrackingError
from .._ndb import contexts
from .._ndb.wire import Entity
from .batches import Change
from .memory import Memory


@dataclass
class Transaction:
    """The state of one attempt at a transaction. When NDB retries, it begins a new one."""

    reads: Memory = field(default_factory=Memory)
    """The entities that it has read. Datastore keeps those unchanged, so they need no guard."""
    allocated: set[bytes] = field(default_factory=set)
    """The keys that Datastore has chosen for its new entities."""
    changes: list[Change] = field(default_factory=list)
    """The calls of `Counter.apply`, which are stored by its commit."""
    events: list[Entity] = field(default_factory=list)
    """The events that it has recorded, which are counted by its commit."""
    undo: list[tuple[dict[str, Any], dict[str, Any]]] = field(default_factory=list)
    """For each `assign`, the instance's `__dict__` and the values that a rollback restores."""
    in_doubt: bool = False
    """Whether its commit may have landed, so that running it again could count twice."""

    def roll_back(self) -> None:
        while self.undo:
            attributes, earlier = self.undo.pop()
            attributes.update(earlier)


def with_id(transaction_id: bytes) -> Transaction:
    return contexts.per_transaction(Transaction, transaction_id)


def current() -> Transaction | None:
    """The transaction that a write would join."""
    transaction_id = contexts.live_transaction()
    return with_id(transaction_id) if transaction_id else None


def assign(instance: object, **attributes: object) -> None:
    """Set an instance's attributes. If the current transaction rolls back, they are restored."""
    if transaction := current():
        earlier = {name: vars(instance).get(name) for name in attributes}
        transaction.undo.append((vars(instance), earlier))
    vars(instance).update(attributes)


def refuse_after_commit(write: str) -> None:
    """Refuse a write in a `call_on_commit` callback, which NDB would silently lose."""
    if ndb.in_transaction() and not contexts.live_transaction():
        raise ModelTrackingError(
            f"This transaction has already committed, so the {write} would be lost. "
            "Decorate the callback with @ndb.non_transactional()."
        )
