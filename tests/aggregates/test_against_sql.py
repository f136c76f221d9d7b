"""Random declarations, data, filters and reads, with shards pending, against SQLite.

For a longer search, set SQL_SEEDS to the number of stores to try.
"""

import collections
import contextlib
import math
import os
import random
import sqlite3
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Average, Bands, Count, Day, Hour, InvalidArgument, Month, Sum, Week

ZONE = ZoneInfo("Europe/Warsaw")
MOMENTS = [
    datetime(2025, 10, 26, 1),  # The clocks go back.
    datetime(2025, 12, 31, 23),  # The local year starts, in the middle of a week.
    datetime(2026, 3, 29, 1),  # The clocks go forward.
    datetime(2024, 2, 29, 23),
]
EDGES = [0, 2.5, 10]
PLAIN_VALUES = {
    "shop": ["", "a", "a b", "a:b", "b, c", "東京"],
    "stars": [-10, 0, 1, 2, 10, 11],
    "tags": ["x", "y", "z"],
    "lines.sku": ["cap", "hat", "tie"],
    "lines.size": [1, 2],
}
FACTS = """
    CREATE TABLE sale (id PRIMARY KEY, shop, stars, price, qty, at);
    CREATE TABLE tag (id, tags);
    CREATE TABLE visit (id, days);
    CREATE TABLE line (id, line, "lines.sku", "lines.size", "lines.qty");
    CREATE VIEW facts AS SELECT * FROM sale
        LEFT JOIN tag USING (id) LEFT JOIN visit USING (id) LEFT JOIN line USING (id);
"""
STARTS = {
    "hour": "strftime('%Y-%m-%d %H:00:00', {})",
    "day": "date({})",
    "monday": "date({}, '-6 days', 'weekday 1')",
    "sunday": "date({}, '-6 days', 'weekday 0')",
    "month": "date({}, 'start of month')",
    "year": "date({}, 'start of year')",
}


class Column(NamedTuple):
    """A dimension, and the SQL for its groups."""

    name: str
    declared: object
    sql: str
    period: str | None = None

    @property
    def is_repeated(self):
        return self.name in ("tags", "days") or "." in self.name


def time_column(name, declared, period):
    return Column(name, declared, STARTS[period].format(name), period)


def some_columns(chance):
    bands = " ".join(f"WHEN price >= {edge} THEN {edge}" for edge in reversed(EDGES))
    times = [
        time_column("at", Hour("at", tz=ZONE), "hour"),
        time_column("at", Day("at", tz=ZONE), "day"),
        time_column("at", Week("at", tz=ZONE), "monday"),
        time_column("at", Week("at", tz=ZONE, starts="sunday"), "sunday"),
        time_column("at", Month("at", tz=ZONE), "month"),
    ]
    columns = [
        *(Column(name, name, f'"{name}"') for name in PLAIN_VALUES),
        Column("price", Bands("price", EDGES), f"CASE {bands} WHEN price NOTNULL THEN -9e999 END"),
        time_column("days", Day("days"), "day"),
        chance.choice(times),
    ]
    columns = chance.sample(columns, chance.randint(1, 4), counts=[3, 3, 1, 1, 1, 2, 1, 6])
    return list({column.name: column for column in columns}.values())


class Line(ndb.Model):
    sku = ndb.StringProperty()
    size = ndb.IntegerProperty()
    qty = ndb.IntegerProperty()


def some_moment(chance):
    """In UTC, and near a change of the clocks or of the year."""
    hours = chance.choice([0, 0, 1, 1, 2, 24, 25, 96, 240, 800]) * chance.choice([-1, 1])
    return chance.choice(MOMENTS) + timedelta(hours=hours, minutes=chance.choice([-1, 0, 30]))


def local(moment):
    return moment.replace(tzinfo=UTC).astimezone(ZONE).replace(tzinfo=None, fold=0)


