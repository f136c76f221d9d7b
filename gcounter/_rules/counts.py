"""Computing which counters an entity is in. Saves, deletes and scans all use `Rules`."""

import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .._names import Actions
from .._ndb import wire
from .._ndb.wire import Entity
from .code import Environment, MissingCode
from .declarations import Declaration
from .fields import classes_of
from .rules import Rule, Shares
from .subtrees import may_overlap
from .views import Problem, View
from .zones import unpack

log = logging.getLogger("gcounter.count")

_MEMO_BYTES = 3 * 2**20
"""The approximate size limit of each `_Memo`. A scan has one for each group of declarations."""
_MEMO_ENTRY_BYTES = 50


class Compiled(NamedTuple):
    """A declaration, ready to count by."""

    declaration: Declaration
    rules: Sequence[Rule] | None
    """None if the time zone data that the declaration needs is missing."""


@functools.lru_cache(maxsize=4096)
def compiled(declaration: Declaration, packed_zones: bytes) -> Compiled:
    zone_rules = unpack(packed_zones)
    if not all(map(zone_rules.has, declaration.zones)):
        return Compiled(declaration, None)
    environment = Environment(declaration.kind, declaration.model, zone_rules)
    return Compiled(declaration, declaration.compile(environment))


def applying_to(declarations: Sequence[Declaration], classes: Sequence[str]) -> list[Declaration]:
    """Filter one kind's declarations to those that count an entity of these `PolyModel` classes.

    If a subclass declares its base's template again on the same property, only its version counts.
    """
    depths = {name: depth for depth, name in enumerate(classes, 1)}

    def depth(declaration: Declaration) -> int:
        return depths[declaration.model] if declaration.is_subclass else 0

    found = [each for each in declarations if not each.is_subclass or each.model in depths]
    deepest = {(each.name, each.source): depth(each) for each in sorted(found, key=depth)}
    return [d for d in found if d.is_aggregate or depth(d) == deepest[d.name, d.source]]


class Rules:
    """Counts entities by some declarations. It is cheap to make: compiling is shared."""

    def __init__(self, declarations: Sequence[Declaration], zones: Mapping[str, bytes]) -> None:
        """`zones` has the packed zone rules of each declaration that needs any, by its id."""
        self._declarations, self._zones = declarations, zones
        self.kinds = frozenset(each.kind for each in declarations)
        self._subclasses = {(each.kind, each.model) for each in declarations if each.is_subclass}
        self._by_class: dict[tuple[tuple[str, ...], bool], list[Compiled]] = {}

    def counts(
        self,
        entity: Entity | None,
        missed: set[str],
        problems: list[Problem] | None = None,
        *,
        is_event: bool = False,
    ) -> Actions:
        """The weight of a stored entity, or of an event, in each counter that it is in.

        A declaration that this process lacks the code or the zone rules for adds nothing, and its
        id is added to `missed`. A value that cannot be counted counts as unset, so that one old
        entity blocks nothing. It is added to `problems`, or logged if there is no such list.
        """
        if entity is None:
            return {}
        found = [] if problems is None else problems
        declarations = self.compiled_for(self.class_of(entity), is_event=is_event)
        weights = _weigh(declarations, entity, missed, found)
        if problems is None and found:
            for problem in dict.fromkeys(map(str, found)):
                log.warning("In %s, %s. It counts as unset.", wire.describe(entity.key), problem)
        return weights

    def class_of(self, entity: Entity) -> tuple[str, ...]:
        """An entity's kind, and then those of its `PolyModel` classes that have declarations."""
        kind = wire.kind_of(entity.key)
        if not self._subclasses:
            return (kind,)
        return (kind, *(name for name in classes_of(entity) if (kind, name) in self._subclasses))

    def compiled_for(
        self, entity_class: tuple[str, ...], *, is_event: bool = False
    ) -> list[Compiled]:
        found = self._by_class.get((entity_class, is_event))
        if found is None:
            kind, *classes = entity_class
            own = (d for d in self._declarations if (d.counts == "events") == is_event)
            declarations = applying_to([d for d in own if d.kind == kind], classes)
            found = [compiled(each, self._zones.get(each.id, b"")) for each in declarations]
            self._by_class[entity_class, is_event] = found
        return found


