"""Pages of a node's children."""

import base64
import heapq
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from .._errors import InvalidArgument
from .._names import check_text, parent_of
from . import rows
from .branches import Branch
from .history import integer
from .rows import Total

ORDERS = ("count", "name")
MAX_LIMIT = 1000


@dataclass(frozen=True, slots=True)
class Child:
    name: str
    count: int
    has_children: bool


@dataclass(frozen=True, slots=True)
class Page:
    items: list[Child]
    cursor: str | None
    """Continues at the same snapshot, for up to an hour. None on the last page."""
    bookmark: str | None
    """A cursor for the same position that never expires, and reads the values of its own time."""
    total: int
    """How many children there are, on all pages and whatever the prefix."""
    sum: int
    """The sum of those children's counts."""
    count: int
    """The parent's own value."""


class _Cursor(NamedTuple):
    time: int | None = None
    after: bytes = b""


def read(parent: str, order: str, prefix: str, limit: int, cursor: str | None) -> Page:
    time, after = _decode(cursor, parent, order) if cursor else _Cursor()
    branch = Branch(parent, time)
    top, changed = branch.family()
    start = f"{parent}:{prefix}" if parent else prefix

    def position(total: Total) -> bytes:
        return rows.position(order, total.name, total.count)

    def unchanged() -> Iterator[Total]:
        siblings = rows.digest(parent).encode()
        enough: float = limit + 1 + sum(bool(total.version) for total in changed.values())
        if order == "name":
            query = rows.in_range("by_name", siblings + start.encode(), after)
        elif prefix:  # No index has the matches in order of count, so read them all.
            query, enough = rows.in_range("by_name", siblings + start.encode()), math.inf
        else:
            query = rows.in_range("by_count", siblings, after)
        totals = map(Total.read, branch.snapshot.query(query, enough))
        return (total for total in totals if total.name not in changed)

    candidates = (
        total
        for total in chain(changed.values(), unchanged() if top.children else [])
        if total.is_listed and total.name.startswith(start) and position(total) > after
    )
    found = heapq.nsmallest(limit + 1, candidates, key=position)
    items = [Child(total.name, total.count, bool(total.children)) for total in found[:limit]]
    more = len(found) > limit
    return Page(
        items=items,
        cursor=_encode(branch.snapshot.time, order, items[-1]) if more else None,
        bookmark=_encode(None, order, items[-1]) if more else None,
        total=top.children,
        sum=top.below.value,
        count=top.count,
    )


def _encode(time: int | None, order: str, last: Child) -> str:
    text = json.dumps([time, order, last.name, last.count], ensure_ascii=False)
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def _decode(cursor: str, parent: str, order: str) -> _Cursor:
    try:
        time, its_order, name, count = json.loads(base64.urlsafe_b64decode(cursor + "=="))
        check_text(name)
        plausible = abs(integer(count)) < 10**400 and (time is None or 0 < integer(time) < 2**57)
    except (RecursionError, TypeError, ValueError):
        plausible = False
    if not plausible:
        raise InvalidArgument("This cursor is damaged, or did not come from a page of children.")
    if (its_order, parent_of(name)) != (order, parent):
        raise InvalidArgument("This cursor came from a page with another parent or order.")
    return _Cursor(time, rows.position(order, name, count))
