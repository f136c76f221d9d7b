"""Spelling a stored value as one segment of an aggregate's counter names, and reading it back.

A segment starts with a letter for its type, has no colon, and sorts as its value does. So the index
of counters by name is also an index of groups by value. Stored names depend on every detail.
"""

import functools
import hashlib
import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from google.cloud import ndb

from .._ndb.wire import Key, Partition

UNSET = "!"
NAN = "#"
LEAST = "$"
"""Sorts after `UNSET` and `NAN`, which are in no range, and before every other segment."""
ZERO_MARK = "0"
"""A hidden child of a `Sum`'s deepest group. It counts the amounts of 0 or less that went into the
group, and so keeps the group in the indexes even if its sum is 0."""
NUMBERS = ("n", "o")
"""Every number's segment lies between these."""

_CUT = ";~"
_HASH_BYTES = 12
CUT_BYTES = len(_CUT) + 2 * _HASH_BYTES + 3
"""What `shorten` may add to the bytes that it keeps: a mark, a hash, and the rest of a letter."""

_EXPONENT_BIAS = 500
_NINES_COMPLEMENT = str.maketrans("0123456789", "9876543210")
_SPECIAL_NUMBERS = {-math.inf: "n*", 0: "n0", math.inf: "n>"}


def spell(value: Any, home: Partition) -> str:
    """The segment of a value as `Field.read` gives it. Keys are spelled as seen from `home`."""
    match value:
        case str():
            return "s" + _escape(value)
        case None:
            return UNSET
        case bool():
            return f"b{value:d}"
        case int() | float():
            return number(value)
        case datetime():
            return moment(value)
        case bytes():
            return "x" + value.hex()
        case ndb.GeoPt():
            return f"g{number(value.latitude)} {number(value.longitude)}"
    return _key(value, home)


def read(segment: str, home: Partition) -> Any:
    """The value that `spell` was given."""
    letter, body = segment[0], segment[1:]
    match letter:
        case "s":
            return _unescape(body)
        case "b":
            return body == "1"
        case "n" | "#":
            return _read_number(segment)
        case "d":
            return datetime.strptime(body, "%Y%m%d%H%M%S%f").replace(tzinfo=UTC)
        case "x":
            return bytes.fromhex(body)
        case "g":
            return ndb.GeoPt(*map(_read_number, body.split()))
        case "k" | "l":
            return _read_key(segment, home)
    return None


def moment(value: datetime) -> str:
    in_utc = value.astimezone(UTC)
    return f"d{in_utc.year:04}{in_utc:%m%d%H%M%S%f}"


def span(segment: str) -> tuple[str, str]:
    """The first and last segments whose values equal this one's: 5 and 5.0 are neighbours."""
    if not segment.startswith(NUMBERS[0]):
        return segment, segment
    whole = segment.removesuffix(".")
    return whole, whole + "."


# Long values


def shorten(segment: str, room: int) -> str:
    """Keep `room` bytes of a longer segment, and a hash of the whole so that it stays distinct."""
    encoded = segment.encode()
    if len(encoded) <= room:
        return segment
    start = encoded[: room + 3].decode(errors="ignore").removesuffix(";")
    return start + _CUT + hashlib.blake2b(encoded, digest_size=_HASH_BYTES).hexdigest()


def start_of_cut(segment: str) -> str | None:
    """What is left to show of a value that `shorten` has cut. None if it is whole."""
    start, mark, _ = segment.rpartition(_CUT)
    return _unescape(start[1:]) if mark else None


# Text


def _escape(text: str) -> str:
    """Escape colons. The semicolon follows the colon in Unicode, so the sort order is kept."""
    return text.replace(";", ";1").replace(":", ";0")


def _unescape(text: str) -> str:
    return text.replace(";0", ":").replace(";1", ";")


# Numbers


@functools.lru_cache(maxsize=4096, typed=True)
def number(value: float) -> str:
    """The sign, the exponent and the digits: 2026 is `n=5032026`. A float ends in a point."""
    if math.isnan(value):
        return NAN
    point = "." if isinstance(value, float) else ""
    if value in _SPECIAL_NUMBERS:
        return _SPECIAL_NUMBERS[value] + point
    # A large float's shortest spelling is rounded, which would misplace it among the integers.
    exact = Decimal(int(value) if 2**53 <= abs(value) <= 2**64 else repr(value))
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    size = f"{exact.adjusted() + _EXPONENT_BIAS}{digits}"
    # The tilde puts -5 after -5.5, whose digits start the same.
    return f"n={size}{point}" if value > 0 else f"n-{size.translate(_NINES_COMPLEMENT)}~{point}"


def _read_number(segment: str) -> float:
    if segment == NAN:
        return math.nan
    convert = float if segment.endswith(".") else int
    for value, spelled in _SPECIAL_NUMBERS.items():
        if segment.startswith(spelled):
            return convert(value)
    sign = "-" if segment[1] == "-" else ""
    size = segment[2:].rstrip("~.")
    size = size.translate(_NINES_COMPLEMENT) if sign else size
    return convert(Decimal(f"{sign}0.{size[3:]}e{int(size[:3]) - _EXPONENT_BIAS + 1}"))


# Keys: words with spaces between them

_UP_TO_BANG = {code: "!" + chr(code + 64) for code in range(ord("!") + 1)}


def _word(text: str) -> str:
    """Text with no character that sorts at or before a space, in the same order."""
    return _escape(text.translate(_UP_TO_BANG))


def _read_word(word: str) -> str:
    return re.sub("!(.)", lambda found: chr(ord(found[1]) - 64), _unescape(word))


def _key(key: Key, home: Partition) -> str:
    """The segment of a key.

    It includes the key's project and database only if they differ from those of `home`, so that the
    segment stays valid in a copy of the database.
    """
    words: list[str] = []
    for step in key.path:
        words += _word(step.kind), ("s" + _word(step.name) if step.name else number(step.id))
    where = Partition.of(key)
    if where == home:
        return "k" + " ".join(words)
    place = ("", "", where.namespace) if where[:2] == home[:2] else where
    return "l" + " ".join([*map(_word, place), *words])


def _read_key(segment: str, home: Partition) -> Key:
    words, where = segment[1:].split(" "), home
    if segment.startswith("l"):
        where, words = Partition(*map(_read_word, words[:3])), words[3:]
        where = where if where.project else home._replace(namespace=where.namespace)
    key = Key()
    where.fill(key.partition_id)
    for kind, name in zip(words[::2], words[1::2], strict=True):
        if name.startswith("s"):
            key.path.add(kind=_read_word(kind), name=_read_word(name[1:]))
        else:
            key.path.add(kind=_read_word(kind), id=_read_number(name) or None)
    return key
