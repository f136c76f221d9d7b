"""The dashboard's pages."""

from typing import Any
from urllib.parse import unquote

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

import gcounter
from gcounter.tasks import latest_check

from ..site import site
from .cards import read_cards
from .charts import PERIODS
from .limits import in_time
from .live import live_page
from .names import Name
from .nodes import Node, View, requested_name
from .rendering import url_for

ROWS = 50

pages = Blueprint("dashboard", __name__)


@pages.get("/")
@in_time
def overview() -> ResponseReturnValue:
    view = View.from_request(Name(""))

    def read() -> dict[str, Any]:
        root, cards = read_cards(view)
        return {"view": view, "node": root, "cards": cards, "periods": PERIODS}

    return live_page("overview.html", read, url=view.url())


@pages.get("/counters/")
@pages.get("/counters/<path:path>")
@in_time
def node(path: str = "") -> ResponseReturnValue:
    view = View.from_request(requested_name(path))
    if not view.name.text:
        return redirect(view.url())

    def read() -> dict[str, Any]:
        node = Node.read(view, ROWS)
        return {
            "view": view,
            "node": node,
            "chart": node.read_chart(),
            "near_miss": node.find_near_miss(),
            "periods": PERIODS,
        }

    return live_page("node.html", read, url=view.url(), watch=view.name.text)


@pages.get("/find")
@in_time
def find() -> ResponseReturnValue:
    """Jump to the name that was typed; if there is none, filter by it."""
    view = View.from_request(Name(unquote(request.args.get("at", ""))))
    found = view.name.find(view.prefix)
    return redirect(view.link(found) if found else view.url())


@pages.get("/check")
@in_time
def check() -> ResponseReturnValue:
    latest = latest_check()
    context = {"check": latest, "models": gcounter.tracked_models(), "Name": Name}
    return live_page(
        "check.html",
        lambda: context,
        url=url_for(".check"),
        other_state=latest and (latest.updated, latest.state),
    )


@pages.post("/check")
def start_check() -> ResponseReturnValue:
    site.upkeep.start_check(fix="fix" in request.form, partition=site.partition)
    return redirect(url_for(".check"), 303)
