"""The two base classes, and what an instance knows about its own saves."""

import contextlib
import pickle
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from google.cloud import ndb

from . import _seam
from ._declaring.counts import actions_between, check_not_shadowed, rules_of, tracked_kinds
from ._declaring.rules import Rule
from ._errors import ModelTrackingError, ModelTrackingNotSaved
from ._names import Actions, add
from ._properties import declare
from ._seam import Task, Values
from ._storing import batches, transactions

_RACE_RETRIES = 8


class _Saves(NamedTuple):
    saved: Values | None = None
    """The values as they were loaded or last put."""
    replaced: Values | None = None
    """The values before the last put. Until there is one, these are `saved`."""
    unread: Actions | None = None
    is_copy: bool = False

    @property
    def owed(self) -> Actions:
        """The unread actions that a put must store. A copy leaves that to its original."""
        return {} if self.is_copy else dict(self.unread or {})


class Model(ndb.Model):
    """A model whose caller applies the actions of each put: see `get_counter_actions`."""

    _counter_rules: ClassVar[Sequence[Rule]] = ()
    _saves = _Saves()

    if TYPE_CHECKING:

        def __init__(self, **values: Any) -> None: ...

    @property
    def is_new(self) -> bool:
        """True until the first put, for an instance that was not loaded."""
        return self._saves.saved is None

    @property
    def is_dirty(self) -> bool:
        """True while any value differs from the saved one, or if new, from its default."""
        return _has_edits(self, self._saves.saved)

    @property
    def last_counter_actions(self) -> Actions:
        """What the last put changed, as this instance saw it."""
        saved, replaced = self._saves.saved, self._saves.replaced
        return {} if saved is None or saved is replaced else _actions(replaced, saved)

    def get_counter_actions(self) -> Actions:
        """The actions that the caller still has to apply: those of the last put, once."""
        saved, unread = self._saves.saved, self._saves.unread
        if saved is None or _has_edits(self, saved):
            state = "was never saved" if saved is None else "has unsaved edits"
            raise ModelTrackingNotSaved(f"This {type(self).__name__} {state}. Call put() first.")
        if unread:
            self._set_saves(self._saves._replace(unread=None))
        return dict(unread or {})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_saves": self._saves._replace(is_copy=True)}

    def _withhold(self, before: Values | None, after: Values) -> Actions:
        """What the commit must leave out: this put's actions, less the unread ones it replaces."""
        if (after.key.namespace or "") != _seam.here().namespace:
            return {}  # The caller's loop would apply them in the wrong namespace.
        return add(_actions(before, after), self._saves.owed, -1)

    @contextlib.contextmanager
    def _track_put(self, values: Values) -> Iterator[dict[str, str]]:
        earlier = self._saves
        before = earlier.saved if getattr(earlier.saved, "key", None) == values.key else None
        withheld = self._withhold(before, values)

        def record() -> None:
            self._set_saves(_Saves(values, before, add(self._saves.owed, withheld)))

        if not ndb.in_transaction():
            yield batches.withholding(withheld)
            record()
            return
        record()  # The write has joined the transaction, whether or not anyone waits for it.
        try:
            yield batches.withholding(withheld)
        except Exception:
            self._set_saves(earlier)
            raise

    def _set_saves(self, saves: _Saves) -> None:
        if transaction := transactions.current():
            transaction.undo.append((vars(self), {"_saves": self._saves}))
        self._saves = saves

    def _put_async(self, **options: Any) -> ndb.Future:
        if self._projection:
            raise ModelTrackingError(
                "Putting a projection result would blank its other properties. "
                "Load the whole entity with key.get() first."
            )
        if ndb.in_transaction() and not transactions.current():
            raise ModelTrackingError(
                "This transaction has already committed, so the put would be lost. "
                "Decorate the callback with @ndb.non_transactional()."
            )
        check_not_shadowed(type(self))
        return _seam.put(self, options, self._track_put)

    put_async = _put_async

    @classmethod
    def _get_or_insert_async(_cls, _name: str, /, **arguments: Any) -> Any:
        """Unlike NDB's, this reads again inside the transaction that inserts."""
        insert = super()._get_or_insert_async
        if ndb.in_transaction() or not (_name and isinstance(_name, str)):
            return insert(_name, **arguments)

        def steps() -> Task[Any]:
            found = yield _seam.find(_cls, _name, arguments)
            if found is not None:
                return found
            return (yield ndb.transaction_async(lambda: insert(_name, **arguments), _RACE_RETRIES))

        return _seam.start(steps())

    get_or_insert_async = _get_or_insert_async

    @classmethod
    def _get_or_insert(_cls, _name: str, /, **arguments: Any) -> Any:
        return _cls._get_or_insert_async(_name, **arguments).result()

    get_or_insert = _get_or_insert

    @classmethod
    def _fix_up_properties(cls) -> None:
        """NDB's last step in defining a class."""
        if cls.__module__ == __name__:
            cls._properties = {}  # Leave the kinds "Model" and "CountedModel" to the user.
            return
        with _seam.registering(cls):
            super()._fix_up_properties()  # type: ignore[no-untyped-call]
            cls._counter_rules = declare(cls)
        if cls._counter_rules:
            tracked_kinds.add(_seam.kind_of(cls))


