"""Datastore's limits. Google's emulator enforces few of them."""

import re

from .errors import invalid
from .messages import Message

AGGREGATIONS = 5
COMMIT_BYTES = 10 * 2**20
ENTITY_BYTES = 1_048_572
INDEX_ENTRIES = 20_000
KEY_BYTES = 6 * 2**10
LIST_VALUES = {"IN": 30, "NOT_IN": 10}
LOOKUP_KEYS = 1_000
MAX_INTEGER = 2**63 - 1
NAME_BYTES = 1_500
REPLY_BYTES = 4_000_000  # With its framing, still under gRPC's default limit of 4 MiB.
REPLY_ROWS = 300
SNAPSHOT_SECONDS = 3_600
TRANSACTION_SECONDS = 270
TRANSACTION_IDLE_SECONDS = 60

_namespace = re.compile(r"[0-9A-Za-z._-]{0,100}").fullmatch
is_reserved = re.compile(r"__.*__", re.DOTALL).fullmatch


def check_size(what: str, size: int, limit: int, unit: str = "bytes") -> None:
    if size > limit:
        raise invalid(f"{what} has {size:,} {unit}, and the limit is {limit:,}.")


def reply_is_overfull(rows: int, size: int) -> bool:
    """Whether a reply's last row must wait for the next call. The first row always fits."""
    return rows > REPLY_ROWS or (rows > 1 and size > REPLY_BYTES)


def check_key(key: Message, *, writing: bool) -> None:
    """Check a complete key. Reserved kinds and names may be read, but not written."""
    namespace = key.partition_id.namespace_id
    if not _namespace(namespace) or (writing and is_reserved(namespace)):
        raise invalid(f"The namespace {namespace!r} is malformed or reserved.")
    if not key.path:
        raise invalid("A key's path is empty.")
    check_size("A key", key.ByteSize(), KEY_BYTES)
    for element in key.path:
        check_name("kind", element.kind, writing=writing)
        if element.name:
            check_name("key name", element.name, writing=writing)
        elif not element.id:
            raise invalid(f"A key of kind {element.kind!r} is incomplete: it needs an id or name.")


def check_entity(entity: Message) -> None:
    what = f"An entity of kind {entity.key.path[-1].kind!r}"
    check_size(what, entity.ByteSize(), ENTITY_BYTES)
    check_size(what, _check_properties(entity, indexed=True), INDEX_ENTRIES, "index entries")


def _check_properties(entity: Message, *, indexed: bool) -> int:
    """Check names and values at every depth, and count the indexed values."""
    entries = 0
    properties = entity.properties
    for name in properties:
        check_name("property name", name, writing=True)
        held = properties[name]
        if not held.HasField("array_value"):
            entries += _check_value(name, held, indexed=indexed)
        elif held.exclude_from_indexes:
            raise invalid(f"Exclude the values of {name!r} from indexes, not the list itself.")
        else:
            for value in held.array_value.values:
                entries += _check_value(name, value, indexed=indexed)
    return entries


def _check_value(name: str, value: Message, *, indexed: bool) -> int:
    indexed = indexed and not value.exclude_from_indexes
    match value.WhichOneof("value_type"):
        case None | "array_value":
            raise invalid(f"The property {name!r} holds a value with no type, or a list in a list.")
        case "entity_value":
            return _check_properties(value.entity_value, indexed=indexed)
        case "string_value" | "blob_value" if indexed:
            size = len(value.blob_value or value.string_value.encode())
            check_size(f"The indexed value of {name!r}", size, NAME_BYTES)
    return int(indexed)


def check_name(what: str, name: str, *, writing: bool) -> None:
    if not name:
        raise invalid(f"The {what} is empty.")
    check_size(f"The {what}", len(name.encode()), NAME_BYTES)
    if writing and is_reserved(name):
        raise invalid(f"The {what} {name!r} is reserved.")
