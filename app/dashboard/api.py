"""The API of counters: a counter and its children as JSON, or the children as CSV."""

from typing import Any, Literal

from flask import Blueprint, Response, request

import gcounter

from .addresses import choice, requested_name, whole_number
from .counters import COLUMNS
from .files import as_attachment, csv_response, json_response, refuse_if_too_long
from .history import PERIODS
from .limits import in_time

_SERIES: tuple[Literal["count", "sum"], ...] = ("count", "sum")

api_routes = Blueprint("api", __name__)


@api_routes.get("/api/counters/")
@api_routes.get("/api/counters/<path:path>")
def counter(path: str = "") -> Response:
    name = requested_name(path)
    return _csv(name) if choice("format", ("json", "csv")) == "csv" else _json(name)


@in_time
def _json(name: str) -> Response:
    period, of = choice("history", tuple(PERIODS)), choice("of", _SERIES) or "count"
    limit, cursor = whole_number("limit", 50), request.args.get("cursor") or None
    page = gcounter.Counter.children(name, limit=limit, cursor=cursor, **_listing())
    body = {
        "name": name,
        "count": page.count,
        "children": [
            {"name": child.name, "count": child.count, "has_children": child.has_children}
            for child in page.items
        ],
        "cursor": page.cursor,
        "total": page.total,
        "sum": page.sum,
    }
    if period:
        points = gcounter.Counter.history(name, period, of=of)
        body["history"] = [{"time": p.time.isoformat(), "value": p.value} for p in points]
    return json_response(body)


def _csv(name: str) -> Response:
    """All the children, from one snapshot."""
    refuse_if_too_long(in_time(gcounter.Counter.children)(name, limit=1).total)
    children = gcounter.Counter.iter_children(name, **_listing())
    rows = ((child.name, child.count, child.has_children) for child in children)
    return as_attachment(csv_response(COLUMNS, rows), name, "csv")


def _listing() -> dict[str, Any]:
    order = choice("order", gcounter.Counter.ORDERS) or "count"
    return {"order": order, "prefix": request.args.get("prefix", "")}
