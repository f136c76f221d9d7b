"""The declarations that this process holds: one for each tracked property and each aggregate."""

import functools
import json
from typing import Any

from msgspec import Struct

from .._ndb import models
from .._process import process
from .._rules import held as rules_held
from .._rules.declarations import Declaration as Data
from .._rules.held import tracked_models
from .._rules.rules import Family
from .._rules.subtrees import family_of


class Declaration(Struct, frozen=True):
    """One version of a counter's declaration on one model class."""

    kind: str
    model: str
    source: str
    """The stored name of a template's own property. An aggregate has none."""
    text: str
    """Of its family of counters."""
    fingerprint: str
    name: str
    """As its user wrote it: the template, or the aggregate's name."""
    is_plain: bool
    """Whether a plain `Model` has it, whose callers apply the actions."""
    definition: dict[str, Any] | None
    """An aggregate's, so that a process without the model can read it."""

    @property
    def place(self) -> str:
        """Versions in one place are rivals: they write the same counters by different rules."""
        return f"{self.kind} {self.model} {self.source} {self.text}"

    @property
    def id(self) -> str:
        return f"{self.place} {self.fingerprint} {'plain' if self.is_plain else 'counted'}"

    @property
    def family(self) -> Family:
        return family_of(self.text)

    @property
    def is_imported(self) -> bool:
        """Whether this process has its model, in this version or another."""
        return self.model in models.by_name


Held = dict[str, Declaration]
"""By id."""


def held() -> Held:
    """One dict is shared, by thousands of namespaces, until the models change."""
    return _held(process.generation, *tracked_models())


@functools.lru_cache(maxsize=1)
def _held(generation: object, *tracked: type) -> Held:
    return {each.id: each for each in map(_entry, rules_held.held().values())}


def _entry(each: Data) -> Declaration:
    definition = json.loads(each.encode()) if each.is_aggregate else None
    facts = each.source, each.family.text, each.fingerprint, each.name
    return Declaration(each.kind, each.model, *facts, rules_held.is_plain(each), definition)
