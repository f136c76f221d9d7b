"""The dimensions of an aggregate, as plain data. Each knows its levels, and an entity's groups."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Any, ClassVar

from .._ndb.wire import Key
from . import segments
from .code import Environment
from .conditions import NOWHERE
from .dates import WeekStart
from .fields import Data, Field
from .levels import Level, Role, band_of, one_form, week_of
from .rules import Grouping, Segments
from .slugs import slugify
from .views import Converter, View
from .zones import UTC_ZONE, Zone

_UNSET: Sequence[Segments] = [(segments.UNSET,)]


class Dimension(Data, frozen=True, tag_field="by"):
    """One entry of an aggregate's `by`. A new subclass must be added to `AnyDimension`."""

    name_bytes: ClassVar[int] = 0
    """The most bytes that the dimension adds to a counter name. 0 if there is no fixed limit."""

    @property
    def fields(self) -> Sequence[Field]:
        """The fields that the dimension reads."""
        return []

    @property
    def zones(self) -> Sequence[Zone | Field]:
        """The zone that it needs, or the field that names one in each entity."""
        return []

    @property
    def levels(self) -> Sequence[Level]:
        raise NotImplementedError

    def compile(self, environment: Environment) -> Grouping:
        raise NotImplementedError


class _ByField(Dimension, frozen=True):
    """Puts an entity in one group for each value of a field, or else in the unset group."""

    field: Field

    @property
    def fields(self) -> Sequence[Field]:
        return [self.field]

    def _level(self, role: Role, value_type: str, **details: Any) -> Level:
        repeated = any(step.repeated for step in self.field.steps)
        return Level(self.field.attribute, role, value_type, repeated, **details)

    def _grouping(self, group_of: Converter[Segments], *, can_fail: bool) -> Grouping:
        field = self.field
        return Grouping(self.fields, lambda view: view.convert(field, group_of) or _UNSET, can_fail)


class ByValue(_ByField, frozen=True, tag="value"):
    """One group for each exact value."""

    floats: bool = False
    """Whether its whole numbers are kept as floats, as they are for a `FloatProperty`."""

    @property
    def levels(self) -> Sequence[Level]:
        return [self._level("value", self.field.type)]

    def compile(self, environment: Environment) -> Grouping:
        return self._grouping(_float_group if self.floats else _exact_group, can_fail=False)


def _exact_group(field: Field, value: Any, view: View) -> Segments:
    if isinstance(value, Key):  # Only a key needs `view.home`, which is slow.
        return (segments.spell(value, view.home),)
    return (segments.spell(one_form(value, floats=False), NOWHERE),)


def _float_group(field: Field, value: Any, view: View) -> Segments:
    return (segments.spell(one_form(value, floats=True), view.home),)


class BySlug(_ByField, frozen=True, tag="slug"):
    """One group for each slug of a text."""

    @property
    def levels(self) -> Sequence[Level]:
        return [self._level("slug", "text")]

    def compile(self, environment: Environment) -> Grouping:
        return self._grouping(_slug_group, can_fail=self.field.type != "text")


def _slug_group(field: Field, value: Any, view: View) -> Segments:
    return (segments.spell(slugify(value) or None, NOWHERE),)


class ByBand(_ByField, frozen=True, tag="band"):
    """One group for each range of numbers between two edges."""

    edges: tuple[int | float, ...]

    @property
    def levels(self) -> Sequence[Level]:
        holds_integers = self.field.type == "integer"
        return [self._level("band", "float", edges=list(self.edges), holds_integers=holds_integers)]

    def compile(self, environment: Environment) -> Grouping:
        def band(field: Field, value: Any, view: View) -> Segments:
            return (segments.number(band_of(value, self.edges)),)

        return self._grouping(band, can_fail=self.field.type != "integer")


class ByPeriod(_ByField, frozen=True):
    """The base of the time dimensions, which group a time by its period in some zone."""

    roles: ClassVar[Sequence[Role]]
    """The dimension's levels. Each is named after the `datetime` attribute that it groups by."""

    zone: Zone = UTC_ZONE
    zone_field: Field | None = None
    """Holds the name of each entity's own zone. While that is unset, `zone` applies."""

    @property
    def fields(self) -> Sequence[Field]:
        return [self.field, self.zone_field] if self.zone_field else [self.field]

    @property
    def zones(self) -> Sequence[Zone | Field]:
        return [self.zone_field or self.zone]

    @property
    def levels(self) -> Sequence[Level]:
        return [self._zoned_level(role, "integer") for role in self.roles]

    def _zoned_level(self, role: Role, value_type: str, **details: Any) -> Level:
        if self.zone_field:
            return self._level(role, value_type, zone=self.zone_field.attribute, **details)
        return self._level(role, value_type, zone=self.zone.name, fixed_zone=self.zone, **details)

    def segments_of(self, local: datetime) -> Segments:
        """The group of a local time, with one segment for each level."""
        return tuple([segments.number(getattr(local, role)) for role in self.roles])

    def compile(self, environment: Environment) -> Grouping:
        def named_zone(field: Field, name: Any, view: View) -> tzinfo:
            return environment.zone_rules.find(name)

        def period(field: Field, value: Any, view: View) -> Segments:
            if not isinstance(value, datetime):
                raise TypeError("it is not a date")
            named = view.convert(self.zone_field, named_zone) if self.zone_field else []
            try:
                local = value.astimezone(named[0] if named else environment.resolve(self.zone))
            except OverflowError:  # `datetime.max`, which often means "never", keeps its own day.
                local = value
            return self.segments_of(local)

        return self._grouping(period, can_fail=bool(self.zone_field) or self.field.type == "any")


class ByDay(ByPeriod, frozen=True, tag="day"):
    """Groups by year, then month, then day."""

    roles = ("year", "month", "day")
    name_bytes = len(":n=5039999:n=50112:n=50131")


class ByMonth(ByPeriod, frozen=True, tag="month"):
    """Groups by year, then month."""

    roles = ("year", "month")
    name_bytes = len(":n=5039999:n=50112")


class ByHour(ByPeriod, frozen=True, tag="hour"):
    """Groups by year, month, day and then the hour on the local clock."""

    roles = ("year", "month", "day", "hour")
    name_bytes = len(":n=5039999:n=50112:n=50131:n=50123")


class ByWeek(ByPeriod, frozen=True, tag="week"):
    """One group for each week, whose value is the week's first day."""

    name_bytes = len(":d99991227000000000000")

    starts: WeekStart = "monday"

    @property
    def levels(self) -> Sequence[Level]:
        return [self._zoned_level("week", "date", week_starts=self.starts)]

    def segments_of(self, local: datetime) -> Segments:
        return (segments.moment(week_of(local.date(), self.starts)),)


class ByAncestor(Dimension, frozen=True, tag="ancestor"):
    """Groups by the nearest key of a kind above the entity's own."""

    kind: str

    @property
    def levels(self) -> Sequence[Level]:
        return [Level(self.kind, "ancestor", "key")]

    def compile(self, environment: Environment) -> Grouping:
        return Grouping([], self._groups)

    def _groups(self, view: View) -> Sequence[Segments]:
        key = view.entity.key
        for length in range(len(key.path) - 1, 0, -1):
            if key.path[length - 1].kind == self.kind:
                ancestor = Key(partition_id=key.partition_id, path=key.path[:length])
                return [(segments.spell(ancestor, view.home),)]
        return _UNSET


AnyDimension = ByValue | BySlug | ByBand | ByMonth | ByWeek | ByDay | ByHour | ByAncestor
