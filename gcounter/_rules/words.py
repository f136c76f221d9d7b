"""A group's value as a *word*: text that a person can read and type, in a URL or a command.

A level knows the type of its values, so most words are plain: `paid`, `19.99`, `Shop:hats`, `null`.
Where the plain word would be read as another value, text goes in quotes, `"null"`, and anything
else names its type, `~integer:5`. Words stand for stored values, so they need no model.
"""

import dataclasses
import json
import re
import reprlib
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time
from typing import Any

from google.cloud import ndb

from .._errors import InvalidArgument, quote
from .._ndb import contexts
from .._ndb.wire import Key
from .levels import CALENDAR_NUMBERS, Incomplete, Level

UNSET = "null"

_TYPED = re.compile(r"~(\w+):(.*)", re.DOTALL)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_KEY_PART = re.compile(rf"(?:^|:)\s*({_QUOTED.pattern}|[^:]*)")
_GUESSES = {
    "boolean": "true|false",
    "integer": r"-?(0|[1-9]\d*)(\.\d+)?(e[+-]\d+)?|-?inf",
    "datetime": r"\d{4}-\d\d-\d\dT\d\d:\d\d[\d:.+Z-]*",
}
"""How the type of a word is told at a level that holds any type. All else is text."""
_TEST = r"\s*(!=|<=|>=|<|>|=|(?<=\s)(?:not\s+)?in\b)"
_CONDITION_KEY = re.compile(rf"\s*([^<>!=]+?)(?:{_TEST})?\s*", re.IGNORECASE)
_CONDITION_TEXT = re.compile(rf"\s*([^<>!=]+?){_TEST}(.*)", re.IGNORECASE | re.DOTALL)
_LIST_ITEM = re.compile(r'(?:"(?:[^"\\]|\\.)*+"|[^,])++')
_LEADING_DATE = re.compile(r"^(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)")
_EPOCH = date(1970, 1, 1)  # NDB stores a time of day on this date.


def word_of(level: Level, stored: Any) -> str:
    """The simplest text that `group_of` parses back to the group of this stored value."""
    home = contexts.current_partition()
    segment = level.segment(stored, home)
    for word in _candidates(level, stored):
        try:
            if _is_plain(word) and level.segment(group_of(level, word), home) == segment:
                return word
        except InvalidArgument:
            continue
    return f"~stored:{quoted(segment)}"


def group_of(level: Level, word: str) -> Any:
    """The stored value of the group that a word names. Any number in a band names that band."""
    stored = read(level, word)
    if level.role == "value" or word.startswith("~stored:"):
        return stored
    return dataclasses.replace(level, field=None).accept(level.load(stored))


def read(level: Level, word: str) -> Any:
    """Parse a word to a stored value. Unlike `group_of`, it does not map that to its group."""
    kind, body = _type_and_body(level, word)
    if kind is None:
        return None
    try:
        stored = _from_segment(level, _text(body)) if kind == "stored" else _READERS[kind][0](body)
        level.segment(stored, contexts.current_partition())  # It refuses what cannot be stored.
    except (ArithmeticError, LookupError, TypeError, ValueError, ndb.exceptions.Error):
        wanted = _READERS[kind][1] if kind in _READERS else "a value that a page of groups gave"
        wanted = f"the {level.role} as a number" if level.role in CALENDAR_NUMBERS else wanted
        raise InvalidArgument(
            f"{level.name} has no group for {reprlib.repr(word)}: write {wanted}."
        ) from None
    return stored


def _type_and_body(level: Level, word: str) -> tuple[str | None, str]:
    if (typed := _TYPED.fullmatch(word)) and typed[1] in (*_READERS, "stored"):
        return typed[1], typed[2]
    tidy = word if level.type == "text" else word.strip().lower()
    if tidy == UNSET:
        return None, word
    if level.type == "any":
        fits = (kind for kind, form in _GUESSES.items() if re.fullmatch(form, tidy, re.I | re.A))
        return next(fits, "text"), word
    return "integer" if level.role == "band" else level.type, word


def _from_segment(level: Level, segment: str) -> Any:
    home = contexts.current_partition()
    stored = level.read(segment, home)
    if ":" in segment or level.segment(stored, home) != segment:
        raise ValueError(segment)
    level.load(stored)
    return stored


# Conditions


def split_condition(text: object) -> tuple[str, str, list[str]]:
    """The name, the test and the words of a condition such as `product in cap, beret`."""
    name, test, rest = _match_condition(_CONDITION_TEXT, text, "price > 0")
    items = _LIST_ITEM.findall(rest.strip()) if test.endswith("in") else [rest]
    return name, test, [item.strip() for item in items]


