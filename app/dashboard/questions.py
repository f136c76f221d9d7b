"""Ask a new question: a form, a review of what it will cost, and then its build and its result."""

from dataclasses import dataclass
from typing import Any

from flask import Blueprint, abort, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict

import gcounter

from ..site import site
from . import labels
from .addresses import View
from .cards import CARD_ROWS, read_card
from .groups import GroupNode
from .limits import in_time
from .live import live_page
from .question_form import QuestionForm
from .rendering import url_for
from .states import States

DOLLARS_PER_MILLION_READS = 0.30
"""Datastore's list price in us-central1."""

question_pages = Blueprint("questions", __name__, url_prefix="/ask")


@question_pages.before_request
def _admit_only_those_who_may_ask() -> None:
    if not site.may_ask:  # A question can show any value of any entity.
        abort(403, "Only the app's own administrators may ask a new question.")


@dataclass(frozen=True)
class Estimate:
    """What a question's build will read."""

    entities: int
    is_whole: bool
    """False if there were too many entities to count. The estimate is then a lower bound."""
    scans: int
    """How many times the entities are read: 0 if no build is needed, and usually 1.

    It is 2 for a kind's first declaration, which is checked again later to catch the writes of
    instances that did not have gcounter yet.
    """

    @classmethod
    def of(cls, proposal: gcounter.Proposal, statuses: list[gcounter.Status]) -> "Estimate":
        counted = [each for each in statuses if each.state != "undeclared"]
        is_built = any(each.state == "ready" for each in filter(proposal.is_version, counted))
        if is_built or proposal.counts_events:
            return cls(0, is_whole=True, scans=0)
        is_first = all(each.kind != proposal.kind for each in counted)
        return cls(*proposal.count_entities(), scans=1 + is_first)

    @property
    def dollars(self) -> float:
        return self.entities * self.scans * DOLLARS_PER_MILLION_READS / 1e6


@question_pages.get("")
@in_time
def form() -> ResponseReturnValue:
    return _form_page(QuestionForm.read(request.args))


def _form_page(question: QuestionForm, error: Exception | None = None) -> ResponseReturnValue:
    """Render the form. Polls refresh only the list of earlier questions, so typed text is kept."""
    asked = [each for each in gcounter.status() if each.is_defined or each.is_purging]
    context = {"question": question, "error": error, "asked": asked}
    url = url_for(".form", model=question.model or None)
    page = live_page("ask.html", lambda: context, url=url, watch=None, other_state=asked)
    page.status_code = 400 if error else page.status_code
    return page


@question_pages.get("/review")
@in_time
def review() -> ResponseReturnValue:
    question = QuestionForm.read(request.args)
    try:
        proposal = question.proposal()
        proposal.check_name()
    except gcounter.InvalidArgument as error:
        return _form_page(question, error)

    def read() -> dict[str, Any]:
        return {
            "question": question,
            "proposal": proposal,
            "about": labels.about(proposal.definition),
            "estimate": Estimate.of(proposal, gcounter.status()),
            "price": DOLLARS_PER_MILLION_READS,
        }

    url = url_for(".review", **MultiDict(question.fields).to_dict(flat=False))
    return live_page("ask_review.html", read, url=url, watch=None)


@question_pages.post("/define")
@in_time
def define() -> ResponseReturnValue:
    question = QuestionForm.read(request.form)
    try:
        proposal = question.proposal()
        top = gcounter.define(proposal.model, proposal.aggregate)
    except gcounter.InvalidArgument as error:
        return _form_page(question, error)
    site.upkeep.start_build(top.definition.name, partition=site.partition)
    return redirect(url_for(".result", name=top.definition.name), 303)


@question_pages.get("/result")
@in_time
def result() -> ResponseReturnValue:
    name = request.args.get("name", "")
    status = next((s for s in gcounter.status() if s.name == name and s.is_defined), None)
    if status is None:
        abort(404, "No question has that name. It may have been purged.")

    def read() -> dict[str, Any]:
        top = gcounter.aggregate(name)
        is_ours = top.definition.fingerprint == status.fingerprint
        card = read_card(GroupNode(View.of(top), CARD_ROWS, top)) if is_ours else None
        return {
            "declaration": status,
            "card": card,
            "definition": top.definition,
            "states": States(()),
        }

    url = url_for(".result", name=name)
    return live_page("ask_result.html", read, url=url, other_state=status)
