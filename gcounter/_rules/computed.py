"""Stored computed values that are out of date, as after an edit in the console."""

from collections.abc import Sequence
from typing import Any

from .._ndb import models, wire
from .._ndb.wire import Entity
from . import code
from .counts import applying_to
from .declarations import Declaration
from .fields import Field, classes_of
from .views import NOT_ABOUT_THE_VALUE, Problem


def stale_computed(
    declarations: Sequence[Declaration], entity: Entity, problems: list[Problem]
) -> list[str]:
    """The labels of the stored computed values that differ from what their functions give.

    A value that is not stored at all is not stale, because it is counted as its function gives it.
    """
    changed, _ = _recompute(declarations, entity, problems)
    return [field.label for field in changed if field.name in entity.properties]


def with_fresh_computed(declarations: Sequence[Declaration], entity: Entity) -> Entity | None:
    """A copy of an entity with its stale or missing computed values rewritten, else None."""
    changed, instance = _recompute(declarations, entity, [])
    if not changed:
        return None
    fresh, values = Entity(), models.unload(instance).properties
    fresh.CopyFrom(entity)
    for field in changed:
        fresh.properties[field.name].CopyFrom(values[field.name])
    return fresh


def _recompute(
    declarations: Sequence[Declaration], entity: Entity, problems: list[Problem]
) -> tuple[list[Field], Any]:
    """The fields whose function does not give what is stored, and the instance that it ran on."""
    changed, instance = [], None
    for field in _computed_fields(declarations, entity):
        try:
            computed = code.computed_property(entity, field)
            instance = instance or models.load(entity, computed.model)
            if _differ(computed.read_instance(instance), field.read(entity)):
                changed.append(field)
        except code.MissingCode:
            continue
        except NOT_ABOUT_THE_VALUE:
            raise
        except Exception as error:
            problems.append(Problem(field.label, None, error))
    return changed, instance


def _computed_fields(declarations: Sequence[Declaration], entity: Entity) -> list[Field]:
    """The top-level computed fields that the entity's declarations read."""
    kind = wire.kind_of(entity.key)
    reading = [each for each in declarations if each.kind == kind and each.reads_computed]
    fields = (field for each in applying_to(reading, classes_of(entity)) for field in each.fields)
    return list({f.name: f for f in fields if f.is_computed and not f.holder}.values())


def _differ(values: list[Any], stored: list[Any] | None) -> bool:
    return values != stored and repr(values) != repr(stored)  # NaN does not equal itself.
