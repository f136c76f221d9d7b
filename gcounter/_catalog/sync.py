"""Comparing this process's declarations with a namespace's catalog."""

import logging

from google.api_core.exceptions import GoogleAPIError

from .._errors import Contention
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Partition
from .._process import process
from . import admission
from . import catalog as catalogs
from .catalog import Catalog
from .held import held

log = logging.getLogger("gcounter.catalog")


def register(partition: Partition) -> Catalog:
    """Store what this process declares and what it lacks. Mostly this is one lookup."""
    return catalogs.update(partition, lambda catalog: _reconcile(catalog, partition))


def register_if_possible(partition: Partition) -> Catalog:
    try:
        return register(partition)
    except (GoogleAPIError, Contention) as error:
        catalog = preview(partition)  # This raises in its turn if reads fail too.
        log.warning("Could not write the catalog of namespace %r: %s", partition.namespace, error)
        return catalog


def preview(partition: Partition) -> Catalog:
    """The catalog as `register` would leave it. Nothing is written."""
    catalog = catalogs.read(Snapshot(partition)).value
    _reconcile(catalog, partition)
    return catalog


def _reconcile(catalog: Catalog, partition: Partition) -> None:
    ours, now = held(), process.clock()
    kinds = {declaration.kind for declaration in ours.values()}
    for entry in catalog.declared():
        has_its_kind = entry.declaration.kind in kinds or entry.declaration.is_imported
        if entry.declaration.id in ours:
            entry.note_held(now)
        elif ours or has_its_kind:  # A process with no models, such as a dashboard, has no say.
            entry.note_not_held(now, has_its_kind=has_its_kind)
            if entry.undeclared_at:
                catalog.retire(entry, now)
    known = {entry.declaration.id for entry in catalog.declared()}
    if new := [declaration for name, declaration in ours.items() if name not in known]:
        admission.admit(catalog, new, ours, partition, now)
