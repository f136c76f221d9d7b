"""NDB's properties, with a `counter_name`."""

import copy
import datetime
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self, overload

from google.cloud import ndb

from .._counter import Counter
from .._errors import InvalidArgument, ModelTrackingError
from .._ndb import models
from .._rules import behaviours
from .._rules.behaviours import Behaviour
from .._rules.declarations import Declaration, TemplateDeclaration
from .._rules.properties import SlugSetting, properties_of
from .._rules.templates import VALUE, Template
from .templates import BoundTemplate


class TrackedProperty(ndb.Property):
    """What the tracked properties add to their NDB twins."""

    _behaviour: Behaviour
    _bound: BoundTemplate | None = None

    def __init__(
        self,
        counter_name: str | None = None,
        *args: Any,
        slug: SlugSetting | None = None,
        **options: Any,
    ) -> None:
        if counter_name is None and slug is None:
            raise ModelTrackingError(
                f"{type(self).__name__} needs a counter_name, such as "
                f"{self._behaviour.example!r}. To count nothing, use NDB's property."
            )
        if not (slug is None or isinstance(slug, bool) or callable(slug)):
            raise ModelTrackingError(f"slug must be True, False or a function, not {slug!r}.")
        super().__init__(*args, **options)
        self._template = None if counter_name is None else Template(counter_name)
        self._slug = True if slug is None else slug

    if TYPE_CHECKING:  # Or a type checker takes `entity.stars` for the property, not its value.

        @overload
        def __get__(self, entity: None, owner: type | None = None, /) -> Self: ...
        @overload
        def __get__(self, entity: object, owner: type | None = None, /) -> Any: ...
        def __get__(self, entity: object, owner: type | None = None, /) -> Any: ...
        def __set__(self, entity: object, value: Any, /) -> None: ...

    def counter_name(self, /, *value: object, **others: object) -> str:
        """The name of the counter for a value, and for each `<name>` as a keyword.

        For a date, `period="year"`, `"month"` or `"day"` picks the level.
        """
        if self._bound is None:
            raise ModelTrackingError("This property has no counter_name, or is on no model.")
        return self._bound.name(value, others)

    def get_count(self, /, *value: object, **others: object) -> int:
        """The exact value of the counter that `counter_name` gives for the same arguments."""
        return Counter.get_count(self.counter_name(*value, **others))

    def get_count_async(self, /, *value: object, **others: object) -> ndb.Future:
        return Counter.get_count_async(self.counter_name(*value, **others))

    def _fix_up(self, cls: type, code_name: str) -> None:
        if not hasattr(cls, "_stores_its_actions"):
            raise ModelTrackingError(
                f"{cls.__name__}.{code_name} is a tracked property, "
                f"so {cls.__name__} must derive from gcounter.CountedModel or gcounter.Model."
            )
        super()._fix_up(cls, code_name)  # type: ignore[no-untyped-call]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._template and self._template.text!r})"


class BooleanProperty(TrackedProperty, ndb.BooleanProperty):
    """Counts the entities whose value is `True`."""

    _behaviour = behaviours.BOOLEAN


class IntegerProperty(TrackedProperty, ndb.IntegerProperty):
    """Counts the entities whose value is above 0."""

    _behaviour = behaviours.INTEGER


class SumProperty(TrackedProperty, ndb.IntegerProperty):
    """An integer that adds its value to the counter."""

    _behaviour = behaviours.SUM


class StringProperty(TrackedProperty, ndb.StringProperty):
    """Counts the entities that have a value, or with `%s`, that have each value."""

    _behaviour = behaviours.STRING


class KeyProperty(TrackedProperty, ndb.KeyProperty):
    """Counts the entities that have a key, or with `%s`, that have each key."""

    _behaviour = behaviours.KEY


class DateTimeProperty(TrackedProperty, ndb.DateTimeProperty):
    """Counts entities by `%Y`, `%m` and `%d`, in UTC unless the property has a `tzinfo`."""

    _behaviour = behaviours.DATE


class DateProperty(TrackedProperty, ndb.DateProperty):
    """Counts entities by `%Y`, `%m` and `%d`."""

    _behaviour = behaviours.DATE


_BEHAVIOURS = {twin.__name__: twin._behaviour for twin in TrackedProperty.__subclasses__()}


class ComputedProperty(TrackedProperty, ndb.ComputedProperty):
    """Counts what `func` returns, as the property that `behaviour` names would."""

    def __init__(
        self,
        func: Callable[[Any], object],
        counter_name: str | None = None,
        behaviour: str = "StringProperty",
        *args: Any,
        **options: Any,
    ) -> None:
        if not callable(func):
            raise ModelTrackingError("Write ComputedProperty(func, counter_name, behaviour=...).")
        if not isinstance(behaviour, str) or behaviour not in _BEHAVIOURS:
            choices = ", ".join(map(repr, _BEHAVIOURS))
            raise ModelTrackingError(f"Unknown behaviour {behaviour!r}. Use one of {choices}.")
        self._behaviour = _BEHAVIOURS[behaviour]
        super().__init__(counter_name, func, *args, **options)

    def _validate(self, value: object) -> None:
        needed = self._behaviour.computes
        if self._template is None or VALUE in self._template.codes or isinstance(value, needed):
            return
        # Only a StringProperty would count a False or a 0, so the others may return one.
        if value or self._behaviour is behaviours.STRING:
            raise InvalidArgument(
                f"{models.shape_of(self).attribute} behaves as a {self._behaviour.name}, so its "
                f"values must be of type {needed[0].__name__}, not {value!r}. "
                "Convert it, or pass another behaviour."
            )

    def _to_base_type(self, value: object) -> datetime.datetime | None:
        if type(value) is datetime.date:  # Datastore has timestamps, but no dates.
            return datetime.datetime.combine(value, datetime.time())
        return None


def declare(model: Any, others: Iterable[type], bases: Iterable[type]) -> list[Declaration]:
    """Check a new class's tracked properties, also against those of other models.

    Returns the properties' declarations, except those that the class inherits unchanged from its
    `PolyModel` bases.
    """
    model._counter_templates = ours = _bind_templates(model)
    for bound in ours:
        for other in [*ours, *_templates_of(others)]:
            bound.check_apart_from(other)

    def overlapping(bound: BoundTemplate) -> list[TemplateDeclaration]:
        rest = (other for other in ours if other is not bound)
        return [other.unsealed for other in rest if bound.template.may_overlap(other.template)]

    inherited = _templates_of(bases)
    own = [bound for bound in ours if not any(map(bound.reads_the_same_as, inherited))]
    return [bound.unsealed.sealed(overlapping(bound)) for bound in own]


def _bind_templates(model: type) -> list[BoundTemplate]:
    properties, found = properties_of(model), []
    for attribute, each in properties.items():
        prop = each.prop
        if isinstance(prop, TrackedProperty) and prop._template:
            bound = BoundTemplate(each, prop._template, prop._behaviour, properties)
            if prop._bound and not prop._bound.reads_the_same_as(bound):
                # A <name> means another property here than in the class that declared this one.
                prop = copy.copy(prop)
                prop._bound = None
                setattr(model, attribute, prop)
            prop._bound = prop._bound or bound
            found.append(bound)
    return found


def _templates_of(classes: Iterable[type]) -> list[BoundTemplate]:
    return [bound for cls in classes for bound in vars(cls).get("_counter_templates", [])]
