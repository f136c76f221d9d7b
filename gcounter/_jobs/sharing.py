"""Counters that are also fed by a declaration which this process does not hold.

If its model is imported here, it is another version, and a correction displaces it. If not, its
entities cannot be counted here, and a correction would take them out.
"""

import math

from .._catalog.catalog import Catalog, Order
from .._catalog.entries import SETTLE_SECONDS, Entry
from .._catalog.held import Held
from .._errors import ModelTrackingError
from .._process import process
from .._rules.subtrees import is_aggregate
from .state import Sharing


class InTheWay(ModelTrackingError):
    """Another declaration keeps a job from its counters."""


def settle(catalog: Catalog, order: Order, ours: Held) -> Sharing:
    """Sort the other declarations of an order's counters. Refuses a fix that would harm one."""
    sharing = Sharing(inherited=catalog.inherited())
    sharing.last_mender = None if catalog.mender in catalog.claims else catalog.mender
    for entry in catalog.foreign(order.texts, ours):
        if _can_displace(order, entry):
            sharing.displaced.append(entry.declaration.id)
        elif order.fix and order.purpose != "purge":  # A purge may find those counters empty.
            raise InTheWay(describe(entry))
        else:
            sharing.shared[entry.declaration.text] = entry.declaration.model
    return sharing


def _can_displace(order: Order, entry: Entry) -> bool:
    declaration = entry.declaration
    if order.purpose == "recount":  # Its user knows which version is right.
        return declaration.is_imported or declaration.text in order.cleared
    return declaration.is_imported and not entry.is_in_use(process.clock())


def free_from(catalog: Catalog, entry: Entry, ours: Held) -> float:
    """When an automatic job may touch an entry's counters: once only its version is in use."""
    return max(
        (
            other.seen + SETTLE_SECONDS
            if other.declaration.is_imported and other.seen <= entry.seen
            else math.inf
            for other in catalog.foreign([entry.declaration.text], ours)
        ),
        default=0,
    )


def describe(entry: Entry) -> str:
    """Why another declaration is in the way, and what to do."""
    name, model = entry.declaration.name, entry.declaration.model
    if entry.declaration.is_imported:
        return f"Another version of {model}, which counts {name!r} differently, is still in use."
    retired = f" If {model} no longer counts there, recount with retired=[{name!r}]."
    return (
        f"{name!r} is also fed by {model}, which this process has not imported, so a correction "
        f"would take its entities out. Import it, as with --models."
        f"{'' if is_aggregate(entry.declaration.family) else retired}"
    )
