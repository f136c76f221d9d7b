"""The one function that saves, deletes and recount share: `counts(entity)`."""

import logging
from collections.abc import Sequence
from typing import Any

from google.cloud import ndb

from .._errors import ModelTrackingError
from .._names import Actions
from .._ndb import models, wire
from .._ndb.wire import Entity
from .._process import process
from .rules import Rule, Shares
from .views import Problem, View

log = logging.getLogger("gcounter.count")


def counts(entity: Entity | None) -> Actions:
    """The weight of a stored entity in each counter that it is in.

    A value that cannot be counted counts as unset, so that one old entity blocks nothing.
    """
    if entity is None or wire.kind_of(entity.key) not in process.tracked_kinds:
        return {}
    problems: list[Problem] = []
    weights = apply_rules(rules_of(model_of(entity)), entity, problems)
    for problem in dict.fromkeys(map(str, problems)):
        log.warning("In %s, %s. It counts as unset.", wire.describe(entity.key), problem)
    return weights


def apply_rules(rules: Sequence[Rule], entity: Entity, problems: list[Problem]) -> Actions:
    view = View(entity, problems)
    shares: Shares = {}
    for rule in rules:
        shares |= rule.shares(view)
    weights: Actions = {}
    for (name, _), amount in shares.items():
        weights[name] = weights.get(name, 0) + amount
    return weights


def rules_of(model: Any) -> Sequence[Rule]:
    return getattr(model, "_counter_rules", ())


def model_of(entity: Entity) -> Any:
    """The class that NDB would load the entity into."""
    model = models.by_name[wire.kind_of(entity.key)]
    if not issubclass(model, ndb.PolyModel) or "class" not in entity.properties:
        return model
    stored = entity.properties["class"]
    name = (stored.array_value.values or [stored])[-1].string_value
    subclass = models.by_name.get(name, object) if name else model
    if not issubclass(subclass, model):
        raise ModelTrackingError(
            f"Cannot count a {name}: import that subclass of {model.__name__}, "
            "and give no other model its name."
        )
    return subclass


def check_not_shadowed(model: type) -> None:
    """Entities count by the class that NDB loads, which is the last one defined for a kind."""
    loaded_as = models.by_name.get(models.class_name(model))
    if loaded_as is not model and not _declared(model) <= _declared(loaded_as):
        raise ModelTrackingError(
            f"{model.__module__}.{model.__qualname__} cannot be counted, because a later class "
            f"took its kind: {loaded_as!r}. Give one of them another name or _get_kind()."
        )


def _declared(model: Any) -> set[tuple[str, ...]]:
    return {
        (rule.naming.text, *(field.shape.stored_name for field in rule.fields))
        for rule in rules_of(model)
    }


def tracked_models() -> list[type]:
    """The imported models that declare counters."""
    return [model for model in list(models.by_name.values()) if rules_of(model)]
