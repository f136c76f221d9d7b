"""Counter names, which form a tree by their colons, and the checks of names and deltas."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ._errors import InvalidArgument

Actions = dict[str, int]
"""A change to some counters: the delta for each name."""

ROOT = ""
MAX_NAME_BYTES = 1000
MAX_DELTA_DIGITS = 40
AGGREGATES = "%Aggregates"
"""The top-level name above all aggregates' counters. No template or slug can produce it."""
MISSES = f"{AGGREGATES}:%misses"
"""The parent of the hidden counters that say whether each declaration is ready."""


def parent_of(name: str) -> str:
    """The name one level up. For a top-level name that is `""`, the root."""
    return name.rpartition(":")[0]


def lineage(name: str, top: str = ROOT) -> Iterator[str]:
    """The name and its ancestors, nearest first, up to and including `top`."""
    while name != top:
        yield name
        name = parent_of(name)
    yield top


def is_within(name: str, top: str) -> bool:
    return top in (ROOT, name) or name.startswith(top + ":")


def common_ancestor(names: Sequence[str]) -> str:
    """The deepest name that all of these names are at or below."""
    return next(top for top in lineage(names[0]) if all(is_within(name, top) for name in names))


def without_aggregates(actions: Actions) -> Actions:
    return {name: delta for name, delta in actions.items() if not is_within(name, AGGREGATES)}


def add(into: Actions, actions: Mapping[str, int], sign: int = 1) -> Actions:
    """Add actions to `into`, or with `sign=-1` subtract them. Names that reach 0 are removed."""
    for name, delta in actions.items():
        if value := into.get(name, 0) + sign * delta:
            into[name] = value
        else:
            into.pop(name, None)
    return into


def check_str(text: object, what: str) -> None:
    if not isinstance(text, str):
        raise InvalidArgument(f"{what} must be a str, not {reprlib.repr(text)}.")


def check_text(text: str, what: str, *, shortest: int = 1) -> None:
    check_str(text, what)
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise InvalidArgument(f"{what} must be valid Unicode: {reprlib.repr(text)}.") from None
    if not shortest <= size <= MAX_NAME_BYTES:
        raise InvalidArgument(
            f"{what} must be {shortest} to {MAX_NAME_BYTES:,} bytes long, "
            f"but {reprlib.repr(text)} has {size:,}."
        )


def check_name(name: str, what: str = "A counter name", *, shortest: int = 1) -> None:
    check_text(name, what, shortest=shortest)
    if is_within(name, AGGREGATES):
        raise InvalidArgument(f"{what} cannot be at or below {AGGREGATES!r}, which is reserved.")


def check_choice(option: str, value: object, choices: Iterable[str]) -> None:
    if value not in list(choices):
        raise InvalidArgument(f"{option} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def check_actions(actions: Mapping[str, int]) -> None:
    if not isinstance(actions, Mapping):
        raise InvalidArgument(f"Actions must map names to deltas, not {reprlib.repr(actions)}.")
    for name, delta in actions.items():
        check_name(name)
        if not isinstance(delta, int) or isinstance(delta, bool):
            raise InvalidArgument(f"The delta of {name!r} must be an int: {reprlib.repr(delta)}.")
        if abs(delta) >= 10**MAX_DELTA_DIGITS:
            raise InvalidArgument(f"The delta of {name!r} has over {MAX_DELTA_DIGITS} digits.")
