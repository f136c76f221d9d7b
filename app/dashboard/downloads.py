"""A page's whole list, or its chart, as a file."""

from collections.abc import Iterator, Sequence

from flask import Blueprint, Response, abort

import gcounter

from . import files
from .addresses import choice
from .cards import in_use, matching_aggregates, without_partial_counts
from .counters import figure_of
from .limits import in_time
from .nodes import Node
from .states import States
from .tables import Figure
from .timelines import Timeline
from .views import AGGREGATE, COUNTER, requested_node

MOST_FAMILIES = 2000  # In the overview's file, each top-level prefix costs an extra read.
_FAMILIES_AT_ONCE = 50

download_routes = Blueprint("downloads", __name__)


@download_routes.get("/download/", defaults=COUNTER)
@download_routes.get("/download/<path:path>", defaults=COUNTER)
@download_routes.get("/download/aggregates/", defaults=AGGREGATE)
@download_routes.get("/download/aggregates/<path:path>", defaults=AGGREGATE)
def file(is_aggregate: bool, path: str = "") -> Response:
    node = requested_node(path, is_aggregate)
    in_time(gcounter.backlog)()  # Fail fast in an outage, as the file's reads may take long.
    title = " ".join([node.view.name, *node.view.path, *node.view.filters])
    if choice("of", ("chart", "dates")):
        chart = node.read_chart()
        form = chart or Timeline
        rows = [reading.cells for reading in chart.readings] if chart else []
        return files.download(title, form.noun, form.columns, rows)
    if not title:
        return files.download(title, node.plural, (*node.columns, "aggregate"), _overview(node))
    return files.download(title, node.plural, node.columns, (row.cells for row in node.read_file()))


def _overview(root: Node) -> Iterator[Sequence[object]]:
    """The overview as a file, with a row for each card. An aggregate's row ends with its title."""
    states = States.read()
    rows = without_partial_counts(root.read_file(), states)
    names = (row.view.name for row in rows if row.figure is None)
    ready = [name for name in names if not states.of_counter(name).is_building]
    figures = _card_figures([name for name in ready if not gcounter.parent_of(name)])
    for row in rows:
        yield row.view.name, figures.get(row.view.name, row.figure), row.has_children, None
    for top, result in in_use(matching_aggregates(root.view.prefix)).items():
        yield top.definition.name, result, bool(top.levels), top.definition.title


def _card_figures(names: list[str]) -> dict[str, Figure]:
    """What the overview shows for top-level names that have no count of their own."""
    if len(names) > MOST_FAMILIES:
        abort(400, f"A file holds at most {MOST_FAMILIES:,} top-level prefixes. Search first.")
    figures: dict[str, Figure] = {}
    for start in range(0, len(names), _FAMILIES_AT_ONCE):
        some = names[start : start + _FAMILIES_AT_ONCE]
        reads = {name: gcounter.Counter.children_async(name, limit=1) for name in some}
        figures |= {name: figure_of(read.result()) for name, read in reads.items()}
    return figures
