"""The state of a group's page, which is kept in its address."""

from dataclasses import dataclass
from typing import Any, Literal

from flask import abort, request

import gcounter

from ...answers import Group
from ..addresses import ListView, choice
from ..names import url_with_name
from ..rendering import url_for
from ..tables import html_id
from ..timelines import ALL_DATES

Order = Literal["result", "value"]
ORDERS: tuple[Order, ...] = "result", "value"


def requested_group(name: str) -> Group:
    try:
        top = gcounter.aggregate(name)
    except gcounter.InvalidArgument as error:
        abort(404, str(error))
    return top.at(*request.args.getlist("at"))


@dataclass(frozen=True)
class GroupView(ListView):
    """How a group is being looked at."""

    group: Group
    order: Order | None = None

    @classmethod
    def from_request(cls, path: str) -> "GroupView":
        group = requested_group(path or request.args.get("name", ""))
        return cls(group, choice("order", ORDERS), **cls.state_in_request())

    @property
    def html_id(self) -> str:
        """Differs from that of every other group, and of every counter."""
        return "g" + html_id(repr(self.group.definition.name) + repr(self.group.path))

    @property
    def api_url(self) -> str:
        name, path = self.group.definition.name, self.group.path
        return url_for("gcounter.aggregate_api.answer", name=name, at=path)

    @property
    def find_url(self) -> str:
        return self._address("gcounter.aggregates.find", prefix=None, offset=None)

    def download_url(self, **query: Any) -> str:
        return self._address("gcounter.aggregates.download", offset=None, **query)

    def link(self, group: Group) -> str:
        """The address of another group. Outside a year or month, it keeps the range of dates."""
        keeps_dates = group.next_level and group.next_level.role not in ("month", "day")
        return GroupView(group, dates=self.dates if keeps_dates else ALL_DATES).url()

    def _url(self) -> str:
        return self._address("gcounter.aggregates.group")

    def _address(self, endpoint: str, **changes: Any) -> str:
        query = {"at": self.group.path, "order": self.order} | self._query() | changes
        return url_with_name(endpoint, self.group.definition.name, **query)
