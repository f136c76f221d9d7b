"""A level of an aggregate's groups, and converting between values and name segments."""

import bisect
import dataclasses
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, Literal, TypeGuard

from google.cloud import ndb

from .._errors import InvalidArgument, quote
from .._ndb import models
from .._ndb.wire import Key, Partition, kind_of
from . import segments, zones
from .dates import DateRange, WeekStart
from .properties import TYPES, ModelProperty
from .slugs import slugify
from .zones import Zone

Role = Literal["value", "slug", "band", "ancestor", "year", "month", "day", "hour", "week"]

CALENDAR_NUMBERS = {
    "year": range(1, 10_000),
    "month": range(1, 13),
    "day": range(1, 32),
    "hour": range(24),
}
"""The values of each level of a `Month`, `Day` or `Hour`."""


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def plain_number(number: Any) -> float:
    """Convert a number, such as a `Decimal` or an `IntEnum`, to a built-in `int` or `float`."""
    is_large = isinstance(number, Decimal) and number.is_finite() and 15 <= number.adjusted() < 20
    if not (isinstance(number, int) or (is_large and number == int(number))):  # A float rounds it.
        return math.nan if isinstance(number, Decimal) and number.is_nan() else float(number)
    if abs(number) > sys.float_info.max:
        return math.inf if number > 0 else -math.inf
    return int(number)


def is_date(value: object) -> TypeGuard[date]:
    return isinstance(value, date) and not isinstance(value, datetime)


def band_of(value: float, edges: Sequence[float]) -> float:
    """The lower edge of the band that a number lies in."""
    if not is_number(value) or math.isnan(value):
        raise TypeError("it is not a number")
    passed = bisect.bisect_right(edges, value)
    return edges[passed - 1] if passed else -math.inf


def week_of(day: date, starts: WeekStart) -> datetime:
    """The stored value of a week's group: its first day, as NDB stores a date."""
    return datetime.combine(DateRange.around(day, "week", starts).first, time(), UTC)


def one_form(stored: Any, *, floats: bool) -> Any:
    """Give equal numbers the same type, so that 4 and 4.0 are one group. Other values stay.

    That type is `float` for a property of floats. Elsewhere it is `int`, within 64 bits.
    """
    if type(stored) not in (int, float) or stored % 1 != 0:
        return stored
    if not floats and -(2**63) <= stored < 2**63:
        return int(stored)
    return float(stored) if float(stored) == stored else stored


def compares_as_number(field: ModelProperty, value: object) -> bool:
    """Numbers compare with each other, whatever their type."""
    is_numeric = field.type in ("integer", "float", "any")
    return is_number(value) and is_numeric and not models.converts(field.prop)


class Incomplete(str):
    """A group's value as text that is not enough to identify the group, as when truncated.

    It carries the group's name segment, and compares by that. So two long values that were
    truncated to the same text still differ, and each has its own entry in a dict.
    """

    level: "Level"
    segment: str

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Incomplete):
            return self.segment == other.segment
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


