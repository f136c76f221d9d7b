"""Every function of NDB that the library replaces. Each replacement calls the original.

The import fails if NDB no longer calls those functions, so that no save can go uncounted.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeVar

from google.cloud import ndb
from google.cloud.datastore_v1 import types
from google.cloud.ndb import _batch, _datastore_api, _datastore_query, _retry, model, tasklets

from . import blocks
from .messages import Request
from .models import Values
from .wire import bare

originals: dict[tuple[Any, str], Any] = {}
"""NDB's own functions, by their module or class and their name."""

_EMBEDDED = "_gcounter_embedded"

_make_call: Callable[..., ndb.Future] = _datastore_api.make_call


def _replace(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    def install(replacement: Callable[..., Any]) -> None:
        originals[owner, name] = original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(replacement))

    return install


def _check() -> None:
    """Make sure that NDB still calls the functions that this module replaces."""
    callers: list[tuple[Any, str]] = [
        (_datastore_api._datastore_commit, "make_call"),
        (_datastore_api._datastore_lookup, "make_call"),
        (_datastore_api._datastore_begin_transaction, "make_call"),
        (_datastore_api._datastore_rollback, "make_call"),
        (_datastore_query._datastore_run_query, "make_call"),
        (_datastore_api.put, "get_batch"),
        (_batch.get_batch, "add_idle"),
        (_retry.retry_async, "sleep"),
        (tasklets.tasklet, "_advance_tasklet"),
        (model._entity_from_protobuf, "_entity_from_ds_entity"),
        (ndb.Model._put_async, "_prepare_for_put"),
        (ndb.Model._put_async, "_entity_to_ds_entity"),
        (ndb.Model._put_async, "put"),
        (ndb.Model._fix_up_properties, "_fix_up"),
        (ndb.Key.delete, "delete_async"),
    ]
    parameters = list(inspect.signature(_make_call).parameters)
    if parameters != ["rpc_name", "request", "retries", "timeout", "metadata"] or not all(
        callee in _names_in(inspect.unwrap(caller).__code__) for caller, callee in callers
    ):
        raise ImportError(f"gcounter cannot count with google-cloud-ndb {ndb.__version__}.")


def _names_in(code: CodeType) -> set[str]:
    nested = [_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)]
    return set(code.co_names).union(*nested)


_check()

# RPCs


R = TypeVar("R", bound=Request[Any])

_WRAPPERS: dict[str, Any] = {
    "lookup": types.LookupRequest,
    "run_query": types.RunQueryRequest,
    "run_aggregation_query": types.RunAggregationQueryRequest,
    "allocate_ids": types.AllocateIdsRequest,
    "begin_transaction": types.BeginTransactionRequest,
    "commit": types.CommitRequest,
    "rollback": types.RollbackRequest,
}
"""The proto-plus class of each RPC's request."""
_RPC_NAMES = {wrapper.pb(): name for name, wrapper in _WRAPPERS.items()}


class Call(NamedTuple, Generic[R]):
    """An RPC that is about to be made. The class of its request tells which RPC it is."""

    request: R
    retries: int | None
    timeout: float | None


def around_calls(handle: Callable[[Call[Any]], ndb.Future]) -> None:
    """Have `handle` make each of NDB's RPCs."""

    @_replace(_datastore_api, "make_call")
    def make_call(
        rpc_name: str, request: Any, retries: Any = None, timeout: Any = None, metadata: Any = ()
    ) -> Any:
        if rpc_name not in _WRAPPERS:
            return _make_call(rpc_name, request, retries, timeout, metadata)
        return handle(Call(bare(request), retries, timeout))


def call_as_ndb_would(call: Call[Any]) -> ndb.Future:
    """Make an RPC that `around_calls` does not see. The reply comes in a proto-plus wrapper."""
    request, retries, timeout = call
    name = _RPC_NAMES[type(request)]
    metadata = _routing(request.project_id, request.database_id)
    return _make_call(name, _WRAPPERS[name].wrap(request), retries, timeout, metadata)


@functools.lru_cache
def _routing(project: str, database: str) -> Any:
    where = SimpleNamespace(project_id=project, database_id=database)
    return _datastore_api._add_routing_info((), where)


def retry_as_ndb_would(attempt: Callable[[], ndb.Future], retries: int | None) -> ndb.Future:
    retries = _retry._DEFAULT_RETRIES if retries is None else retries
    retrying: Callable[[], ndb.Future] = _retry.retry_async(attempt, retries)
    return retrying() if retries else attempt()


def before_failed_request_ends(finish: Callable[[], None]) -> None:
    """Call `finish` when an error ends `client.context()`, where NDB skips its event loop."""
    original = ndb.Client.context

    @_replace(ndb.Client, "context")
    @contextlib.contextmanager
    def context(client: ndb.Client, *args: Any, **options: Any) -> Iterator[Any]:
        with original(client, *args, **options) as entered:
            try:
                yield entered
            except (Exception, SystemExit):
                finish()
                raise


# Blocks


