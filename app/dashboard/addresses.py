"""All of a page's state, which is kept in its address."""

import abc
import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeVar

from flask import abort, request

import gcounter

from .history import PERIODS, Period
from .names import Name
from .rendering import url_for
from .timelines import ALL_DATES, STEPS, DateChoice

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


def calendar_date(parameter: str) -> date | None:
    given = request.args.get(parameter, "").strip()
    try:
        year, month, day = map(int, re.split("[-/.]", given))
        return date(year, month, day)
    except (OverflowError, ValueError):
        if given:
            abort(400, f"{parameter} must be a date, such as 2026-03-09, not {given!r}.")
        return None


@dataclass(frozen=True, kw_only=True)
class ListView(abc.ABC):
    """How a page with a list is being looked at, whether that is of counters or of groups."""

    prefix: str = ""  # The text in the search box.
    offset: int = 0
    dates: DateChoice = ALL_DATES

    @staticmethod
    def state_in_request() -> dict[str, Any]:
        dates = DateChoice(calendar_date("first"), calendar_date("last"), choice("step", STEPS))
        prefix = request.args.get("prefix", "")
        return {"prefix": prefix, "offset": whole_number("offset", 0), "dates": dates}

    @property
    def is_search(self) -> bool:
        return bool(self.prefix.strip())

    def url(self, **changes: Any) -> str:
        return dataclasses.replace(self, **changes)._url()

    def first_url(self, **changes: Any) -> str:
        """The address of the list's first page."""
        return self.url(offset=0, **changes)

    @property
    @abc.abstractmethod
    def find_url(self) -> str:
        """Where Enter sends the text in the search box."""

    @abc.abstractmethod
    def download_url(self, **query: Any) -> str: ...

    @abc.abstractmethod
    def _url(self) -> str: ...

    def _query(self) -> dict[str, Any]:
        return {"prefix": self.prefix or None, "offset": self.offset or None} | self.dates._asdict()


@dataclass(frozen=True)
class View(ListView):
    """How a node is being looked at. `cursor` pages its children, and `offset` its matches."""

    name: Name
    order: gcounter.Order | None = None
    period: Period | None = None
    cursor: str | None = None

    @classmethod
    def from_request(cls, name: Name) -> "View":
        return cls(
            name,
            order=choice("order", gcounter.Counter.ORDERS),
            period=choice("period", tuple(PERIODS)),
            cursor=request.args.get("cursor") or None,
            **cls.state_in_request(),
        )

    def first_url(self, **changes: Any) -> str:
        return super().first_url(cursor=None, **changes)

    @property
    def find_url(self) -> str:
        query = self._query() | {"prefix": None, "offset": None, "cursor": None}
        return url_for("gcounter.dashboard.find", at=self.name.quoted or None, **query)

    def download_url(self, **query: Any) -> str:
        return self.name.download_url(**self._query() | {"offset": None, "cursor": None} | query)

    def link(self, name: Name) -> str:
        """The address of another node, with the same period."""
        return name.url(period=self.period)

    def _url(self) -> str:
        return self.name.url(**self._query())

    def _query(self) -> dict[str, Any]:
        own = {"order": self.order, "period": self.period, "cursor": self.cursor}
        return own | super()._query()