@dataclass(frozen=True)
class Level:
    """One level of an aggregate's tree of groups. A `Day` has three: year, month and day."""

    name: str
    """The property, or for an `Ancestor`, the kind."""
    role: Role
    type: str
    """Text, integer, float, boolean, key, date, time, datetime, bytes, point or any."""
    repeated: bool = False
    zone: str = ""
    """For a time dimension: the name of its zone, or of the property that holds one."""
    edges: Sequence[float] = dataclasses.field(default_factory=list)
    week_starts: WeekStart = "monday"
    fixed_zone: Zone | None = None
    """For a time dimension, unless each entity has a zone of its own."""
    holds_integers: bool = False
    """For `Bands`: whether no value lies between two whole numbers."""
    overlaps: bool = False
    """Whether the same amount can be in several of its groups, so that they do not add up."""
    room: int = 0
    """How many bytes of a value fit in a name."""
    field: ModelProperty | None = dataclasses.field(default=None, compare=False, repr=False)
    """The model's own property, in a process that has it. It converts a reader's values."""

    @property
    def title(self) -> str:
        """Such as "status", "month of paid_at" or "band of price"."""
        return self.name if self.role in ("value", "ancestor") else f"{self.role} of {self.name}"

    @property
    def continues_a_date(self) -> bool:
        """Whether it divides the level above, as a month divides a year."""
        return self.role in ("month", "day", "hour")

    def today(self) -> date:
        """The date now in its zone, or in UTC if it has no one named zone."""
        zone = self.fixed_zone
        return datetime.now(zones.installed(zone) if zone and not zone.is_custom else UTC).date()

    def accept(self, value: Any) -> Any:
        """The stored value of the group that an entity with this value would be in."""
        if isinstance(value, Incomplete):
            if (value.level.role, value.level.room) != (self.role, self.room):
                raise self._refusal(value, "it is the cut value of another aggregate's group")
            return value
        if value is None and not self.continues_a_date:
            return None
        if numbers := CALENDAR_NUMBERS.get(self.role):
            if not (is_number(value) and isinstance(value, int) and value in numbers):
                also = ", or a date" if self.role == "year" else ""
                wanted = f"pass the {self.role} as an int from {numbers[0]} to {numbers[-1]}"
                raise self._refusal(value, wanted + also)
            return int(value)
        if self.role == "week":
            if not is_date(value):
                raise self._refusal(value, "pass any date of the week")
            return week_of(value, self.week_starts)
        if self.role == "band":
            return band_of(self.bound(value), self.edges)
        if self.role == "value" and compares_as_number(self._field, value):
            return self._number(value)
        stored = self._as_stored(value)
        if self.role == "ancestor" and kind_of(stored) != self.name:
            raise self._refusal(value, f"pass the key of a {self.name}")
        if self.role == "slug":
            return slugify(stored) or None
        return stored

    def bound(self, value: Any) -> Any:
        """The stored value for one end of a range, which need not have a group."""
        if self.role not in ("value", "band"):
            return self.accept(value)
        if self.role == "value" and not compares_as_number(self._field, value):
            return self._as_stored(value)
        if not is_number(value) or math.isnan(number := plain_number(value)):
            raise self._refusal(value, "it is not a number")
        return number

    def segment(self, stored: Any, home: Partition) -> str:
        if isinstance(stored, Incomplete):
            return stored.segment
        if self.role == "value":
            stored = one_form(stored, floats=self.type == "float")
        return segments.shorten(segments.spell(stored, home), self.room)

    def read(self, segment: str, home: Partition) -> Any:
        """The stored value of the group that has this segment."""
        text = segments.start_of_cut(segment)
        if text is None:
            stored = segments.read(segment, home)
            if self.role != "slug" or stored is None or slugify(stored) == stored:
                return stored
            text = stored
        incomplete = Incomplete(text)
        incomplete.level, incomplete.segment = dataclasses.replace(self, field=None), segment
        return incomplete

    def load(self, stored: Any) -> Any:
        """A stored value as the model's property would give it."""
        value = models.to_ndb_key(stored) if isinstance(stored, Key) else stored
        if self.role == "week" and isinstance(value, datetime):
            return value.date()
        if self.role != "value" or isinstance(value, ndb.Key | Incomplete | None):
            return value
        try:
            return models.to_loaded(self._field.prop, value)
        except Exception:  # An old value of another type still has its group.
            return value

    def _number(self, value: object) -> Any:
        """A number names the group of any equal one, so 4.0 is taken as 4 for an integer."""
        number = one_form(plain_number(value), floats=self.type == "float")
        try:
            return self._as_stored(number)
        except InvalidArgument:  # An old value of another type still has its group.
            return number

    def _as_stored(self, value: object) -> Any:
        """The property's validator may tidy a value, but not refuse it.

        A slug, the end of a range, or an older entity's value need not be one that could be put.
        """
        field = self._field
        if isinstance(value, list | tuple) and field.shape.repeated:
            raise self._refusal(value, "pass one value. For several, use get_many")
        try:
            stored = field.accept(value)
        except (InvalidArgument, AssertionError):
            stored = field.accept(value, validate=False)
        return next(iter(stored), None)

    @property
    def _field(self) -> ModelProperty:
        """Without the model, a plain property of the same type stands in."""
        if self.field is not None:
            return self.field
        options = {"tzinfo": UTC} if self.type == "datetime" else {}
        stand_in = ModelProperty(ndb.Model, TYPES[self.type](self.type, **options))
        stand_in.label = self.name
        return stand_in

    def _refusal(self, value: object, problem: str) -> InvalidArgument:
        return InvalidArgument(f"{self.name} has no group for {quote(value)}: {problem}.")
