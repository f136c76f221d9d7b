"""An entity as a rule reads it. A value that cannot be counted is noted, and reads as unset."""

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from google.api_core.exceptions import GoogleAPIError

from .._errors import Contention
from .._ndb.wire import Entity, Partition
from .fields import Field

T = TypeVar("T")

Converter = Callable[[Field, Any, "View"], T]
"""Makes something of one value, such as a segment of a name. It raises if it cannot."""

NOT_ABOUT_THE_VALUE = (GoogleAPIError, Contention, MemoryError)
"""A function of the user's may read from Datastore. If that fails, so must the save."""


class Problem(NamedTuple):
    """Why a value of an entity cannot be counted."""

    label: str
    value: object
    error: Exception

    def __str__(self) -> str:
        value = "" if self.value is None else f" {reprlib.repr(self.value)}"
        return f"{self.label} cannot count its value{value} ({self.error!r})"


class View:
    """An entity, with one item chosen from each list of structured values that a rule reads."""

    __slots__ = ("_converted", "chosen", "entity", "problems")

    def __init__(self, entity: Entity, problems: list[Problem]) -> None:
        self.entity, self.problems = entity, problems
        self.chosen: dict[Field, Entity | None] = {}
        self._converted: dict[tuple[Field, Converter[Any]], list[Any]] = {}

    @property
    def home(self) -> Partition:
        return Partition.of(self.entity.key)

    def choose(self, chosen: dict[Field, Entity | None]) -> "View":
        view = View(self.entity, self.problems)
        view.chosen = chosen
        return view

    def convert(self, field: Field, converter: Converter[T]) -> list[T]:
        """What `converter` makes of each value of a field. Rules that ask alike share the work."""
        converted = self._converted.get((field, converter))
        if converted is None:
            converted = self._converted[field, converter] = []
            for value in self._read(field, field.read):
                try:
                    converted.append(converter(field, value, self))
                except Exception as error:
                    self._note(field, value, error)
        return converted

    def items(self, structured: Field) -> list[Entity]:
        """The values of a structured property."""
        return self._read(structured, structured.read_structured)

    def _read(self, field: Field, read: Callable[[Entity], list[T]]) -> list[T]:
        holding: Entity | None
        if field.holder is None:
            holding = self.entity
        elif field.holder in self.chosen:
            holding = self.chosen[field.holder]
        else:
            holding = next(iter(self.items(field.holder)), None)
        try:
            return [] if holding is None else read(holding)
        except Exception as error:  # A computed property's function, on an older entity.
            self._note(field, None, error)
            return []

    def _note(self, field: Field, value: object, error: Exception) -> None:
        if isinstance(error, NOT_ABOUT_THE_VALUE):
            raise error
        self.problems.append(Problem(field.label, value, error))
