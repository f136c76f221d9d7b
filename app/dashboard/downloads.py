"""A page's list, whole, as a file."""

from collections.abc import Iterable

from flask import Blueprint, Response, abort

import gcounter
from gcounter import Child, Counter

from . import files
from .addresses import View, choice, requested_name
from .limits import in_time
from .nodes import figure_of, in_order
from .search import search
from .tables import Figure

COLUMNS = "name", "count", "has_children"
MOST_FAMILIES = 2000  # On the overview, each takes a read of its own.
_FAMILIES_AT_ONCE = 50

download_routes = Blueprint("downloads", __name__)


@download_routes.get("/download/")
@download_routes.get("/download/<path:path>")
def children(path: str = "") -> Response:
    view = View.from_request(requested_name(path))
    extension = choice("format", ("csv", "json")) or "csv"
    listed = list(_listed(view))
    sums = {} if view.name.text else _card_figures(listed)
    rows = [
        (each.name, sums.get(each.name, each.count or None), each.has_children) for each in listed
    ]
    if extension == "csv":
        response = files.csv_response(COLUMNS, rows, for_excel=True)
    else:
        records = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
        response = files.json_response({"name": view.name.text, "children": records})
    return files.as_attachment(response, view.name.text, extension)


def refuse_if_too_long(name: str) -> None:
    """The first step of a file, and the only one that has to end within seconds."""
    if in_time(Counter.children)(name, limit=1).total > files.MOST_ROWS:
        abort(400, f"A file holds at most {files.MOST_ROWS:,} children. Page through the JSON API.")


def _listed(view: View) -> Iterable[Child]:
    refuse_if_too_long(view.name.text)
    order = view.order or "count"
    if not view.is_search:
        return Counter.iter_children(view.name.text, order=order)
    matches = search(view.name, view.prefix, most=files.MOST_ROWS)
    if matches.cut:
        abort(400, f"A file can cover {files.MOST_ROWS:,} counters. Search from further down.")
    return in_order(matches.found, order)


def _card_figures(listed: list[Child]) -> dict[str, Figure]:
    """What the overview shows for the top-level names that have no count of their own."""
    names = [each.name for each in listed if not each.count and not gcounter.parent_of(each.name)]
    if len(names) > MOST_FAMILIES:
        abort(400, f"A file holds at most {MOST_FAMILIES:,} top-level prefixes. Search first.")
    figures: dict[str, Figure] = {}
    for start in range(0, len(names), _FAMILIES_AT_ONCE):
        some = names[start : start + _FAMILIES_AT_ONCE]
        reads = {name: Counter.children_async(name, limit=1) for name in some}
        figures |= {name: figure_of(read.result()) for name, read in reads.items()}
    return figures
