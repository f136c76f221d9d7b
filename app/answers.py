"""Reads of aggregates for the API and the command line: text arguments in, JSON-ready data out.

An answer may hold a `Decimal`. The API and the command line write it to JSON as a string, so that
no JSON parser rounds it.
"""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import gcounter

Group = gcounter.Group[Any]
Answer = dict[str, Any]

ORDERS = "result", "value"
PERIODS = "hour", "day", "week", "month", "year"
WEEK_STARTS = "monday", "sunday"


class Table(NamedTuple):
    """Rows that can be written as JSON or CSV."""

    columns: list[str]
    rows: Iterator[Sequence[object]]


def definitions() -> Answer:
    return {"aggregates": [_described(top.definition) for top in gcounter.aggregates()]}


def find_group(top: Group, path: Sequence[str], conditions: Sequence[str]) -> Group:
    return top.filter_text(*conditions).at(*path)


def get(group: Group) -> Answer:
    return _about(group, result=group.get())


def groups(group: Group, by: str | None = None, **options: Any) -> Answer:
    page = group.groups(by=by, **options)
    items = []
    for item in page.items:
        entry = {"value": plain_value(item.value, item.text), **_address(item.group)}
        entry |= {"text": item.text} if by else {}
        entry |= {"count": item.count} if group.definition.function == "average" else {}
        items.append(entry | {"result": item.result})
    return _about(group, groups=items, total=page.total, cursor=page.cursor)


def rank(group: Group) -> Answer:
    return _about(group, rank=group.rank())


def between(group: Group, first: str | None, last: str | None) -> Answer:
    ends = (group.parse(end) if end else None for end in (first, last))
    return _about(group, result=group.between(*ends))


def series(group: Group, first: str, last: str, period: Any, week_starts: Any) -> Answer:
    # If there is no time dimension, `group.series` raises the error that explains it.
    dated = [dimension for dimension in group.dimensions if dimension.periods]
    start, end = (group.parse(text, dated[0]) if dated else None for text in (first, last))
    points = group.series(start, end, period, week_starts=week_starts)  # type: ignore[arg-type]
    return _about(group, series=[{"date": at.isoformat(), "result": n} for at, n in points])


def percentile(group: Group, p: Sequence[str], by: str | None) -> Answer:
    """Read percentiles. The answer has `value` if one was asked for, and `values` if several.

    Each item of `p` is a percentage, or a comma-separated list of percentages.
    """
    wanted = [_percent(each) for text in p for each in text.split(",")]
    found = [plain_value(value, str(value)) for value in group.percentile(wanted, by)]
    return _about(group, values=found) if len(found) > 1 else _about(group, value=found[0])


def count_distinct(group: Group, dimension: str) -> Answer:
    return _about(group, count=group.count_distinct(dimension))


def least(group: Group, dimension: str) -> Answer:
    return _about(group, value=_value_of(group.min(dimension), _named(group, dimension)))


def greatest(group: Group, dimension: str) -> Answer:
    return _about(group, value=_value_of(group.max(dimension), _named(group, dimension)))


def table(group: Group, by: Sequence[str]) -> Table:
    """The group's rows, by the dimensions in `by`. If `by` is empty, by all dimensions below."""
    names = [name.strip() for text in by for name in text.split(",")]
    found = group.rows(names or None)
    columns = [_named(group, name) for name in names] or group.dimensions
    cells = ([*(_value_of(row[d.name], d) for d in columns), row["result"]] for row in found)
    return Table([*(dimension.name for dimension in columns), "result"], cells)


def rows(group: Group, found: Table) -> Answer:
    return _about(group, rows=[dict(zip(found.columns, row, strict=True)) for row in found.rows])


def as_table(answer: Answer) -> Table:
    """An answer as a table, without the name, path and filter that identify its group."""
    listed = answer.get("groups", answer.get("series"))
    if "values" in answer:
        listed = [{"value": value} for value in answer["values"]]
    records = [answer] if listed is None else listed
    shown = records[0] if records else ["date" if "series" in answer else "value", "result"]
    columns = [name for name in shown if name not in ("name", "path", "filter", "text")]
    return Table(columns, ([record[name] for name in columns] for record in records))


def plain_value(value: object, text: str) -> object:
    """A group's value, or its text if JSON has no such type."""
    return value if _is_plain(value) else text


def _is_plain(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, str | int | Decimal | None)


def _value_of(value: object, dimension: gcounter.Dimension) -> object:
    return value if _is_plain(value) else dimension.text_of_value(value)


def _named(group: Group, name: str) -> gcounter.Dimension:
    """The dimension with this name. It must exist: call this after a read has accepted the name."""
    return next(dimension for dimension in group.dimensions if dimension.name == name)


def _percent(text: str) -> Decimal:
    try:
        return Decimal(text.strip().removesuffix("%"))
    except InvalidOperation:
        raise gcounter.InvalidArgument(f"p must be a number from 0 to 100, not {text!r}.") from None


def _about(group: Group, **found: object) -> Answer:
    return {"name": group.definition.name, **_address(group), **found}


def _address(group: Group) -> Answer:
    return {"path": group.path} | ({"filter": group.conditions} if group.conditions else {})


def _described(definition: gcounter.Definition) -> Answer:
    levels = [
        _pick(level, "name", "title", "role", "type", "repeated", "zone", "edges")
        for level in definition.levels
    ]
    about = _pick(definition, "name", "title", "function", "model", "of", "places", "where")
    return about | {"levels": levels}


def _pick(source: object, *names: str) -> Answer:
    return {name: getattr(source, name) for name in names}
