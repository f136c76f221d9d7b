"""All of a page's state, which is kept in its address."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from flask import abort, request

import gcounter

from .history import PERIODS, Period
from .names import Name

Option = TypeVar("Option", bound=str)


def choice(parameter: str, options: tuple[Option, ...]) -> Option | None:
    """The option that the query string picks, if it picks one."""
    given = request.args.get(parameter)
    if not given:
        return None
    if given not in options:
        abort(400, f"{parameter} must be {' or '.join(options)}, not {given!r}.")
    return given


def whole_number(parameter: str, default: int, query: Mapping[str, str] | None = None) -> int:
    """The number in `query`, which is by default the request's own."""
    given = (request.args if query is None else query).get(parameter, "").strip() or str(default)
    if not (given.isdecimal() and len(given) < 10):
        abort(400, f"{parameter} must be a whole number of up to nine digits, not {given!r}.")
    return int(given)


def requested_name(path: str) -> Name:
    return Name(path or request.args.get("name", ""))


@dataclass(frozen=True)
class View:
    """How a node is being looked at."""

    name: Name
    order: gcounter.Order | None = None
    prefix: str = ""  # The text in the search box.
    period: Period | None = None
    cursor: str | None = None  # Where a page of children starts.
    offset: int = 0  # Where a page of matches starts.

    @classmethod
    def from_request(cls, name: Name) -> "View":
        return cls(
            name,
            order=choice("order", gcounter.Counter.ORDERS),
            prefix=request.args.get("prefix", ""),
            period=choice("period", tuple(PERIODS)),
            cursor=request.args.get("cursor") or None,
            offset=whole_number("offset", 0),
        )

    @property
    def is_search(self) -> bool:
        return bool(self.prefix.strip())

    def url(self, **changes: Any) -> str:
        view = dataclasses.replace(self, **changes)
        return view.name.url(
            order=view.order,
            prefix=view.prefix or None,
            period=view.period,
            cursor=view.cursor,
            offset=view.offset or None,
        )

    def first_url(self, **changes: Any) -> str:
        """The address of the list's first page."""
        return self.url(cursor=None, offset=0, **changes)

    def link(self, name: Name) -> str:
        """The address of another node, with the same period."""
        return name.url(period=self.period)
