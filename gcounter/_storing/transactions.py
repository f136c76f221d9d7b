"""What the library keeps for one of the user's transactions."""

from dataclasses import dataclass, field
from typing import Any

from google.cloud import ndb

from .. import _seam
from .batches import Change
from .memory import Memory


@dataclass
class Transaction:
    reads: Memory = field(default_factory=Memory)
    """What was read in it. These stay true until it commits, so they need no guard."""
    changes: list[Change] = field(default_factory=list)
    undo: list[tuple[dict[str, Any], dict[str, Any]]] = field(default_factory=list)
    """Instances' attributes, and what to set them back to on a rollback."""
    is_over: bool = False
    in_doubt: bool = False

    def roll_back(self) -> None:
        while self.undo:
            attributes, earlier = self.undo.pop()
            attributes.update(earlier)


def with_id(transaction_id: bytes) -> Transaction:
    state, key = _seam.transaction_state(), ("gcounter", transaction_id)
    transaction: Transaction = state.get(key) or state.setdefault(key, Transaction())
    return transaction


def current() -> Transaction | None:
    """The transaction that a write would join. In a `call_on_commit` callback there is none."""
    context = ndb.get_context(raise_context_error=False)
    if context is None or not context.transaction:
        return None
    transaction = with_id(context.transaction)
    return None if transaction.is_over else transaction
