"""The catalog's row: a namespace's declarations, and the jobs that are at work on its counters."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import msgspec
from google.api_core.exceptions import Aborted
from msgspec import Struct

from .._errors import DamagedRow
from .._ndb import tasklets
from .._ndb.retries import Failures
from .._ndb.snapshots import Snapshot
from .._ndb.wire import EntityResult, Partition, identity
from .._rules.subtrees import may_overlap
from .._storage import records
from .._storage.records import Mutations, Overtaken, Record
from .entries import Entry
from .held import Held

log = logging.getLogger("gcounter.catalog")

KIND = "GCounterCatalog"


class Order(Struct, frozen=True, kw_only=True):
    """What a job is asked to do. Families of counters are given by their texts."""

    purpose: Literal["automatic", "recount", "purge"]
    counted: tuple[str, ...] = ()
    """The families that should equal what their entities add up to."""
    cleared: tuple[str, ...] = ()
    """The families that should hold nothing but what a declaration in use puts there."""
    feeders: tuple[str, ...] = ()
    """The ids of the declarations that it counts by. Only a process that has them can run it."""
    fix: bool = True
    refresh: bool = False
    is_kept: bool = False
    """Whether its report stays, as the namespace's latest."""

    @property
    def texts(self) -> tuple[str, ...]:
        return (*self.counted, *self.cleared)

    def overlaps(self, text: str) -> bool:
        return any(may_overlap(text, own) for own in self.texts)

    def excludes(self, other: "Order") -> bool:
        """Two jobs that correct one counter at once would correct it twice."""
        return self.fix and other.fix and any(map(self.overlaps, other.texts))


class Catalog(Struct):
    """All of a namespace's entries are in one row, so that one lookup reads them."""

    entries: dict[str, Entry] = {}
    claims: dict[str, Order] = {}
    """By job id, oldest first. A job waits for the earlier ones that exclude it."""
    latest: str = ""
    """The id of the last job whose report is kept."""
    mender: str = ""
    """The id of the last job that has begun to mend parents."""

    def declared(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if not entry.undeclared_at]

    def sharing(self, texts: Iterable[str]) -> list[Entry]:
        """The declared entries that can feed a counter of these families."""
        texts = list(texts)
        return [
            entry
            for entry in self.declared()
            if any(may_overlap(entry.declaration.text, text) for text in texts)
        ]

    def foreign(self, texts: Iterable[str], held: Held) -> list[Entry]:
        """Those of them that this process cannot count by."""
        return [entry for entry in self.sharing(texts) if entry.declaration.id not in held]

    def inherited(self) -> list[str]:
        """The templates that had counters before they were declared."""
        return [entry.declaration.text for entry in self.declared() if entry.inherits]

    def rivals(self, entry: Entry) -> list[Entry]:
        """The other declared versions of an entry's template."""
        place = entry.declaration.place
        return [e for e in self.declared() if e.declaration.place == place and e is not entry]

    def is_automatic(self, entry: Entry) -> bool:
        """No job starts by itself on a plain `Model`'s counters: actions may be on their way."""
        plain = (each.declaration for each in self.declared() if each.declaration.is_plain)
        return not any(may_overlap(each.text, entry.declaration.text) for each in plain)

    def is_building(self, entry: Entry) -> bool:
        return not (entry.is_built or entry.undeclared_at) and self.is_automatic(entry)

    def retire(self, entry: Entry, now: float) -> None:
        """Mark an entry undeclared, or drop it if another version has its counters."""
        if self.rivals(entry):
            del self.entries[entry.declaration.id]
        else:
            entry.undeclare(now)


def read(snapshot: Snapshot) -> Record[Catalog]:
    def parse(result: EntityResult) -> Record[Catalog]:
        try:
            return Record.parse(result, Catalog, snapshot)
        except DamagedRow as error:
            log.error("%s The catalog starts afresh.", error)
            return Record(key, Catalog(), result.version)

    key = snapshot.partition.key(KIND, "catalog")
    found = tasklets.run(snapshot.lookup([key], parse))
    return found.get(identity(key)) or Record(key, Catalog())


def update(
    partition: Partition,
    change: Callable[[Catalog], object],
    *,
    beside: Sequence[Record[Any]] = (),
    others: Mutations = tuple,
) -> Catalog:
    """Change the latest catalog, and store it in one commit with any other records and writes."""
    retries = Failures("update the catalog", None, None)
    while True:
        record = read(Snapshot(partition))
        before = msgspec.to_builtins(record.value)
        change(record.value)
        try:
            if beside or msgspec.to_builtins(record.value) != before:
                tasklets.run(records.save([record, *beside], others))
        except Overtaken as overtaken:
            if overtaken.record is not record:
                raise
            time.sleep(retries.pause_after(Aborted("The catalog has changed.")))
        else:
            return record.value
