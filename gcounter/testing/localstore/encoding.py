"""Keys and values as bytes that sort in Datastore's order. These bytes are the file's format.

One encoded value is never a prefix of another, so an index entry needs no separators:

    index (a digest of partition, kind and property) + value + key
"""

import functools
import hashlib
import struct
from collections.abc import Iterator

from .errors import invalid
from .messages import Message

KEY = "__key__"
SCATTER = "__scatter__"
DIGEST_BYTES = 8
LAST = b"\xff"  # Sorts after the first byte of any value, key or path element.


@functools.lru_cache(maxsize=1024)
def digest(*names: str) -> bytes:
    """Eight bytes that stand for `names`."""
    return hashlib.blake2b(b"".join(map(_text, names)), digest_size=DIGEST_BYTES).digest()


def encode_key(key: Message) -> bytes:
    """An ancestor's bytes are a prefix of its descendants', so those form one range."""
    return partition_prefix(_partition(key)) + _path(key)


def partition_prefix(partition: tuple[str, str, str]) -> bytes:
    """What every key in a project, database and namespace starts with."""
    return b"\x00" + digest(*partition)


def encode_value(value: Message) -> bytes:
    """As in Datastore, strings sort among blobs, and timestamps among integers."""
    match value.WhichOneof("value_type"):
        case "string_value":
            return b"\x04" + _text(value.string_value)
        case "integer_value":
            return b"\x02" + _integer(value.integer_value)
        case "blob_value":
            return b"\x04" + _bytes(value.blob_value)
        case "null_value":
            return b"\x01"
        case "timestamp_value":
            return b"\x02" + _integer(value.timestamp_value.ToMicroseconds())
        case "boolean_value":
            return b"\x03" + bytes([value.boolean_value])
        case "double_value":
            return b"\x05" + _double(value.double_value)
        case "geo_point_value":
            point = value.geo_point_value
            return b"\x06" + _double(point.latitude) + _double(point.longitude)
        case "key_value":
            key = value.key_value
            return b"\x07" + b"".join(map(_text, _partition(key))) + _path(key) + b"\x00"
        case other:
            raise invalid(f"A value of type {other} cannot be indexed or compared.")


def indexed_values(entity: Message, prefix: str = "") -> Iterator[tuple[str, Message]]:
    """Each indexed value with its property's name, which is dotted inside an embedded entity."""
    properties = entity.properties
    for name in properties:
        held = properties[name]
        for value in held.array_value.values if held.HasField("array_value") else (held,):
            if value.exclude_from_indexes:
                continue
            if value.HasField("entity_value"):
                yield from indexed_values(value.entity_value, f"{prefix}{name}.")
            else:
                yield prefix + name, value


def index_entries(entity: Message) -> dict[bytes, str]:
    """The entity's index entries, without the key that ends each, and the property of each.

    There is one for each indexed value, and one with no value in the index of its kind's keys.
    """
    kind = (*_partition(entity.key), entity.key.path[-1].kind)
    entries = {
        digest(*kind, name) + encode_value(value): name for name, value in indexed_values(entity)
    }
    return entries | {digest(*kind, KEY): KEY}


def _partition(key: Message) -> tuple[str, str, str]:
    partition = key.partition_id
    return partition.project_id, partition.database_id, partition.namespace_id


def _path(key: Message) -> bytes:
    path = b""
    for element in key.path:
        path += b"\x01" + _text(element.kind)
        path += b"\x02" + _text(element.name) if element.name else b"\x01" + _integer(element.id)
    return path


def _text(text: str) -> bytes:
    return _bytes(text.encode())


def _bytes(data: bytes) -> bytes:
    """Escape zero bytes and add an end mark, which sorts before any further byte."""
    return data.replace(b"\x00", b"\x00\xff") + b"\x00\x01"


def _integer(number: int) -> bytes:
    return (number + 2**63).to_bytes(8)


def _double(number: float) -> bytes:
    """A negative double's bits grow as it falls, so their order is reversed."""
    (bits,) = struct.unpack(">q", struct.pack(">d", number))
    return _integer(bits if bits >= 0 else -1 - bits % 2**63)
