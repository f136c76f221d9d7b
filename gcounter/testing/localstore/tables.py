"""Entities and index entries through time. A row exists from `born` until just before `died`.

When an index entry is removed it moves to `dead_entries`, which only reads of the past consult.
"""

import sqlite3
from collections.abc import Iterator

from .changes import Change
from .encoding import DIGEST_BYTES, LAST
from .messages import EntityResult, Message

SCHEMA = """
CREATE TABLE clock (time INTEGER NOT NULL);
INSERT INTO clock VALUES (0);

CREATE TABLE versions (key BLOB, born INTEGER, died INTEGER, result BLOB);
CREATE UNIQUE INDEX versions_by_key ON versions (key, born);
CREATE INDEX versions_by_death ON versions (died) WHERE died IS NOT NULL;

CREATE TABLE entries (entry BLOB PRIMARY KEY, key_size INTEGER, born INTEGER) WITHOUT ROWID;
CREATE TABLE dead_entries (
    entry BLOB, key_size INTEGER, born INTEGER, died INTEGER, PRIMARY KEY (died, entry)
) WITHOUT ROWID;
CREATE INDEX dead_entries_in_order ON dead_entries (entry, born, key_size)
"""

# `result` is a serialized EntityResult: the entity with its version and times.
_RESULT = """(
    SELECT CASE WHEN died IS NULL OR died > :time THEN result END FROM versions
    WHERE key = {key} AND born <= :time ORDER BY born DESC LIMIT 1
)"""
_ENTRY_WITH_RESULT = f"entry, key_size, {_RESULT.format(key='substr(entry, -key_size)')}"
_IN_RANGE = "{entry} >= :low AND {entry} < :high AND born <= :time"
_PRUNE = [
    f"DELETE FROM {table} WHERE ({row}) IN (SELECT {row} FROM {table} WHERE died < ? LIMIT ?)"
    for table, row in [("versions", "rowid"), ("dead_entries", "died, entry")]
]
_BY_DEATH = "sqlite_autoindex_dead_entries_1"  # SQLite's name for the primary key.
_SPARE_PRUNING = 200
_FEW_DEATHS = 10_000
_SAMPLE_ONE_IN = 256


