"""What a commit does to one entity and its index entries, and what that weighs."""

from .encoding import DIGEST_BYTES, KEY, index_entries
from .messages import Message

# From Google's "Storage size calculations".
_KEY_OVERHEAD = 16
_ID_BYTES = 8
_INDEX_ENTRY_OVERHEAD = 32


class Change:
    """An entity going from `old` to `new`. Each is an EntityResult, or None for no entity."""

    def __init__(self, key: bytes, old: Message | None, new: Message | None) -> None:
        self.key, self.old, self.new = key, old, new
        before = index_entries(old.entity) if old else {}
        after = index_entries(new.entity) if new else {}
        self.removed = {entry: name for entry, name in before.items() if entry not in after}
        self.added = {entry: name for entry, name in after.items() if entry not in before}

    def weight(self) -> int:
        """The bytes that count towards a transaction's limit.

        They are the entity that is written or deleted, and each index entry that comes or goes. A
        value has two entries, an ascending and a descending one, and each holds the entity's key.
        """
        entity = (self.new or self.old).entity  # type: ignore[union-attr]
        kind = entity.key.path[-1].kind
        shared = _key_size(entity.key) + _text_size(kind) + _INDEX_ENTRY_OVERHEAD
        entries = sum(
            shared + _text_size(name) + _value_size(entry)
            for entry, name in (self.removed | self.added).items()
            if name != KEY
        )
        return int(entity.ByteSize()) + 2 * entries


def _key_size(key: Message) -> int:
    path = sum(
        _text_size(element.kind) + (_text_size(element.name) if element.name else _ID_BYTES)
        for element in key.path
    )
    namespace = key.partition_id.namespace_id
    return _KEY_OVERHEAD + (_text_size(namespace) if namespace else 0) + path


def _text_size(text: str) -> int:
    return len(text.encode()) + 1


def _value_size(entry: bytes) -> int:
    """Past its index and a byte for its type, our spelling of a value is about Google's size."""
    return len(entry) - DIGEST_BYTES - 1