def _weigh(
    declarations: Sequence[Compiled], entity: Entity, missed: set[str], problems: list[Problem]
) -> Actions:
    view = View(entity, problems)
    shares: Shares = {}
    for declaration, rules in declarations:
        try:
            if rules is None:
                raise MissingCode
            # A declaration's rules all read the same values, so if code is missing, the first rule
            # raises, before any share is added.
            for rule in rules:
                shares |= rule.shares(view)
        except MissingCode:
            missed.add(declaration.id)
    weights: Actions = {}
    for (name, _), amount in shares.items():
        weights[name] = weights.get(name, 0) + amount
    return weights


class Accumulator:
    """Adds up the counts of one namespace's entities. It counts each combination of values once."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._memos: dict[tuple[str, ...], list[_Memo]] = {}
        self._names_read: dict[tuple[str, ...], set[str]] = {}

    def add(self, entity: Entity, sums: Actions, missed: set[str], problems: list[Problem]) -> None:
        """Add what `Rules.counts` gives to `sums`. It may leave a name at 0."""
        entity_class = self._rules.class_of(entity)
        memos = self._memos.get(entity_class)
        if memos is None:
            groups = _group_by_overlap(self._rules.compiled_for(entity_class))
            memos = self._memos[entity_class] = list(map(_Memo, groups))
            self._names_read[entity_class] = {name for memo in memos for name in memo.names}
        stored, values = entity.properties, {}
        for name in self._names_read[entity_class]:
            if (value := stored.get(name)) is not None:
                values[name] = value.SerializeToString()
        for memo in memos:
            for name, weight in memo.weights(entity, values, missed, problems):
                sums[name] = sums.get(name, 0) + weight


def _group_by_overlap(declarations: Sequence[Compiled]) -> list[list[Compiled]]:
    """Group the declarations that can produce the same counter name.

    They have to be evaluated together, because an entity counts only once in each counter.
    """
    groups: list[list[Compiled]] = []
    for new in declarations:
        text = new.declaration.family.text
        joined = [g for g in groups if any(may_overlap(text, d.family.text) for d, _ in g)]
        groups = [group for group in groups if group not in joined]
        groups.append([*(each for group in joined for each in group), new])
    return groups


class _Memo:
    """A cache of the counter weights that some declarations give, keyed by the values they read."""

    def __init__(self, declarations: Sequence[Compiled]) -> None:
        self._declarations = declarations
        fields = [field for declaration, _ in declarations for field in declaration.fields]
        groupings = [g for _, rules in declarations for rule in rules or [] for g in rule.groupings]
        # An ancestor is read from the key, and a structured property may be stored under any name.
        self._is_by_value = all(each.fields for each in groupings) and not any(
            field.holder for field in fields
        )
        self.names = list({field.name for field in fields}) if self._is_by_value else []
        """The stored properties whose values make its key."""
        self._reads_computed = any(field.is_computed for field in fields)
        self._known: dict[tuple[bytes | None, ...], Sequence[tuple[str, int]]] = {}
        self._room = _MEMO_BYTES

    def weights(
        self, entity: Entity, values: dict[str, bytes], missed: set[str], problems: list[Problem]
    ) -> Iterable[tuple[str, int]]:
        """`values` has the entity's serialized value for each of `names` that it stores."""
        key = tuple(map(values.get, self.names))
        if (weights := self._known.get(key)) is not None:
            return weights
        # A computed value that is not stored may depend on anything.
        if not self._is_by_value or (self._reads_computed and None in key):
            return _weigh(self._declarations, entity, missed, problems).items()
        earlier = len(problems)
        lacking: set[str] = set()
        weights = tuple(_weigh(self._declarations, entity, lacking, problems).items())
        missed |= lacking
        if not lacking and len(problems) == earlier:
            if self._room < 0:
                self._known, self._room = {}, _MEMO_BYTES
            self._known[key] = weights
            self._room -= sum(map(len, filter(None, key)))
            self._room -= _MEMO_ENTRY_BYTES * (1 + len(weights))
        return weights
