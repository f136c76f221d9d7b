"""Finding the names that typed text stands for. No index serves that, so each scan is bounded."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import gcounter
from gcounter import Child, Counter

from .matching import Search
from .names import Name, spellings

T = TypeVar("T")

MOST_CHILDREN = 2000
MOST_DESCENDANTS = 5000


@dataclass(frozen=True)
class Matches(Generic[T]):
    """The children that match, or if none does, the names further down that do."""

    found: list[T]
    scanned: int
    are_deeper: bool = False
    cut: str = ""  # What was searched, if that was not everything.


def search(name: Name, typed: str, most: int | None = None) -> Matches[Child]:
    """`most` replaces the bounds that suit a page."""
    wanted = Search(typed)
    matches, has_deeper = _search_children(name, wanted, most or MOST_CHILDREN)
    if matches.found or not has_deeper:
        return matches
    deeper = _search_descendants(name, wanted, most or MOST_DESCENDANTS)
    cut = " ".join(filter(None, [matches.cut, deeper.cut]))
    return Matches(deeper.found, matches.scanned + deeper.scanned, are_deeper=True, cut=cut)


def find(name: Name, typed: str) -> Name | None:
    """The one name that `typed` stands for, if there is only one."""
    if not typed.strip():
        return None
    if spelled := name.find(typed):
        return spelled
    matches = search(name, typed)
    found = [Name(child.name) for child in matches.found]
    best = [each for each in found if Search(typed).spells(each.segment)] or found
    return best[0] if len(best) == 1 and not matches.cut else None


def _search_children(name: Name, wanted: Search, most: int) -> tuple[Matches[Child], bool]:
    """The matches, and whether there is anything further down."""
    children = Counter.iter_children(name.text, limit=most)
    read = {child.name: child for child in children}
    cut = ""
    if children.total > most:
        for prefix in spellings(wanted.typed):
            starting = Counter.iter_children(name.text, order="name", prefix=prefix, limit=most)
            read |= {child.name: child for child in starting}
        cut = (
            f"Of the {children.total:,} children, it covers the {most:,} largest, "
            f"and the first {most:,} that start with your text."
        )
    found = [child for child in read.values() if _matches(wanted, child.name)]
    has_deeper = any(child.has_children for child in read.values())
    return Matches(found, len(read), cut=cut), has_deeper


def _search_descendants(name: Name, wanted: Search, most: int) -> Matches[Child]:
    counts = Counter.descendants(name.text, limit=most + 1)
    parents = {
        above for text in counts for above in gcounter.lineage(text, name.text) if above != text
    }
    found = [
        Child(text, counts.get(text, 0), text in parents)
        for text in (counts.keys() | parents) - {name.text}
        if _matches(wanted, text)
    ]
    cut = f"Further down, it covers the first {most:,} counters by name."
    return Matches(found, len(counts), cut=cut if len(counts) > most else "")


def _matches(wanted: Search, text: str) -> bool:
    name = Name(text)
    return wanted.matches(name.segment, context=name.parent.text)
