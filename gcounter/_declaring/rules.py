"""One declaration, checked against its model: the counters that it puts an entity in."""

from collections.abc import Mapping
from typing import Any

from google.cloud import ndb

from .. import _seam
from .._errors import InvalidArgument, ModelTrackingError
from .._names import Actions
from .._wire import Entity, new_entity
from .behaviours import BEHAVIOURS, Parts
from .fields import Field
from .templates import DATE_CODES, Template

_SHAPELESS = (ndb.StructuredProperty, ndb.LocalStructuredProperty, ndb.PickleProperty)


class Rule:
    def __init__(
        self, field: Field, template: Template, behaviour: str, fields: Mapping[str, Field]
    ) -> None:
        self.field, self.template, self.behaviour = field, template, BEHAVIOURS[behaviour]
        self._check(behaviour)
        self.references = {name: self._resolve(name, fields) for name in template.references}
        self._placeholders = [(f"<{name}>", other) for name, other in self.references.items()]

    def count(self, entity: Entity, parts: Parts, into: Actions) -> None:
        """Note the entity's counters. Its rules share `parts`, so each <name> is read once."""
        for value in self.field.read(entity):
            own = self.behaviour.parts(self.field, value, entity)
            if own is None:
                continue
            parts.update(own)
            for placeholder, other in self._placeholders:
                if placeholder not in parts:
                    parts[placeholder] = _first_segment(other, other.read(entity), entity)
            for form in self.template.formats:
                name = form.format_map(parts)
                into[name] = into.get(name, 0) + value if self.behaviour.adds else 1

    def name(self, values: tuple[object, ...], arguments: dict[str, object]) -> str:
        """The counter for this property's value, if its name holds one, and the others' values."""
        period = None if "period" in self.references else arguments.pop("period", None)
        if len(values) != bool(self.template.codes) or arguments.keys() != self.references.keys():
            raise InvalidArgument(self._misuse(values, arguments))
        entity = new_entity()
        _seam.here().fill(entity.key.partition_id)
        parts = self._own_parts(values[0], entity) if values else {}
        for name, other in self.references.items():
            parts[f"<{name}>"] = _first_segment(other, other.accept(arguments[name]), entity)
        return self.template.formats[-1 if period is None else self._level(period)].format_map(
            parts
        )

    def _own_parts(self, value: object, entity: Entity) -> Parts:
        accepted = self.field.accept(value)
        parts = len(accepted) == 1 and self.behaviour.parts(self.field, accepted[0], entity)
        if not parts:
            raise InvalidArgument(f"{self.field.label} has no one counter for {value!r}.")
        return parts

    def _level(self, period: object) -> int:
        levels = {}
        for index, level in enumerate(self.template.levels):
            periods = [word for code, word in DATE_CODES.items() if code in level]
            levels.update(dict.fromkeys(periods[-1:], index))
        if not isinstance(period, str) or period not in levels:
            choices = " or ".join(map(repr, levels)) or "left out"
            raise InvalidArgument(f"For {self.template.text!r}, period must be {choices}.")
        return levels[period]

    def _misuse(self, values: tuple[object, ...], arguments: dict[str, object]) -> str:
        wanted = ["value"] * bool(self.template.codes) + [f"{n}=..." for n in self.references]
        given = ["value"] * len(values) + [f"{name}=..." for name in arguments]
        return (
            f"{self.field.label} counts {self.template.text!r}, "
            f"so it takes ({', '.join(wanted)}), not ({', '.join(given)})."
        )

    def _check(self, behaviour: str) -> None:
        unusable = [code for code in self.template.codes if code not in self.behaviour.codes]
        if not self.behaviour.references:
            unusable += [f"<{name}>" for name in self.template.references]
        if unusable:
            raise self._refusal(
                f"a {behaviour} cannot have {unusable[0]} in its counter_name. "
                f"Write a name like {self.behaviour.example!r}, or count a ComputedProperty"
            )
        if self.field.shape.repeated and not self.behaviour.repeats:
            raise self._refusal(
                f"a counted {behaviour} cannot be repeated. "
                "Count a ComputedProperty that turns the list into one value"
            )

    def _resolve(self, name: str, fields: Mapping[str, Field]) -> Field:
        other = fields.get(name)
        if other is self.field:
            problem = "is this property itself. Use a % code for its own value"
        elif other is None:
            choices = ", ".join(f"<{n}>" for n, field in fields.items() if field is not self.field)
            problem = f"is not a property of the model. Use one of: {choices or 'it has no other'}"
        elif other.shape.repeated:
            problem = "is repeated. Put the counter on that property, or use a ComputedProperty"
        elif other.shape.compressed or isinstance(other.prop, _SHAPELESS):
            problem = "is structured, pickled or compressed. Use a ComputedProperty that reads it"
        else:
            return other
        raise self._refusal(f"<{name}> {problem}")

    def _refusal(self, problem: str) -> ModelTrackingError:
        return ModelTrackingError(f"{self.field.label}: {problem}.")


def _first_segment(field: Field, values: list[Any], entity: Entity) -> str:
    return field.segment(values[0], entity) if values else ""
