"""The entities that describe what is stored: namespaces, kinds and indexed properties."""

from collections import defaultdict
from collections.abc import Iterator

from .encoding import LAST, indexed_values, partition_prefix
from .messages import EntityResult, Message, Partition
from .tables import Snapshot

KINDS = NAMESPACE, KIND, PROPERTY = "__namespace__", "__kind__", "__property__"
DEFAULT_NAMESPACE_ID = 1  # A key's name cannot be empty, so the default namespace has an id.

_REPRESENTATIONS = {
    "blob_value": "STRING",
    "boolean_value": "BOOLEAN",
    "double_value": "DOUBLE",
    "geo_point_value": "POINT",
    "integer_value": "INT64",
    "key_value": "REFERENCE",
    "null_value": "NULL",
    "string_value": "STRING",
    "timestamp_value": "INT64",
}


def results(snapshot: Snapshot, partition: Partition, kind: str) -> list[bytes]:
    """A serialized EntityResult for each entity of one of `KINDS`."""
    found = (
        _properties(snapshot, partition) if kind == PROPERTY else _names(snapshot, partition, kind)
    )
    return [result.SerializeToString() for result in found]


def _names(snapshot: Snapshot, partition: Partition, kind: str) -> list[Message]:
    """Each namespace of the database, or each kind of the namespace."""
    names = set()
    for key in snapshot.one_key_of_each_kind():
        home = key.partition_id
        if (home.project_id, home.database_id) != (partition.project, partition.database):
            continue
        if kind == NAMESPACE:
            names.add(home.namespace_id)
        elif home.namespace_id == partition.namespace:
            names.add(key.path[-1].kind)
    return [_result(partition, (kind, name)) for name in names]


def _properties(snapshot: Snapshot, partition: Partition) -> Iterator[Message]:
    """Each indexed property of each kind of the namespace, with the types that it holds."""
    held = defaultdict(set)
    prefix = partition_prefix(partition)
    for _, stored in snapshot.entities(prefix, prefix + LAST):
        entity = EntityResult.FromString(stored).entity
        for name, value in indexed_values(entity):
            held[entity.key.path[-1].kind, name].add(
                _REPRESENTATIONS[value.WhichOneof("value_type")]
            )
    for (kind, name), representations in held.items():
        result = _result(partition, (KIND, kind), (PROPERTY, name))
        values = result.entity.properties["property_representation"].array_value.values
        for representation in sorted(representations):
            values.add(string_value=representation)
        yield result


def _result(partition: Partition, *path: tuple[str, str]) -> Message:
    result = EntityResult()
    home = result.entity.key.partition_id
    home.project_id, home.database_id, home.namespace_id = partition
    for kind, name in path:
        identifier = {"name": name} if name else {"id": DEFAULT_NAMESPACE_ID}
        result.entity.key.path.add(kind=kind, **identifier)
    return result
