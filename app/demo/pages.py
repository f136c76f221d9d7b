"""Renders a demo page. A response holds the whole page, but marks which parts it has changed.

The page's script swaps in those parts and the live ones. It leaves the other parts alone, so that
the visitor does not lose what they have typed there.
"""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from flask import Response, request

import gcounter

from ..dashboard.addresses import View
from ..dashboard.counters import CounterNode
from ..dashboard.groups import GroupNode
from ..dashboard.live import live_page
from . import sample
from .examples import EXAMPLES
from .forms import Change, EntityForm, Seen
from .kinds import Kind
from .listing import ListView, last_change, read_listing
from .outcomes import Outcome, keep, recall
from .routes import COUNTERS
from .source import declaration, notation

ROWS = 5
FEWER_ROWS = 3  # For each counter, where a model has several.


@dataclass(frozen=True)
class Editor:
    """The form that edits a stored entity."""

    form: EntityForm
    id: str | None  # None once the entity is gone: the form then saves a new one.
    seen: Seen | None = None
    token: str | None = None  # Stays the same for as long as the form is open.
    changes: list[Change] | None = None  # What another writer did while the form was open.


def view_behind(kind: Kind) -> ListView:
    """The list that the visitor is looking at while they act.

    With JavaScript on, a form stays open while the list is searched or paged, so the form's own URL
    may be out of date. The browser's current URL, which htmx sends, is used if there is one.
    """
    if current := request.headers.get("HX-Current-URL"):
        return ListView.from_query(kind, dict(parse_qsl(urlsplit(current).query)))
    return ListView.from_query(kind, request.args)


def list_page(view: ListView) -> Response:
    """Answer a visit, a search, a turn of the page or a poll."""
    if "since" in request.args:
        changed = last_change(view.kind)
        return live_page("demo/live.html", lambda: _live(view), url=view.url(), other_state=changed)
    ticket = request.args.get("outcome")
    return _page(view, {"outcome": recall(ticket)} if ticket else {})


def answer(
    view: ListView, status: int = 200, /, **parts: Outcome | EntityForm | Editor | None
) -> Response:
    """Answer an action. `parts` may hold the `outcome`, the `new` form and the `editor`.

    A part that is passed as None is reset to its state on a freshly loaded page.
    """
    outcome, has_typing = parts.get("outcome"), parts.get("new") or parts.get("editor")
    if isinstance(outcome, Outcome) and not has_typing and _is_plain_form():
        return Response(status=303, headers={"Location": view.url(outcome=keep(outcome))})
    response = _page(view, parts, refused=status >= 400)
    response.status_code = status
    response.headers["HX-Replace-Url"] = view.url()
    return response


def _is_plain_form() -> bool:
    """Whether a browser has posted a form without JavaScript. A reload would post it again."""
    is_from_browser = "text/html" in request.accept_mimetypes.values()
    return request.method == "POST" and is_from_browser and "HX-Request" not in request.headers


def _page(view: ListView, parts: dict[str, Any], *, refused: bool = False) -> Response:
    kind = view.kind

    def read() -> dict[str, Any]:
        return _live(view) | {
            "declaration": declaration(kind.model),
            "notation": notation(kind.model),
            "examples": {slug: e.title for slug, e in EXAMPLES.items() if e.plural == kind.plural},
            "token": uuid.uuid4().hex,
            "answered": set(parts),
            "refused": refused,
            "outcome": parts.get("outcome"),
            "new": parts.get("new") or kind.form(),
            "editor": parts.get("editor"),
        }

    return live_page("demo/page.html", read, url=view.url(), other_state=last_change(kind))


def _live(view: ListView) -> dict[str, Any]:
    names = COUNTERS[view.kind.plural]
    rows = ROWS if len(names) == 1 else FEWER_ROWS
    nodes = _if_ready(CounterNode(View(name), rows).read_summary() for name in names)
    aggregates = _if_ready(
        GroupNode(View.of(top), ROWS, top).read_summary() for top in view.kind.aggregates
    )
    return {
        "kind": view.kind,
        "view": view,
        "listing": read_listing(view),
        "sample": sample.progress(),
        "nodes": nodes,
        "aggregates": aggregates,
        "keep_reading": not (nodes and aggregates),
    }


def _if_ready(reads: Iterable[object]) -> list[object]:
    """The results of the reads, or an empty list if a declaration that they need is not ready."""
    try:
        return list(reads)
    except gcounter.NotReady:
        return []
