"""A tracked property and its `counter_name`, checked against its model and made into a rule."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from google.cloud import ndb

from .._errors import InvalidArgument, ModelTrackingError
from .._ndb import contexts
from .._ndb.wire import Entity
from . import spelling
from .behaviours import DATE, Behaviour, Referenced
from .fields import Field
from .fingerprints import fingerprint
from .rules import Condition, Declared, Measure, Rule, Segments
from .templates import DATE_CODES, VALUE, Template
from .views import Converter, View

_SHAPELESS = (ndb.StructuredProperty, ndb.LocalStructuredProperty, ndb.PickleProperty)


class Shorthand(Rule):
    """The rule of one tracked property. Its dimensions are each `<name>`, then its own value."""

    def __init__(
        self, field: Field, template: Template, behaviour: Behaviour, fields: Mapping[str, Field]
    ) -> None:
        self.field, self.template, self.behaviour = field, template, behaviour
        self._check()
        self.references = {name: self._resolve(name, fields) for name in template.references}
        own = [behaviour.dimension(field)] if behaviour.dimension else []
        super().__init__(
            field.label,
            template,
            Declared(template.text, field.shape.stored_name, self._fingerprint()),
            conditions=[Condition(field, behaviour.test)] if behaviour.test else [],
            dimensions=[*map(Referenced, self.references.values()), *own],
            measure=Measure(field, behaviour.amount) if behaviour.amount else None,
        )

    def name(self, values: tuple[object, ...], arguments: dict[str, object]) -> str:
        """The counter for this property's value, if its name holds one, and the others' values."""
        period = None if "period" in self.references else arguments.pop("period", None)
        if len(values) != bool(self.template.codes) or arguments.keys() != self.references.keys():
            raise InvalidArgument(self._misuse(values, arguments))
        groups: list[Segments] = [
            tuple(_spell(other, arguments[name], spelling.segment)[:1]) or ("",)
            for name, other in self.references.items()
        ]
        groups += map(self._own_group, values)
        return self.template.names(groups)[-1 if period is None else self._level(period)]

    def check_apart_from(self, other: "Shorthand") -> None:
        """Refuse a sum and a count that users' values could bring into one counter."""
        if (
            (self.measure is None) != (other.measure is None)
            and self.template.text != other.template.text
            and self.template.may_overlap(other.template, self._can_spell, other._can_spell)
        ):
            raise self._refusal(
                f"{self.template.text!r} can give the same name as {other.template.text!r} of "
                f"{other.label}, which would mix a sum with a count. "
                "Start one of them with a word of its own"
            )

    def _fingerprint(self) -> str:
        """It cannot see into a slug function, only that there is one."""
        fields = [self.field, *self.references.values()]
        slugs = ["function" if callable(field.slug) else field.slug for field in fields]
        return fingerprint(self.behaviour.name, fields, [field.zone for field in fields], slugs)

    def _can_spell(self, placeholder: str, text: str) -> bool:
        field = self.field if placeholder == VALUE else self.references.get(placeholder[1:-1])
        return not (field and text) or spelling.can_spell(field, text)

    def _own_group(self, value: object) -> Segments:
        if self.behaviour is DATE:
            groups: list[Segments] = list(_spell(self.field, value, spelling.date_segments))
        else:
            groups = [(text,) for text in _spell(self.field, value, spelling.segment)]
        if len(groups) != 1 or not all(groups[0]):
            raise InvalidArgument(f"{self.label} has no one counter for {value!r}.")
        return groups[0]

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
            f"{self.label} counts {self.template.text!r}, "
            f"so it takes ({', '.join(wanted)}), not ({', '.join(given)})."
        )

    def _check(self) -> None:
        behaviour = self.behaviour
        unusable = [code for code in self.template.codes if code not in behaviour.codes]
        if behaviour.test:
            unusable += [f"<{name}>" for name in self.template.references]
        if unusable:
            raise self._refusal(
                f"a {behaviour.name} cannot have {unusable[0]} in its counter_name. "
                f"Write a name like {behaviour.example!r}, or declare an aggregate"
            )
        if self.field.shape.repeated and not behaviour.dimension:
            raise self._refusal(
                f"a counted {behaviour.name} cannot be repeated. "
                "Use NDB's property, and declare an aggregate of it"
            )

    def _resolve(self, name: str, fields: Mapping[str, Field]) -> Field:
        other = fields.get(name)
        if other is self.field:
            problem = "is this property itself. Use a % code for its own value"
        elif other is None:
            choices = ", ".join(f"<{n}>" for n, field in fields.items() if field is not self.field)
            problem = f"is not a property of the model. Use one of: {choices or 'it has no other'}"
        elif other.shape.repeated:
            problem = "is repeated. Put the counter on that property, or declare an aggregate"
        elif other.shape.compressed or isinstance(other.prop, _SHAPELESS):
            problem = "is structured, pickled or compressed. Use a ComputedProperty that reads it"
        else:
            return other
        raise self._refusal(f"<{name}> {problem}")

    def _refusal(self, problem: str) -> ModelTrackingError:
        return ModelTrackingError(f"{self.field.label}: {problem}.")


def _spell(field: Field, value: object, converter: Converter[Any]) -> list[Any]:
    """What a save would make of a value that a reader asks about. A plain date is that day."""
    accepted = [value] if type(value) is date and field.may_hold_dates else field.accept(value)
    view = View(Entity(key=contexts.current_partition().key("Any", "any")), [])
    try:
        return [converter(field, each, view) for each in accepted]
    except Exception as error:
        raise InvalidArgument(f"{field.label} has no one counter for {value!r}: {error}") from error
