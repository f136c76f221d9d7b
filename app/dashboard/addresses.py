"""All of a page's state, which is kept in its address."""

import contextlib
import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from flask import abort, request

import gcounter

from ..answers import Group
from .history import PERIODS, Period
from .rendering import url_for
from .tables import html_id
from .timelines import ALL_DATES, PRESETS, STEPS, DateChoice

Option = TypeVar("Option", bound=str)

# Browsers and servers rewrite a path if a name in it is "." or "..", or has a "/" or a control
# character. Such names are sent in the query string instead. So is the counter "aggregates",
# whose file would have the address of the aggregates' files.
_UNFIT_FOR_PATH = re.compile(r"[/\x00-\x1f\x7f]|^(\.{1,2}|aggregates)$")
# The year has four digits, so that 9.3.26 is not taken for a day in the year 9.
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")


def choice(parameter: str, options: tuple[Option, ...]) -> Option | None:
    """The option that the query string picks, if it picks one."""
    given = request.args.get(parameter)
    if not given:
        return None
    if given not in options:
        abort(400, f"{parameter} must be {' or '.join(options)}, not {given!r}.")
    return given


def whole_number(parameter: str, default: int, query: Mapping[str, str] | None = None) -> int:
    """Parse a parameter as a whole number. `query` defaults to the request's query string."""
    given = (request.args if query is None else query).get(parameter, "").strip() or str(default)
    if not (given.isdecimal() and len(given) < 10):
        abort(400, f"{parameter} must be a whole number of up to nine digits, not {given!r}.")
    return int(given)


def requested_name(path: str) -> str:
    return path or request.args.get("name", "")


def url_with_name(endpoint: str, name: str, **query: Any) -> str:
    """The address of a route that takes a name in its `path`, or else as `?name=`."""
    if _UNFIT_FOR_PATH.search(name):
        return url_for(endpoint, name=name, **query)
    return url_for(endpoint, path=name or None, **query)


def calendar_date(parameter: str) -> date | None:
    given = request.args.get(parameter, "").strip()
    if not given:
        return None
    if numbers := _DATE.fullmatch(given):
        with contextlib.suppress(ValueError):
            return date(*map(int, numbers.groups()))
    return abort(400, f"{parameter} must be a date, such as 2026-03-09, not {given!r}.")


def _requested_dates() -> DateChoice:
    """The date range and step in the query string. `first` and `last` override a preset `range`."""
    first, last = calendar_date("first"), calendar_date("last")
    if first and last and last < first:
        first, last = last, first
    preset = None if first or last else choice("range", tuple(PRESETS))
    return DateChoice(first, last, preset, choice("step", STEPS))


@dataclass(frozen=True)
class View:
    """Which counter or group is being looked at, and how. The empty name is the overview."""

    name: str = ""
    is_aggregate: bool = False
    path: tuple[str, ...] = ()
    """The values that lead from the aggregate to the group, as text."""
    filters: tuple[str, ...] = ()
    """Conditions on the aggregate's dimensions, apart from the range of dates."""
    dates: DateChoice = ALL_DATES
    period: Period | None = None
    """The resolution of a counter's history chart."""
    by: str | None = None
    order: str | None = None
    prefix: str = ""
    """The text in the search box."""
    cursor: str | None = None
    offset: int = 0
    """Used instead of a cursor for a list that is read in full, such as a search's matches."""

    @classmethod
    def of(cls, group: Group) -> "View":
        return cls(group.definition.name, True, tuple(group.path), tuple(group.conditions))

    @classmethod
    def from_request(cls, path: str = "", is_aggregate: bool = False) -> "View":
        query = request.args
        view = cls(
            requested_name(path),
            is_aggregate,
            dates=_requested_dates(),
            period=choice("period", tuple(PERIODS)),
            prefix=query.get("prefix", ""),
            cursor=query.get("cursor") or None,
            offset=whole_number("offset", 0),
        )
        view = view.replace(order=choice("order", view.orders))
        if not is_aggregate:
            return view.replace(name=view.name or unquote(query.get("at", "")))
        at, filters = tuple(query.getlist("at")), tuple(query.getlist("filter"))
        return view.replace(path=at, filters=filters, by=query.get("by") or None)

    @property
    def orders(self) -> tuple[str, ...]:
        """What the library calls its two orders: largest first, and by label."""
        return ("result", "value") if self.is_aggregate else gcounter.Counter.ORDERS

    @property
    def is_search(self) -> bool:
        return bool(self.prefix.strip())

    @property
    def html_id(self) -> str:
        """An HTML id that is unique to this counter or group."""
        return html_id(repr((self.name, self.is_aggregate, self.path, self.filters)))

    def replace(self, **changes: Any) -> "View":
        return dataclasses.replace(self, **changes)

    def url(self, **changes: Any) -> str:
        view = self.replace(**changes)
        if not (view.name or view.is_aggregate):
            return url_for("gcounter.dashboard.overview", **view._query())
        return view._address("gcounter.dashboard.node")

    def first_url(self, **changes: Any) -> str:
        """The address of the list's first page."""
        return self.url(cursor=None, offset=0, **changes)

    def dates_url(self, **changes: Any) -> str:
        return self.first_url(dates=self.dates._replace(**changes))

    @property
    def find_url(self) -> str:
        """Where Enter sends the text in the search box."""
        view = self.replace(prefix="", cursor=None, offset=0)
        if self.is_aggregate:
            return view._address("gcounter.dashboard.find")
        # The name is quoted because a browser would rewrite line breaks in a hidden field.
        name = quote(self.name, safe=":") or None
        return view.replace(name="")._address("gcounter.dashboard.find", at=name)

    def download_url(self, **query: Any) -> str:
        return self.replace(cursor=None, offset=0)._address("gcounter.downloads.file", **query)

    def _address(self, endpoint: str, **extra: Any) -> str:
        query = self._query() | extra
        return url_with_name(endpoint, self.name, is_aggregate=self.is_aggregate, **query)

    def _query(self) -> dict[str, Any]:
        place = {"at": list(self.path), "filter": list(self.filters), "by": self.by}
        listing = {"order": self.order, "prefix": self.prefix, "period": self.period}
        paging = {"cursor": self.cursor, "offset": self.offset}
        query = place | listing | paging | self.dates._asdict()
        return {parameter: value for parameter, value in query.items() if value}
