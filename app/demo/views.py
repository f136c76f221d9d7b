"""The demo's views. A POST leads to the page itself, showing the actions that it caused."""

from typing import Any

from flask import Response, abort, redirect, request
from flask.typing import ResponseReturnValue

from ..dashboard.limits import in_time
from ..dashboard.live import no_content
from ..dashboard.names import Name
from . import edits, sample
from .examples import EXAMPLES
from .forms import EntityForm, Seen
from .kinds import KINDS, Kind
from .listing import ListView
from .outcomes import OpenStep, Outcome
from .pages import Editor, answer, list_page, view_behind
from .routes import Links
from .traffic import burst

NAME_TAKEN = "That user name is taken."


def index() -> ResponseReturnValue:
    return redirect(Links().url())


@in_time
def show(plural: str) -> Response:
    return list_page(ListView.from_query(KINDS[plural], request.args))


@in_time
def create(plural: str) -> Response:
    kind, outcome = KINDS[plural], Outcome()
    view, form = view_behind(kind), kind.form(request.form)
    part = "editor" if "from_editor" in request.form else "new"
    as_typed = {part: Editor(form, id=None) if part == "editor" else form}
    if not form.validate():
        return answer(view, 422, **as_typed)
    try:
        with outcome.step("Saved") as step:
            entity = edits.create(kind, form, request.form.get("token"))
            _tell_of(step, kind, entity)
        outcome.saved = entity.key.id()
    except edits.NameTaken:
        form["uname"].errors = [NAME_TAKEN]
        return answer(view, 422, **as_typed)
    except edits.SavedAlready as repeat:
        outcome = _saved_already(kind, repeat.entity)
    except edits.EditedSince as repeat:
        outcome.problem = (
            f"This form was saved before, and that {kind.noun} has been edited since: it is now "
            f"{kind.describe(repeat.entity)}. Nothing more was written. Save again to add another."
        )
        return answer(view, 409, outcome=outcome, **as_typed)
    # Show the unfiltered list, with the new entity on top. A search might not match it.
    return answer(ListView(kind), outcome=outcome, **{part: None})


@in_time
def edit(plural: str, id: str) -> Response:
    kind = KINDS[plural]
    try:
        entity = edits.get(kind, id)
    except edits.Gone:
        return _gone(kind)
    return answer(
        view_behind(kind), editor=Editor(kind.form(obj=entity), id, kind.form.seen(entity))
    )


@in_time
def update(plural: str, id: str) -> Response:
    kind, outcome = KINDS[plural], Outcome()
    view, form, seen = view_behind(kind), kind.form(request.form), _seen(kind)
    token = request.form.get("token")
    if not form.validate():
        return answer(view, 422, editor=Editor(form, id, seen, token))
    try:
        with outcome.step("Saved the changes to") as step:
            before, entity = edits.update(kind, id, form, seen, token)
            step.groups += kind.groups(before)
            _tell_of(step, kind, entity)
        outcome.saved = entity.key.id()
    except edits.NameTaken:
        form["uname"].errors = [NAME_TAKEN]
        return answer(view, 422, editor=Editor(form, id, seen, token))
    except edits.SavedAlready as repeat:
        outcome = _saved_already(kind, repeat.entity)
    except edits.Changed as conflict:
        return answer(view, 409, editor=_merged(id, form, conflict))
    except edits.Gone:
        return answer(view, 404, editor=Editor(form, id=None))
    return answer(view, outcome=outcome, editor=None)


@in_time
def delete(plural: str, id: str) -> Response:
    kind, outcome = KINDS[plural], Outcome()
    view = view_behind(kind)
    try:
        with outcome.step("Deleted") as step:
            _tell_of(step, kind, edits.delete(kind, id, _seen(kind)))
    except edits.Changed as conflict:
        outcome.problem = f"That {kind.noun} has changed since you saw it, so it was not deleted."
        outcome.changes = kind.form.changes(conflict.seen, conflict.entity)
        return answer(view, 409, outcome=outcome)
    except edits.Gone:
        return _gone(kind)
    return answer(view, outcome=outcome)


@in_time
def example(slug: str) -> Response:
    chosen, outcome = EXAMPLES.get(slug) or abort(404), Outcome()
    chosen.run(outcome)
    return answer(ListView(KINDS[chosen.plural]), outcome=outcome)


def load_sample(plural: str | None = None) -> ResponseReturnValue:
    """Load the sample, then show the page of the model `plural`, or else the dashboard."""
    stored = sample.load()
    if plural is None:
        return redirect(Name("").url(), 303)
    note = f"Entities stored: {stored:,}." if stored else "Nothing was missing."
    outcome = Outcome(note=f"The sample data is loaded. {note}")
    return in_time(answer)(view_behind(KINDS[plural]), outcome=outcome)


def traffic() -> ResponseReturnValue:
    burst()
    if "HX-Request" in request.headers:
        return no_content()
    return redirect(Name("").url(), 303)


def _seen(kind: Kind) -> Seen | None:
    """The entity as the visitor's page showed it. None if the request leaves out `seen`."""
    try:
        return kind.form.parse_seen(request.form["seen"]) if "seen" in request.form else None
    except ValueError as error:
        abort(400, str(error))


def _tell_of(step: OpenStep, kind: Kind, entity: Any) -> None:
    step.subject = kind.describe(entity)
    step.groups += kind.groups(entity)


def _merged(id: str, form: EntityForm, conflict: edits.Changed) -> Editor:
    seen, entity = conflict.seen, conflict.entity
    changes = form.changes(seen, entity)
    return Editor(form.merged(seen, entity), id, form.seen(entity), changes=changes)


def _saved_already(kind: Kind, entity: Any) -> Outcome:
    note = f"This {kind.noun} was saved already, so nothing more was written."
    return Outcome(note=note, saved=entity.key.id())


def _gone(kind: Kind) -> Response:
    problem = f"That {kind.noun} has been deleted, so nothing was changed."
    return answer(view_behind(kind), 404, outcome=Outcome(problem=problem))
