"""Aggregates by name, for code that does not have their models at hand."""

import difflib
import json
import reprlib
from typing import Any

from google.cloud import ndb

from .._errors import InvalidArgument
from .._names import check_str
from .._ndb import contexts
from .._ready.watch import Watch
from .._rules.declarations import decode
from .._rules.definitions import Definition
from .._rules.held import held_definitions
from .._rules.slugs import slugify
from .group_paths import GroupPath
from .groups import Group


def known_definitions() -> dict[str, Definition]:
    """By name: this process's aggregates, and in a context, the others of its namespace."""
    ours = held_definitions()
    return _in_catalog() | ours if ndb.get_context(raise_context_error=False) else ours


def _in_catalog() -> dict[str, Definition]:
    """Of several versions, the one that is built and was seen last."""
    partition = contexts.current_partition()
    entries = Watch.of(partition).view(partition).catalog.entries.values()
    return {
        entry.declaration.name: declaration.definition
        for entry in sorted(entries, key=lambda e: (not e.undeclared_at, e.is_built, e.seen))
        if (declaration := decode(json.dumps(entry.declaration.definition).encode()))
        and declaration.definition
    }


def aggregates() -> list[Group[Any]]:
    """The top group of each known aggregate, in order of name."""
    return [Group(GroupPath.top(each)) for _, each in sorted(known_definitions().items())]


def aggregate(name: str) -> Group[Any]:
    """The top group of the aggregate with this name. Case and spacing matter only to break ties."""
    check_str(name, "An aggregate's name")
    known = known_definitions()
    alike = [name] if name in known else [each for each in known if slugify(each) == slugify(name)]
    if len(alike) == 1:
        return Group(GroupPath.top(known[alike[0]]))
    close = alike or difflib.get_close_matches(name, known) or sorted(known)[:10]
    advice = f"Write {' or '.join(map(repr, close))}" if close else "Import its model first"
    raise InvalidArgument(f"No aggregate is named {reprlib.repr(name)}. {advice}.")
