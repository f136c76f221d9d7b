"""Turns every failure into an error page, or into a JSON error for the API's routes."""

import logging
from urllib.parse import unquote, urlsplit

from flask import Response, request
from google.api_core.exceptions import GoogleAPIError
from werkzeug import exceptions as http

import gcounter

from ..site import site
from .files import json_response
from .rendering import render, url_for

log = logging.getLogger("gcounter.app")

RETRY_SECONDS = 5
TITLES = {
    400: "That request does not make sense",
    403: "Not allowed",
    404: "There is no such page",
    409: "Nothing was changed",
    410: "That list has expired",
    413: "That is too much to send",
    503: "The store is not answering",
}
# The errors that `error_page` handles. Status codes are listed too, because Flask prefers a host
# app's handler for a status code to our handler for an exception class.
ERRORS: list[type[Exception] | int] = [
    http.HTTPException,
    gcounter.ModelTrackingError,
    GoogleAPIError,
    *TITLES,
]


def error_page(error: Exception) -> Response:
    problem = _as_http(error)
    status = problem.code or 500
    is_unready, cause = isinstance(error, gcounter.NotReady), ""
    if status >= 500 and problem is not error:
        if not is_unready:
            log.error("%s %r failed", request.method, request.path, exc_info=error)
        cause = str(error) if site.shows_causes else ""

    if site.access.is_scraper():
        response = Response(f"{problem.description}\n", status, mimetype="text/plain")
    # The access check itself has raised, so a request for our stylesheet would fail too.
    elif not site.access.may_look():
        response = Response(f"{problem.name}\n", status, mimetype="text/plain")
    elif request.path.startswith(_api_root()):
        response = json_response({"error": f"{problem.description} {cause}".strip()}, status)
    else:
        title = "It is not counted yet" if is_unready else TITLES.get(status, problem.name)
        detail = problem.description
        page = render("error.html", code=status, title=title, detail=detail, cause=cause)
        response = Response(page, status)
        if status == 503 and request.method == "GET":
            response.headers["Refresh"] = str(RETRY_SECONDS)
    response.headers.extend(pair for pair in problem.get_headers() if pair[0] != "Content-Type")
    return response


def _api_root() -> str:
    overview = unquote(urlsplit(url_for("gcounter.dashboard.overview")).path)
    return overview.removeprefix(request.script_root) + "api/"


def _as_http(error: Exception) -> http.HTTPException:
    match error:
        case http.HTTPException():
            return error
        case gcounter.SnapshotExpired():
            return http.Gone(str(error))
        case gcounter.InvalidArgument():
            return http.BadRequest(str(error))
        case gcounter.NotReady():
            problem = f"{error.name!r} does not count all the stored entities."
            return http.ServiceUnavailable(problem, retry_after=RETRY_SECONDS)
        case gcounter.OutcomeUnknown():
            return http.ServiceUnavailable("Datastore did not say whether it saved that change.")
        case gcounter.Contention() | GoogleAPIError():
            return http.ServiceUnavailable("A call to Datastore failed.", retry_after=RETRY_SECONDS)
        case _:
            return http.InternalServerError("The counters could not be read or written.")
