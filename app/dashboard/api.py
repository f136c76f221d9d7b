"""The JSON API, and the same children as CSV."""

import csv
import io
import json
from typing import Any, Literal

from flask import Blueprint, Response, abort, request
from werkzeug.utils import secure_filename

import gcounter

from .charts import PERIODS
from .limits import in_time
from .names import Name
from .nodes import choice, requested_name

MOST_CSV_ROWS = 200_000
_SERIES: tuple[Literal["count", "sum"], ...] = ("count", "sum")

api_routes = Blueprint("api", __name__)


@api_routes.get("/api/counters/")
@api_routes.get("/api/counters/<path:path>")
def counter(path: str = "") -> Response:
    name = requested_name(path)
    return _csv(name) if choice("format", ("json", "csv")) == "csv" else _json(name)


def json_response(body: dict[str, Any], status: int = 200) -> Response:
    """Not `jsonify`: a host app's JSON provider may be unable to write very large integers."""
    return Response(json.dumps(body, ensure_ascii=False), status, mimetype="application/json")


@in_time
def _json(name: Name) -> Response:
    period, of = choice("history", tuple(PERIODS)), choice("of", _SERIES) or "count"
    cursor = request.args.get("cursor") or None
    page = gcounter.Counter.children(name.text, limit=_limit(), cursor=cursor, **_listing())
    body = {
        "name": name.text,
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
        points = gcounter.Counter.history(name.text, period, of=of)
        body["history"] = [{"time": p.time.isoformat(), "value": p.value} for p in points]
    return json_response(body)


def _csv(name: Name) -> Response:
    """All the children, from one snapshot. Only the first page has to come within seconds."""
    children = in_time(gcounter.Counter.iter_children)(name.text, **_listing())
    if children.total > MOST_CSV_ROWS:
        abort(400, f"A CSV file holds at most {MOST_CSV_ROWS:,} children. Page through the JSON.")
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["name", "count", "has_children"])
    writer.writerows([_as_text(c.name), c.count, c.has_children] for c in children)
    filename = secure_filename(name.text.replace(":", "-"))[:80] or "counters"
    disposition = {"Content-Disposition": f'attachment; filename="{filename}.csv"'}
    return Response(text.getvalue(), mimetype="text/csv", headers=disposition)


def _listing() -> dict[str, Any]:
    order = choice("order", gcounter.Counter.ORDERS) or "count"
    return {"order": order, "prefix": request.args.get("prefix", "")}


def _limit() -> int:
    given = request.args.get("limit") or "50"
    try:
        return int(given)
    except ValueError:
        abort(400, f"limit must be a whole number, not {given!r}.")


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
