"""The base classes, and the places where they join NDB's own put, load and delete."""

from collections.abc import Iterable, Set
from typing import TYPE_CHECKING, Any, ClassVar

from google.cloud import ndb

from .._errors import InvalidArgument, ModelTrackingError, ModelTrackingNotSaved, quote
from .._names import Actions, without_aggregates
from .._ndb import models, patches, tasklets
from .._ndb.models import Values
from .._ndb.tasklets import Task
from .._ndb.wire import Entity
from .._process import process
from .._rules import held
from .._write import changes, transactions
from . import aggregates, computing, expandos, properties, saves, unread

_RACE_RETRIES = 8


class _Declaring(ndb.Model):
    """The base of `Model` and `Event`. It checks and registers each subclass's declarations."""

    _counter_check: ClassVar[saves.PutCheck]
    _counter_attributes: ClassVar[Set[str]]
    """The names of the attributes that gcounter adds to the class, including aggregates."""
    _stores_its_actions: ClassVar[bool] = False

    if TYPE_CHECKING:

        def __init__(self, **values: Any) -> None: ...

    def _prepare_for_put(self) -> None:
        """NDB calls this after `_pre_put_hook`, and before it takes the values to store."""
        if self._projection:
            raise ModelTrackingError(
                "Putting a projection result would blank its other properties. "
                "Load the whole entity with key.get() first."
            )
        is_embedded = patches.is_embedded(self)  # Such a copy has no key, and is not counted.
        if not is_embedded:
            transactions.refuse_after_commit("write" if isinstance(self, Event) else "put")
            held.check_not_shadowed(type(self))
        super()._prepare_for_put()  # type: ignore[no-untyped-call]
        if held.declarations_of(type(self)):
            computing.compute_last(self, may_need_id=not (is_embedded or isinstance(self, Event)))

    @classmethod
    def _fix_up_properties(cls) -> None:
        """NDB's last step in defining a class."""
        if cls.__module__ == __name__:
            # Do not register gcounter's base classes, so that a user can have a kind such as
            # "Event".
            cls._properties = {}
            return
        with models.registering(cls):
            super()._fix_up_properties()  # type: ignore[no-untyped-call]
            held.hold(cls, _declare(cls))
        cls._counter_check = saves.PutCheck(held.declarations_of(cls))
        if held.declarations_of(cls):
            process.tracked_kinds.add(models.kind_of(cls))
            process.generation = object()
        if issubclass(cls, ndb.Expando):
            cls._counter_attributes = vars(Model).keys() | aggregates.aggregates_of(cls).keys()
            expandos.keep_edits(cls)


class Model(_Declaring):
    """A model whose caller applies the actions of each put: see `get_counter_actions`."""

    _counter_saved: Values | None = None
    """The values as they were loaded or last put."""
    _counter_replaced: Values | None = None
    """The values before the last put. Until the first put, they are the values as loaded."""

    @property
    def is_new(self) -> bool:
        """True until the first put, for an instance that was not loaded."""
        return self._counter_saved is None

    @property
    def is_dirty(self) -> bool:
        """True while any value differs from the saved one, or if new, from its default."""
        return saves.has_edits(self, self._counter_saved)

    @property
    def last_counter_actions(self) -> Actions:
        """What the last put changed, as this instance saw it."""
        saved, replaced = self._counter_saved, self._counter_replaced
        if saved is None or saved is replaced:
            return {}
        return without_aggregates(saves.actions_between(replaced, saved))

    def get_counter_actions(self) -> Actions:
        """The actions that the caller still has to apply: those of the last put, once."""
        if self.is_new or self.is_dirty:
            state = "was never saved" if self.is_new else "has unsaved edits"
            raise ModelTrackingNotSaved(f"This {type(self).__name__} {state}. Call put() first.")
        return unread.take(self)

    def __getstate__(self) -> dict[str, Any]:
        return unread.state_for_copy(vars(self))

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if pickled_by_1_0 := vars(self).pop("_saves", None):
            vars(self).update(pickled_by_1_0.as_attributes())

    @classmethod
    def _get_or_insert_async(_cls, _name: str, /, **arguments: Any) -> Any:
        """Like NDB's `get_or_insert_async`, but it reads again in the transaction that inserts."""
        insert = super()._get_or_insert_async
        if ndb.in_transaction() or not (_name and isinstance(_name, str)):
            return insert(_name, **arguments)

        def steps() -> Task[Any]:
            found = yield models.find(_cls, _name, arguments)
            if found is not None:
                return found
            return (yield ndb.transaction_async(lambda: insert(_name, **arguments), _RACE_RETRIES))

        return tasklets.start(steps())

    get_or_insert_async = _get_or_insert_async

    @classmethod
    def _get_or_insert(_cls, _name: str, /, **arguments: Any) -> Any:
        return _cls._get_or_insert_async(_name, **arguments).result()

    get_or_insert = _get_or_insert