class Snapshot:
    """The store at `time`. `clock` is the time of the last commit."""

    def __init__(self, connection: sqlite3.Connection, time: int, clock: int) -> None:
        self._connection = connection
        self.time = time
        self._clock = clock
        self._scans: list[sqlite3.Cursor] = []

    def close(self) -> None:
        """Close the scans. SQLite shows old data to a connection for as long as one is open."""
        for scan in self._scans:
            scan.close()

    def get(self, key: bytes) -> Message | None:
        sql = "SELECT " + _RESULT.format(key=":key")
        (result,) = self._connection.execute(sql, {"key": key, "time": self.time}).fetchone()
        return EntityResult.FromString(result) if result else None

    def scan(self, low: bytes, high: bytes, *, reverse: bool) -> Iterator[tuple[bytes, int, bytes]]:
        """The entries from `low` to just before `high`, with their key's size and their result."""
        sql = self._select(_ENTRY_WITH_RESULT) + f" ORDER BY entry {'DESC' if reverse else 'ASC'}"
        return self._open_scan(sql, low, high)

    def entities(self, low: bytes, high: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The keys of every kind from `low` to just before `high`, each with its result."""
        alive = f"{_IN_RANGE.format(entry='key')} AND (died IS NULL OR died > :time)"
        return self._open_scan(
            f"SELECT key, result FROM versions WHERE {alive} ORDER BY key", low, high
        )

    def count(self, low: bytes, high: bytes, up_to: int) -> int:
        """How many entries `scan` would give. It reads no entity."""
        sql = f"SELECT count(*) FROM ({self._select('1')} LIMIT :up_to)"
        arguments = {"low": low, "high": high, "time": self.time, "up_to": up_to}
        return int(self._connection.execute(sql, arguments).fetchone()[0])

    def sample(self, low: bytes, high: bytes) -> list[tuple[int, bytes, int, bytes]]:
        """Those of `scan`'s rows whose entry has a small checksum, each after that checksum."""
        small = f"crc32(entry) < {2**32 // _SAMPLE_ONE_IN}"
        sql = self._select(f"crc32(entry), {_ENTRY_WITH_RESULT}", where=small)
        return self._connection.execute(
            sql, {"low": low, "high": high, "time": self.time}
        ).fetchall()

    def one_key_of_each_kind(self) -> Iterator[Message]:
        """A key of each kind in each partition, found by hopping from one index to the next."""
        sql = self._select(_ENTRY_WITH_RESULT) + " ORDER BY entry LIMIT 1"
        arguments = {"low": b"", "high": LAST * (DIGEST_BYTES + 1), "time": self.time}
        while first := self._connection.execute(sql, arguments).fetchone():
            entry, key_size, result = first
            if len(entry) == DIGEST_BYTES + key_size:  # Only a kind's list of keys has no values.
                yield EntityResult.FromString(result).entity.key
            arguments["low"] = entry[:DIGEST_BYTES] + LAST

    def _open_scan(self, sql: str, low: bytes, high: bytes) -> sqlite3.Cursor:
        scan = self._connection.execute(sql, {"low": low, "high": high, "time": self.time})
        self._scans.append(scan)
        return scan

    def _select(self, columns: str, where: str = "TRUE") -> str:
        """SQL for the entries between :low and :high that existed at :time."""
        sql = f"SELECT {columns} FROM entries WHERE {_IN_RANGE.format(entry='entry')} AND {where}"
        if self.time < self._clock:
            # Entries that have died since the snapshot count too. If they are few, find them by
            # time of death. If not, find them by range. Left to itself, SQLite would walk the whole
            # of `dead_entries_in_order`, to save sorting them.
            index = _BY_DEATH if self._few_deaths() else "dead_entries_in_order"
            sql += f" UNION ALL SELECT {columns} FROM dead_entries INDEXED BY {index}"
            sql += f" WHERE {_IN_RANGE.format(entry='entry')} AND died > :time AND {where}"
        return sql

    def _few_deaths(self) -> bool:
        sql = "SELECT 1 FROM dead_entries WHERE died > ? LIMIT 1 OFFSET ?"
        return not self._connection.execute(sql, (self.time, _FEW_DEATHS)).fetchone()


class Writer(Snapshot):
    """The commit at `time`. Its changes stay out of sight until `flush`."""

    def __init__(self, connection: sqlite3.Connection, time: int) -> None:
        super().__init__(connection, time, time)
        self.changes: list[Change] = []

    def allocate_id(self) -> int:
        """Ids are ticks of the clock, so they never repeat."""
        self._clock += 1
        return self._clock

    def flush(self, *, horizon: int) -> None:
        """Write the changes, and forget some of what died before `horizon`."""
        changed = self._connection.total_changes
        for change in self.changes:
            self._write(change)
        # Each commit may delete a few more expired rows than it wrote. So the file stays bounded,
        # and no one commit has to clear a large backlog.
        quota = self._connection.total_changes - changed + _SPARE_PRUNING
        for sql in _PRUNE:
            self._connection.execute(sql, (horizon, quota))
        self._connection.execute("UPDATE clock SET time = ?", (self._clock,))

    def _write(self, change: Change) -> None:
        run, many = self._connection.execute, self._connection.executemany
        key, old, new = change.key, change.old, change.new
        if old:
            sql = "UPDATE versions SET died = ? WHERE key = ? AND born = ?"
            run(sql, (self.time, key, old.version))
        if new:
            sql = "INSERT INTO versions VALUES (?, ?, NULL, ?)"
            run(sql, (key, self.time, new.SerializeToString()))
        for entry in change.removed:
            sql = "INSERT INTO dead_entries SELECT *, ? FROM entries WHERE entry = ?"
            run(sql, (self.time, entry + key))
            run("DELETE FROM entries WHERE entry = ?", (entry + key,))
        sql = "INSERT INTO entries VALUES (?, ?, ?)"
        many(sql, [(entry + key, len(key), self.time) for entry in change.added])
