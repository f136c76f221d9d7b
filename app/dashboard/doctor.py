"""The doctor's page. It reads no counter, so it opens even while Datastore refuses the app."""

from flask import Blueprint, abort

import gcounter

from ..site import site
from .rendering import render

doctor_routes = Blueprint("doctor", __name__)


@doctor_routes.before_request
def _admit_only_the_operator() -> None:
    if not site.shows_causes:  # The findings name the project and its service account.
        abort(403, "Only the app's own administrators may run the doctor.")


@doctor_routes.get("/doctor")
def show() -> str:
    return render("doctor.html", findings=[])


@doctor_routes.post("/doctor")
def run() -> str:
    findings = gcounter.doctor()
    if findings[0].passed:  # The queue's test also needs Datastore to work.
        findings.append(site.upkeep.check_delivery())
    else:
        findings.append(gcounter.Finding("The queue delivers a task", "Not tried.", skipped=True))
    return render("doctor.html", findings=findings)
