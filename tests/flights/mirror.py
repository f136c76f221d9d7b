"""The same flights in Datastore and in SQLite, and the same questions put to both."""

import functools
import operator
import random
import sqlite3
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from google.cloud import ndb

from tests.flights.data import EDGES, Flight, Record

BATCH = 500
_BANDS = " ".join(f"WHEN arr_delay >= {edge} THEN {edge}" for edge in reversed(EDGES))
_TABLE = f"""
    CREATE TABLE flights (
        id INTEGER PRIMARY KEY, {", ".join(Record._fields)},
        date AS (printf('%04d-%02d-%02d', year, month, day)) STORED,
        band AS (CASE {_BANDS} WHEN arr_delay NOTNULL THEN -9e999 END) STORED
    )
"""
_QUERIES = {
    "flown": ("COUNT(*)", ["carrier", "year", "month", "day"]),
    "miles": ("SUM(distance)", ["origin", "dest"]),
    "delay": ("AVG(arr_delay)", ["carrier"]),
    "lateness": ("COUNT(*)", ["origin", "band"]),
    "by_plane": ("COUNT(*)", ["tailnum"]),
}
"""Each of `Flight`'s aggregates in SQL: its result, and the column of each level."""


class Answer(NamedTuple):
    read: str
    asked: object
    ours: object
    sqlites: object

    @property
    def is_equal(self):
        """SQLite's average is the nearest float."""
        return self.sqlites == (float(self.ours) if isinstance(self.ours, Decimal) else self.ours)


