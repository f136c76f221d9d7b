"""NDB's private names, apart from those that its own subclasses use and override.

Importing this module fails if NDB is not built as expected, so that nothing runs uncounted.
"""

import copy
import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import tzinfo
from typing import Any, NamedTuple, TypeVar

from google.cloud import datastore, ndb
from google.cloud.datastore import helpers
from google.cloud.ndb import _batch, _datastore_api, _datastore_query, _options, model
from google.cloud.ndb import context as contexts

from ._wire import REQUESTS, Entity, Message, Partition, Value

T = TypeVar("T")
Task = Generator[ndb.Future, Any, T]
"""The steps of a tasklet. Tasks call each other with `yield from`."""

Values = datastore.Entity
"""An entity between its two forms: no longer a model instance, not yet a protobuf."""

_make_call: Any = _datastore_api.make_call
_from_values: Any = model._entity_from_ds_entity


def check() -> None:
    """Make sure that NDB still goes through the functions that we wrap."""
    callers: list[tuple[Any, str]] = [
        (_datastore_api._datastore_commit, "make_call"),
        (_datastore_api._datastore_lookup, "make_call"),
        (_datastore_api._datastore_rollback, "make_call"),
        (_datastore_query._datastore_run_query, "make_call"),
        (model._entity_from_protobuf, "_entity_from_ds_entity"),
        (ndb.Model._put, "_put_async"),
        (ndb.Model._fix_up_properties, "_fix_up"),
    ]
    parameters = list(inspect.signature(_make_call).parameters)
    if parameters != ["rpc_name", "request", "retries", "timeout", "metadata"] or not all(
        callee in inspect.unwrap(caller).__code__.co_names for caller, callee in callers
    ):
        raise ImportError(f"gcounter cannot count with google-cloud-ndb {ndb.__version__}.")


check()

# RPCs


class Call(NamedTuple):
    """An RPC that NDB is about to make."""

    name: str
    request: Message
    retries: int | None
    timeout: float | None
    proceed: Callable[[], ndb.Future]


def wrap_calls(handle: Callable[[Call], ndb.Future]) -> None:
    def make_call(
        rpc_name: str, request: Any, retries: Any = None, timeout: Any = None, metadata: Any = ()
    ) -> Any:
        def proceed() -> Any:
            return _make_call(rpc_name, request, retries, timeout, metadata)

        return handle(Call(rpc_name, bare(request), retries, timeout, proceed))

    _datastore_api.make_call = make_call


def call(name: str, request: Message, timeout: float) -> Task[Message]:
    """Make an RPC once, past the wrapper."""
    metadata = _datastore_api._add_routing_info((), request)
    return bare((yield _make_call(name, REQUESTS[name].wrap(request), 0, timeout, metadata)))


def bare(message: Any) -> Message:
    return message._pb


@ndb.tasklet  # type: ignore[untyped-decorator]
def start(task: Task[Any]) -> Any:
    """Start a task on the context's event loop, and return its future."""
    return task


def run(task: Task[T]) -> T:
    result: T = start(task).result()
    return result


# Contexts


def here() -> Partition:
    context = ndb.get_context()
    client = context.client
    return Partition(client.project, client.database or "", context.get_namespace() or "")


def context_state() -> dict[str, Any]:
    """Room for state that lives as long as the outermost context."""
    state: dict[str, Any] = vars(contexts.get_toplevel_context())
    return state


def transaction_state() -> dict[Any, Any]:
    """Room for state that lives as long as the transaction's own list of mutations."""
    batches: dict[Any, Any] = ndb.get_context().commit_batches
    return batches


def apart(namespace: str) -> AbstractContextManager[Any]:
    """A context of its own, outside any transaction and with nothing else to wait for."""
    shared = dict.fromkeys(["transaction", "eventloop", "batches", "commit_batches", "cache"])
    context: AbstractContextManager[Any]
    context = ndb.get_context().new(namespace=namespace or None, **shared).use()
    return context


# Models and properties


class Shape(NamedTuple):
    """What a property was declared as."""

    attribute: str
    stored_name: str
    repeated: bool
    default: Any
    compressed: bool
    zone: tzinfo | None


def shape_of(prop: Any) -> Shape:
    compressed, zone = vars(prop).get("_compressed", False), vars(prop).get("_tzinfo")
    return Shape(prop._code_name, prop._name, prop._repeated, prop._default, compressed, zone)


