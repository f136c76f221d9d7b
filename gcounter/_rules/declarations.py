"""A declaration: one tracked property or aggregate of one model class, as plain data.

A declaration holds everything that decides a count, so any process can count by it, with or without
the model. Functions and custom time zones cannot be stored as data, so `needs` lists them by name.
"""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import msgspec

from .._errors import ModelTrackingError
from .._names import AGGREGATES, MAX_NAME_BYTES
from . import code, segments, zones
from .behaviours import BEHAVIOURS, Behaviour, BehaviourName, Groups, referenced_value
from .code import Environment
from .conditions import Condition
from .definitions import AggregateFamily, Definition
from .dimensions import AnyDimension
from .fields import Data, Field
from .functions import FunctionName
from .rules import Family, Grouping, Measure, Rule, Test
from .spelling import Placeholder, speller_of
from .templates import Template
from .zones import Zone

MAX_GROUPS = 5000
"""The most groups of one aggregate that one entity may be in, counting every level."""
MAX_AGGREGATE_NAME_BYTES = 80

Counted = Literal["stored", "stored and deleted", "events"]

_TOP_BYTES = len(AGGREGATES) + MAX_AGGREGATE_NAME_BYTES + len(":@123456789abc:count")


class Declaration(Data, frozen=True, kw_only=True, tag_field="is"):
    """What templates and aggregates have in common."""

    is_aggregate: ClassVar[bool]

    kind: str
    model: str
    """The class's name in NDB's registry, which is its kind unless it is a `PolyModel`."""
    is_subclass: bool = False
    """Whether it counts only the `PolyModel` entities that were stored with `model` as a class."""
    name: str
    """The template's text, or the aggregate's name."""
    fingerprint: str = ""
    """A hash of everything that decides the declaration's counts. `sealed` fills it in."""
    counts: Counted = "stored"
    """Which entities it counts. Only an aggregate can count deleted entities or events."""

    def encode(self) -> bytes:
        """JSON, for `decode`."""
        return msgspec.json.encode(self)

    @functools.cached_property
    def id(self) -> str:
        return hash_of(self.kind, self.model, self.name, self.fingerprint)

    @property
    def is_permanent(self) -> bool:
        """Whether its counters cannot be rebuilt from the stored entities."""
        return self.counts != "stored"

    # Its counters

    @property
    def family(self) -> Family:
        raise NotImplementedError

    @property
    def definition(self) -> Definition | None:
        """For an aggregate, all that a reader needs."""
        return None

    @property
    def rows(self) -> str:
        """The version suffix in an aggregate's counter names, which all start with `name@rows`."""
        return self.fingerprint

    def at(self, rows: str) -> Self:
        """The same declaration with other `rows`. A template's names do not depend on them."""
        return self

    def compile(self, environment: Environment) -> list[Rule]:
        raise NotImplementedError

    # What it reads

    @property
    def fields(self) -> Sequence[Field]:
        raise NotImplementedError

    @property
    def source(self) -> str:
        """The stored name of a template's own property. An aggregate has none."""
        return ""

    @functools.cached_property
    def stored_names(self) -> tuple[str, ...]:
        """The top-level properties that it reads. `lines` may be stored as `lines.sku`."""
        return tuple(sorted({field.path[0] for field in self.fields}))

    @functools.cached_property
    def reads_computed(self) -> bool:
        return any(field.is_computed for field in self.fields)

    @functools.cached_property
    def zones(self) -> tuple[str, ...]:
        """The names of the zones whose rules it needs, or only `zones.ALL`."""
        used = self._zones_used()
        if any(isinstance(each, Field) for each in used):
            return (zones.ALL,)
        return tuple(sorted({z.name for z in used if isinstance(z, Zone) and z.needs_rules}))

    @functools.cached_property
    def needs(self) -> tuple[str, ...]:
        """The names of the code that it needs, such as "the slug function of Member.plan"."""
        model, used = self.model, self._zones_used()
        needs = {
            *(code.computed_need(model, field.path) for field in self.fields if field.is_computed),
            *(code.slug_need(model, field.path) for field in self._fields_with_slug_functions()),
            *(code.zone_need(model, z) for z in used if isinstance(z, Zone) and z.is_custom),
        }
        return tuple(sorted(needs))

    def _zones_used(self) -> Sequence[Zone | Field]:
        raise NotImplementedError

    def _fields_with_slug_functions(self) -> Sequence[Field]:
        return []


