"""What `by` takes. Each is checked against its model, and becomes a dimension in plain data."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from datetime import tzinfo
from itertools import pairwise
from typing import Any

from google.cloud import ndb

from .._ndb import models
from .._rules.dates import WEEK_STARTS, WeekStart
from .._rules.dimensions import ByAncestor, ByBand, ByDay, ByHour, ByMonth, BySlug, ByValue, ByWeek
from .._rules.fields import Field
from .._rules.levels import is_number, plain_number
from .._rules.zones import Zone
from .paths import Paths, Unworkable


@dataclass(frozen=True)
class Exact:
    """What a property's name stands for in `by`: one group for each value."""

    name: str

    def bind(self, paths: Paths) -> ByValue:
        field = paths.find(self.name).as_field()
        return ByValue(field, floats=field.type == "float")


@dataclass(frozen=True)
class Slug:
    """Groups by the slug of a text, so that `Bob Dylan` and `BOB-DYLAN` are one group."""

    name: str

    def bind(self, paths: Paths) -> BySlug:
        text = paths.find(self.name, "text")
        if paths.has_no_code and callable(text.slug):
            raise Unworkable(
                f"it cannot be rebuilt, so it may not depend on the slug function of {text.label}. "
                "Store the slug in a property, and group by that"
            )
        return BySlug(text.as_field())


@dataclass(frozen=True)
class Bands:
    """Groups a number by the greatest of `edges` that it reaches, or else by `-math.inf`."""

    name: str
    edges: Iterable[float]

    def bind(self, paths: Paths) -> ByBand:
        return ByBand(paths.find(self.name, "integer", "float").as_field(), self._checked_edges())

    def _checked_edges(self) -> tuple[float, ...]:
        given = list(self.edges) if isinstance(self.edges, Iterable) else []
        # Keep the list: a generator would be empty when a subclass binds this dimension again.
        object.__setattr__(self, "edges", given)
        edges = tuple(plain_number(edge) for edge in given if is_number(edge))
        rising = all(low < high for low, high in pairwise([-math.inf, *edges, math.inf]))
        if not (edges and rising and len(edges) == len(given)):
            raise Unworkable(
                f"the edges of Bands({self.name!r}) must be finite numbers in rising order, "
                "such as [0, 10, 50]"
            )
        return edges


@dataclass(frozen=True)
class _Period:
    """The base of the time dimensions: a property that holds a time, and a zone to see it in."""

    name: str
    tz: tzinfo | str | None = None

    def _time_and_zone(self, paths: Paths) -> dict[str, Any]:
        """The arguments that every `ByPeriod` takes."""
        time = paths.find(self.name, "date", "datetime")
        if self.tz is not None and time.type == "date":
            raise Unworkable(f"{self.name!r} has no time of day, so leave tz out")
        field = time.as_field()
        if self.tz is None:
            return {"field": field, "zone": Zone.of(time.zone)}
        if not isinstance(self.tz, tzinfo):
            return {"field": field, "zone_field": self._zone_field(paths, field)}
        if (zone := Zone.of(self.tz)).is_custom:
            paths.custom_zones[zone] = self.tz
        return {"field": field, "zone": zone}

    def _zone_field(self, paths: Paths, time: Field) -> Field:
        try:
            field = paths.find(self.tz, "text").as_field()
        except Unworkable as error:
            raise Unworkable(
                "tz must be a zone, such as ZoneInfo('Europe/Warsaw'), or the name of a property "
                f"that holds one: {error}"
            ) from None
        if field.repeated or not {a.path for a in field.lists} <= {a.path for a in time.lists}:
            raise Unworkable(f"{self.tz!r} is repeated, but a time can have only one zone")
        return field


@dataclass(frozen=True)
class Day(_Period):
    """Groups a date or time by year, then month, then day.

    `tz` is a zone, or the name of a property that holds a zone's name. By default it is the
    property's own `tzinfo`, or else UTC.
    """

    def bind(self, paths: Paths) -> ByDay:
        return ByDay(**self._time_and_zone(paths))


@dataclass(frozen=True)
class Month(_Period):
    """Groups a date or time by year, then month. `tz` is as for a `Day`."""

    def bind(self, paths: Paths) -> ByMonth:
        return ByMonth(**self._time_and_zone(paths))


@dataclass(frozen=True)
class Week(_Period):
    """Groups a date or time by the first day of its week. `tz` is as for a `Day`."""

    _: KW_ONLY
    starts: WeekStart = "monday"

    def bind(self, paths: Paths) -> ByWeek:
        if self.starts not in WEEK_STARTS:
            raise Unworkable(f"a Week starts on 'monday' or 'sunday', not {self.starts!r}")
        return ByWeek(**self._time_and_zone(paths), starts=self.starts)


@dataclass(frozen=True)
class Hour(_Period):
    """Groups a time by year, month, day and local hour. `tz` is as for a `Day`.

    The hour that occurs twice when the clocks go back is one group.
    """

    def bind(self, paths: Paths) -> ByHour:
        if paths.find(self.name, "date", "datetime").type == "date":
            raise Unworkable(f"{self.name!r} has no time of day. Write Day({self.name!r})")
        return ByHour(**self._time_and_zone(paths))


@dataclass(frozen=True)
class Ancestor:
    """Groups by the nearest key of a kind above the entity's own."""

    kind: str | type[ndb.Model]

    def bind(self, paths: Paths) -> ByAncestor:
        is_model = isinstance(self.kind, type) and issubclass(self.kind, ndb.Model)
        kind = models.kind_of(self.kind) if is_model else self.kind
        if not (isinstance(kind, str) and kind):
            raise Unworkable(f"Ancestor takes a kind, such as 'Blog', in place of {self.kind!r}")
        return ByAncestor(kind)


Dimension = str | Month | Week | Day | Hour | Bands | Slug | Ancestor