def properties_of(owner: Any) -> list[Any]:
    """The properties of a model class or instance."""
    return list(owner._properties.values())


def kind_of(cls: Any) -> str:
    return str(cls._get_kind())


def class_name(cls: Any) -> str:
    """A model's name in `models`. It is the kind, except for a `PolyModel` subclass."""
    return str(cls._class_name())


models: dict[str, Any] = ndb.Model._kind_map
"""The class that NDB loads each kind, or each `PolyModel` class name, into."""


@contextmanager
def registering(cls: type) -> Iterator[None]:
    """If defining a class fails, leave its kind to the class that had it."""
    name = class_name(cls)
    earlier = {name: models[name]} if name in models else {}
    try:
        yield
    except Exception:
        models.pop(name, None)
        models.update(earlier)
        raise


def validated(prop: Any, value: Any) -> Any:
    """A value as the property's own validator would leave it."""
    changed = prop._validator(prop, value) if prop._validator else None
    return value if changed is None else changed


def stored_value(prop: Any, value: Any) -> Value:
    values = Values()
    values["value"] = prop._call_to_base_type(value)
    return to_entity(values).properties["value"]


def to_entity(values: Values) -> Entity:
    return bare(helpers.entity_to_protobuf(values))


def to_instance(values: Values, cls: type) -> Any:
    return _from_values(values, cls)


def after_load(loaded: Callable[[Any, Values], None]) -> None:
    """Report what each instance was loaded from. NDB's own hook misses queries."""

    def from_values(values: Values, model_class: type | None = None) -> Any:
        instance = _from_values(values, model_class)
        loaded(instance, values)
        return instance

    model._entity_from_ds_entity = from_values


def before_nesting(nested: Callable[[type, str, type], None]) -> None:
    """Report the outer class, attribute and inner class of each structured property."""

    def fix_up(prop: Any, cls: type, attribute: str) -> None:
        nested(cls, attribute, prop._model_class)
        ndb.Property._fix_up(prop, cls, attribute)

    structured: Any
    for structured in (ndb.StructuredProperty, ndb.LocalStructuredProperty):
        structured._fix_up = fix_up


def put(
    instance: Any,
    options: dict[str, Any],
    track: Callable[[Values], AbstractContextManager[dict[str, str]]],
) -> ndb.Future:
    """Put an instance, with `track` around the write and inside the user's hooks.

    `track` is given the values to be written, and gives properties to send along with them.
    """
    settings = options.get("_options") or _options.Options(**options)
    context = ndb.get_context()

    def write() -> Task[ndb.Key]:
        values = model._entity_to_ds_entity(instance)
        if not context._use_datastore(values.key, settings):
            yield _datastore_api.put(values, settings)
        else:
            with track(values) as extra:
                if allocated := (yield from _store(values, extra, settings)):
                    values.key = allocated
                    instance._key = ndb.Key._from_ds_key(allocated)
        if context._use_cache(instance._key, settings):
            context.cache[instance._key] = instance
        key: ndb.Key = instance._key
        return key

    instance._pre_put_hook()
    instance._prepare_for_put()
    future: ndb.Future = start(write())
    future.add_done_callback(instance._post_put_hook)
    return future


def _store(values: Values, extra: dict[str, str], settings: Any) -> Task[datastore.Key | None]:
    """Add an entity to the next commit, and give its key if Datastore chose one."""
    if extra:
        values = copy.copy(values)
        values.update(extra)
    context = ndb.get_context()
    if context.transaction or context.global_cache is not None:
        key: datastore.Key | None = yield _datastore_api.put(values, settings)
        return key
    # NDB's way there prepares for both regardless, which takes about as long as counting does.
    batch = _batch.get_batch(_datastore_api._NonTransactionalCommitBatch, settings)
    allocated = yield batch.put(helpers.entity_to_protobuf(values))
    return None if allocated is None else helpers.key_from_protobuf(bare(allocated))


def find(cls: Any, name: str, arguments: dict[str, Any]) -> Any:
    """The lookup that `get_or_insert(name, **arguments)` starts with."""
    arguments = dict(arguments)
    wanted = ["parent", "namespace", "app", "project", *_options.ReadOptions.slots()]
    return cls._get_by_id_async(name, **{word: cls._get_arg(arguments, word) for word in wanted})
