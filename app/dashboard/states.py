"""What a page must say about declarations that are not simply ready."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import gcounter
from gcounter import Status


class Unready(NamedTuple):
    """Stands in for a figure that cannot be read."""

    label: str
    url: str
    progress: gcounter.Progress | None


@dataclass(frozen=True)
class States:
    """Some of the namespace's declarations that are building, in conflict or undeclared."""

    statuses: tuple[Status, ...]

    @classmethod
    def read(cls) -> "States":
        """One version of each. An undeclared one is only news if none has taken its place."""
        known = gcounter.status()
        declared = {_identity(each) for each in known if each.state != "undeclared"}
        news = {
            _identity(each): each
            for each in known
            if each.state != "ready"
            and not (each.state == "undeclared" and _identity(each) in declared)
        }
        return cls(tuple(news.values()))

    def of_counter(self, name: str) -> "States":
        """Those that feed a counter, or any below it."""
        return self._where(lambda each: not each.is_aggregate and each.feeds(name))

    def of_aggregate(self, name: str) -> "States":
        return self._where(lambda each: each.is_aggregate and each.name == name)

    @property
    def is_building(self) -> bool:
        return any(each.state == "building" for each in self.statuses)

    @property
    def is_undeclared(self) -> bool:
        return any(each.state == "undeclared" for each in self.statuses)

    def _where(self, is_wanted: Callable[[Status], bool]) -> "States":
        return States(tuple(filter(is_wanted, self.statuses)))


def read_if_ready(
    read: Callable[[], dict[str, Any]], select: Callable[[States], States]
) -> dict[str, Any]:
    """A page's context, or `not_ready` in its place, with the states that bear on the page."""
    try:
        context = read()
    except gcounter.NotReady as error:
        context = {"not_ready": error}
    states = select(States.read())  # Afterwards, as a read builds what is small.
    return context | {"states": states, "keep_reading": states.is_building}


def _identity(status: Status) -> tuple[bool, str]:
    return status.is_aggregate, status.name
