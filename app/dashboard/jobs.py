"""The buttons that start and end jobs. Each only changes the catalog, and upkeep does the work."""

from flask import Blueprint, abort, redirect, request
from flask.typing import ResponseReturnValue

import gcounter

from ..site import site
from .limits import in_time
from .rendering import url_for

job_routes = Blueprint("jobs", __name__)


@job_routes.post("/purge")
@in_time
def purge() -> ResponseReturnValue:
    """Purge one version of a declaration, unless running code holds it."""
    wanted = tuple(map(request.args.get, ("kind", "name", "version")))
    for status in gcounter.status():  # If it is gone, another click has purged it.
        if (status.kind, status.name, status.fingerprint) == wanted:
            if not status.may_purge:
                abort(409, "It has been declared again, so nothing was purged.")
            site.upkeep.start_purge(
                status, irreversible="irreversible" in request.form, partition=site.partition
            )
    return _go_back()


@job_routes.post("/cancel")
@in_time
def cancel() -> ResponseReturnValue:
    """End one check, or the jobs of one declaration."""
    name = request.args.get("name")
    if job_id := request.args.get("job"):
        site.upkeep.cancel_check(job_id, partition=site.partition)
    elif any(status.name == name for status in gcounter.status()):
        gcounter.cancel(name)
    return _go_back()


@job_routes.post("/resume")
@in_time
def resume() -> ResponseReturnValue:
    site.upkeep.start_build(request.args.get("name", ""), partition=site.partition)
    return _go_back()


def _go_back() -> ResponseReturnValue:
    match request.args.get("back"):
        case "check":
            return redirect(url_for("gcounter.checks.show"), 303)
        case "question" if request.endpoint != "gcounter.jobs.purge":
            return redirect(
                url_for("gcounter.questions.result", name=request.args.get("name")), 303
            )
        case "question" | "ask":
            return redirect(url_for("gcounter.questions.form"), 303)
    return redirect(url_for("gcounter.dashboard.overview"), 303)