def carry_blocks() -> None:
    """Keep each tasklet, batch and pause before a retry inside the blocks where it began."""
    advance: Any = tasklets._TaskletFuture._advance_tasklet
    get_batch: Any = _batch.get_batch
    entered = blocks.entered

    @_replace(tasklets._TaskletFuture, "_advance_tasklet")
    def advance_inside_blocks(tasklet: Any, send_value: Any = None, error: Any = None) -> None:
        outer = entered.get()
        if (own := getattr(tasklet, "_gcounter_blocks", outer)) is not outer:
            entered.set(own)
        try:
            advance(tasklet, send_value, error)
        finally:
            tasklet._gcounter_blocks = own = entered.get()
            if own is not outer:
                entered.set(outer)

    @_replace(_batch, "get_batch")
    def get_batch_of_blocks(batch_cls: type, options: Any = None) -> Any:
        batch, ours = get_batch(batch_cls, options), entered.get()
        if not hasattr(batch, "_gcounter_blocks"):
            batch._gcounter_blocks = ours
            loop = ndb.get_context().eventloop
            send_batch, _, _ = loop.idlers.pop()  # NDB has just added it for the new batch.
            loop.add_idle(blocks.call_inside, ours, send_batch)
        elif batch._gcounter_blocks != ours:
            batch.full = lambda: True  # One RPC cannot have two deadlines, so start the next.
            return _batch.get_batch(batch_cls, options)
        return batch

    def sleep(seconds: float) -> Any:
        return tasklets.sleep(max(min(seconds, blocks.seconds_left()), 0))

    originals[_retry, "tasklets"] = tasklets
    vars(_retry)["tasklets"] = SimpleNamespace(**vars(tasklets) | {"sleep": sleep})


def blocks_of(tasklet: object) -> blocks.Blocks:
    """The blocks that a paused tasklet is inside."""
    return getattr(tasklet, "_gcounter_blocks", ())


# Models


def after_load(base: type, loaded: Callable[[Any, Values], None]) -> None:
    """Call `loaded` with each loaded instance and its values. NDB's own hook misses queries."""
    original: Any = model._entity_from_ds_entity

    @_replace(model, "_entity_from_ds_entity")
    def from_values(ds_entity: Values, model_class: type | None = None) -> Any:
        instance = original(ds_entity, model_class)
        if isinstance(instance, base):
            loaded(instance, ds_entity)
        return instance


Send = Callable[[Values], ndb.Future]
"""Adds values to NDB's next commit. The future gives the key, if Datastore chose it."""


def around_puts(base: type, handle: Callable[[Any, Values, Send], ndb.Future]) -> None:
    """Have `handle` send the values of each `base` instance that is put, after all its hooks."""
    to_values: Any = model._entity_to_ds_entity
    put: Callable[..., ndb.Future] = _datastore_api.put

    @_replace(model, "_entity_to_ds_entity")
    def to_values_with_instance(entity: Any, set_key: bool = True) -> Any:
        values = to_values(entity, set_key)
        if set_key and isinstance(entity, base):
            values._gcounter_instance = entity
        return values

    @_replace(_datastore_api, "put")
    def put_with_instance(entity: Any, options: Any) -> Any:
        instance = vars(entity).pop("_gcounter_instance", None)
        if instance is None or not ndb.get_context()._use_datastore(entity.key, options):
            return put(entity, options)
        return handle(instance, entity, lambda values: put(values, options))


def before_delete(check: Callable[[ndb.Key], None]) -> None:
    """Let `check` refuse a delete. A hook would not do: a model's own may not call `super()`."""
    original = ndb.Key.delete_async

    @_replace(ndb.Key, "delete_async")
    def delete_async(key: ndb.Key, *args: Any, **options: Any) -> Any:
        check(key)
        return original(key, *args, **options)


def postpone_computing(applies_to: Callable[[type], object]) -> None:
    """Keep NDB's put from running these models' computed properties in order of name."""
    original: Any = ndb.ComputedProperty._prepare_for_put

    @_replace(ndb.ComputedProperty, "_prepare_for_put")
    def prepare(prop: Any, entity: Any) -> None:
        if not applies_to(type(entity)):
            original(prop, entity)


def before_nesting(nested: Callable[[type, str, type], None]) -> None:
    """Report the outer class, attribute and inner class of each structured property."""
    for structured in (ndb.StructuredProperty, ndb.LocalStructuredProperty):

        @_replace(structured, "_fix_up")
        def fix_up(prop: Any, cls: type, attribute: str) -> None:
            nested(cls, attribute, prop._model_class)
            ndb.Property._fix_up(prop, cls, attribute)


def mark_embedded(base: type) -> None:
    """Let `is_embedded` tell that an instance of `base` is being put inside another entity."""
    for structured in (ndb.StructuredProperty, ndb.LocalStructuredProperty):
        original: Any = structured._prepare_for_put

        @_replace(structured, "_prepare_for_put")
        def prepare(prop: Any, entity: Any, original: Any = original) -> None:
            held = prop._get_user_value(entity)
            inner = [
                each for each in (held if prop._repeated else [held]) if isinstance(each, base)
            ]
            try:
                for each in inner:
                    vars(each)[_EMBEDDED] = True
                original(prop, entity)
            finally:
                for each in inner:
                    vars(each).pop(_EMBEDDED, None)


def is_embedded(instance: object) -> bool:
    return _EMBEDDED in vars(instance)