class TemplateDeclaration(Declaration, frozen=True, kw_only=True, tag="template"):
    """A tracked property and its `counter_name`."""

    is_aggregate = False

    behaviour: BehaviourName
    own: Placeholder
    """The tracked property itself."""
    references: tuple[Placeholder, ...] = ()
    """One for each `<name>`, in the template's order."""

    def sealed(self, overlapping: Sequence["TemplateDeclaration"] = ()) -> Self:
        """Return a copy with the fingerprint filled in.

        The fingerprint also covers the `overlapping` templates: the class's others that can produce
        the same counter names. An entity counts only once in each counter, so they affect this
        template's counts too.
        """
        others = sorted(hash_of(other.name, other._facts()) for other in overlapping)
        return msgspec.structs.replace(self, fingerprint=hash_of(self._facts(), others))

    def _facts(self) -> object:
        return _deciding([self.is_subclass, self.behaviour, self.own, self.references])

    @functools.cached_property
    def family(self) -> Template:
        return Template(self.name)

    @functools.cached_property
    def fields(self) -> Sequence[Field]:
        return [each.field for each in (self.own, *self.references)]

    @property
    def source(self) -> str:
        return self.own.field.name

    def compile(self, environment: Environment) -> list[Rule]:
        def grouping(placeholder: Placeholder, groups: Groups) -> Grouping:
            field, speller = placeholder.field, speller_of(placeholder, environment)
            return Grouping(
                [field], functools.partial(groups, field, speller), placeholder.can_fail
            )

        field, behaviour = self.own.field, self._behaviour
        groupings = [grouping(each, referenced_value) for each in self.references]
        if behaviour.groups:
            groupings.append(grouping(self.own, behaviour.groups))
        rule = Rule(
            field.label,
            self.family.names,
            tests=[Test(field, behaviour.test)] if behaviour.test else [],
            groupings=groupings,
            measure=Measure(field, behaviour.amount) if behaviour.amount else None,
        )
        return [rule]

    @property
    def _behaviour(self) -> Behaviour:
        return BEHAVIOURS[self.behaviour]

    @property
    def _spelled(self) -> Sequence[Placeholder]:
        return (self.own, *self.references) if self._behaviour.groups else self.references

    def _zones_used(self) -> Sequence[Zone | Field]:
        return [each.zone for each in self._spelled]

    def _fields_with_slug_functions(self) -> Sequence[Field]:
        return [each.field for each in self._spelled if each.slug == "function"]


