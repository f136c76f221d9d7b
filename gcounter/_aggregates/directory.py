"""Aggregates by name, for code that does not have their models at hand."""

import difflib
import reprlib
from typing import Any

from google.cloud import ndb

from .._catalog import leases, upgrade
from .._catalog.entries import State
from .._errors import InvalidArgument
from .._names import check_str
from .._ndb import contexts, tasklets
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
    """The catalog's aggregates by name. Among versions of a name, the newest ready one wins."""
    lease = tasklets.run(leases.for_reading(contexts.current_partition()))
    catalog = lease.view
    entries = sorted(
        catalog.counted().values(),
        key=lambda e: (e.state == State.READY and not catalog.predecessor(e), e.registered_at),
    )
    return upgrade.definitions(catalog, lease.stored.legacy) | {
        entry.name: entry.declaration.definition
        for entry in entries
        if entry.declaration and entry.declaration.definition
    }


def aggregates() -> list[Group[Any]]:
    """The top group of each known aggregate, in order of name."""
    return [Group(GroupPath.top(each)) for _, each in sorted(known_definitions().items())]


def aggregate(name: str) -> Group[Any]:
    """The top group of the aggregate with this name. Case and spacing matter only to break ties."""
    check_str(name, "An aggregate's name")
    known = known_definitions()
    if name not in known and ndb.get_context(raise_context_error=False):
        tasklets.run(leases.look_up(contexts.current_partition(), thorough=True))
        known = known_definitions()
    alike = [name] if name in known else [each for each in known if slugify(each) == slugify(name)]
    if len(alike) == 1:
        return Group(GroupPath.top(known[alike[0]]))
    close = alike or difflib.get_close_matches(name, known) or sorted(known)[:10]
    advice = f"Write {' or '.join(map(repr, close))}" if close else "Import its model first"
    raise InvalidArgument(f"No aggregate is named {reprlib.repr(name)}. {advice}.")
