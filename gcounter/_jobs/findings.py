"""What a job has found. It is stored with the job, so its size is bounded."""

from collections import Counter
from decimal import Decimal
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct, field

T = TypeVar("T")

MOST_EXAMPLES = 100


class Drift(NamedTuple):
    """A wrong counter: what it held, and what the entities add up to."""

    stored: int | Decimal
    actual: int | Decimal


class Sample(Struct, Generic[T]):
    """How many of something there were, and the first few by name or key."""

    count: int = 0
    examples: dict[str, T] = {}

    def __bool__(self) -> bool:
        return bool(self.count)

    def add(self, name: str, detail: T) -> None:
        self.include(Sample(1, {name: detail}))

    def include(self, other: "Sample[T]") -> None:
        self.count += other.count
        for name, detail in other.examples.items():
            if len(self.examples) < MOST_EXAMPLES:
                self.examples[name[:1000]] = detail


class Findings(Struct):
    """The result of a recount, or of a part of one."""

    scanned: dict[str, int] = {}
    """How many entities of each kind were read."""
    rows: int = 0
    """How many totals and shards were read."""
    left_out: dict[str, str] = {}
    """The declarations that were not compared, by name, each with the reason."""
    permanent: set[str] = set()
    """Those of them that no scan can ever compare, because they cannot be rebuilt."""
    uncountable: Sample[str] = field(default_factory=Sample)
    """The entities with a value that counts as unset, with the error."""
    stale: Sample[str] = field(default_factory=Sample)
    """The entities whose stored computed values are out of date, with the properties."""
    refreshed: int = 0
    """How many entities had their computed values rewritten."""
    damaged: Sample[str] = field(default_factory=Sample)
    """The rows that cannot be read, by key name, with the error."""

    wrong: Sample[Drift] = field(default_factory=Sample)
    """The counters that had drifted. A job that fixes has corrected them."""
    manual: Sample[Drift] = field(default_factory=Sample)
    """The counters that only `change_counter` has fed. They are kept, and are not drift."""
    doubtful: Sample[Drift] = field(default_factory=Sample)
    """The counters that differ, but that only a recount may overwrite."""
    miscounted: Sample[str] = field(default_factory=Sample)
    """The parents whose sum or number of children disagreed with those children."""
    groups: dict[str, list[str]] = {}
    """For each example that is a group: its aggregate's name, then its path."""

    # The job's own bookkeeping
    wrong_in: dict[str, int] = {}
    doubtful_in: dict[str, int] = {}
    """How many of those counters each family has, by its text."""
    drifted: int = 0
    """How many of the wrong counters were ready, and so should have been right."""
    drift_examples: list[str] = []
    incomplete: set[str] = set()
    """The families in which a doubtful counter has entities."""
    properties: set[str] = set()
    """Those that a declaration reads and some entity has, each as `Kind.name`."""
    removals: int = 0
    """How many commits have removed damaged rows. Each added a miss to the job's declarations."""

    @property
    def read(self) -> int:
        return self.rows + sum(self.scanned.values())

    def left(self, *, fix: bool, refresh: bool) -> int:
        """How many problems remain after a job that had these options."""
        fixable = self.wrong.count + self.damaged.count + self.miscounted.count
        lasting = self.doubtful.count + self.uncountable.count
        return lasting + (0 if fix else fixable) + (0 if refresh else self.stale.count)

    def include_scan(self, other: "Findings") -> None:
        """Add what was found in scanning another part."""
        scanned = Counter(self.scanned)
        scanned.update(other.scanned)
        self.scanned = dict(scanned)
        self.rows += other.rows
        self.refreshed += other.refreshed
        self.removals += other.removals
        self.properties |= other.properties
        self.uncountable.include(other.uncountable)
        self.stale.include(other.stale)
        self.damaged.include(other.damaged)