class Store:
    """A model with random aggregates, and the same entities in SQLite."""

    def __init__(self, chance):
        self.chance, self.sql = chance, sqlite3.connect(":memory:")
        self.sql.executescript(FACTS)
        self.declared = []
        for number in range(6):
            function, columns = [Count, Sum, Average][number % 3], some_columns(chance)
            of = {} if function is Count else {"of": chance.choice(["qty", "qty", "lines.qty"])}
            top = function(f"a{number}", by=[column.declared for column in columns], **of)
            self.declared.append((top, columns))
        properties = {
            "shop": ndb.StringProperty(),
            "stars": ndb.IntegerProperty(),
            "price": ndb.FloatProperty(),
            "qty": ndb.IntegerProperty(),
            "at": ndb.DateTimeProperty(),
            "tags": ndb.StringProperty(repeated=True),
            "days": ndb.DateProperty(repeated=True),
            "lines": ndb.LocalStructuredProperty(Line, repeated=True),
        }
        aggregates = {f"a{number}": top for number, (top, _) in enumerate(self.declared)}
        self.model = type("Sale", (gcounter.CountedModel,), properties | aggregates)

    def write(self, puts, deletes):
        ids = self.chance.sample(range(1, 50), puts + deletes)
        for table in "sale", "tag", "visit", "line":
            self.sql.executemany(f"DELETE FROM {table} WHERE id = ?", zip(ids))
        ndb.put_multi([self._some_sale(id) for id in ids[:puts]])
        ndb.delete_multi([ndb.Key(self.model, id) for id in ids[puts:]])

    def _some_sale(self, id):
        chance = self.chance

        def some(values):
            return None if chance.random() < 0.15 else chance.choice(values)

        amounts = [-2, -1, 0, 0, 1, 2, 3]
        shop, stars, qty = some(PLAIN_VALUES["shop"]), some(PLAIN_VALUES["stars"]), some(amounts)
        price, at = some([-0.5, 0.0, 2.4, 2.5, 10.0]), some([some_moment(chance)])
        tags = chance.choices(PLAIN_VALUES["tags"], k=chance.randrange(4))
        days = [some_moment(chance).date() for _ in range(chance.randrange(3))]
        lines = [
            (some(PLAIN_VALUES["lines.sku"]), some(PLAIN_VALUES["lines.size"]), some(amounts))
            for _ in range(chance.randrange(4))
        ]
        sale = id, shop, stars, price, qty, at and str(local(at))
        self.sql.execute("INSERT INTO sale VALUES (?, ?, ?, ?, ?, ?)", sale)
        self.sql.executemany("INSERT INTO tag VALUES (?, ?)", [(id, tag) for tag in tags])
        self.sql.executemany("INSERT INTO visit VALUES (?, ?)", [(id, str(day)) for day in days])
        numbered = [(id, number, *line) for number, line in enumerate(lines)]
        self.sql.executemany("INSERT INTO line VALUES (?, ?, ?, ?, ?)", numbered)
        items = [Line(sku=sku, size=size, qty=qty) for sku, size, qty in lines]
        values = {"shop": shop, "stars": stars, "price": price, "qty": qty, "at": at}
        return self.model(id=id, tags=tags, days=days, lines=items, **values)


def literal(value):
    if value is None or isinstance(value, str | date):
        return "NULL" if value is None else f"'{value}'"
    return "-9e999" if value == -math.inf else str(value)


def plain(answer):
    """An answer in SQLite's types. Its average is the nearest float."""
    match answer:
        case list() | tuple():
            return [plain(each) for each in answer]
        case date():
            return str(answer)
        case Decimal() | Fraction():
            return float(answer)
    return answer


def assert_text_leads_back(group):
    top = gcounter.aggregate(group.definition.name)
    assert top.filter_text(*group.conditions).at(*group.path) == group


