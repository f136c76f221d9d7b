"""The fingerprint that 2.0.0 gave a declaration, so that an upgrade can keep the rows it built."""

import hashlib
import json
from datetime import datetime
from typing import Any

from google.cloud import ndb

from .._ndb.wire import Entity, Key, Partition
from .declarations import AggregateDeclaration, Declaration, TemplateDeclaration
from .dimensions import ByAncestor, ByBand, ByDay, BySlug, ByValue, Dimension
from .fields import Field
from .zones import Zone


def fingerprint_in_2_0(declaration: Declaration) -> str:
    """The fingerprint that 2.0.0 computed for the same model code.

    For a declaration that 2.0.0 did not support, the result matches no stored fingerprint.
    """
    if isinstance(declaration, TemplateDeclaration):
        read = [declaration.own, *declaration.references]
        zones, slugs = [each.zone for each in read], [each.slug for each in read]
        return _hash(declaration.behaviour, declaration.fields, zones, slugs)
    assert isinstance(declaration, AggregateDeclaration)
    return _hash(
        declaration.owner,
        [declaration.function, declaration.of, declaration.places],
        sorted(_hash([each.field, each.operator, each.values]) for each in declaration.conditions),
        [_dimension(each) for each in declaration.dimensions],
    )


def _dimension(dimension: Dimension) -> list[object]:
    match dimension:
        case ByValue():
            return ["value", dimension.field]
        case BySlug():
            return ["slug", dimension.field]
        case ByBand():
            return ["bands", dimension.field, dimension.edges]
        case ByDay():
            return ["day", dimension.field, dimension.zone_field or dimension.zone]
        case ByAncestor():
            return ["ancestor", dimension.kind]
    return ["not in 2.0.0"]


def _hash(*facts: object) -> str:
    text = json.dumps(facts, default=_as_json)
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def _as_json(fact: Any) -> dict[str, object]:
    match fact:
        case Field():
            return {
                "path": [(step.name, step.repeated) for step in fact.steps],
                "computed": fact.is_computed,
                "defaults": [_default(fact.steps[depth:]) for depth in range(len(fact.steps))],
            }
        case Zone():
            return {"zone": fact.name}
        case datetime():
            return {"time": fact.isoformat()}
        case bytes():
            return {"bytes": fact.hex()}
        case ndb.GeoPt():
            return {"point": [fact.latitude, fact.longitude]}
    assert isinstance(fact, Key)
    return {"key": [Partition.of(fact), [(step.kind, step.name or step.id) for step in fact.path]]}


def _default(steps: list[Field]) -> list[Any]:
    """The values of the last step, in an entity that lacks the first. 2.0.0 skipped lists."""
    holding = Entity()
    for outer in steps[:-1]:
        items = outer.read_structured(holding)
        if outer.repeated or not items:
            return []
        holding = items[0]
    return steps[-1].read(holding) or []
