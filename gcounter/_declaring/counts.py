"""The one rule that saves, deletes and recount share: `counts(entity)`."""

from collections.abc import Sequence
from typing import Any

from google.cloud import ndb

from .. import _seam
from .._errors import ModelTrackingError
from .._names import Actions, add
from .._wire import Entity
from .rules import Rule

tracked_kinds: set[str] = set()


def counts(entity: Entity | None) -> Actions:
    """The weight of a stored entity in each counter that it is in."""
    if entity is None:
        return {}
    member: Actions = {}
    summed: Actions = {}
    parts: dict[str, str] = {}
    for rule in rules_of(model_of(entity)):
        rule.count(entity, parts, summed if rule.behaviour.adds else member)
    return add(member, summed) if summed else member


def actions_between(before: Entity | None, after: Entity | None) -> Actions:
    return add(counts(after), counts(before), -1)


def rules_of(model: Any) -> Sequence[Rule]:
    return getattr(model, "_counter_rules", ())


def model_of(entity: Entity) -> Any:
    """The class that NDB would load the entity into."""
    model = _seam.models[entity.key.path[-1].kind]
    if not issubclass(model, ndb.PolyModel) or "class" not in entity.properties:
        return model
    stored = entity.properties["class"]
    name = (stored.array_value.values or [stored])[-1].string_value
    subclass = _seam.models.get(name, object) if name else model
    if not issubclass(subclass, model):
        raise ModelTrackingError(
            f"Cannot count a {name}: import that subclass of {model.__name__}, "
            "and give no other model its name."
        )
    return subclass


def check_not_shadowed(model: type) -> None:
    """Entities count by the class that NDB loads, which is the last one defined for a kind."""
    loaded_as = _seam.models.get(_seam.class_name(model))
    if loaded_as is not model and not _declared(model) <= _declared(loaded_as):
        raise ModelTrackingError(
            f"{model.__module__}.{model.__qualname__} cannot be counted, because a later class "
            f"took its kind: {loaded_as!r}. Give one of them another name or _get_kind()."
        )


def _declared(model: Any) -> set[tuple[str, str]]:
    return {(rule.field.shape.stored_name, rule.template.text) for rule in rules_of(model)}


def tracked_models() -> list[type]:
    """The imported models that declare counters."""
    return [model for model in list(_seam.models.values()) if rules_of(model)]