class Question:
    """A random group of one aggregate, under a random filter, and its rows in SQL."""

    def __init__(self, store, top, columns):
        self.chance, self._sql, self._columns = store.chance, store.sql, columns
        self.group, self.where, self._function = top, [], top.definition.function
        self._of = top.definition.of
        self._parent_where = None
        for _ in range(self.chance.randrange(5)):
            if self.group.levels:
                self.chance.choice([self._filter, self._filter, self._step_down])()

    @property
    def below(self):
        return self._columns[len(self._columns) - len(self.group.dimensions) :]

    def level_sql(self):
        """The SQL for the values of the next level."""
        column, role = self.below[0], self.group.next_level.role
        code = {"year": "Y", "month": "m", "day": "d", "hour": "H"}.get(role)
        return f"CAST(strftime('%{code}', {column.name}) AS INT)" if code else column.sql

    def results(self, *columns, where=None):
        """The rows of a GROUP BY. An entity or a line counts once in each, whatever the joins."""
        amount = f'"{self._of}"' if self._of else "1"
        source = "id, line" if self._of == "lines.qty" else "id"
        conditions = " AND ".join([f"{amount} NOTNULL", *(self.where if where is None else where)])
        named = "".join(f"{column} AS c{number}, " for number, column in enumerate(columns))
        names = ", ".join(f"c{number}" for number in range(len(columns)))
        result = "AVG(amount)" if self._function == "average" else "IFNULL(SUM(amount), 0)"
        return self._sql.execute(
            f"SELECT {names}{', ' * bool(names)}{result}, COUNT(*) FROM"
            f" (SELECT DISTINCT {named}{source}, {amount} AS amount FROM facts WHERE {conditions})"
            + (f" GROUP BY {names} ORDER BY {names}" if names else "")
        ).fetchall()

    def _step_down(self):
        sql = self.level_sql()
        # Under a filter on a list, a value that does not pass is refused. That has its own test.
        where = self.where if self.below[0].is_repeated else []
        values = [value for value, _, _ in self.results(sql, where=where)]
        if self.group.next_level.role in ("month", "day", "hour"):
            values = [value for value in values if value is not None]
        if values:
            value = self.chance.choice(values)
            is_week = value and self.group.next_level.role == "week"
            self.group = self.group[date.fromisoformat(value) if is_week else value]
            self._parent_where = sql, f"{sql} IS {literal(value)}", value
            self.where.append(self._parent_where[1])

    def some_period(self, column):
        """The first and last day or hour of one of a time dimension's groups."""
        moment = local(some_moment(self.chance))
        if column.period == "hour":
            return [moment.replace(minute=0)] * 2
        sql = f"SELECT {STARTS[column.period].format('?')}"
        first = date.fromisoformat(self._sql.execute(sql, [str(moment)]).fetchone()[0])
        if column.period == "month":
            return first, (first + timedelta(31)).replace(day=1) - timedelta(1)
        return first, first + timedelta(0 if column.period == "day" else 6)

    def _filter(self):
        chance, column = self.chance, self.chance.choice(self.below)
        tests = ["<", ">="] if column.name == "price" else ["<", "<=", ">", ">=", ">=", "<="]
        has_points = column.period in (None, "hour", "day") and column.name != "price"
        tests += ["", "in", "in", *["!=", "not in"] * (not column.is_repeated)] * has_points
        test = chance.choice([*tests, "unset"])
        if test in ("", "in", "unset") and column.is_repeated and self.group.conditions:
            return  # Two of these on one list may be refused, which has a test of its own.

        def some_value():
            if column.period:
                return self.some_period(column)[test in ("<=", ">")]
            return chance.choice(EDGES if column.name == "price" else PLAIN_VALUES[column.name])

        if test == "unset":
            test, value, sql = "", None, f"{column.sql} IS NULL"
        elif test.endswith("in"):
            value = [chance.choice([None, *[some_value()] * 4]) for _ in range(chance.randrange(6))]
            sql = " OR ".join(["0", *(f"{column.sql} IS {literal(each)}" for each in value)])
            sql = f"{'NOT ' * (test == 'not in')}({sql})"
        else:
            value, operator = some_value(), {"": "IS", "!=": "IS NOT"}.get(test, test)
            sql = f"{column.sql} {operator} {literal(value)}"
        self.group = self.group.filter({f"{column.name} {test}": value})
        self.where.append(sql)

    def reads(self):
        """Each read's name, a function that asks the library, and SQLite's answer."""
        chance, group = self.chance, self.group
        yield "get", group.get, self.results()[0][0]
        assert_text_leads_back(group)
        if self._parent_where:
            yield "rank", group.rank, self._rank()
        if not group.levels:
            return
        yield self._page(None, self.level_sql())
        column = chance.choice(self.below)
        yield self._page(column.name, column.sql)

        values = [value for value, _, _ in self.results(column.sql) if value is not None]
        yield "count_distinct", lambda: group.count_distinct(column.name), len(values)
        yield "min", lambda: group.min(column.name), min(values, default=None)
        yield "max", lambda: group.max(column.name), max(values, default=None)
        if self._function == "count" and column.name in ("stars", "price", "lines.size"):
            yield self._percentiles(column)

        chosen = chance.sample(self.below, chance.randint(0, len(self.below)))
        for by, columns in ([c.name for c in chosen], chosen), (None, self.below):
            rows = [row[:-1] for row in self.results(*(each.sql for each in columns))]
            yield "rows", lambda by=by: [list(row.values()) for row in group.rows(by)], rows
        if dated := [each for each in self.below if each.period]:
            yield self._series(dated[0])
            if dated[0] is self.below[0]:
                first, last = self._some_range(dated[0])
                where = [*self.where, f"{dated[0].sql} BETWEEN '{first}' AND '{last}'"]
                yield "between", lambda: group.between(first, last), self.results(where=where)[0][0]

    def _rank(self):
        sql, step, value = self._parent_where
        siblings = self.results(sql, where=[each for each in self.where if each is not step])
        nothing = None if self._function == "average" else 0
        own = next((result for each, result, _ in siblings if each == value), nothing)
        return None if own is None else 1 + sum(result > own for _, result, _ in siblings)

    def _page(self, by, sql):
        options = {"by": by, "order": self.chance.choice(["result", "value"])}
        options |= {"reverse": self.chance.random() < 0.5, "limit": self.chance.choice([4, 50])}
        options["min_count"] = self.chance.choice([1, 2]) if self._function == "average" else 1
        rows = [row for row in self.results(sql) if row[2] >= options["min_count"]]
        if options["order"] == "result":
            rows.sort(key=lambda row: -row[1])
        rows = [[*row[:2], None if self._function == "sum" else row[2]] for row in rows]

        def ask():
            page = self.group.groups(**options)
            items = page.items
            while page.cursor:
                page = self.group.groups(**options, cursor=page.cursor)
                items += page.items
            assert page.total == len(items)
            for item in items[:1]:
                assert item.group.get() == item.result
                assert_text_leads_back(item.group)
            return [(item.value, item.result, item.count) for item in items]

        return "groups", ask, rows[:: -1 if options["reverse"] else 1]

    def _percentiles(self, column):
        found = [v for v, n, _ in self.results(column.sql) if v is not None for _ in range(n)]
        wanted = [0, self.chance.randrange(100), 50, 100]
        places = [max(-(-p * len(found) // 100), 1) - 1 for p in wanted]
        right = [found[place] if found else None for place in places]
        return "percentile", lambda: self.group.percentile(wanted, by=column.name), right

    def _some_range(self, column):
        ends = sorted([self.some_period(column), self.some_period(column)])
        return ends[0][0], ends[1][1]

    def _series(self, column):
        coarser = list(STARTS)[list(STARTS).index(column.period) :]
        period = column.period if column.period.endswith("nday") else self.chance.choice(coarser)
        first, last = self._some_range(column)
        if period == "hour":
            last = min(last, first + timedelta(days=12))
        start, within = STARTS[period], f"{column.sql} BETWEEN '{first}' AND '{last}'"
        found = self.results(start.format(column.name), where=[*self.where, within])
        results = {moment: result for moment, result, _ in found}
        step = "'+1 hour'" if column.period == "hour" else "'+1 day'"
        points = self._sql.execute(
            f"WITH RECURSIVE moments(m) AS (SELECT datetime('{first}') UNION"
            f" SELECT datetime(m, {step}) FROM moments WHERE m < datetime('{last}'))"
            f" SELECT DISTINCT {start.format('m')} FROM moments ORDER BY 1"
        )
        nothing = None if self._function == "average" else 0
        right = [(point, results.get(point, nothing)) for (point,) in points]
        options = {"period": period}
        if period.endswith("nday"):
            options = {"period": "week", "week_starts": period}
        return "series", lambda: self.group.series(first, last, **options), right


@pytest.mark.parametrize("seed", range(int(os.environ.get("SQL_SEEDS", 2))))
def test_every_read_equals_sqlites(seed):
    store, outcomes = Store(random.Random(seed)), collections.Counter()
    with contextlib.closing(store.sql):
        for puts, deletes, fold_first in (35, 0, False), (10, 8, True), (0, 0, True):
            if fold_first:
                gcounter.fold()
            store.write(puts, deletes)
            for top, columns in store.declared * 2:
                question = Question(store, top, columns)
                for name, ask, right in question.reads():
                    outcomes[_compare(ask, right, columns, (name, question.group))] += 1
    assert outcomes["equal"] > outcomes["refused"]


def _compare(ask, right, columns, asked):
    try:
        found = ask()
    except InvalidArgument as error:
        if not any(f"{c.name} is repeated" in str(error) for c in columns if c.is_repeated):
            raise
        return "refused"
    assert plain(found) == plain(right), (*asked, [column.declared for column in columns])
    return "equal"
