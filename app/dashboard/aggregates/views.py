"""A group's page, its search box and its downloads."""

import json
from typing import Any

from flask import Blueprint, Response, abort, redirect
from flask.typing import ResponseReturnValue

from ...answers import Group, plain_value
from .. import files
from ..history import current_point
from ..limits import in_time
from ..live import live_page
from ..states import read_if_ready
from ..tables import ROWS
from . import lists
from .addresses import GroupView
from .charts import read_histogram, read_timeline
from .labels import read_labels
from .lists import GroupList

group_pages = Blueprint("aggregates", __name__)


@group_pages.get("/aggregates/")
@group_pages.get("/aggregates/<path:path>")
@in_time
def group(path: str = "") -> Response:
    view = GroupView.from_request(path)

    def read() -> dict[str, Any]:
        groups, timeline = GroupList.read(view, ROWS), read_timeline(view)
        return {
            "groups": groups,
            "timeline": timeline,
            "histogram": read_histogram(view.group),
            "python": _python(view.group),
            "scanned": groups.scanned + (len(timeline.figures) if timeline else 0),
        }

    def read_page() -> dict[str, Any]:
        way, name = _way_to(view.group), view.group.definition.name
        heading = {"view": view, "crumbs": list(zip(way, read_labels(way), strict=True))}
        return heading | read_if_ready(read, lambda states: states.of_aggregate(name))

    # An entity's name can change while no counter does, so the page is also read each minute.
    return live_page("group.html", read_page, url=view.url(), other_state=current_point("minute"))


@group_pages.get("/find/aggregates/")
@group_pages.get("/find/aggregates/<path:path>")
@in_time
def find(path: str = "") -> ResponseReturnValue:
    view = GroupView.from_request(path)
    found = lists.find(view)
    return redirect(view.link(found) if found else view.url())


@group_pages.get("/download/aggregates/")
@group_pages.get("/download/aggregates/<path:path>")
def download(path: str = "") -> Response:
    view = in_time(GroupView.from_request)(path)
    title = " ".join([view.group.definition.name, *view.group.path])
    if files.asks_for_dates():
        return files.download_timeline(title, in_time(read_timeline)(view))
    if in_time(view.group.groups)(order="value", limit=1).total > files.MOST_ROWS:
        abort(400, f"A file holds at most {files.MOST_ROWS:,} groups. Page through the JSON API.")
    # Each page of averages by result would read them all, so they are sorted here.
    members, _ = lists.read_members(view.group, "value", files.MOST_ROWS)
    if lists.order_of(view) == "result":
        members.sort(key=lambda member: member.result or 0, reverse=True)
    rows = map(_file_row, lists.matching(members, view.prefix))
    return files.download(title, "groups", ("value", "label", "result"), rows)


def _file_row(member: lists.Member) -> tuple[object, object, object]:
    """A number is written as a number, also where it is its own label."""
    text, value = member.group.path[-1], member.group.values[-1]
    cell = plain_value(value, text) if type(value) in (int, float) else text
    return cell, cell if member.label.text == text else member.label.text, member.result


def _way_to(group: Group) -> list[Group]:
    """The groups from just below the top down to this one."""
    parent = group.parent
    return [*_way_to(parent), group] if parent else []


def _python(group: Group) -> str:
    name, *path = (json.dumps(t, ensure_ascii=False) for t in (group.definition.name, *group.path))
    steps = f".at({', '.join(path)})" if path else ""
    return f"gcounter.aggregate({name}){steps}.get()"
