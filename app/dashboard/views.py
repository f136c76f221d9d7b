"""The overview, the page of a counter or a group, and their search box."""

from typing import Any

from flask import Blueprint, redirect
from flask.typing import ResponseReturnValue

from ..site import site
from .addresses import View
from .cards import find_aggregate, read_overview
from .counters import CounterNode
from .groups import GroupNode
from .history import PERIODS, current_point
from .limits import in_time, time_to_scan
from .live import live_page
from .nodes import Node
from .states import read_if_ready
from .timelines import PRESETS

COUNTER, AGGREGATE = {"is_aggregate": False}, {"is_aggregate": True}

pages = Blueprint("dashboard", __name__)


def requested_node(path: str, is_aggregate: bool) -> Node:
    view = View.from_request(path, is_aggregate)
    return in_time(GroupNode)(view) if is_aggregate else CounterNode(view)


@pages.get("/")
def overview() -> ResponseReturnValue:
    view = View.from_request().replace(name="")

    def read() -> dict[str, Any]:
        overview = read_overview(view)
        return {
            "view": view,
            "overview": overview,
            "sample": site.demo.read_sample() if site.demo and not site.read_only else None,
            "periods": PERIODS,
            "scanned": overview.listing.scanned,
            "states": overview.states,
            "keep_reading": overview.states.is_changing,
        }

    with time_to_scan():
        point = current_point(view.period)
        return live_page("overview.html", read, url=view.url(), other_state=point)


@pages.get("/counters/", defaults=COUNTER)
@pages.get("/counters/<path:path>", defaults=COUNTER)
@pages.get("/aggregates/", defaults=AGGREGATE)
@pages.get("/aggregates/<path:path>", defaults=AGGREGATE)
def node(is_aggregate: bool, path: str = "") -> ResponseReturnValue:
    node = requested_node(path, is_aggregate)
    view = node.view
    if not view.name:
        return redirect(view.url())

    def read_report() -> dict[str, Any]:
        report = node.read_report()
        return {"report": report, "scanned": report.scanned}

    def read() -> dict[str, Any]:
        frame = {"view": view, "heading": node.read_heading(), "presets": PRESETS}
        return frame | {"periods": PERIODS} | read_if_ready(read_report, node.select_states)

    # Refresh as time passes, even if no counter changes: the history chart advances, a new day
    # starts, or an entity that labels a group is renamed.
    point, watch = current_point(view.period), "" if is_aggregate else view.name
    with time_to_scan():
        return live_page("node.html", read, url=view.url(), watch=watch, other_state=point)


@pages.get("/find", defaults=COUNTER)
@pages.get("/find/aggregates/", defaults=AGGREGATE)
@pages.get("/find/aggregates/<path:path>", defaults=AGGREGATE)
def find(is_aggregate: bool, path: str = "") -> ResponseReturnValue:
    """Open the one counter or group that the text stands for, or else list its matches."""
    node = requested_node(path, is_aggregate)
    with time_to_scan():
        found = [node.find(), None if node.view.name else find_aggregate(node.view.prefix)]
    views = list(filter(None, found))
    return redirect((views[0] if len(views) == 1 else node.view).url())
