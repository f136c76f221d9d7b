"""Access to the private attributes and methods of NDB's models and properties."""

import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from typing import Any, NamedTuple

from google.cloud import datastore, ndb
from google.cloud.datastore import helpers
from google.cloud.ndb import _legacy_entity_pb, _options, model

from .wire import Entity, Key, Value, bare

Values = datastore.Entity
"""An entity in NDB's intermediate form, between a model instance and a protobuf."""

by_name: dict[str, Any] = ndb.Model._kind_map
"""The class that NDB loads each kind, or each `PolyModel` class name, into."""

_from_values: Any = model._entity_from_ds_entity
_to_values: Any = model._entity_to_ds_entity


class Shape(NamedTuple):
    """The arguments that a property was declared with."""

    attribute: str
    stored_name: str
    repeated: bool
    default: Any
    choices: frozenset[Any] | None
    compressed: bool
    zone: tzinfo | None
    inner_model: Any
    """The model class that a structured property holds, else None."""


def shape_of(prop: Any) -> Shape:
    given = vars(prop)
    return Shape(
        prop._code_name,
        prop._name,
        prop._repeated,
        prop._default,
        prop._choices,
        given.get("_compressed", False),
        given.get("_tzinfo"),
        given.get("_model_class"),
    )


def properties_of(owner: Any) -> list[Any]:
    """The properties of a model class or instance."""
    return list(owner._properties.values())


def kind_of(cls: Any) -> str:
    return str(cls._get_kind())


def class_name(cls: Any) -> str:
    """A model's name in `by_name`. It is the kind, except for a `PolyModel` subclass."""
    return str(cls._class_name())


def is_polymodel_subclass(cls: Any) -> bool:
    """Whether NDB's queries of a class filter on the stored list of classes."""
    return issubclass(cls, ndb.PolyModel) and len(cls._get_hierarchy()) > 1


def property_stored_as(cls: Any, name: str) -> Any:
    """A class's property with this stored name, or None."""
    return cls._properties.get(name)


@contextmanager
def registering(cls: type) -> Iterator[None]:
    """If defining a class fails, restore the earlier class of that name in NDB's registry."""
    name = class_name(cls)
    earlier = {name: by_name[name]} if name in by_name else {}
    try:
        yield
    except Exception:
        by_name.pop(name, None)
        by_name.update(earlier)
        raise


def find(cls: Any, name: str, arguments: dict[str, Any]) -> Any:
    """The lookup that `get_or_insert(name, **arguments)` starts with."""
    arguments = dict(arguments)
    wanted = ["parent", "namespace", "app", "project", *_options.ReadOptions.slots()]
    return cls._get_by_id_async(name, **{word: cls._get_arg(arguments, word) for word in wanted})


# One value


def validated(prop: Any, value: Any) -> Any:
    """A value as the property's own validator would leave it."""
    changed = prop._validator(prop, value) if prop._validator else None
    return value if changed is None else changed


def converts(prop: Any) -> bool:
    """Whether a property stores something other than the values that it is given."""
    only_decompresses = ndb.GenericProperty._from_base_type
    return getattr(type(prop), "_from_base_type", None) not in (None, only_decompresses)


def function_of(computed: Any) -> Any:
    """The function of a `ComputedProperty`."""
    return computed._func


def to_stored(prop: Any, value: Any) -> Value:
    """What a put would store for one value of a property."""
    return to_protobuf(prop._call_to_base_type(value))


def to_protobuf(value: Any) -> Value:
    stored = Value()
    helpers._set_protobuf_value(stored, value._key if isinstance(value, ndb.Key) else value)
    return stored


def to_loaded(prop: Any, value: Any) -> Any:
    """What loading would give for a value that has been taken out of its protobuf."""
    return prop._call_from_base_type(value)


def convert_for_storing(prop: Any, instance: ndb.Model) -> None:
    """Convert an instance's value as a put does. It then reads as it will when it is loaded."""
    prop._get_base_value(instance)


def held_value(prop: Any, instance: ndb.Model) -> Any:
    """An instance's value in its current form. Nothing is converted, so this cannot fail."""
    return prop._retrieve_value(instance)


def to_ndb_key(key: Key) -> ndb.Key:
    result: ndb.Key = ndb.Key._from_ds_key(helpers.key_from_protobuf(key))
    return result


KEY_ATTRIBUTES = ("_key", "_reference")
"""Where an `ndb.Key` keeps its state."""


def set_key(instance: Any, key: ndb.Key | None) -> None:
    """Set an instance's key, bypassing the model's own validation."""
    instance._entity_key = key


def forget_dynamic_property(instance: Any, name: str) -> bool:
    """Remove a field that an `Expando` was given, and say whether it had one of that name."""
    is_dynamic = name in instance._properties and name not in type(instance)._properties
    if is_dynamic:
        del instance._properties[name]
    return is_dynamic


# A whole entity


def to_entity(values: Values, only: Container[str] | None = None) -> Entity:
    """The protobuf that counting needs: its key and values, or `only` those of some properties."""
    entity = Entity()
    if (key := values.key) is not None:
        where = entity.key.partition_id
        where.project_id, where.namespace_id = key.project, key.namespace or ""
        where.database_id = key.database or ""
        for step in key.path:
            entity.key.path.add(**step)
    for name, value in values.items():
        if only is None or name.partition(".")[0] in only:
            helpers._set_protobuf_value(entity.properties[name], value)
    return entity


def to_values(instance: ndb.Model) -> Values:
    """What a put would store. It raises if a required property has no value."""
    values: Values = _to_values(instance)
    return values


def to_instance(values: Values, cls: type) -> Any:
    return _from_values(values, cls)


def load(entity: Entity, cls: type) -> Any:
    return to_instance(helpers.entity_from_protobuf(entity), cls)


def unload(instance: ndb.Model) -> Entity:
    """The values that a put would store, with no key, as for a structured property."""
    entity: Entity = bare(helpers.entity_to_protobuf(_to_values(instance, set_key=False)))
    return entity


def unpack_entity(blob: bytes) -> Entity:
    """A value of a `LocalStructuredProperty`, which may be compressed or in Python 2's format."""
    blob = zlib.decompress(blob) if blob.startswith(b"x") else blob  # No entity starts with an x.
    entity = Entity.FromString(blob)
    if not entity.properties:
        legacy: Any = _legacy_entity_pb.EntityProto()
        legacy.MergePartialFromString(blob)
        for name, value in legacy.entity_props().items():
            helpers._set_protobuf_value(entity.properties[name], value)
    return entity
