"""The dashboard's pages."""

from typing import Any
from urllib.parse import unquote

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from ..site import site
from . import search
from .addresses import View, requested_name
from .aggregates.cards import find_aggregate
from .cards import read_overview
from .history import PERIODS, current_point
from .limits import in_time
from .live import live_page
from .names import Name
from .nodes import Node
from .states import read_if_ready
from .tables import ROWS

pages = Blueprint("dashboard", __name__)


@pages.get("/")
@in_time
def overview() -> ResponseReturnValue:
    view = View.from_request(Name(""))

    def read() -> dict[str, Any]:
        overview = read_overview(view)
        sample = site.demo.read_sample() if site.demo and not site.read_only else None
        states = {"states": overview.states, "keep_reading": overview.states.is_changing}
        return _about(overview.node) | states | {"overview": overview, "sample": sample}

    return live_page("overview.html", read, url=view.url(), other_state=current_point(view.period))


@pages.get("/counters/")
@pages.get("/counters/<path:path>")
@in_time
def node(path: str = "") -> ResponseReturnValue:
    view = View.from_request(requested_name(path))
    if not view.name.text:
        return redirect(view.url())

    def read() -> dict[str, Any]:
        node = Node.read(view, ROWS)
        if timeline := node.read_timeline():
            scanned = node.scanned + node.top.total + len(timeline.figures)
            return _about(node) | {"timeline": timeline, "scanned": scanned}
        return _about(node) | {"chart": node.read_chart()}

    def read_page() -> dict[str, Any]:
        return {"view": view} | read_if_ready(
            read, lambda states: states.of_counter(view.name.text)
        )

    name, point = view.name.text, current_point(view.period)
    return live_page("node.html", read_page, url=view.url(), watch=name, other_state=point)


def _about(node: Node) -> dict[str, Any]:
    return {
        "view": node.view,
        "node": node,
        "near_miss": node.find_near_miss(),
        "periods": PERIODS,
        "scanned": node.scanned,
    }


@pages.get("/find")
@in_time
def find() -> ResponseReturnValue:
    """Open the one name that the text stands for, or else list its matches."""
    view = View.from_request(Name(unquote(request.args.get("at", ""))))
    found = search.find(view.name, view.prefix)
    counter = found and view.link(found)
    aggregate = None if view.name.text else find_aggregate(view.prefix)
    sole = None if counter and aggregate else counter or aggregate
    return redirect(sole or view.url())
