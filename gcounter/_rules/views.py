"""An entity as a rule reads it. A value that cannot be counted is noted, and reads as unset."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from google.api_core.exceptions import GoogleAPIError

from .._errors import Contention, quote
from .._ndb import models
from .._ndb.wire import Entity, Partition
from . import code
from .fields import Field

T = TypeVar("T")

Converter = Callable[[Field, Any, "View"], T]
"""Converts one value, for example to a name segment. It raises if the value is unusable."""

Choice = dict[tuple[str, ...], int]
"""The position of one item in each of some lists, by the list's stored path."""

NOT_ABOUT_THE_VALUE = (GoogleAPIError, Contention, MemoryError, code.MissingCode)
"""Errors that are not the value's fault, as when a user's function fails to read Datastore."""


class Problem(NamedTuple):
    """Why a value of an entity cannot be counted."""

    label: str
    value: object
    error: Exception
    occurrence: int = 1
    """Which one it is, where each repeat of the value is a problem of its own."""

    def __str__(self) -> str:
        value = "" if self.value is None else f" {quote(self.value)}"
        return f"{self.label} cannot count its value{value} ({self.error!r})"


class View:
    """An entity, with one item chosen from each list of structured values that a rule reads."""

    __slots__ = ("_converted", "_items", "chosen", "entity", "problems")

    def __init__(self, entity: Entity, problems: list[Problem]) -> None:
        self.entity, self.problems = entity, problems
        self.chosen: Choice = {}
        self._converted: dict[tuple[Field, Converter[Any]], list[Any]] = {}
        self._items: dict[Field, list[Entity]] = {}

    @property
    def home(self) -> Partition:
        return Partition.of(self.entity.key)

    def choose(self, chosen: Choice) -> "View":
        view = View(self.entity, self.problems)
        view.chosen, view._items = chosen, self._items
        return view

    def convert(self, field: Field, converter: Converter[T]) -> list[T]:
        """Apply `converter` to each value of a field. The result is cached for other rules."""
        converted = self._converted.get((field, converter))
        if converted is None:
            converted = []
            for value in self.values(field):
                try:
                    converted.append(converter(field, value, self))
                except Exception as error:
                    self._note(field, value, error)
            self._converted[field, converter] = converted
        return converted

    def items(self, structured: Field) -> list[Entity]:
        """The values of a structured property."""
        items = self._items.get(structured)
        if items is None:
            holding = self.holding(structured)
            try:
                items = [] if holding is None else structured.read_structured(holding)
            except Exception as error:  # The stored bytes are not a serialized entity.
                self._note(structured, None, error)
                items = []
            # Inside a list, the items depend on the view, so they cannot be cached.
            if not structured.lists:
                self._items[structured] = items
        return items

    def holding(self, field: Field) -> Entity | None:
        """The entity or structured value that a field lies in. None if that value is unset."""
        if field.holder is None:
            return self.entity
        items, position = self.items(field.holder), self.chosen.get(field.holder.path, 0)
        return items[position] if position < len(items) else None

    def values(self, field: Field) -> list[Any]:
        """The values of a field that are set."""
        holding = self.entity if field.holder is None else self.holding(field)
        if holding is None:
            return []
        try:
            values = field.read(holding)
            return self._compute(field, holding) if values is None else values
        except Exception as error:
            self._note(field, None, error)
            return []

    def _compute(self, field: Field, holding: Entity) -> list[Any]:
        """Run a computed property's function, for an entity that was stored without its value."""
        computed = code.computed_property(self.entity, field)
        return computed.read_instance(models.load(holding, computed.model))

    def _note(self, field: Field, value: object, error: Exception) -> None:
        if isinstance(error, NOT_ABOUT_THE_VALUE):
            raise error
        self.problems.append(Problem(field.label, value, error))
