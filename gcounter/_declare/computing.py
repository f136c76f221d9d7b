"""Running a counted model's computed properties on the entity as it will be stored.

NDB prepares properties in order of name, so a computed property can run before an `auto_now` value
is set. It also runs before a new entity has its id. The wrong result would be stored and counted,
and no recount could detect that.
"""

from collections.abc import Callable
from typing import Any

from cachetools import LRUCache
from google.cloud import ndb

from .._ndb import contexts, models, rpc, tasklets
from .._ndb.wire import Key, identity
from .._write import memory
from . import expandos

_NEEDS_NO_ID = ["kind", "parent", "namespace", "project", "app", "database"]
_IDS_PER_CALL = [1, 32, 500]
"""The sizes of a request's successive id allocations. They grow, to suit a `put_multi`."""
_MOST_STOCKS = 100


def compute_last(instance: Any, *, may_need_id: bool) -> None:
    """Run an instance's computed properties. Call it after NDB has prepared all the others."""
    if computed := _settle(instance):
        if not may_need_id or instance.has_complete_key():
            _compute(instance, computed)
        else:
            _compute_with_key_to_come(instance, computed)


def _settle(instance: ndb.Model) -> list[Any]:
    """Convert an instance's values to the form that they will have once stored and loaded.

    Computed properties then see those values. Returns the instance's computed properties, which the
    caller still has to run.
    """
    computed = []
    for prop in models.properties_of(instance):
        if isinstance(prop, ndb.ComputedProperty):
            computed.append(prop)
        elif isinstance(prop, ndb.DateTimeProperty) and models.shape_of(prop).zone:
            models.convert_for_storing(prop, instance)  # It is loaded in the property's zone.
        elif isinstance(prop, ndb.StructuredProperty | ndb.LocalStructuredProperty):
            held = getattr(instance, models.shape_of(prop).attribute)
            for inner in held if isinstance(held, list) else [held]:
                if inner is not None:
                    expandos.recover_edits(inner)
                    _compute(inner, _settle(inner))
    return computed


def _compute(instance: ndb.Model, computed: list[Any]) -> None:
    for prop in computed:
        prop.__get__(instance)


def _compute_with_key_to_come(instance: Any, computed: list[Any]) -> None:
    incomplete, key = instance._key, _KeyToCome.of(instance)
    models.set_key(instance, key)
    try:
        _compute(instance, computed)
        for prop in computed:
            models.convert_for_storing(prop, instance)  # A function may have returned the key.
    finally:
        models.set_key(instance, key.allocated or incomplete)


class _KeyToCome(ndb.Key):
    """A lazy key for a new entity. Its id is allocated only if a computed property needs it."""

    allocated: ndb.Key | None = None
    incomplete: Callable[[], ndb.Key]

    @classmethod
    def of(cls, instance: Any) -> "_KeyToCome":
        key, given, kind = object.__new__(cls), instance._key, models.kind_of(instance)
        key.incomplete = lambda: given or ndb.Key(kind, None)
        return key

    def __getattribute__(self, name: str) -> Any:
        if name in _NEEDS_NO_ID:
            return getattr(self.incomplete(), name)
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        """Allocate the id on first use of a key's internal state, which this object lacks."""
        if self.allocated is None and name in models.KEY_ATTRIBUTES:
            self.allocated = contexts.per_request(_Ids).complete(self.incomplete())
        return getattr(self.allocated, name)


class _Ids:
    """The ids that a request has allocated and not yet used, for each kind and parent."""

    def __init__(self) -> None:
        self._stocks: LRUCache[bytes, tuple[list[Key], int]] = LRUCache(_MOST_STOCKS)

    def complete(self, incomplete: ndb.Key) -> ndb.Key:
        wanted = models.to_protobuf(incomplete).key_value
        keys, calls = self._stocks.pop(identity(wanted), ([], 0))
        if not keys:
            number = _IDS_PER_CALL[min(calls, len(_IDS_PER_CALL) - 1)]
            with contexts.separate_context(""):  # Waiting here must not send NDB's open batches.
                keys, calls = tasklets.run(rpc.allocate_ids(wanted, number)), calls + 1
        self._stocks[identity(wanted)] = keys, calls
        key = keys.pop()
        memory.of_request().remember(identity(key), 0, None)  # So its save needs no lookup.
        return models.to_ndb_key(key)
