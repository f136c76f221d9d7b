"""A page's list, whole, as a file."""

from collections.abc import Iterable, Iterator

from flask import Blueprint, Response, abort

import gcounter
from gcounter import Child, Counter

from . import files
from .addresses import View, requested_name
from .aggregates.cards import in_use, matching_aggregates
from .limits import in_time
from .nodes import Node, figure_of, in_order
from .search import search
from .states import States
from .tables import Figure

COLUMNS = "name", "count", "has_children"
MOST_FAMILIES = 2000  # On the overview, each takes a read of its own.
_FAMILIES_AT_ONCE = 50

download_routes = Blueprint("downloads", __name__)


@download_routes.get("/download/")
@download_routes.get("/download/<path:path>")
def children(path: str = "") -> Response:
    view = View.from_request(requested_name(path))
    title = view.name.text
    if files.asks_for_dates():
        timeline = in_time(lambda: Node.read(view, 1).read_timeline())()
        return files.download_timeline(title, timeline)
    if not title:
        return files.download(title, "children", (*COLUMNS, "aggregate"), _overview(view))
    rows = [(child.name, child.count or None, child.has_children) for child in _listed(view)]
    return files.download(title, "children", COLUMNS, rows)


def _overview(view: View) -> Iterator[tuple[str, Figure, bool, str | None]]:
    """A row for each card. That of an aggregate ends with its title."""
    listed = list(_listed(view))
    states = States.read()
    ready = [child for child in listed if not states.of_counter(child.name).is_building]
    figures = {child.name: child.count or None for child in ready} | _card_figures(ready)
    for child in listed:
        yield child.name, figures.get(child.name), child.has_children, None
    for top, result in in_use(matching_aggregates(view.prefix)).items():
        yield top.definition.name, result, bool(top.levels), top.definition.title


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
