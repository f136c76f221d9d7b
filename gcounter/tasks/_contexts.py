"""NDB contexts for work that must not disturb the caller's own."""

import contextlib
import functools
from collections.abc import Iterator

from google.auth.credentials import AnonymousCredentials
from google.cloud import ndb


@contextlib.contextmanager
def new_context(client: ndb.Client, database: str, namespace: str) -> Iterator[None]:
    """A new context anywhere in the client's project. An open one is set aside, untouched."""
    if database != (client.database or ""):
        client = _for_database(client, database)
    with ndb.Context(client, namespace=namespace or None).use() as context:
        try:
            yield
            context.eventloop.run()
        finally:
            context.clear_cache()  # Or NDB would copy its entities into the outer cache.


@functools.lru_cache(maxsize=100)
def _for_database(client: ndb.Client, database: str) -> ndb.Client:
    """A client that shares another's connection, which is what holds the credentials."""
    other = ndb.Client(
        project=client.project,
        database=database or None,
        credentials=AnonymousCredentials(),
        client_options={"api_endpoint": client.host},
    )
    other.stub = client.stub
    return other