def split_condition_key(key: object) -> tuple[str, str]:
    """The name and the test of a key such as `price >`."""
    return _match_condition(_CONDITION_KEY, key, "price >")[:2]


def _match_condition(form: re.Pattern[str], text: object, example: str) -> tuple[str, str, str]:
    parts = form.fullmatch(text) if isinstance(text, str) else None
    if parts is None:
        raise InvalidArgument(
            f"{quote(text)} is not a condition such as {example!r}. After the name, "
            "write =, !=, <, <=, >, >=, in or not in."
        )
    return parts[1], " ".join((parts[2] or "=").lower().split()), parts.groups()[-1]


def as_list_item(word: str) -> str:
    """Quote a word if a comma would split it, or if its own quote could hide a comma."""
    return word if _LIST_ITEM.findall(f'{word},"') == [word, '"'] else quoted(word)


# Writing


def _candidates(level: Level, stored: Any) -> Iterator[str]:
    if stored is None:
        yield UNSET
    elif isinstance(stored, str):
        if not isinstance(stored, Incomplete):
            yield stored
        yield from [quoted(stored), f"~text:{quoted(stored)}"]
    else:
        if isinstance(stored, datetime) and level.type in ("date", "time"):
            yield (stored.date() if level.type == "date" else stored.time()).isoformat()
        kind, body = _written(stored)
        yield from [body, f"~{kind}:{body}"]


def _written(stored: Any) -> tuple[str, str]:
    match stored:
        case bool():
            return "boolean", str(stored).lower()
        case int() | float():
            return "integer" if isinstance(stored, int) else "float", repr(stored)
        case datetime():
            return "datetime", stored.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case bytes():
            return "bytes", stored.hex()
        case ndb.GeoPt():
            return "point", f"{stored.latitude!r},{stored.longitude!r}"
    parts = (part for step in stored.path for part in (step.kind, step.name or step.id))
    return "key", ":".join(map(_key_part, parts))


def _key_part(part: str | int) -> str:
    is_plain = isinstance(part, int) or (_is_plain(part) and _key_parts(part) == [part])
    return str(part) if is_plain else quoted(str(part))


def _is_plain(word: str) -> bool:
    """Whether a word is not empty, is printable, and has no white space at either end."""
    return bool(word) and word == word.strip() and word.isprintable()


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


# Reading


def _text(word: str) -> str:
    try:
        return str(json.loads(word)) if _QUOTED.fullmatch(word) else word
    except ValueError:
        return word


def number(word: str) -> float:
    try:
        return int(word)
    except ValueError:
        return float(word)


def _as_iso(word: str) -> str:
    """Rewrite a date such as `2026/3/9`, with or without a time after it, as ISO 8601 has it."""
    tidy = word.strip().upper()
    return _LEADING_DATE.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", tidy)


def _datetime(word: str) -> datetime:
    moment = datetime.fromisoformat(_as_iso(word))
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


def _date(word: str) -> datetime:
    return datetime.combine(date.fromisoformat(_as_iso(word)), time(), UTC)


def _time(word: str) -> datetime:
    return datetime.combine(_EPOCH, time.fromisoformat(word.strip()), UTC)


def _point(word: str) -> ndb.GeoPt:
    return ndb.GeoPt(*map(float, word.split(",")))


def _key_parts(word: str) -> list[str | int]:
    parts = (part.strip() for part in _KEY_PART.findall(word))
    return [int(part) if re.fullmatch("[1-9][0-9]{0,18}", part) else _text(part) for part in parts]


def _key(word: str) -> Any:
    key, parts = Key(), _key_parts(word)
    contexts.current_partition().fill(key.partition_id)
    if not all(parts):
        raise ValueError(word)
    for kind, name in zip(parts[::2], parts[1::2], strict=True):
        key.path.add(kind=kind, **{"name" if isinstance(name, str) else "id": name})
    return key


_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "text": (_text, "valid Unicode"),
    "integer": (number, "a number"),
    "float": (float, "a number"),
    "boolean": (lambda word: {"true": True, "false": False}[word.strip().lower()], "true or false"),
    "key": (_key, "a key, such as Shop:7 or Shop:hats"),
    "date": (_date, "a date, such as 2026-03-09"),
    "time": (_time, "a time, such as 14:30"),
    "datetime": (_datetime, "a time, such as 2026-03-09T14:30:00Z"),
    "bytes": (bytes.fromhex, "bytes in hexadecimal"),
    "point": (_point, "a point, such as 52.2,21.0"),
}
"""For each type: how to read a word, and what to write instead of one that cannot be read."""
