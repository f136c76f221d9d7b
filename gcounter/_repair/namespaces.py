"""The namespaces of a database, for work on every tenant."""

from collections.abc import Iterator

from google.api_core import exceptions as api

from .._catalog import admission
from .._catalog import catalog as catalogs
from .._catalog.held import held
from .._doctor import scratch
from .._errors import UnsupportedDatabase
from .._jobs import state
from .._ndb import contexts, queries, tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Partition, Query
from .._storage import layout, retired

_KIND = "__namespace__"
_NAMES_PER_QUERY = 200
_BOOKKEEPING = catalogs.KIND, state.KIND
"""The kinds that a namespace gets by being looked at."""


def namespaces(first: str = "") -> Iterator[str]:
    """The namespaces of the context's database, in order from `first`. The default one is `""`.

    The doctor's scratch namespaces are left out.
    """
    database = contexts.current_partition()._replace(namespace="")
    while True:
        names = _list(database, first, _NAMES_PER_QUERY + 1)
        yield from (n for n in names[:_NAMES_PER_QUERY] if not f"{n}-".startswith(scratch.PREFIX))
        if len(names) <= _NAMES_PER_QUERY:
            return
        first = names[-1]


def _list(database: Partition, first: str, limit: int) -> list[str]:
    query = Query(kind=[{"name": _KIND}])
    query = queries.keys_only(query)
    if first:
        query = queries.keys_only(queries.key_range(_KIND, database.key(_KIND, first), None))
    try:
        return [row.entity.key.path[-1].name for row in Snapshot(database).query(query, limit)]
    except (api.InvalidArgument, api.MethodNotImplemented) as error:
        raise UnsupportedDatabase(
            "This store will not list its namespaces, as Google's emulator does not. "
            f"Work on one namespace at a time. ({error.message})"
        ) from error


def has_data() -> bool:
    """Whether the namespace has a counter, or an entity of an imported model that declares one.

    With no such model, any entity will do. A namespace whose name is mistyped has none.
    """
    snapshot = Snapshot(contexts.current_partition())
    if kinds := {declaration.kind for declaration in held().values()}:
        wanted = layout.KIND, *sorted(kinds), retired.KIND
        return any(tasklets.run(admission.has_rows(snapshot, kind)) for kind in wanted)
    any_key = Query(projection=[{"property": {"name": "__key__"}}])
    rows = snapshot.query(any_key, first_batch=3)
    return any(row.entity.key.path[-1].kind not in _BOOKKEEPING for row in rows)
