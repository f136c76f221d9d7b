"""`Count`, `Sum` and `Average`: checking one against its model, and making its declaration."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, overload

from google.cloud import ndb

from .._aggregates.group_paths import GroupPath
from .._aggregates.groups import Group
from .._errors import InvalidArgument, ModelTrackingError, quote
from .._jobs import commands
from .._names import check_text
from .._ndb import models
from .._rules.declarations import (
    MAX_AGGREGATE_NAME_BYTES,
    AggregateDeclaration,
    Counted,
    Declaration,
)
from .._rules.definitions import Definition
from .._rules.fields import Field
from .._rules.functions import MAX_PLACES, FunctionName
from .._rules.slugs import escape
from . import conditions, source
from .dimensions import Ancestor, Bands, Day, Dimension, Exact, Hour, Month, Slug, Week
from .paths import Paths, Unworkable

MAX_DIMENSIONS = 6

Result = TypeVar("Result")
Number = TypeVar("Number", int, Decimal)
By = Dimension | Sequence[Dimension] | None
Where = Mapping[str, object] | None


class Bound(NamedTuple):
    """An aggregate on one model class."""

    declaration: Declaration
    definition: Definition
    """Its levels refer to the class's own properties, which convert the values readers pass."""


class Aggregate(Group[Result], ndb.ModelAttribute):
    """A `GROUP BY` that is kept up to date. The object is also the aggregate's top `Group`.

    With `keep_deleted=True`, an entity stays counted after it is deleted.
    """

    _function: ClassVar[FunctionName]

    def __init__(
        self,
        name: str,
        of: str | None,
        places: int | None,
        by: By,
        where: Where,
        keep_deleted: bool,
    ) -> None:
        if not isinstance(keep_deleted, bool):
            raise ModelTrackingError(
                f"keep_deleted must be True or False, not {quote(keep_deleted)}."
            )
        check_text(name, "An aggregate's name")
        if not name.strip() or len(escape(name).encode()) > MAX_AGGREGATE_NAME_BYTES:
            raise ModelTrackingError(
                f"An aggregate's name must be 1 to {MAX_AGGREGATE_NAME_BYTES} bytes, and not blank."
            )
        self._name, self._of, self._places, self._by, self._where = name, of, places, by, where
        self._keep_deleted = keep_deleted
        super().__init__(None)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name!r})"

    def _source(self, model: type) -> str:
        """The line of Python that would declare this aggregate in a model's class."""
        options = {
            "of": self._of,
            "places": self._places,
            "by": self._by,
            "where": self._where,
            "keep_deleted": self._keep_deleted or None,
        }
        return source.assignment(model, self._function.capitalize(), self._name, options)

    def _fix_up(self, cls: type, code_name: str) -> None:
        """NDB calls this for each class that has the aggregate, its own or inherited."""
        if not getattr(cls, "_stores_its_actions", False):
            raise ModelTrackingError(
                f"{cls.__name__}.{code_name} is an aggregate, "
                f"so {cls.__name__} must derive from gcounter.CountedModel or gcounter.Event."
            )

    def _declare(self, model: type, label: str, paths: Paths) -> Bound:
        """Bind this aggregate to a model class that declares or inherits it.

        The entities of a subclass count in the aggregates that the subclass inherits.
        """
        try:
            owner = next(c for c in model.__mro__[::-1] if any(v is self for v in vars(c).values()))
            declaration, definition = self._bind(model, owner, paths)
            if self._known_path is None:
                self._known_path = GroupPath.top(definition)
            elif definition.model != self.definition.model:
                raise Unworkable(
                    f"it belongs to {self.definition.model}. Declare it in a base class of both"
                )
            elif definition.fingerprint != self.definition.fingerprint:
                raise Unworkable(
                    f"it is inherited from {owner.__name__}, but a property that it "
                    "reads is not the same here. Declare it again, under another name"
                )
        except Unworkable as error:
            raise ModelTrackingError(f"{label}: {error}.") from None
        return Bound(declaration, definition)

    def _bind(self, model: type, owner: type, paths: Paths) -> Bound:
        is_event = getattr(model, "_is_event", False)
        counts: Counted = (
            "events" if is_event else "stored and deleted" if self._keep_deleted else "stored"
        )
        paths.has_no_code = counts != "stored"
        dimensions = tuple(dimension.bind(paths) for dimension in self._dimensions())
        clauses = conditions.parse(self._where, paths)
        is_mixin = not issubclass(owner, ndb.Model)
        owner_kind = owner.__name__ if is_mixin else models.kind_of(owner)
        declaration = AggregateDeclaration(
            kind=models.kind_of(model),
            model=models.class_name(model),
            is_subclass=models.is_polymodel_subclass(model),
            name=self._name,
            counts=counts,
            owner=(owner_kind, owner_kind if is_mixin else models.class_name(owner)),
            function=self._function,
            of=self._measured(paths),
            places=self._places,
            conditions=tuple(clause.condition for clause in clauses),
            where=tuple(clause.text for clause in clauses),
            dimensions=dimensions,
        ).sealed()
        if declaration.is_permanent and declaration.needs:
            raise Unworkable(
                f"it cannot be rebuilt, so it may not depend on {declaration.needs[0]}. "
                "Pass a ZoneInfo as tz"
            )
        levels = [
            level
            if level.role == "ancestor"
            else dataclasses.replace(level, field=paths.find(level.name))
            for level in declaration.definition.levels
        ]
        return Bound(declaration, dataclasses.replace(declaration.definition, levels=levels))

    def _dimensions(self) -> list[Exact | Month | Week | Day | Hour | Bands | Slug | Ancestor]:
        by = self._by
        listed = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
        if len(listed) > MAX_DIMENSIONS:
            raise Unworkable(f"by takes up to {MAX_DIMENSIONS} dimensions. Declare two aggregates")
        dimensions = []
        for each in listed:
            if not isinstance(each, Dimension):
                raise Unworkable(
                    "by takes a property's name as a str, a Month, Week, Day, Hour, Bands, Slug or "
                    f"Ancestor, or a list of those, not {each!r}. For a function, name an "
                    "ndb.ComputedProperty"
                )
            if listed.count(each) > 1:
                raise Unworkable(f"by has {each!r} twice. Leave one out")
            dimensions.append(Exact(each) if isinstance(each, str) else each)
        return dimensions

    def _measured(self, paths: Paths) -> Field | None:
        """The field that `of` names."""
        measured, places = paths.find(self._of, "integer", "float"), self._places
        if places is None and measured.type != "integer":
            raise Unworkable(
                f"{self._of!r} is not an IntegerProperty, so say how many decimal places to keep, "
                "as in places=2"
            )
        if places is not None and not (type(places) is int and 0 <= places <= MAX_PLACES):
            raise Unworkable(f"places must be an int from 0 to {MAX_PLACES}")
        return measured.as_field()


