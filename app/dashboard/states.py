"""What a page must say about declarations that are not ready, or that no running code holds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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
    """Some of a namespace's declarations: by default, those that a page has to mention."""

    statuses: tuple[Status, ...]
    earlier: tuple[Status, ...] = ()
    """The namespace's versions that nobody holds, and that a later version has replaced."""
    permanent: tuple[Status, ...] = ()
    """The aggregates that cannot be rebuilt. The page of each says from when it is complete."""

    @classmethod
    def of(cls, known: list[Status]) -> "States":
        """All of them."""
        unheld = filter(is_unheld, known)
        earlier = (each for each in unheld if any(_replaces(other, each) for other in known))
        permanent = (each for each in known if each.since and each.state == "ready")
        return cls(tuple(known), tuple(earlier), tuple(permanent))

    @classmethod
    def read(cls) -> "States":
        """A dropped version is left out if another has taken its place."""
        known = cls.of(gcounter.status())

        def is_news(each: Status) -> bool:
            if each.state == "undeclared":
                return each not in known.earlier
            return each.state != "ready" or is_unheld(each)

        return replace(known._where(is_news), permanent=known.permanent)

    def of_counter(self, name: str) -> "States":
        """Those that feed a counter, or any below it."""
        return self._where(lambda each: not each.is_aggregate and each.feeds(name))

    def of_aggregate(self, name: str) -> "States":
        return self._where(lambda each: each.is_aggregate and each.name == name)

    @property
    def building(self) -> list[Status]:
        """No page reads an aggregate's earlier version, so none waits for it."""
        unread = [each for each in self.earlier if each.is_aggregate]
        return [each for each in self.statuses if each.state == "building" and each not in unread]

    @property
    def unheld(self) -> list[Status]:
        return list(filter(is_unheld, self.statuses))

    @property
    def is_building(self) -> bool:
        return bool(self.building)

    @property
    def is_changing(self) -> bool:
        """Whether a job may change a page, with no save to show it."""
        return self.is_building or any(each.is_purging for each in self.statuses)

    @property
    def is_undeclared(self) -> bool:
        return any(each.state == "undeclared" for each in self.statuses)

    def _where(self, is_wanted: Callable[[Status], bool]) -> "States":
        statuses, permanent = (tuple(filter(is_wanted, s)) for s in (self.statuses, self.permanent))
        return States(statuses, self.earlier, permanent)


def read_if_ready(
    read: Callable[[], dict[str, Any]], select: Callable[[States], States]
) -> dict[str, Any]:
    """A page's context, or `not_ready` in its place, with the states that bear on the page."""
    try:
        context = read()
    except gcounter.NotReady as error:
        context = {"not_ready": error}
    states = select(States.read())  # Afterwards, as a read builds what is small.
    return context | {"states": states, "keep_reading": states.is_changing}


def is_unheld(status: Status) -> bool:
    """Whether it is left over from code that no longer runs. No code need hold a defined one."""
    return status.may_purge and not status.is_defined


def _replaces(later: Status, earlier: Status) -> bool:
    if (later.is_aggregate, later.name) != (earlier.is_aggregate, earlier.name):
        return False
    if later.state == "undeclared" or earlier.state == "undeclared":
        return later.state != "undeclared"
    was_held_later = bool(later.held and earlier.held and later.held > earlier.held)
    is_other_version = later.kind == earlier.kind and later.fingerprint != earlier.fingerprint
    return is_other_version and (was_held_later or not is_unheld(later))
