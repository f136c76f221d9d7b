"""What surrounds every request: access, limits, an NDB context and the security headers."""

import contextlib

from flask import Blueprint, Flask, Response, abort, request

from .access import is_cross_site
from .site import site

MAX_BODY_BYTES = 1_000_000

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
        "object-src 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

_OPEN_CONTEXT = "gcounter.context"


def add_request_hooks(scope: Flask | Blueprint) -> None:
    """Surround every request that `scope` handles."""
    scope.before_request(_admit)
    scope.before_request(_enter_context)
    scope.after_request(_finish)
    scope.teardown_request(leave_context)


def _admit() -> Response | None:
    if not _may_enter():
        # Plain text, because the error page would show a stranger what this app is.
        return Response(site.access.refusal() + "\n", 403, mimetype="text/plain")
    if request.method not in ("GET", "HEAD", "OPTIONS"):
        if not _is_task() and site.read_only:
            abort(403, "This dashboard is read-only.")
        if is_cross_site():
            abort(403, "This request came from another site, so nothing was changed.")
    if _body_is_too_big():
        abort(413, "A request may hold at most 1 MB, so nothing was changed.")
    return None


def _may_enter() -> bool:
    if _is_task():
        return site.access.may_run_tasks()
    # The public may see counts, but not the demo, which lists entities.
    return site.access.is_owner() or (site.access.public and not _is_in("demo"))


def _body_is_too_big() -> bool:
    # A chunked body declares no length, and Werkzeug silently cuts it at the limit. Reading one
    # byte more than we allow shows whether it was too long.
    request.max_content_length = request.max_form_memory_size = MAX_BODY_BYTES + 1
    return (request.content_length or len(request.get_data())) > MAX_BODY_BYTES


def _enter_context() -> None:
    stack = request.environ[_OPEN_CONTEXT] = contextlib.ExitStack()
    stack.enter_context(site.context())


def leave_context(*_: object, **__: object) -> None:
    """Close the request's NDB context, before any code of a host app runs again."""
    if stack := request.environ.pop(_OPEN_CONTEXT, None):
        stack.close()


def _finish(response: Response) -> Response:
    leave_context()
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "private, no-cache")
    if _is_task() and response.status_code == 503:
        response.status_code = 500  # Cloud Tasks slows the whole queue after a 503.
    return response


def _is_task() -> bool:
    return _is_in("tasks")


def _is_in(blueprint: str) -> bool:
    return f"gcounter.{blueprint}" in request.blueprints