def aggregates_of(model: type) -> dict[str, Aggregate[Any]]:
    """A model's aggregates by attribute name, including the inherited ones."""
    members = {name: each for base in model.__mro__[::-1] for name, each in vars(base).items()}
    return dict(sorted(item for item in members.items() if isinstance(item[1], Aggregate)))


def declare(model: Any, others: Iterable[type]) -> list[Bound]:
    """Check a new model class's aggregates, also against those of other models."""
    aggregates = {each: attribute for attribute, each in aggregates_of(model).items()}
    if aggregates:
        _refuse_duplicate_names(model, others)
    paths = Paths(model)
    model._counter_zones = paths.custom_zones
    return [
        aggregate._declare(model, f"{model.__name__}.{attribute}", paths)
        for aggregate, attribute in aggregates.items()
    ]


def _refuse_duplicate_names(model: type, others: Iterable[type]) -> None:
    """Raise if one of the model's aggregates has the name of a different aggregate."""
    taken: dict[str, tuple[Aggregate[Any], str]] = {}
    for other in [*others, model]:
        for attribute, aggregate in aggregates_of(other).items():
            label = f"{other.__name__}.{attribute}"
            first, its_label = taken.setdefault(aggregate._name, (aggregate, label))
            if first is not aggregate and other is model:
                raise ModelTrackingError(
                    f"{label}: {its_label} already has the name {first._name!r}. Choose another."
                )


def define(model: type, aggregate: Aggregate[Result]) -> Group[Result]:
    """Store an aggregate of any NDB model in the context's namespace, and return its top group.

    Every writer then counts it, with no deploy, until it is purged. Defining it again changes
    nothing. A different aggregate under a name that is in use is refused.
    """
    declaration, top = bind(model, aggregate)
    commands.store_definition(declaration, aggregate._source(model))
    return top


def bind(model: type, aggregate: Aggregate[Result]) -> tuple[Declaration, Group[Result]]:
    """Check an aggregate against any NDB model, as if it were declared in the class.

    Returns the aggregate's declaration and top group. Nothing is registered or stored.
    """
    if not (isinstance(model, type) and issubclass(model, ndb.Model)):
        raise InvalidArgument(f"An aggregate is defined on an NDB model class, not {quote(model)}.")
    if not isinstance(aggregate, Aggregate):
        raise InvalidArgument(f"Pass a Count, Sum or Average to define, not {quote(aggregate)}.")
    paths = Paths(model)
    try:
        declaration, definition = aggregate._bind(model, model, paths)
        if paths.custom_zones:
            raise Unworkable("a custom tzinfo cannot be stored. Pass a ZoneInfo as tz")
    except Unworkable as error:
        raise ModelTrackingError(f"{aggregate!r} on {model.__name__}: {error}.") from None
    return declaration, Group(GroupPath.top(definition))


class Count(Aggregate[int]):
    """How many entities pass `where`, in each group of `by`."""

    _function = "count"

    def __init__(
        self, name: str, *, by: By = None, where: Where = None, keep_deleted: bool = False
    ) -> None:
        super().__init__(name, None, None, by, where, keep_deleted)

    def _measured(self, paths: Paths) -> None:
        return None


class Sum(Aggregate[Number], Generic[Number]):
    """The sum of a number over the entities that pass `where`, in each group of `by`.

    With `places`, each value is rounded to that many decimal places, and results are `Decimal`.
    """

    _function = "sum"

    @overload
    def __init__(
        self: "Sum[int]",
        name: str,
        *,
        of: str,
        places: None = None,
        by: By = None,
        where: Where = None,
        keep_deleted: bool = False,
    ) -> None: ...

    @overload
    def __init__(
        self: "Sum[Decimal]",
        name: str,
        *,
        of: str,
        places: int,
        by: By = None,
        where: Where = None,
        keep_deleted: bool = False,
    ) -> None: ...

    def __init__(
        self,
        name: str,
        *,
        of: str,
        places: int | None = None,
        by: By = None,
        where: Where = None,
        keep_deleted: bool = False,
    ) -> None:
        super().__init__(name, of, places, by, where, keep_deleted)


class Average(Aggregate[Decimal | None]):
    """The mean of a number over the entities that pass `where`, in each group of `by`.

    Each value is rounded to `places` before it is added. The mean itself is not rounded to them.
    """

    _function = "average"

    def __init__(
        self,
        name: str,
        *,
        of: str,
        places: int | None = None,
        by: By = None,
        where: Where = None,
        keep_deleted: bool = False,
    ) -> None:
        super().__init__(name, of, places, by, where, keep_deleted)
