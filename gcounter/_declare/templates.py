"""A tracked property's `counter_name`: checking it against its model, and naming its counters."""

import functools
import re
from collections.abc import Callable, Mapping
from datetime import date, tzinfo
from typing import Any, Literal

from google.cloud import ndb

from .._errors import InvalidArgument, ModelTrackingError
from .._ndb import contexts, models
from .._ndb.wire import Entity
from .._rules import zones
from .._rules.behaviours import DATE, Behaviour
from .._rules.declarations import TemplateDeclaration
from .._rules.fields import Field
from .._rules.properties import ModelProperty
from .._rules.rules import Segments
from .._rules.spelling import Placeholder, Speller
from .._rules.templates import DATE_CODES, VALUE, Template
from .._rules.views import View
from .._rules.zones import Zone

_SHAPELESS = (ndb.StructuredProperty, ndb.LocalStructuredProperty, ndb.PickleProperty)

_SPELLINGS = {
    ndb.KeyProperty: ".+[.=].+",
    ndb.BooleanProperty: "true|false|True|False",
    ndb.IntegerProperty: "-?[0-9]+",
    ndb.DateTimeProperty: "[0-9]+-[0-9]+-[0-9]+",
}
"""A pattern for every segment that a property of each type can give."""


class BoundTemplate:
    """The template of one tracked property, on one model class."""

    def __init__(
        self,
        own: ModelProperty,
        template: Template,
        behaviour: Behaviour,
        properties: Mapping[str, ModelProperty],
    ) -> None:
        self.own, self.template, self.behaviour, self.label = own, template, behaviour, own.label
        self._check()
        self.references = {name: self._resolve(name, properties) for name in template.references}
        self.unsealed = TemplateDeclaration(
            kind=models.kind_of(own.model),
            model=models.class_name(own.model),
            is_subclass=models.is_polymodel_subclass(own.model),
            name=template.text,
            behaviour=behaviour.name,
            own=_placeholder(own),
            references=tuple(map(_placeholder, self.references.values())),
        )
        """Its declaration, still without the fingerprint, which depends on other templates too."""

    def reads_the_same_as(self, other: "BoundTemplate") -> bool:
        """Whether both templates read the same property objects, also for each `<name>`."""
        return self._identities() == other._identities()

    def _identities(self) -> list[int]:
        return [id(each.prop) for each in (self.own, *self.references.values())]

    def name(self, values: tuple[object, ...], arguments: dict[str, object]) -> str:
        """The counter name for some values.

        `values` has the property's own value, if the template has a `%` code. `arguments` has a
        value for each `<name>`, and for a date, optionally the `period`.
        """
        period = None if "period" in self.references else arguments.pop("period", None)
        values_wanted = 1 if self.template.codes else 0
        if len(values) != values_wanted or arguments.keys() != self.references.keys():
            raise InvalidArgument(self._misuse(values, arguments))
        groups: list[Segments] = [
            tuple(self._spell(other, arguments[name])[:1]) or ("",)
            for name, other in self.references.items()
        ]
        groups += map(self._own_group, values)
        return self.template.names(groups)[-1 if period is None else self._level(period)]

    def check_apart_from(self, other: "BoundTemplate") -> None:
        """Raise if one template sums, the other counts, and both can give the same name."""
        if (
            (self.behaviour.amount is None) != (other.behaviour.amount is None)
            and self.template.text != other.template.text
            and self.template.may_overlap(other.template, self._can_spell, other._can_spell)
        ):
            raise self._refusal(
                f"{self.template.text!r} can give the same name as {other.template.text!r} of "
                f"{other.label}, which would mix a sum with a count. "
                "Start one of them with a word of its own"
            )

    def _can_spell(self, placeholder: str, text: str) -> bool:
        """Whether some value that a placeholder's property accepts has this segment."""
        read = self.own if placeholder == VALUE else self.references.get(placeholder[1:-1])
        if not (read and text) or callable(read.slug):
            return True
        field, speller = self._spellers[read]
        if (choices := read.shape.choices) and all(isinstance(choice, str) for choice in choices):
            return any(speller.text(field, choice) == text for choice in choices)
        for property_type, pattern in _SPELLINGS.items():
            if isinstance(read.prop, property_type):
                return bool(re.fullmatch(pattern, text))
        return isinstance(read.prop, ndb.GenericProperty) or speller.text(field, text) == text

    @functools.cached_property
    def _spellers(self) -> dict[ModelProperty, tuple[Field, Speller]]:
        """The field and the `Speller` of each property that the template reads.

        The spellers call this class's own slug functions, even if a later class has replaced it in
        NDB's registry.
        """
        rules = zones.unpack(zones.pack(self.unsealed))
        placeholders = (self.unsealed.own, *self.unsealed.references)
        spellers = {}
        for read, each in zip((self.own, *self.references.values()), placeholders, strict=True):
            zone = rules.resolve(each.zone) if rules.has(each.zone.name) else read.zone
            spellers[read] = each.field, Speller(read.slug, _constant(zone), each.is_time_of_day)
        return spellers

    def _spell(self, read: ModelProperty, value: object, *, as_date: bool = False) -> list[Any]:
        """The name segments that a save would give to a value that a reader has passed.

        A plain `date` means that day, with no conversion between time zones.
        """
        accepted = [value] if type(value) is date and read.may_hold_dates else read.accept(value)
        field, speller = self._spellers[read]
        convert = speller.date_segments if as_date else speller.segment
        view = View(Entity(key=contexts.current_partition().key("Any", "any")), [])
        try:
            return [convert(field, each, view) for each in accepted]
        except Exception as error:
            message = f"{read.label} has no one counter for {value!r}: {error}"
            raise InvalidArgument(message) from error

    def _own_group(self, value: object) -> Segments:
        if self.behaviour is DATE:
            groups: list[Segments] = self._spell(self.own, value, as_date=True)
        else:
            groups = [(text,) for text in self._spell(self.own, value)]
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
        wanted = [f"{name}=..." for name in self.references]
        if self.template.codes:
            wanted.insert(0, "value")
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
        if self.own.shape.repeated and not behaviour.groups:
            raise self._refusal(
                f"a counted {behaviour.name} cannot be repeated. "
                "Use NDB's property, and declare an aggregate of it"
            )

    def _resolve(self, name: str, properties: Mapping[str, ModelProperty]) -> ModelProperty:
        other = properties.get(name)
        if other is self.own:
            problem = "is this property itself. Use a % code for its own value"
        elif other is None:
            choices = ", ".join(f"<{n}>" for n, each in properties.items() if each is not self.own)
            problem = f"is not a property of the model. Use one of: {choices or 'it has no other'}"
        elif other.shape.repeated:
            problem = "is repeated. Put the counter on that property, or declare an aggregate"
        elif other.shape.compressed or isinstance(other.prop, _SHAPELESS):
            problem = "is structured, pickled or compressed. Use a ComputedProperty that reads it"
        else:
            return other
        raise self._refusal(f"<{name}> {problem}")

    def _refusal(self, problem: str) -> ModelTrackingError:
        return ModelTrackingError(f"{self.label}: {problem}.")


def _placeholder(read: ModelProperty) -> Placeholder:
    slug: bool | Literal["function"] = "function" if callable(read.slug) else read.slug
    return Placeholder(read.as_field(), slug, Zone.of(read.zone), read.type == "time")


def _constant(zone: tzinfo) -> Callable[[], tzinfo]:
    return lambda: zone
