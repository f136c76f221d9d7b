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
    """A selection of a namespace's declarations. `read` selects those that pages must mention."""

    statuses: tuple[Status, ...]
    earlier: tuple[Status, ...] = ()
    """The declaration versions that no process holds and that a later version has replaced."""
    permanent: tuple[Status, ...] = ()
    """The aggregates that cannot be rebuilt. Their pages say since when they are complete."""

    @classmethod
    def of(cls, known: list[Status]) -> "States":
        """Select every declaration in `known`."""
        unheld = filter(is_unheld, known)
        earlier = (each for each in unheld if any(_replaces(other, each) for other in known))
        permanent = (each for each in known if each.since and each.state == "ready")
        return cls(tuple(known), tuple(earlier), tuple(permanent))

    @classmethod
    def read(cls) -> "States":
        """Read the declarations to mention: those that are not ready, or that no process holds.

        An undeclared version is left out if another version has replaced it.
        """
        known = cls.of(gcounter.status())

        def is_news(each: Status) -> bool:
            if each.state == "undeclared":
                return each not in known.earlier
            return each.state != "ready" or is_unheld(each)

        return replace(known._where(is_news), permanent=known.permanent)

    def of_counter(self, name: str) -> "States":
        """Narrow the selection to the templates that feed this counter, or any below it."""
        return self._where(lambda each: not each.is_aggregate and each.feeds(name))

    def of_aggregate(self, name: str) -> "States":
        return self._where(lambda each: each.is_aggregate and each.name == name)

    @property
    def building(self) -> list[Status]:
        """The declarations that are building, except old versions of aggregates.

        No page reads an old version of an aggregate, so no page has to wait for its build.
        """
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
        """Whether a build or a purge is under way, which can change a page without any save."""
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
    """Return the template context from `read`, plus the states that `select` picks.

    If `read` raises `NotReady`, the context has that error as `not_ready`, and no figures.
    """
    try:
        context = read()
    except gcounter.NotReady as error:
        context = {"not_ready": error}
    # Read the states last, because `read` may itself have finished a small build.
    states = select(States.read())
    return context | {"states": states, "keep_reading": states.is_changing}


def is_unheld(status: Status) -> bool:
    """Whether a declaration is left over from code that no longer runs.

    An aggregate that `gcounter.define` stored is never left over, because it needs no code.
    """
    return status.may_purge and not status.is_defined


def _replaces(later: Status, earlier: Status) -> bool:
    if (later.is_aggregate, later.name) != (earlier.is_aggregate, earlier.name):
        return False
    if later.state == "undeclared" or earlier.state == "undeclared":
        return later.state != "undeclared"
    was_held_later = bool(later.held and earlier.held and later.held > earlier.held)
    is_other_version = later.kind == earlier.kind and later.fingerprint != earlier.fingerprint
    return is_other_version and (was_held_later or not is_unheld(later))
