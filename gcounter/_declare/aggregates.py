"""`Count`, `Sum` and `Average`: checking one against its model, and making its rules."""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, overload

from google.cloud import ndb

from .._aggregates.groups import Group
from .._aggregates.naming import TreeNaming
from .._aggregates.places import Place
from .._errors import ModelTrackingError
from .._names import AGGREGATES, MAX_NAME_BYTES, check_text
from .._ndb import models
from .._rules import functions, segments
from .._rules.definitions import Definition, Function
from .._rules.fields import Field
from .._rules.fingerprints import fingerprint
from .._rules.levels import Level, type_of
from .._rules.rules import Declared, Measure, Rule
from .._rules.slugs import escape
from . import conditions
from .dimensions import Ancestor, Bands, Day, Dimension, Exact, Slug
from .paths import Paths, Unworkable

MAX_DIMENSIONS = 6
MAX_GROUPS = 5000
"""That one entity may be in, in one aggregate, counting every level."""
MAX_AGGREGATE_NAME_BYTES = 80

_TOP_BYTES = len(AGGREGATES) + MAX_AGGREGATE_NAME_BYTES + len(":@123456789abc:count")
_DATE_BYTES = len(":n=5039999:n=50112:n=50131")

Result = TypeVar("Result")
Number = TypeVar("Number", int, Decimal)
By = Dimension | Sequence[Dimension] | None
Where = Mapping[str, object] | None


class Bound(NamedTuple):
    """An aggregate on one model class."""

    definition: Definition
    rules: list[Rule]


class Aggregate(Group[Result], ndb.ModelAttribute):
    """A `GROUP BY` that is kept up to date. It is its own top group."""

    _function: ClassVar[Function]

    def __init__(self, name: str, of: str | None, places: int | None, by: By, where: Where) -> None:
        check_text(name, "An aggregate's name")
        if not name.strip() or len(escape(name).encode()) > MAX_AGGREGATE_NAME_BYTES:
            raise ModelTrackingError(
                f"An aggregate's name must be 1 to {MAX_AGGREGATE_NAME_BYTES} bytes, and not blank."
            )
        self._name, self._of, self._places, self._by, self._where = name, of, places, by, where
        super().__init__(None)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name!r})"

    def _fix_up(self, cls: type, code_name: str) -> None:
        """NDB calls this for each class that has the aggregate, its own or inherited."""
        if not getattr(cls, "_stores_its_actions", False):
            raise ModelTrackingError(
                f"{cls.__name__}.{code_name} is an aggregate, "
                f"so {cls.__name__} must derive from gcounter.CountedModel."
            )

    def _declare(self, model: type, label: str, paths: Paths) -> list[Rule]:
        """Its rules for a model. A subclass's entities count in the aggregate that it inherits."""
        try:
            owner = next(c for c in model.__mro__[::-1] if any(v is self for v in vars(c).values()))
            definition, rules = self._bind(owner, label, paths)
            if self._known_place is None:
                self._known_place = Place.top(definition)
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
        return rules

    def _bind(self, owner: type, label: str, paths: Paths) -> Bound:
        sorters = [dimension.bind(paths) for dimension in self._dimensions()]
        clauses = conditions.parse(self._where, paths)
        measured = None if self._function == "count" else self._measured(paths)
        is_model = issubclass(owner, ndb.Model)  # Or else it is a plain mixin.
        kind = models.kind_of(owner) if is_model else owner.__name__
        class_name = models.class_name(owner) if is_model else kind
        definition = Definition(
            name=self._name,
            function=self._function,
            model=class_name,
            of=self._of,
            places=self._places,
            where=[clause.text for clause in clauses],
            levels=_share_room([level for sorter in sorters for level in sorter.levels]),
            fingerprint=fingerprint(
                [kind, class_name],
                [self._function, measured, self._places],
                sorted(fingerprint(clause.facts) for clause in clauses),
                [sorter.facts for sorter in sorters],
            ),
        )
        rules = [
            Rule(
                label,
                TreeNaming(definition, tree),
                Declared(definition.name, "", definition.fingerprint, definition.as_json()),
                conditions=[clause.condition for clause in clauses],
                dimensions=sorters,
                measure=measure,
                max_groups=MAX_GROUPS,
            )
            for tree, measure in zip(definition.trees, self._measures(measured), strict=False)
        ]
        return Bound(definition, rules)

    def _dimensions(self) -> list[Exact | Day | Bands | Slug | Ancestor]:
        by = self._by
        listed = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
        if len(listed) > MAX_DIMENSIONS:
            raise Unworkable(f"by takes up to {MAX_DIMENSIONS} dimensions. Declare two aggregates")
        dimensions = []
        for each in listed:
            if not isinstance(each, Dimension):
                raise Unworkable(
                    "by takes a property's name as a str, a Day, Bands, Slug or Ancestor, or a "
                    f"list of those, not {each!r}. For a function, name an ndb.ComputedProperty"
                )
            if listed.count(each) > 1:
                raise Unworkable(f"by has {each!r} twice. Leave one out")
            dimensions.append(Exact(each) if isinstance(each, str) else each)
        return dimensions

    def _measured(self, paths: Paths) -> Field:
        field, places = paths.find(self._of, "integer", "float"), self._places
        if places is None and type_of(field) != "integer":
            raise Unworkable(
                f"{self._of!r} is not an IntegerProperty, so say how many decimal places to keep, "
                "as in places=2"
            )
        if places is not None and not (type(places) is int and 0 <= places <= functions.MAX_PLACES):
            raise Unworkable(f"places must be an int from 0 to {functions.MAX_PLACES}")
        return field

    def _measures(self, field: Field | None) -> list[Measure | None]:
        """For the tree of sums, and then for an average's tree of counts."""
        if field is None:
            return [None]
        units = functions.Units(self._places)
        can_fail = type_of(field) != "integer"
        return [Measure(field, units, can_fail), Measure(field, functions.One(units))]


