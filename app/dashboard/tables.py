"""A ranked list as a page shows it, whatever it lists. `parts.html` draws it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

Figure = int | Decimal | None
"""A number to show. None is no figure, which is not the same as 0."""


ROWS = 50


def html_id(key: str) -> str:
    return "n" + hashlib.blake2b(key.encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class Row:
    """One line of a list."""

    key: str  # Tells it from every other row on the page, from one update to the next.
    label: str
    figure: Figure
    url: str | None = None
    has_children: bool = False
    share: float | None = None  # Its fraction of the whole.
    is_unset: bool = False  # The label stands in for a missing value.
    detail: str = ""  # Small print after the label.

    @property
    def html_id(self) -> str:
        return html_id(self.key)


@dataclass(frozen=True)
class Paging:
    """Where a page lies in its list, and the addresses of its neighbours."""

    offset: int = 0
    total: int | None = None  # None if the length of the list is not known.
    first_url: str | None = None
    previous_url: str | None = None
    next_url: str | None = None

    @classmethod
    def by_offset(
        cls, offset: int, size: int, total: int, url_at: Callable[[int], str]
    ) -> "Paging":
        """For a list whose pages are addressed by their offsets."""
        return cls(
            offset,
            total,
            first_url=url_at(0) if offset > size else None,
            previous_url=url_at(max(min(offset, total) - size, 0)) if offset else None,
            next_url=url_at(offset + size) if offset + size < total else None,
        )


@dataclass(frozen=True)
class Table:
    """A page of rows."""

    rows: list[Row]
    paging: Paging

    @property
    def bars(self) -> list[tuple[Row, float]]:
        """Each row, with the length of its bar as a percentage of the longest."""
        sizes = [abs(Fraction(row.figure or 0)) for row in self.rows]
        longest = max(sizes, default=0) or 1
        return [
            (row, round(float(100 * size / longest), 2))
            for row, size in zip(self.rows, sizes, strict=True)
        ]