class CountedModel(Model):
    """A model whose puts and deletes store their actions in the same commit."""

    _stores_its_actions = True


class Event(_Declaring):
    """A model that is counted and never stored, such as an API call or a page view."""

    _stores_its_actions = True
    _is_event = True

    def record(self) -> None:
        """Count the event. If it has an id, repeats of that id in the next 7 days do not count."""
        self.record_async().check_success()

    def record_async(self) -> ndb.Future:
        return record_multi_async([self])

    def _to_counted(self) -> Entity:
        """Validate the event, and return the entity that a put would store."""
        self._pre_put_hook()  # type: ignore[no-untyped-call]
        super()._prepare_for_put()
        values = models.to_values(self)
        self._counter_check.refuse_uncountable(values, None)
        return models.to_entity(values)

    def _prepare_for_put(self) -> None:
        if not patches.is_embedded(self):
            raise ModelTrackingError(
                f"{type(self).__name__} is an Event, which is never stored. Call record() to count "
                "it. To store it too, derive it from CountedModel, and give its aggregates "
                "keep_deleted=True."
            )
        super()._prepare_for_put()


def record_multi(events: Iterable[Event]) -> None:
    """Count several events in one commit. If one is invalid, none is counted."""
    record_multi_async(events).check_success()


def record_multi_async(events: Iterable[Event]) -> ndb.Future:
    """Like `record_multi`. It returns one future for all the events."""
    if not isinstance(events, Iterable):
        raise InvalidArgument("record_multi takes a list of events. For one, call its record().")
    entities = []
    for event in events:
        if not isinstance(event, Event):
            raise InvalidArgument(f"record_multi takes a gcounter.Event, not {quote(event)}.")
        entities.append(event._to_counted())
    return changes.record(entities) if entities else tasklets.finished()


def _declare(cls: type[_Declaring]) -> held.Declared:
    """Check a new class, and make its declarations."""
    others = [model for model in held.tracked_models() if model is not cls]
    bases = _bases_in_its_kind(cls)
    inherited = [each for base in bases for each in held.declared_by(base).own]
    templates = properties.declare(cls, others, bases)
    if templates and issubclass(cls, Event):
        template = templates[0]
        raise ModelTrackingError(
            f"{cls.__name__} is an Event, so it cannot have the counter_name {template.name!r}, "
            "or a slug function. Use NDB's property, and declare a Count or a Sum by it."
        )
    bound = aggregates.declare(cls, others)
    taken = {(each.name, each.fingerprint) for each in inherited}
    return held.Declared(
        own=[
            *templates,
            *(each for each, _ in bound if (each.name, each.fingerprint) not in taken),
        ],
        inherited=inherited,
        definitions=[each.definition for each in bound],
        is_plain=not cls._stores_its_actions,
    )


def _bases_in_its_kind(cls: type) -> list[type]:
    """The tracked `PolyModel` classes above a class, whose declarations count its entities too."""
    kind, name = models.kind_of(cls), models.class_name(cls)
    tracked = filter(held.declarations_of, reversed(cls.__mro__[1:]))
    return [b for b in tracked if models.kind_of(b) == kind and models.class_name(b) != name]


def _put(instance: Model, values: Values, send: patches.Send) -> ndb.Future:
    """Check what NDB is about to store, and have the instance remember it once it is stored."""
    saved = instance._counter_saved
    replaced = saved if saved is not None and saved.key == values.key else None
    instance._counter_check.refuse_uncountable(values, replaced)
    handover = None if instance._stores_its_actions else unread.Handover(instance)
    future = send(handover.withhold(replaced, values) if handover else values)

    def remember() -> None:
        transactions.assign(instance, _counter_saved=values, _counter_replaced=replaced)
        if handover:
            handover.hand_over()

    saves.when_stored(future, instance, values, remember)
    return future


def _loaded(instance: Model, values: Values) -> None:
    vars(instance).update(_counter_saved=values, _counter_replaced=values)
    if isinstance(instance, ndb.Expando):
        expandos.refuse_hidden_fields(instance, values, instance._counter_attributes)


def _check_delete(key: ndb.Key) -> None:
    if issubclass(models.by_name.get(key.kind(), object), Model):
        transactions.refuse_after_commit("delete")


def _refuse_nesting(outer: type, attribute: str, inner: type) -> None:
    if any(not each.is_aggregate for each in held.declarations_of(inner)):
        raise ModelTrackingError(
            f"{outer.__name__}.{attribute} holds {inner.__name__}, whose tracked properties "
            f"cannot count inside another entity. Declare an aggregate on {outer.__name__} "
            "instead."
        )


def install() -> None:
    patches.around_puts(Model, _put)
    patches.after_load(Model, _loaded)
    patches.before_delete(_check_delete)
    patches.before_nesting(_refuse_nesting)
    patches.postpone_computing(held.declarations_of)
    patches.mark_embedded(_Declaring)
