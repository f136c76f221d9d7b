"""The list of stored entities, a page at a time, with an optional search or counter filter."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from google.cloud import ndb

import gcounter

from ..dashboard.addresses import whole_number
from ..dashboard.matching import Search
from ..dashboard.rendering import url_for
from ..dashboard.tables import Paging
from .kinds import Kind
from .records import LastDelete

PAGE_SIZE = 10
MOST_SCANNED = 2000  # Enough for the sample, the simulated traffic and a visitor's entities.


@dataclass(frozen=True)
class ListView:
    """Which entities the list shows. All of this state is kept in the page's URL."""

    kind: Kind
    search: str = ""
    counter: str = ""  # Lists only the entities that are counted at or below this name.
    offset: int = 0

    @classmethod
    def from_query(cls, kind: Kind, query: Mapping[str, str]) -> "ListView":
        offset = whole_number("offset", 0, query)
        return cls(kind, query.get("search", ""), query.get("counter", ""), offset)

    @property
    def is_filtered(self) -> bool:
        return bool(self.search.strip() or self.counter)

    def url(self, endpoint: str = ".show", **values: Any) -> str:
        """The URL of one of this model's routes, with the view's state. `values` override it."""
        state = {"search": self.search, "counter": self.counter, "offset": self.offset} | values
        query = {name: value for name, value in state.items() if value}
        return url_for(endpoint, plural=self.kind.plural, **query)


@dataclass(frozen=True)
class Listing:
    """A page of entities, newest first."""

    entities: list[Any]
    paging: Paging
    scanned: int = 0
    is_cut: bool = False


def read_listing(view: ListView) -> Listing:
    model, start = view.kind.model, view.offset
    newest_first = model.query().order(-model.added)

    def paging(total: int) -> Paging:
        return Paging.by_offset(start, PAGE_SIZE, total, lambda offset: view.url(offset=offset))

    if not view.is_filtered:
        # One entity more than fits shows whether there is a next page, without counting them all.
        found = newest_first.fetch(PAGE_SIZE + 1, offset=start)
        return Listing(
            found[:PAGE_SIZE], dataclasses.replace(paging(start + len(found)), total=None)
        )

    # Filter in memory: no index supports fuzzy text search, or a lookup by counter name.
    newest = newest_first.fetch(MOST_SCANNED + 1)
    scanned, beyond = newest[:MOST_SCANNED], newest[MOST_SCANNED:]
    found = _matching(view, scanned)
    page = found[start : start + PAGE_SIZE]
    return Listing(page, paging(len(found)), len(scanned), is_cut=bool(beyond))


def last_change(kind: Kind) -> object:
    """A value that changes with each save or delete of this kind, even if no counter changes."""
    model = kind.model
    saved = model.query(projection=[model.changed]).order(-model.changed).get()
    deleted = ndb.Key(LastDelete, kind.plural).get()
    return saved and saved.changed, deleted and deleted.time


def _matching(view: ListView, entities: list[Any]) -> list[Any]:
    kind, search = view.kind, Search(view.search)

    def is_counted(entity: Any) -> bool:
        return any(view.counter in gcounter.lineage(name) for name in kind.counters(entity))

    def text_of(entity: Any) -> str:
        return " ".join([kind.title(entity), *kind.facts(entity), *kind.tags(entity)])

    if view.counter:
        entities = list(filter(is_counted, entities))
    if search.typed:
        entities = [entity for entity in entities if search.matches(text_of(entity))]
    return entities
