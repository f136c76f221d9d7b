"""Which Datastore the app talks to: Google's, an emulator, or the local store."""

import atexit
import contextlib
import os
import threading
from contextlib import AbstractContextManager
from pathlib import Path

from google.cloud import ndb

from gcounter.tasks import new_context
from gcounter.testing import local_client

from .settings import SettingError, Settings, on_app_engine

LOCAL_PROJECT = "gcounter-local"


class Store:
    """A project in Cloud Datastore. It connects on first use, and so after any fork."""

    label = "Cloud Datastore"

    def __init__(self, project: str, database: str) -> None:
        self.project = project
        self.database = database
        self._client: ndb.Client | None = None
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return self.label

    def context(self, namespace: str, database: str | None = None) -> AbstractContextManager[None]:
        """A new NDB context. Any open context is suspended, and restored afterwards."""
        with self._lock:
            self._client = self._client or self._connect()
        return new_context(self._client, self.database if database is None else database, namespace)

    def close(self) -> None:
        """Stop whatever this store started."""

    def _connect(self) -> ndb.Client:
        return ndb.Client(project=self.project, database=self.database or None)


class Emulator(Store):
    """A Datastore emulator that someone else has started."""

    label = "Emulator"

    def __init__(self, project: str, database: str, host: str) -> None:
        super().__init__(project, database)
        self._host = host

    def __str__(self) -> str:
        return f"the emulator at {self._host}"

    def _connect(self) -> ndb.Client:
        return local_client(self._host, self.project, self.database)


class LocalStore(Store):
    """The local store, kept in a folder. This process starts its server on first use."""

    label = "Local store"

    def __init__(self, project: str, database: str, folder: Path) -> None:
        super().__init__(project, database)
        self.folder = folder.absolute()
        self._running = contextlib.ExitStack()
        self._server_pid: int | None = None

    def __str__(self) -> str:
        return f"the local store in {self.folder}"

    def close(self) -> None:
        if os.getpid() == self._server_pid:  # A forked worker uses its parent's server.
            self._running.close()

    def _connect(self) -> ndb.Client:
        from gcounter.testing import localstore

        server = self._running.enter_context(localstore.serve(self.folder))
        self._server_pid = os.getpid()
        atexit.register(self.close)
        return local_client(server.host, self.project, self.database)


def choose_store(settings: Settings) -> Store:
    """The first that applies: an emulator, App Engine's project, a named one, the local store."""
    project = settings.project or os.environ.get("GOOGLE_CLOUD_PROJECT", "")
    if host := os.environ.get("DATASTORE_EMULATOR_HOST"):
        return Emulator(project or LOCAL_PROJECT, settings.database, host)
    if on_app_engine() or (settings.project and not settings.data):
        if not project:
            raise SettingError("GAE_ENV says App Engine, but GOOGLE_CLOUD_PROJECT is not set.")
        return Store(project, settings.database)
    return LocalStore(settings.project or LOCAL_PROJECT, settings.database, local_folder(settings))


def local_folder(settings: Settings) -> Path:
    return (settings.data or Path(".data")).absolute()


def store_of(client: ndb.Client) -> Store:
    """The store behind a client that the owner made."""
    place = client.project, client.database or ""
    store = Store(*place) if client.secure else Emulator(*place, client.host)
    store._client = client
    return store
