"""What surrounds every request: access, limits, an NDB context and the security headers."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from flask import Blueprint, Flask, Response, abort, request

import gcounter

from .access import is_cross_site
from .settings import on_app_engine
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

_STATIC = "gcounter.static"
_METRICS = "gcounter.metrics.metrics"
_READING = "GET", "HEAD", "OPTIONS"


def add_request_hooks(scope: Flask | Blueprint) -> None:
    """Add the access check, namespace choice and headers to every request that `scope` handles."""
    scope.before_request(_admit)
    scope.before_request(_choose_namespace)
    scope.after_request(_finish)


def our_views(app: Flask) -> dict[str, Callable[..., Any]]:
    """The views that gcounter has added to an app, by endpoint, apart from its static files."""
    return {
        endpoint: view
        for endpoint, view in app.view_functions.items()
        if endpoint.startswith("gcounter.") and endpoint != _STATIC
    }


def give_views_a_context(app: Flask) -> None:
    """Open an NDB context around each of our views, and around nothing else.

    NDB refuses to open one context inside another, and a host's hooks and error pages may well
    open theirs.
    """
    for endpoint, view in our_views(app).items():
        app.view_functions[endpoint] = _in_context(view)


def _in_context(view: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(view)
    def run(**arguments: str) -> Any:
        # A read normally stores the app's declarations in the catalog. If an admin has mistyped the
        # namespace, that write would create the namespace.
        only_looks = site.namespaces.is_switched and request.method in _READING
        with site.context(), gcounter.read_only() if only_looks else contextlib.nullcontext():
            return view(**arguments)

    return run


def _admit() -> Response | None:
    if not _may_enter():
        return site.access.refusal()
    if request.method not in _READING or _is_task():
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
    if request.endpoint == _METRICS and site.access.is_scraper():
        return True
    # The public may see counts, but not the demo, which lists entities.
    return site.access.is_owner() or (site.access.public and not _is_in("demo"))


def _body_is_too_big() -> bool:
    # A chunked body declares no length, and Werkzeug silently cuts it at the limit. Reading one
    # byte more than we allow shows whether it was too long.
    request.max_content_length = request.max_form_memory_size = MAX_BODY_BYTES + 1
    return (request.content_length or len(request.get_data())) > MAX_BODY_BYTES


def _choose_namespace() -> None:
    is_from_queue = _is_task() and on_app_engine()  # A queued task names its namespace.
    if request.endpoint != _STATIC and not is_from_queue:
        site.namespaces.choose()


def _finish(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "private, no-cache")
    if _is_task() and response.status_code == 503:
        response.status_code = 500  # Cloud Tasks slows the whole queue after a 503.
    return response


def _is_task() -> bool:
    return _is_in("tasks")


def _is_in(blueprint: str) -> bool:
    return f"gcounter.{blueprint}" in request.blueprints
