"""The entities of the kinds `__namespace__` and `__kind__`, which describe what is stored."""

from .messages import EntityResult, Message, Partition
from .tables import Snapshot

NAMESPACES = "__namespace__"
KINDS = "__kind__"
DEFAULT_NAMESPACE_ID = 1  # A key's name cannot be empty, so the default namespace has an id.


def results(snapshot: Snapshot, partition: Partition, kind: str) -> list[Message]:
    """One result for each namespace of the database, or for each kind of the namespace."""
    names = set()
    for key in snapshot.one_key_of_each_kind():
        home = key.partition_id
        if (home.project_id, home.database_id) != (partition.project, partition.database):
            continue
        if kind == NAMESPACES:
            names.add(home.namespace_id)
        elif home.namespace_id == partition.namespace:
            names.add(key.path[-1].kind)
    return [_result(partition, kind, name) for name in names]


def _result(partition: Partition, kind: str, name: str) -> Message:
    result = EntityResult()
    home = result.entity.key.partition_id
    home.project_id, home.database_id, home.namespace_id = partition
    identifier = {"name": name} if name else {"id": DEFAULT_NAMESPACE_ID}
    result.entity.key.path.add(kind=kind, **identifier)
    return result
