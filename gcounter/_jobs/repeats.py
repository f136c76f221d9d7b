"""Counting many entities quickly: what a rule makes of some values is worked out only once."""

from collections.abc import Sequence

from .._names import Actions
from .._ndb.wire import Entity
from .._rules.counts import apply_rules
from .._rules.rules import Rule
from .._rules.subtrees import may_overlap
from .._rules.views import Problem

_KEPT_BYTES = 2**20
"""Roughly, for each group of rules."""
_ENTRY_BYTES = 50

Values = tuple[bytes | None, ...]
Weights = tuple[tuple[str, int], ...]


class Repeats:
    """Some rules of one model, which give the same counters whenever they read the same values."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        fields = [field for rule in rules for field in rule.fields]
        dimensions = [dimension for rule in rules for dimension in rule.dimensions]
        self._names = list({field.shape.stored_name for field in fields})
        # An ancestor is read from the key, and a structured property may be stored under any name.
        self._is_by_value = all(each.fields for each in dimensions) and not any(
            field.holder for field in fields
        )
        self._known: dict[Values, Weights] = {}
        self._room = _KEPT_BYTES
        # A computed value that is not stored may depend on anything.
        self._if_missing = None if any(field.is_computed for field in fields) else b"missing"

    @classmethod
    def of(cls, rules: Sequence[Rule]) -> list["Repeats"]:
        """Rules that can name one counter go together, since an entity is in it only once."""
        groups: list[list[Rule]] = []
        for rule in rules:
            text = rule.naming.text
            joined = [g for g in groups if any(may_overlap(text, r.naming.text) for r in g)]
            groups = [group for group in groups if group not in joined]
            groups.append([*(each for group in joined for each in group), rule])
        return list(map(cls, groups))

    def add(self, entity: Entity, sums: Actions, problems: list[Problem]) -> None:
        """It may leave a name at 0."""
        stored, missing = entity.properties, self._if_missing
        values = tuple(
            [stored[n].SerializeToString() if n in stored else missing for n in self._names]
        )
        if (weights := self._known.get(values)) is None:
            weights = self._work_out(entity, values, problems)
        for name, weight in weights:
            sums[name] = sums.get(name, 0) + weight

    def _work_out(self, entity: Entity, values: Values, problems: list[Problem]) -> Weights:
        earlier = len(problems)
        weights = tuple(apply_rules(self._rules, entity, problems).items())
        if self._is_by_value and len(problems) == earlier and None not in values:
            if self._room < 0:
                self._known, self._room = {}, _KEPT_BYTES
            self._known[values] = weights
            self._room -= sum(map(len, filter(None, values))) + _ENTRY_BYTES * (1 + len(weights))
        return weights
