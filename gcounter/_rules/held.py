"""The registry of what this process's imported models declare, and of the code they have.

A process *holds* a declaration if one of its own models declares it. It may also count by
declarations that it does not hold, which it reads from the catalog.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._errors import ModelTrackingError
from .._ndb import models
from . import code, zones
from .counts import Rules
from .declarations import Declaration
from .definitions import Definition


class Declared(NamedTuple):
    """What one model class declares."""

    own: Sequence[Declaration] = ()
    inherited: Sequence[Declaration] = ()
    """The declarations of the class's `PolyModel` bases, which count its entities too."""
    definitions: Sequence[Definition] = ()
    """Its aggregates, with the properties that convert a reader's values."""
    is_plain: bool = False
    """Whether it is a plain `Model`, whose callers apply the actions."""


class _Held:
    """What some classes declare, all together."""

    def __init__(self, declared: Sequence[Declared]) -> None:
        self.declarations = {d.id: d for each in declared for d in each.own}
        self.plain_ids = {d.id for each in declared if each.is_plain for d in each.own}

    @functools.cached_property
    def rules(self) -> Rules:
        packed = {name: zones.pack(each) for name, each in self.declarations.items()}
        return Rules(list(self.declarations.values()), packed)


_NOTHING = Declared()

_generation = object()
"""Replaced after a class has been declared. NDB has put the class in its registry before that."""


def hold(model: Any, declared: Declared) -> None:
    """Record what a new class declares."""
    global _generation
    model._counter_declared = declared
    _generation = object()


def declared_by(model: object) -> Declared:
    declared: Declared = getattr(model, "__dict__", {}).get("_counter_declared", _NOTHING)
    return declared


def declarations_of(model: object) -> list[Declaration]:
    """The declarations that count a class's entities."""
    declared = declared_by(model)
    return [*declared.inherited, *declared.own]


def tracked_models() -> list[type]:
    """The imported models that declare counters."""
    return [model for model in list(models.by_name.values()) if declarations_of(model)]


def held() -> dict[str, Declaration]:
    """This process's declarations, by id. It is the same dict until the tracked models change."""
    return _current().declarations


def is_plain(declaration: Declaration) -> bool:
    """Whether this process holds a declaration on a plain `Model`."""
    return declaration.id in _current().plain_ids


def held_rules() -> Rules:
    """The rules of this process's own declarations, with its own zone rules."""
    return _current().rules


def held_definitions() -> dict[str, Definition]:
    """This process's aggregates by name, with the properties that convert a reader's values."""
    return {
        each.name: each for model in tracked_models() for each in declared_by(model).definitions
    }


def _current() -> _Held:
    return _for_registry(_generation, *models.by_name.values())


@functools.lru_cache(maxsize=1)
def _for_registry(generation: object, *classes: type) -> _Held:
    return _for_tracked(*filter(declarations_of, classes))


@functools.lru_cache(maxsize=1)
def _for_tracked(*tracked: type) -> _Held:
    return _Held(list(map(declared_by, tracked)))


def check_not_shadowed(model: type) -> None:
    """Refuse a class whose declarations are not held, because a later class took its name."""
    registered = models.by_name.get(models.class_name(model))
    if registered is not model and not _outline(model) <= _outline(registered):
        raise ModelTrackingError(
            f"{model.__module__}.{model.__qualname__} cannot be counted, because a later class "
            f"took its kind: {registered!r}. Give one of them another name or _get_kind()."
        )


def _outline(model: object) -> set[tuple[str, ...]]:
    return {(each.family.text, *each.stored_names) for each in declarations_of(model)}


def missing_code(declaration: Declaration) -> list[str]:
    """Those of a declaration's `needs` that this process lacks."""
    cls = declaration.needs and code.find_class(declaration.kind, declaration.model)
    met = code.needs_met_by(cls) if cls else []
    return [need for need in declaration.needs if need not in met]


def code_version(declaration: Declaration | None) -> str:
    """A digest of this process's version of the code that a declaration needs, or else `""`."""
    if declaration is None or not declaration.needs:
        return ""
    cls = code.find_class(declaration.kind, declaration.model)
    return code.version_of(cls, declaration.needs) if cls else ""


def has_other_slug(declaration: Declaration, versions: Sequence[str]) -> bool:
    """Whether this process's slug function for a declaration matches none of `versions`.

    It is False for a declaration that this process holds. It can be True when a release gives a
    property both a new template and a new slug function, so that the old template would be counted
    with the new function.
    """
    if declaration.id in held() or not any(map(code.is_slug_need, declaration.needs)):
        return False
    has_code = not missing_code(declaration)
    return bool(versions) and has_code and code_version(declaration) not in versions


def available_code() -> dict[str, list[str]]:
    """For each kind that has an imported class, the `needs` that this process can meet."""
    found: dict[str, set[str]] = {}
    for cls in list(models.by_name.values()):
        found.setdefault(models.kind_of(cls), set()).update(code.needs_met_by(cls))
    return {kind: sorted(needs) for kind, needs in found.items()}
