"""The demo's pages. A POST answers with the page itself, showing the actions that it caused."""

import uuid
from typing import Any

from flask import Response, abort, redirect, request
from flask.typing import ResponseReturnValue
from google.api_core.exceptions import InvalidArgument
from google.cloud import ndb

from ..dashboard.addresses import View
from ..dashboard.limits import in_time
from ..dashboard.live import live_page, no_content
from ..dashboard.names import Name
from ..dashboard.nodes import Node
from ..dashboard.rendering import url_for
from ..dashboard.tables import Paging
from . import sample
from .entities import KINDS, Gone, Kind, Taken
from .examples import EXAMPLES
from .forms import EntityForm
from .outcomes import Outcome
from .source import declaration

NAME_TAKEN = "That user name is taken."


def index() -> ResponseReturnValue:
    return redirect(url_for(".show", plural="places"))


@in_time
def show(plural: str) -> Response:
    kind = KINDS[plural]
    if "since" in request.args:
        return live_page("demo/counters.html", lambda: _counters(kind), url=_address(kind))
    return _page(kind)


@in_time
def create(plural: str) -> Response:
    kind, outcome = KINDS[plural], Outcome()
    form = kind.form(request.form)
    if not form.validate():
        return _page(kind, 422, form=form)
    values = form.values()
    try:
        with outcome.step(f"Saved the {kind.noun}."):
            outcome.saved = kind.create(values, request.form.get("token"))
    except Taken:
        if "uname" in form:
            form["uname"].errors = [NAME_TAKEN]
            return _page(kind, 422, form=form)
        outcome.note = f"This {kind.noun} was saved already, so nothing more was written."
    return _page(kind, outcome=outcome, form=kind.form())


@in_time
def edit(plural: str, id: str) -> Response:
    kind = KINDS[plural]
    entity = kind.get(id)
    if entity is None:
        return _gone(kind)
    return _page(kind, editing=id, edit_form=kind.form(obj=entity))


@in_time
def update(plural: str, id: str) -> Response:
    kind, outcome = KINDS[plural], Outcome()
    form = kind.form(request.form)
    if not form.validate():
        return _page(kind, 422, editing=id, edit_form=form)
    values = form.values()
    try:
        with outcome.step(f"Saved the changes to the {kind.noun}."):
            outcome.saved = kind.update(id, values)
    except Taken:
        form["uname"].errors = [NAME_TAKEN]
        return _page(kind, 422, editing=id, edit_form=form)
    except Gone:
        return _gone(kind, typed=form)
    return _page(kind, outcome=outcome)


@in_time
def delete(plural: str, id: str) -> Response:
    kind, outcome = KINDS[plural], Outcome()
    try:
        with outcome.step(f"Deleted the {kind.noun}."):
            kind.delete(id)
    except Gone:
        return _gone(kind)
    return _page(kind, outcome=outcome)


@in_time
def example(slug: str) -> Response:
    chosen, outcome = EXAMPLES.get(slug) or abort(404), Outcome()
    chosen.run(outcome)
    return _page(KINDS[chosen.plural], outcome=outcome)


def load_sample() -> ResponseReturnValue:
    sample.load()
    return redirect(Name("").url(), 303)


def traffic() -> ResponseReturnValue:
    sample.traffic()
    if "HX-Request" in request.headers:
        return no_content()
    return redirect(Name("").url(), 303)


def _gone(kind: Kind, typed: EntityForm | None = None) -> Response:
    problem = f"That {kind.noun} has been deleted, so nothing was changed."
    if typed:
        problem += " What you typed is in the form, should you want to save it as a new one."
    return _page(kind, 404, outcome=Outcome(problem=problem), form=typed)


def _page(
    kind: Kind, status: int = 200, *, form: EntityForm | None = None, **state: Any
) -> Response:
    """The whole page. Unless `form` replaces it, the browser keeps the New form as typed."""
    cursor = request.args.get("cursor") or None

    def read() -> dict[str, Any]:
        try:
            entities, after = kind.newest(ndb.Cursor(urlsafe=cursor) if cursor else None)
        except (ValueError, InvalidArgument):
            abort(400, "That cursor does not belong to this list.")
        return _counters(kind) | {
            "kind": kind,
            "declaration": declaration(kind.model),
            "examples": {slug: e.title for slug, e in EXAMPLES.items() if e.plural == kind.plural},
            "form": form or kind.form(),
            "keep_typing": form is None,
            "token": uuid.uuid4().hex,
            "entities": entities,
            "cursor": cursor,
            "paging": Paging(
                first_url=_address(kind) if cursor else None,
                next_url=_address(kind, cursor=after) if after else None,
            ),
            **state,
        }

    response = live_page("demo/page.html", read, url=_address(kind))
    response.status_code = status
    if request.method == "POST":
        response.headers["HX-Replace-Url"] = _address(kind, cursor=cursor)
    return response


def _counters(kind: Kind) -> dict[str, Any]:
    rows = 12 if len(kind.counters) == 1 else 4
    return {"nodes": [Node.summary(View(Name(name)), rows) for name in kind.counters]}


def _address(kind: Kind, **query: Any) -> str:
    return url_for(".show", plural=kind.plural, **query)
