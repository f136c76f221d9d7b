"""`start_upkeep`: upkeep for any program, given only its NDB client."""

import threading

from google.cloud import ndb

import gcounter

from ._contexts import new_context
from ._upkeep import Upkeep, _open_upkeeps

_lock = threading.Lock()


def start_upkeep(client: ndb.Client) -> Upkeep:
    """Look after this process's counters on background threads, until the result is closed.

    Its saves anywhere in the client's project are folded, and so is what other processes leave in
    the client's namespace. If an earlier call or a mounted dashboard has given that namespace its
    upkeep, that one is used.
    """
    home = gcounter.Partition(client.project, client.database or "", client.namespace or "")
    with _lock:
        upkeep = next((each for each in list(_open_upkeeps) if each.home == home), None)
        upkeep = upkeep or Upkeep(home, lambda at: new_context(client, at.database, at.namespace))
    upkeep.watch()
    return upkeep
