"""What all lists share: the type of their figures, HTML ids for their rows, and paging."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

Figure = int | Decimal | None
"""A number to show. None is no figure, which is not the same as 0."""


ROWS = 50


def html_id(key: str) -> str:
    return "n" + hashlib.blake2b(key.encode(), digest_size=8).hexdigest()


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
