"""A small Datastore server over SQLite, for development and tests.

    with localstore.serve(folder) as store:
        os.environ["DATASTORE_EMULATOR_HOST"] = store.host

It serves the calls that this project makes, and answers UNIMPLEMENTED to the rest.
"""

from .errors import UnusableFolder
from .server import Store, serve

__all__ = ["Store", "UnusableFolder", "serve"]