def _share_room(levels: list[Level]) -> list[Level]:
    """Divide the bytes of a counter's name among the values in it."""
    dates = sum(level.role == "year" for level in levels)
    others = max(len(levels) - 3 * dates, 1)
    room = (MAX_NAME_BYTES - _TOP_BYTES - dates * _DATE_BYTES) // others - 1 - segments.CUT_BYTES
    return [dataclasses.replace(level, room=room) for level in levels]


def aggregates_of(model: type) -> dict[str, Aggregate[Any]]:
    """By attribute, inherited ones included."""
    members = inspect.getmembers_static(model, lambda member: isinstance(member, Aggregate))
    return dict(members)


def declare(model: type, others: Iterable[type]) -> list[Rule]:
    """Check a new model class's aggregates, also against those of other models. Gives the rules."""
    aggregates = {each: attribute for attribute, each in aggregates_of(model).items()}
    taken: dict[str, tuple[Aggregate[Any], str]] = {}
    for other in [*others, model] if aggregates else []:
        for attribute, aggregate in aggregates_of(other).items():
            label = f"{other.__name__}.{attribute}"
            first, its_label = taken.setdefault(aggregate._name, (aggregate, label))
            if first is not aggregate and other is model:
                raise ModelTrackingError(
                    f"{label}: {its_label} already has the name {first._name!r}. Choose another."
                )
    paths = Paths(model)
    return [
        rule
        for aggregate, attribute in aggregates.items()
        for rule in aggregate._declare(model, f"{model.__name__}.{attribute}", paths)
    ]


class Count(Aggregate[int]):
    """How many entities pass `where`, in each group of `by`."""

    _function = "count"

    def __init__(self, name: str, *, by: By = None, where: Where = None) -> None:
        super().__init__(name, None, None, by, where)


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
    ) -> None: ...

    @overload
    def __init__(
        self: "Sum[Decimal]", name: str, *, of: str, places: int, by: By = None, where: Where = None
    ) -> None: ...

    def __init__(
        self, name: str, *, of: str, places: int | None = None, by: By = None, where: Where = None
    ) -> None:
        super().__init__(name, of, places, by, where)


class Average(Aggregate[Decimal | None]):
    """The mean of a number over the entities that pass `where`, in each group of `by`.

    Each value is rounded to `places` before it is added. The mean itself is not rounded to them.
    """

    _function = "average"

    def __init__(
        self, name: str, *, of: str, places: int | None = None, by: By = None, where: Where = None
    ) -> None:
        super().__init__(name, of, places, by, where)