class Mirror:
    """Writes to the context's store and to SQLite alike."""

    def __init__(self, records, seed=0):
        self._records, self._random = list(records), random.Random(seed)
        self._sqlite = sqlite3.connect(":memory:")
        self._sqlite.execute(_TABLE)

    def close(self):
        self._sqlite.close()

    def load(self):
        for ids in _batches(range(1, len(self._records) + 1)):
            rows = {id: self._records[id - 1] for id in ids}
            ndb.put_multi([Flight(id=id, **record.values()) for id, record in rows.items()])
            self._store(rows)

    def edit_and_delete_a_tenth(self):
        """A tenth of the flights take some of another's values, and another tenth are deleted."""
        size = len(self._records)
        chosen = self._random.sample(range(1, size + 1), size // 10 * 2)
        for ids in _batches(chosen[::2]):
            rows = {id: self._edited(self._records[id - 1]) for id in ids}
            flights = ndb.get_multi([ndb.Key(Flight, id) for id in ids])
            for flight in flights:
                flight.populate(**rows[flight.key.id()].values())
            ndb.put_multi(flights)
            self._store(rows)
        for ids in _batches(chosen[1::2]):
            ndb.delete_multi([ndb.Key(Flight, id) for id in ids])
            self._sqlite.executemany("DELETE FROM flights WHERE id = ?", zip(ids))

    def answers(self, samples):
        """Every group, and so many reads of each other sort."""
        for name in _QUERIES:
            yield from self._groups_and_ranks(name, samples // len(_QUERIES))
        for _ in range(samples):
            yield from self._ranges(self._random.choice(self._records))
        for _ in range(-(-samples // 5)):
            yield from self._questions(self._random.choice(self._records))
        yield from self._rows()

    def _groups_and_ranks(self, name, samples):
        result, columns = _QUERIES[name]
        true, ranks = {(): self._one(f"SELECT {result} FROM flights")}, {}
        for depth in range(1, len(columns) + 1):
            path, parent = ", ".join(columns[:depth]), ", ".join(["NULL", *columns[: depth - 1]])
            for *values, value, rank in self._sqlite.execute(
                f"SELECT {path}, {result},"
                f" RANK() OVER (PARTITION BY {parent} ORDER BY {result} DESC)"
                f" FROM flights GROUP BY {path} HAVING {result} NOTNULL"
            ):
                true[tuple(values)], ranks[tuple(values)] = value, rank

        top = getattr(Flight, name)
        listed = {(): top.get()} | dict(_walk(top))
        for path in true | listed:
            yield Answer("groups", (name, path), listed.get(path), true.get(path))
        for path in self._random.choices(list(ranks), k=samples):
            group = functools.reduce(operator.getitem, path, top)
            yield Answer("ranks", (name, path), group.rank(), ranks[path])

    def _ranges(self, like):
        first = date(2013, 1, 1) + timedelta(self._random.randrange(-10, 365))
        last = first + timedelta(self._random.randrange(200))
        dated = "FROM flights WHERE carrier = ? AND date BETWEEN ? AND ?"
        asked, flown = (like.carrier, str(first), str(last)), Flight.flown[like.carrier]
        count = self._one(f"SELECT COUNT(*) {dated}", asked)
        yield Answer("ranges", asked, flown.between(first, last), count)
        months = self._sqlite.execute(f"SELECT month, COUNT(*) {dated} GROUP BY month", asked)
        series = {day.month: n for day, n in flown.series(first, last, "month") if n}
        yield Answer("series", asked, series, dict(months))

        asked = like.origin, *sorted([like.dest, self._random.choice(self._records).dest])
        sql = "SELECT TOTAL(distance) FROM flights WHERE origin = ? AND dest BETWEEN ? AND ?"
        yield Answer(
            "ranges", asked, Flight.miles[like.origin].between(*asked[1:]), self._one(sql, asked)
        )
        asked = like.carrier, "WN"
        sql = "SELECT AVG(arr_delay) FROM flights WHERE carrier BETWEEN ? AND ?"
        yield Answer("ranges", asked, Flight.delay.between(*asked), self._one(sql, asked))

        asked = like.origin, self._random.randint(0, 100)
        sql = """
            SELECT MIN(band) FROM (
                SELECT band, SUM(COUNT(*)) OVER (ORDER BY band) reached, SUM(COUNT(*)) OVER () n
                FROM flights WHERE origin = ? AND band NOTNULL GROUP BY band
            ) WHERE reached * 100 >= ? * n
        """
        band = Flight.lateness[like.origin].percentile(asked[1])
        yield Answer("percentiles", asked, band, self._one(sql, asked))

    def _questions(self, like):
        """Filters, and dimensions out of their declared order."""
        first = date(2013, 1, 1) + timedelta(self._random.randrange(-10, 365))
        last = first + timedelta(self._random.randrange(60))
        asked, dated = (str(first), str(last)), "FROM flights WHERE date BETWEEN ? AND ?"
        flown = Flight.flown.filter({"departs >=": first, "departs <=": last})
        sql = f"SELECT carrier, COUNT(*) {dated} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5"
        yield Answer("filters", asked, _items(flown.groups(limit=5)), self._all(sql, asked))
        sql = f"SELECT date(date, '-6 days', 'weekday 1'), COUNT(*) {dated} GROUP BY 1 ORDER BY 1"
        weeks = [(str(day), n) for day, n in flown.series(first, last, "week") if n]
        yield Answer("series", asked, weeks, self._all(sql, asked))
        ends = [end and str(end) for end in (flown.min("departs"), flown.max("departs"))]
        found = flown.count_distinct("carrier"), *ends
        sql = f"SELECT COUNT(DISTINCT carrier), MIN(date), MAX(date) {dated}"
        yield Answer("distinct values", asked, [found], self._all(sql, asked))

        asked = (like.origin,)
        page = Flight.miles.filter({"origin !=": like.origin}).groups(by="dest", limit=10)
        sql = """
            SELECT dest, SUM(distance) FROM flights WHERE origin != ?
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10
        """
        yield Answer("filters", asked, _items(page), self._all(sql, asked))

        asked = (self._random.choice(EDGES),)
        late = Flight.lateness.filter({"arr_delay >=": asked[0]}).groups(order="value")
        sql = "SELECT origin, COUNT(*) FROM flights WHERE arr_delay >= ? GROUP BY 1 ORDER BY 1"
        yield Answer("filters", asked, _items(late), self._all(sql, asked))

        asked = (self._random.randrange(1, len(self._records) // 10),)
        items = Flight.delay.groups(min_count=asked[0]).items
        sql = """
            SELECT carrier, COUNT(arr_delay) FROM flights GROUP BY 1
            HAVING COUNT(arr_delay) >= ? ORDER BY AVG(arr_delay) DESC, 1
        """
        yield Answer("filters", asked, [(i.value, i.count) for i in items], self._all(sql, asked))

    def _rows(self):
        flown = [
            (row["carrier"], str(row["departs"]), row["result"]) for row in Flight.flown.rows()
        ]
        sql = "SELECT carrier, date, COUNT(*) FROM flights GROUP BY 1, 2 ORDER BY 1, 2"
        yield Answer("tables of rows", "flown", flown, self._all(sql))
        miles = [tuple(row.values()) for row in Flight.miles.rows(["dest", "origin"])]
        sql = "SELECT dest, origin, SUM(distance) FROM flights GROUP BY 1, 2 ORDER BY 1, 2"
        yield Answer("tables of rows", "miles", miles, self._all(sql))

    def _edited(self, record):
        other = self._random.choice(self._records)
        parts = [["carrier", "tailnum"], ["origin"], ["dest", "distance"], ["arr_delay"]]
        parts.append(["departs", "year", "month", "day"])
        names = [name for part in self._random.sample(parts, 2) for name in part]
        return record._replace(**{name: getattr(other, name) for name in names})

    def _store(self, rows):
        values = [(id, *record._replace(departs=None)) for id, record in rows.items()]
        marks = ", ".join("?" * len(values[0]))
        self._sqlite.executemany(f"REPLACE INTO flights VALUES ({marks})", values)

    def _one(self, sql, arguments=()):
        return self._sqlite.execute(sql, arguments).fetchone()[0]

    def _all(self, sql, arguments=()):
        return self._sqlite.execute(sql, arguments).fetchall()


def _items(page):
    return [(item.value, item.result) for item in page.items]


def _batches(ids):
    return (ids[start : start + BATCH] for start in range(0, len(ids), BATCH))


def _walk(group, cursor=None):
    """The path and result of each group that the pages below this one list."""
    page = group.groups(limit=1000, cursor=cursor)
    for item in page.items:
        yield tuple(item.group.values), item.result
        if item.group.levels:
            yield from _walk(item.group)
    if page.cursor:
        yield from _walk(group, page.cursor)
