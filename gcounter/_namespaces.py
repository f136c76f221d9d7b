"""The namespaces of a database, for work on every tenant."""

from collections.abc import Iterator

from google.api_core import exceptions as api

from ._doctor import scratch
from ._errors import UnsupportedDatabase
from ._ndb import contexts, models, queries, tasklets
from ._ndb.snapshots import Snapshot
from ._ndb.wire import Partition, kind_of
from ._process import process
from ._rules.held import tracked_models
from ._storage import layout, retired

_KIND = "__namespace__"
_COUNTER_KINDS = layout.KIND, retired.KIND


def namespaces(first: str = "") -> Iterator[str]:
    """The namespaces of the context's database, in order from `first`. The default one is `""`.

    The doctor's scratch namespaces are left out.
    """
    database = contexts.current_partition()._replace(namespace="")
    # Datastore is slow for each name that it lists, so a query asks only for what one step of work
    # uses: its own namespaces, and the first of the next step.
    limit = process.timings.namespaces_per_step + 1
    while True:
        names = _list(database, first, limit)
        yield from (name for name in names if not f"{name}-".startswith(scratch.PREFIX))
        if len(names) < limit:
            return
        first = f"{names[-1]}!"  # "!" sorts before every character that a namespace may have.


def _list(database: Partition, first: str, limit: int) -> list[str]:
    low = database.key(_KIND, first) if first else None
    query = queries.keys_only(queries.key_range(_KIND, low, None))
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
    if kinds := {models.kind_of(model) for model in tracked_models()}:
        wanted = layout.KIND, *sorted(kinds), retired.KIND
        return any(tasklets.run(snapshot.exists(queries.of_kind(kind))) for kind in wanted)
    rows = snapshot.query(queries.keys_only(queries.of_kind(None)), first_batch=3)
    return not all(_is_bookkeeping(kind_of(row.entity.key)) for row in rows)


def _is_bookkeeping(kind: str) -> bool:
    """Whether a kind is the library's own and holds no counter. Even a read may write such rows."""
    return kind.startswith(layout.KIND) and kind not in _COUNTER_KINDS
