"""What `by` takes, and how each of those sorts a stored entity into groups."""

import functools
import math
import zoneinfo
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import pairwise
from typing import Any

from google.cloud import ndb

from .._ndb import models
from .._ndb.wire import Key
from .._rules import segments
from .._rules.fields import Field
from .._rules.fingerprints import zone_name
from .._rules.levels import Level, Role, band_of, is_number, plain_number, type_of
from .._rules.rules import Segments
from .._rules.slugs import slugify
from .._rules.views import Converter, View
from .paths import Paths, Unworkable

_UNSET: Sequence[Segments] = [(segments.UNSET,)]


@dataclass(frozen=True)
class Sorter:
    """A dimension that has been tied to a model's field."""

    field: Field
    group_of: Converter[Segments]
    levels: Sequence[Level]
    facts: Sequence[object]
    """All that decides an entity's groups, for the fingerprint."""
    can_fail: bool = False
    zone_field: Field | None = None

    @property
    def fields(self) -> Sequence[Field]:
        return [self.field, *filter(None, [self.zone_field])]

    def groups(self, view: View) -> Sequence[Segments]:
        return view.convert(self.field, self.group_of) or _UNSET


def _level(path: str, field: Field, role: Role, value_type: str, **details: Any) -> Level:
    repeated = any(step.shape.repeated for step in field.path)
    return Level(path, role, value_type, repeated, field=field, **details)


@dataclass(frozen=True)
class Exact:
    """What a property's name stands for in `by`: one group for each value."""

    name: str

    def bind(self, paths: Paths) -> Sorter:
        field = paths.find(self.name)
        level = _level(self.name, field, "value", type_of(field))
        return Sorter(field, _exact_group, [level], ["value", field])


def _exact_group(field: Field, value: Any, view: View) -> Segments:
    return (segments.spell(value, view.home),)


@dataclass(frozen=True)
class Slug:
    """Groups by the slug of a text, so that `Bob Dylan` and `BOB-DYLAN` are one group."""

    name: str

    def bind(self, paths: Paths) -> Sorter:
        field = paths.find(self.name, "text")
        level = _level(self.name, field, "slug", "text")
        return Sorter(field, _slug_group, [level], ["slug", field], type_of(field) == "any")


def _slug_group(field: Field, value: Any, view: View) -> Segments:
    return (segments.spell(slugify(value) or None, view.home),)


@dataclass(frozen=True)
class Bands:
    """Groups a number by the greatest of `edges` that it reaches, or else by `-math.inf`."""

    name: str
    edges: Iterable[float]

    def bind(self, paths: Paths) -> Sorter:
        field = paths.find(self.name, "integer", "float")
        edges = self._checked_edges()

        def band(field: Field, value: Any, view: View) -> Segments:
            return (segments.number(band_of(value, edges)),)

        level = _level(self.name, field, "band", "float", edges=edges)
        return Sorter(field, band, [level], ["bands", field, edges], type_of(field) != "integer")

    def _checked_edges(self) -> list[float]:
        given = list(self.edges) if isinstance(self.edges, Iterable) else []
        object.__setattr__(self, "edges", given)  # A generator must serve a subclass too.
        edges = [plain_number(edge) for edge in given if is_number(edge)]
        rising = all(low < high for low, high in pairwise([-math.inf, *edges, math.inf]))
        if not (edges and rising and len(edges) == len(given)):
            raise Unworkable(
                f"the edges of Bands({self.name!r}) must be finite numbers in rising order, "
                "such as [0, 10, 50]"
            )
        return edges


@dataclass(frozen=True)
class Day:
    """Groups a date or time by year, then month, then day.

    `tz` is a zone, or the name of a property that holds a zone's name. By default it is the
    property's own `tzinfo`, or else UTC.
    """

    name: str
    tz: tzinfo | str | None = None

    def bind(self, paths: Paths) -> Sorter:
        field = paths.find(self.name, "date", "datetime")
        if self.tz is not None and type_of(field) == "date":
            raise Unworkable(f"{self.name!r} has no time of day, so leave tz out")
        zone_field = self._zone_field(paths)
        zone = self.tz if isinstance(self.tz, tzinfo) else UTC if zone_field else field.zone

        def day(field: Field, value: Any, view: View) -> Segments:
            if not isinstance(value, datetime):
                raise TypeError("it is not a date")
            named = view.convert(zone_field, _named_zone) if zone_field else []
            try:
                local = value.astimezone(named[0] if named else zone)
            except OverflowError:  # `datetime.max`, which often means "never", keeps its own day.
                local = value
            return tuple(map(segments.number, (local.year, local.month, local.day)))

        shown = self.tz if isinstance(self.tz, str) else zone_name(zone)
        roles: list[Role] = ["year", "month", "day"]
        levels = [_level(self.name, field, role, "integer", zone=shown) for role in roles]
        can_fail = bool(zone_field) or type_of(field) == "any"
        return Sorter(field, day, levels, ["day", field, zone_field or zone], can_fail, zone_field)

    def _zone_field(self, paths: Paths) -> Field | None:
        if self.tz is None or isinstance(self.tz, tzinfo):
            return None
        try:
            field = paths.find(self.tz, "text")
        except Unworkable as error:
            raise Unworkable(
                "tz must be a zone, such as ZoneInfo('Europe/Warsaw'), or the name of a property "
                f"that holds one: {error}"
            ) from None
        if field.shape.repeated or not set(field.lists) <= set(paths.find(self.name).lists):
            raise Unworkable(f"{self.tz!r} is repeated, but a time can have only one zone")
        return field


def _named_zone(field: Field, name: Any, view: View) -> tzinfo:
    if not (typed := "_".join(name.casefold().split()).replace("_/", "/").replace("/_", "/")):
        return UTC
    if typed not in _zone_names():
        raise ValueError("it is not the name of a time zone, such as 'Europe/Warsaw'")
    return zoneinfo.ZoneInfo(_zone_names()[typed])


@functools.cache
def _zone_names() -> dict[str, str]:
    names = zoneinfo.available_timezones() - {"localtime"}  # That differs between machines.
    return {name.casefold(): name for name in names}


@dataclass(frozen=True)
class Ancestor:
    """Groups by the nearest key of a kind above the entity's own."""

    kind: str | type[ndb.Model]

    def bind(self, paths: Paths) -> "AncestorSorter":
        is_model = isinstance(self.kind, type) and issubclass(self.kind, ndb.Model)
        kind = models.kind_of(self.kind) if is_model else self.kind
        if not (isinstance(kind, str) and kind):
            raise Unworkable(f"Ancestor takes a kind, such as 'Blog', in place of {self.kind!r}")
        return AncestorSorter(kind)


class AncestorSorter:
    """The one dimension that reads the key, and no field."""

    fields: Sequence[Field] = ()
    can_fail = False

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self.levels = [Level(kind, "ancestor", "key")]
        self.facts = ["ancestor", kind]

    def groups(self, view: View) -> Sequence[Segments]:
        key = view.entity.key
        for length in range(len(key.path) - 1, 0, -1):
            if key.path[length - 1].kind == self._kind:
                ancestor = Key(partition_id=key.partition_id, path=key.path[:length])
                return [(segments.spell(ancestor, view.home),)]
        return _UNSET


Dimension = str | Day | Bands | Slug | Ancestor
