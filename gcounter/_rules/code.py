"""Finding the user's code that a declaration needs: a function, or a custom `tzinfo`.

A declaration is stored as data, so it can only name such code. Each such name is called a *need*.
The code is looked up in NDB's registry of model classes on every use, by kind, class and stored
path. The class must have the code, but it does not have to have the declaration.
"""

import ast
import functools
import hashlib
import inspect
import textwrap
import tokenize
from collections.abc import Iterator
from datetime import tzinfo
from typing import Any, NamedTuple

from google.cloud import ndb

from .._ndb import models, wire
from .._ndb.wire import Entity
from .fields import Field, classes_of
from .properties import ModelProperty, properties_of
from .zones import Zone, ZoneRules

Path = tuple[str, ...]
"""The stored name of a property, after those of the structured properties around it."""


class MissingCode(Exception):
    """This process cannot count an entity by some declaration."""


# How each need is named. The catalog stores these texts and compares them between processes.


def computed_need(model: str, path: Path) -> str:
    return f"the computed property {model}.{'.'.join(path)}"


def slug_need(model: str, path: Path) -> str:
    return f"the slug function of {model}.{'.'.join(path)}"


def is_slug_need(need: str) -> bool:
    return need.startswith(slug_need("", ()).removesuffix("."))


def zone_need(model: str, zone: Zone) -> str:
    return f"the custom tzinfo ({zone.name}) of {model}"


def needs_met_by(cls: Any) -> list[str]:
    """The names of all the code that a model class has."""
    model = models.class_name(cls)
    return [*(zone_need(model, zone) for zone in _custom_zones(cls)), *_functions(cls)]


def _functions(cls: Any) -> dict[str, Any]:
    """A class's slug functions and computed properties, by the names of their needs."""
    model, found = models.class_name(cls), {}
    for each in _all_properties(cls):
        path = tuple(step.shape.stored_name for step in each.steps)
        if each.is_computed:
            found[computed_need(model, path)] = models.function_of(each.prop)
        if callable(each.slug):
            found[slug_need(model, path)] = each.slug
    return found


@functools.lru_cache(maxsize=1000)
def version_of(cls: Any, needs: tuple[str, ...]) -> str:
    """A digest of the source of these functions, and of the functions that they call by name.

    The digest ignores comments and layout. It also ignores the data that the functions use, and any
    method or function that they reach through an attribute, such as `module.helper`.
    """
    functions = [function for need, function in _functions(cls).items() if need in needs]
    for function in functions:  # The list grows until it has every helper.
        functions += [helper for helper in _helpers(function) if helper not in functions]
    return hashlib.blake2b(repr(list(map(_source, functions))).encode(), digest_size=4).hexdigest()


def _helpers(function: Any) -> list[Any]:
    try:
        used = inspect.getclosurevars(function)
    except (TypeError, ValueError):  # It is built in, or uses a variable that has no value yet.
        return []
    named = sorted({**used.globals, **used.nonlocals}.items())
    return [value for _, value in named if inspect.isroutine(value)]


def _source(function: Any) -> str:
    try:
        source = textwrap.dedent(inspect.getsource(function))
    except (TypeError, OSError, SyntaxError, tokenize.TokenError):
        # It is built in, such as `str.upper`, or its file is missing or has changed since import.
        return getattr(function, "__qualname__", "")
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # It is a lambda, on a line that is only part of a statement.
        return source
    if nodes[1:] and isinstance(definition := nodes[1], ast.FunctionDef):
        has_docstring = ast.get_docstring(definition) is not None
        body = definition.body[1:] if has_docstring else definition.body
        nodes = [definition.args, *body]
    else:
        nodes = [node for node in nodes if isinstance(node, ast.Lambda)] or nodes[:1]
    return repr(list(map(ast.unparse, nodes)))


# Finding the code


def find_class(kind: str, model: str) -> Any:
    """The imported class with this name and kind, or None."""
    cls = models.by_name.get(model)
    return cls if cls and models.kind_of(cls) == kind else None


def computed_property(entity: Entity, field: Field) -> ModelProperty:
    """A field's property in the entity's own class, as a subclass may compute it differently."""
    kind = wire.kind_of(entity.key)
    cls = find_class(kind, kind)
    if (cls is None or issubclass(cls, ndb.PolyModel)) and (classes := classes_of(entity)):
        cls = find_class(kind, classes[-1] or kind)
    found = _find_property(cls, field.path)
    if not found.is_computed:
        raise MissingCode
    return found


class Environment(NamedTuple):
    """Resolves the slug functions and time zones that one declaration refers to by name."""

    kind: str
    model: str
    zone_rules: ZoneRules

    def slug(self, field: Field, text: str) -> str | None:
        """Call a field's slug function."""
        function = _find_property(find_class(self.kind, self.model), field.path).slug
        if not callable(function):
            raise MissingCode
        return function(text)

    def resolve(self, zone: Zone) -> tzinfo:
        if not zone.is_custom:
            return self.zone_rules.resolve(zone)
        cls = find_class(self.kind, self.model)
        if cls is None or (found := _custom_zones(cls).get(zone)) is None:
            raise MissingCode
        return found


@functools.lru_cache(maxsize=1000)
def _find_property(cls: Any, path: Path) -> ModelProperty:
    found = None
    for name in path:
        prop = cls and models.property_stored_as(cls, name)
        if prop is None:
            raise MissingCode
        found = ModelProperty(cls, prop, found)
        cls = found.shape.inner_model
    assert found is not None
    return found


def _all_properties(cls: type, holder: ModelProperty | None = None) -> Iterator[ModelProperty]:
    for each in properties_of(cls, holder).values():
        yield each
        inner = each.shape.inner_model
        if inner and inner not in [step.model for step in each.steps]:
            yield from _all_properties(inner, each)


@functools.lru_cache(maxsize=1000)
def _zones_of_properties(cls: type) -> dict[Zone, tzinfo]:
    zones = {Zone.of(each.zone): each.zone for each in _all_properties(cls)}
    return {zone: given for zone, given in zones.items() if zone.is_custom}


def _custom_zones(cls: type) -> dict[Zone, tzinfo]:
    """The custom time zones of a class's properties, and of its aggregates' `tz` arguments."""
    return _zones_of_properties(cls) | getattr(cls, "_counter_zones", {})
