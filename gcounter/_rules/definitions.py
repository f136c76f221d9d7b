"""An aggregate as plain data: enough to read and to show it, with or without its model."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .._names import AGGREGATES
from . import functions
from .levels import Level
from .slugs import escape

Function = Literal["count", "sum", "average"]


@dataclass(frozen=True)
class Definition:
    """What an aggregate counts, and by what."""

    name: str
    function: Function
    model: str
    of: str | None
    places: int | None
    where: Sequence[str]
    """Each condition as text, such as `price > 0`."""
    levels: Sequence[Level]
    fingerprint: str
    """Differs between two declarations whenever their results could."""

    @property
    def title(self) -> str:
        """Such as "Sum of Order.price where status = 'paid'"."""
        subject = f"{self.model}.{self.of}" if self.of else self.model
        condition = f" where {' and '.join(self.where)}" if self.where else ""
        return f"{self.function.capitalize()} of {subject}{condition}"

    @functools.cached_property
    def top(self) -> str:
        """The name that all its counters lie under. Two versions never share a row."""
        return f"{AGGREGATES}:{escape(self.name)}@{self.fingerprint}"

    @functools.cached_property
    def trees(self) -> list[str]:
        """The top counter of each tree of groups. An average has one for sums, one for counts."""
        if self.function == "average":
            return [f"{self.top}:sum", f"{self.top}:count"]
        return [self.top]

    def result(self, values: Sequence[int]) -> Any:
        """A group's result, from its counter in each tree."""
        if self.function == "average":
            return functions.average(values[0], values[1], self.places)
        return functions.total(values[0], self.places)

    def as_json(self) -> dict[str, Any]:
        data = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return data | {"levels": [level.as_json() for level in self.levels]}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Definition":
        fields: dict[str, Any] = data | {"levels": [Level(**level) for level in data["levels"]]}
        return cls(**fields)