class CountedModel(Model):
    """A model whose puts and deletes store their actions in the same commit."""

    def _withhold(self, before: Values | None, after: Values) -> Actions:
        return {}


def _actions(before: Values | None, after: Values) -> Actions:
    if after.kind not in tracked_kinds:
        return {}
    return actions_between(
        None if before is None else _seam.to_entity(before), _seam.to_entity(after)
    )


def _has_edits(instance: Model, saved: Values | None) -> bool:
    if instance._projection:
        return False
    cls = type(instance)
    unedited = cls() if saved is None else _seam.to_instance(saved, cls)
    ours, theirs = _plain(instance), _plain(unedited)
    # Pickles tell that NaN is NaN, and compare objects that have no __eq__.
    return ours.keys() != theirs.keys() or any(
        value != theirs[name] and pickle.dumps(value) != pickle.dumps(theirs[name])
        for name, value in ours.items()
    )


def _plain(value: Any) -> Any:
    """An entity as a dict of the values that were set, not computed."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, ndb.Model):
        return value
    values = {}
    for prop in _seam.properties_of(value):
        if not isinstance(prop, ndb.ComputedProperty):
            shape, held = _seam.shape_of(prop), prop.__get__(value)
            plain = _plain(held)
            if plain if shape.repeated or isinstance(held, ndb.Model) else held is not None:
                values[shape.stored_name] = plain
    return values


def _loaded(instance: ndb.Model, values: Values) -> None:
    if isinstance(instance, Model):
        instance._saves = _Saves(values, values)
        if isinstance(instance, ndb.Expando):
            _refuse_hidden_fields(instance, values)


def _refuse_hidden_fields(instance: Model, values: Values) -> None:
    """NDB drops a dynamic field that has the name of a class attribute, such as `is_new`."""
    declared = {_seam.shape_of(prop).stored_name for prop in _seam.properties_of(instance)}
    for name in (values.keys() & vars(Model).keys()) - declared:
        raise ModelTrackingError(
            f"Loading this {type(instance).__name__} would lose its field {name!r}, "
            "which gcounter.Model hides. Declare that field as a property."
        )


def _refuse_nesting(outer: type, attribute: str, inner: type) -> None:
    if rules_of(inner):
        raise ModelTrackingError(
            f"{outer.__name__}.{attribute} holds {inner.__name__}, whose tracked properties cannot "
            f"count inside another entity. Count a ComputedProperty of {outer.__name__} instead."
        )


_seam.after_load(_loaded)
_seam.before_nesting(_refuse_nesting)
