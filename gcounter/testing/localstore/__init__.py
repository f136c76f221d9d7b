"""A small Datastore server over SQLite, for development and tests.

    with localstore.serve(folder) as store:
        os.environ["DATASTORE_EMULATOR_HOST"] = store.host

It serves what NDB and gcounter can send, and answers UNIMPLEMENTED to the rest. A call goes from
`server` to `service`, and then a commit to `mutations`, and a query to `plans` and `queries`.
"""

from .errors import UnusableFolder
from .server import Store, serve

__all__ = ["Store", "UnusableFolder", "serve"]
