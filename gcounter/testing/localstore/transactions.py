"""Optimistic transactions: each reads one snapshot, and commits only if its reads still hold."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from grpc import StatusCode

from . import database, limits
from .errors import Refusal, invalid
from .messages import Message
from .tables import Snapshot

Read = Callable[[Snapshot], object]


@dataclass
class Transaction:
    """A snapshot's time, and each read made from it with a summary of what that read saw."""

    read_only: bool = False
    read_time: int | None = None  # Set by the first read.
    reads: list[tuple[Read, object]] = field(default_factory=list)
    begun: int = 0
    used: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def validate(self, present: Snapshot) -> None:
        """Repeat every read on the present data, and abort if any answer differs."""
        if any(read(present) != seen for read, seen in self.reads):
            raise Refusal(
                StatusCode.ABORTED, "Another commit changed what this transaction read. Try again."
            )

    def expired(self, now: int) -> bool:
        return (
            now - self.begun > limits.TRANSACTION_SECONDS * database.SECOND
            or now - self.used > limits.TRANSACTION_IDLE_SECONDS * database.SECOND
        )


class Transactions:
    """The transactions that are open on this server."""

    def __init__(self) -> None:
        self._open: dict[bytes, Transaction] = {}

    def begin(self, options: Message) -> bytes:
        now = database.now()
        for handle, transaction in self._open.copy().items():
            if transaction.expired(now):
                self.end(handle)
        transaction = Transaction(options.HasField("read_only"), begun=now, used=now)
        if options.read_only.HasField("read_time"):
            transaction.read_time = options.read_only.read_time.ToMicroseconds()
        handle = secrets.token_bytes(16)
        self._open[handle] = transaction
        return handle

    def use(self, handle: bytes, *, last: bool = False) -> Transaction:
        transaction = self.end(handle) if last else self._open.get(handle)
        now = database.now()
        if not transaction or transaction.expired(now):
            raise invalid("The referenced transaction has expired or is no longer valid.")
        transaction.used = now
        return transaction

    def end(self, handle: bytes) -> Transaction | None:
        return self._open.pop(handle, None)
