"""Reads of aggregates, from text to JSON data. The API and the command line both answer with these.

A decimal is given as a string, so that no reader of the JSON rounds it.
"""

import math
from decimal import Decimal, InvalidOperation
from typing import Any

import gcounter

Group = gcounter.Group[Any]
Answer = dict[str, Any]

ORDERS = "result", "value"
PERIODS = "day", "month", "year"


def definitions() -> Answer:
    return {"aggregates": [_described(top.definition) for top in gcounter.aggregates()]}


def get(group: Group) -> Answer:
    return _about(group, result=_number(group.get()))


def groups(group: Group, **options: Any) -> Answer:
    page = group.groups(**options)
    items = []
    for item in page.items:
        path = item.group.path
        value = _value(item.value, path[-1])
        items.append({"value": value, "path": path, "result": _number(item.result)})
    return _about(group, groups=items, total=page.total, cursor=page.cursor)


def rank(group: Group) -> Answer:
    return _about(group, rank=group.rank())


def between(group: Group, first: str | None, last: str | None) -> Answer:
    ends = (group.parse(end) if end else None for end in (first, last))
    return _about(group, result=_number(group.between(*ends)))


def series(group: Group, first: str, last: str, period: Any) -> Answer:
    points = group.series(group.parse(first), group.parse(last), period)
    dated = [{"date": day.isoformat(), "result": _number(result)} for day, result in points]
    return _about(group, series=dated)


def percentile(group: Group, p: str) -> Answer:
    try:
        share = Decimal(p.strip().removesuffix("%"))
    except InvalidOperation:
        raise gcounter.InvalidArgument(f"p must be a number from 0 to 100, not {p!r}.") from None
    value = group.percentile(share)
    return _about(group, value=_value(value, str(value)))


def _about(group: Group, **found: object) -> Answer:
    return {"name": group.definition.name, "path": group.path, **found}


def _described(definition: gcounter.Definition) -> Answer:
    levels = [
        _pick(level, "name", "title", "role", "type", "repeated", "zone", "edges")
        for level in definition.levels
    ]
    about = _pick(definition, "name", "title", "function", "model", "of", "places", "where")
    return about | {"levels": levels}


def _pick(source: object, *names: str) -> Answer:
    return {name: getattr(source, name) for name in names}


def _number(result: int | Decimal | None) -> int | str | None:
    return f"{result:f}" if isinstance(result, Decimal) else result


def _value(value: object, text: str) -> object:
    """A group's value, or its text if JSON has no such type."""
    if isinstance(value, float):
        return value if math.isfinite(value) else text
    if isinstance(value, Decimal):
        return _number(value)
    return value if isinstance(value, str | int | None) else text
