"""The SQLite file: its format, its connections, and the clock that orders reads and commits.

The clock is the time of the last commit, in microseconds. It is stored in the file and moves only
under the write lock. A new commit's time is always later than the clock, and a snapshot's time is
never later, so no commit, from any process, can change a snapshot that has been read.
"""

import contextlib
import fcntl
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from grpc import StatusCode

from . import limits
from .errors import Refusal, UnusableFolder, invalid
from .tables import SCHEMA, Snapshot, Writer

FORMAT = 1
FILE_NAME = "datastore.sqlite3"
SECOND = 1_000_000
# How long to wait for a lock. Another local store may be in the middle of a large commit. Any other
# program, such as a SQLite browser, is more likely to be waiting for its user.
OTHER_STORE_SECONDS = 10.0
OTHER_PROGRAM_SECONDS = 1.0


def now() -> int:
    return time.time_ns() // 1000


class Database:
    """The file in `folder`, open for one writer and any number of readers at a time."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._thread_lock = threading.Lock()
        self._idle_readers: list[sqlite3.Connection] = []
        with contextlib.ExitStack() as resources:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                self._lock_file = resources.enter_context((folder / "datastore.lock").open("a"))
                self._writer = resources.enter_context(contextlib.closing(self._connect()))
                with self._write_lock(), self._reporting_locks():
                    self._prepare()
            except (OSError, sqlite3.Error) as error:
                raise UnusableFolder(f"Cannot open the store {self._path}: {error}") from error
            self._resources = resources.pop_all()

    def close(self) -> None:
        for connection in self._idle_readers:
            connection.close()
        self._resources.close()

    @contextlib.contextmanager
    def write(self) -> Iterator[Writer]:
        """One atomic commit, or nothing if the block raises."""
        with self._write_lock(), self._reporting_locks(), self._writer as connection:
            connection.execute("BEGIN IMMEDIATE")
            writer = Writer(connection, max(now(), _clock(connection) + 1))
            with contextlib.closing(writer):
                yield writer
            writer.flush(horizon=writer.time - limits.SNAPSHOT_SECONDS * SECOND)

    @contextlib.contextmanager
    def read(self, read_time: int | None = None) -> Iterator[Snapshot]:
        """The store as it was at `read_time`, or as it is."""
        with self._reporting_locks(), self._reader() as connection:
            connection.execute("BEGIN")
            clock = _clock(connection)
            if read_time is not None:
                _check_read_time(read_time, max(now(), clock))
            if clock < (now() - SECOND if read_time is None else read_time):
                connection.rollback()
                # The clock is behind the time wanted, because nothing was written lately. An
                # empty commit brings it up to date.
                with self.write():
                    pass
                connection.execute("BEGIN")
                clock = _clock(connection)
            snapshot = Snapshot(connection, clock if read_time is None else read_time, clock)
            with contextlib.closing(snapshot):
                yield snapshot

    @contextlib.contextmanager
    def _reader(self) -> Iterator[sqlite3.Connection]:
        try:
            connection = self._idle_readers.pop()
        except IndexError:
            connection = self._connect()
        try:
            yield connection
        finally:
            connection.rollback()
            self._idle_readers.append(connection)

    @contextlib.contextmanager
    def _write_lock(self) -> Iterator[None]:
        """Make local stores take turns, so that only another program can hold SQLite's lock."""
        with self._thread_lock:
            deadline = time.monotonic() + OTHER_STORE_SECONDS
            while not self._try_lock():
                if time.monotonic() > deadline:
                    raise self._locked(
                        "another gcounter process. Is one suspended, or in a debugger?"
                    )
                time.sleep(0.001)
            try:
                yield
            finally:
                fcntl.lockf(self._lock_file, fcntl.LOCK_UN)

    def _try_lock(self) -> bool:
        with contextlib.suppress(BlockingIOError, PermissionError):
            fcntl.lockf(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    @contextlib.contextmanager
    def _reporting_locks(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise self._locked("another program. Close it, or end its transaction.") from error
            raise

    def _locked(self, by_whom: str) -> UnusableFolder:
        return UnusableFolder(f"The local store {self._path} is locked by {by_whom}")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, OTHER_PROGRAM_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.create_function("crc32", 1, zlib.crc32, deterministic=True)
        return connection

    def _prepare(self) -> None:
        (found,) = self._writer.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise UnusableFolder(
                f"{self._path} has format {found}, and this release reads format {FORMAT}. "
                "Upgrade gcounter, or use another folder."
            )
        # A commit reaches the operating system before it is acknowledged, so it survives a kill.
        # A power cut may lose the last few, but leaves the file whole.
        self._writer.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        if not found:
            self._writer.executescript(f"BEGIN; {SCHEMA}; PRAGMA user_version = {FORMAT}; COMMIT")


def _clock(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT time FROM clock").fetchone()[0])


def _check_read_time(read_time: int, present: int) -> None:
    if read_time > present:
        raise invalid("The requested 'read_time' cannot be in the future.")
    if read_time < present - limits.SNAPSHOT_SECONDS * SECOND:
        raise Refusal(StatusCode.FAILED_PRECONDITION, "The requested 'read_time' is too old.")
