"""What the library keeps for one of the user's transactions."""

from dataclasses import dataclass, field
from typing import Any

from google.cloud import ndb

from .._errors import ModelTrackingError
from .._ndb import contexts
from .batches import Change
from .memory import Memory


@dataclass
class Transaction:
    """Our side of one try at a transaction."""

    reads: Memory = field(default_factory=Memory)
    """What was read in it. These stay true until it commits, so they need no guard."""
    allocated: set[bytes] = field(default_factory=set)
    """The keys that Datastore has chosen for its new entities."""
    changes: list[Change] = field(default_factory=list)
    undo: list[tuple[dict[str, Any], dict[str, Any]]] = field(default_factory=list)
    """Instances' attributes, and what to set them back to on a rollback."""
    in_doubt: bool = False
    """Its commit may have landed, and running it again could count twice."""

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
    """Set an instance's attributes, in such a way that a rollback sets them back."""
    if transaction := current():
        earlier = {name: vars(instance).get(name) for name in attributes}
        transaction.undo.append((vars(instance), earlier))
    vars(instance).update(attributes)


def refuse_after_commit(write: str) -> None:
    """NDB would add the write to a commit that it has already sent."""
    if ndb.in_transaction() and not contexts.live_transaction():
        raise ModelTrackingError(
            f"This transaction has already committed, so the {write} would be lost. "
            "Decorate the callback with @ndb.non_transactional()."
        )