class AggregateDeclaration(Declaration, frozen=True, kw_only=True, tag="aggregate"):
    """A `Count`, `Sum` or `Average` on one model class."""

    is_aggregate = True

    owner: tuple[str, str]
    """The kind and name of the class that declares the aggregate. Subclasses share its counters."""
    function: FunctionName
    of: Field | None = None
    places: int | None = None
    conditions: tuple[Condition, ...] = ()
    where: tuple[str, ...] = ()
    """The conditions as a person would write them."""
    dimensions: tuple[AnyDimension, ...] = ()
    other_rows: str = ""
    """The value of `rows` if that is not the fingerprint, as after an upgrade. `at` sets it."""
    has_zero_marks: bool = True
    """False while it shares its rows with a running 2.0.0, which does not know `ZERO_MARK`."""

    def sealed(self) -> Self:
        """Return a copy with the fingerprint filled in."""
        conditions = sorted(hash_of(_deciding(each)) for each in self.conditions)
        facts = [self.owner, self.function, self.of, self.places, conditions, self.dimensions]
        counts = [self.counts] if self.is_permanent else []
        return msgspec.structs.replace(self, fingerprint=hash_of(_deciding([*facts, *counts])))

    @property
    def rows(self) -> str:
        return self.other_rows or self.fingerprint

    def at(self, rows: str) -> Self:
        if rows == self.rows:
            return self
        return msgspec.structs.replace(self, other_rows="" if rows == self.fingerprint else rows)

    @functools.cached_property
    def family(self) -> AggregateFamily:
        return AggregateFamily(self.definition)

    @functools.cached_property
    def definition(self) -> Definition:
        room = self._room_for_a_value()
        levels = [
            dataclasses.replace(level, room=room, overlaps=self._overlaps(dimension))
            for dimension in self.dimensions
            for level in dimension.levels
        ]
        return Definition(
            name=self.name,
            function=self.function,
            model=self.owner[1],
            of=self.of.attribute if self.of else None,
            places=self.places,
            where=list(self.where),
            levels=levels,
            fingerprint=self.fingerprint,
            rows=self.rows,
        )

    @functools.cached_property
    def fields(self) -> Sequence[Field]:
        return [
            *(condition.field for condition in self.conditions),
            *(field for dimension in self.dimensions for field in dimension.fields),
            *([self.of] if self.of else []),
        ]

    @property
    def needs_zero_marks(self) -> bool:
        return self.definition.aggregator.marks_zeros and bool(self.dimensions)

    def compile(self, environment: Environment) -> list[Rule]:
        tests = [condition.compile() for condition in self.conditions]
        groupings = [dimension.compile(environment) for dimension in self.dimensions]
        measures = self.definition.aggregator.measures(self.of, self.places)
        return [
            Rule(
                f"{self.model}.{self.name}",
                functools.partial(self.family.names, tree),
                tests=tests,
                groupings=groupings,
                measure=measure,
                max_groups=MAX_GROUPS,
                marks_zeros=self.needs_zero_marks and self.has_zero_marks,
            )
            for tree, measure in zip(self.definition.trees, measures, strict=True)
        ]

    def _zones_used(self) -> Sequence[Zone | Field]:
        return [zone for dimension in self.dimensions for zone in dimension.zones]

    def _overlaps(self, dimension: AnyDimension) -> bool:
        """Whether one amount can be counted in several groups of a dimension.

        That happens if the dimension reads a repeated property, other than the list that holds the
        amount. For example, a sum of `lines.price` by `lines.sku` puts each price in just one
        group.
        """
        own_lists = {each.path for each in self.of.lists} if self.of else set()
        steps = (step for field in dimension.fields for step in field.steps)
        return any(step.repeated and step.path not in own_lists for step in steps)

    def _room_for_a_value(self) -> int:
        """Divide the bytes of a counter's name among the dimensions whose values can be long."""
        sizes = [dimension.name_bytes for dimension in self.dimensions]
        share = (MAX_NAME_BYTES - _TOP_BYTES - sum(sizes)) // max(sizes.count(0), 1)
        return share - len(":") - segments.CUT_BYTES


@functools.lru_cache(maxsize=4096)
def decode(data: bytes) -> Declaration | None:
    """The declaration that `encode` was called on. None if this release cannot understand it."""
    try:
        declaration = _DECODER.decode(data)
        declaration.family  # noqa: B018 (A later release's template may have a new % code.)
    except (msgspec.DecodeError, UnicodeDecodeError, ModelTrackingError):
        return None
    return declaration


_DECODER: msgspec.json.Decoder[TemplateDeclaration | AggregateDeclaration] = msgspec.json.Decoder(
    TemplateDeclaration | AggregateDeclaration
)


def hash_of(*facts: object) -> str:
    """A short hash of JSON data, which is the same on every machine. Such hashes are stored."""
    text = json.dumps(facts, sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def _deciding(data: Any) -> Any:
    """Parts of a declaration as JSON data, without `label` and `type`, which affect no count."""
    data = msgspec.to_builtins(data)
    if isinstance(data, dict):
        return {key: _deciding(each) for key, each in data.items() if key not in ("label", "type")}
    return [_deciding(each) for each in data] if isinstance(data, list | tuple) else data
